"""`lrmt train`: from a recipe and a corpus to a run folder."""
