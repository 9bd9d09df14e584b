"""Encoder-decoder models of the M2M-100 architecture, which NLLB shares. No Ray in here."""
