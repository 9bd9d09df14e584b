"""The web app in which speakers build and check a corpus."""
