"""An engine in which the whole batch attends to one copy of the prefix (as in Hydragen, arXiv 2402.05099)."""
