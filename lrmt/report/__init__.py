"""Scores, winners, tables, figures and pages, all derived from run folders."""
