"""Comparing methods on one corpus, and picking a winner."""
