"""Serving the winners of runs over HTTP."""
