"""Corpora in and out: every format is read in `read` and written in `write`."""
