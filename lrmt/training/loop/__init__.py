"""The one training loop of all neural models, on Ray Train and fed by Ray Data."""
