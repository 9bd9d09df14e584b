"""Engines turn prompts into completions. They need only torch and transformers, or their own client."""

import os

# Huge pages for large CPU tensors: a few percent, from fewer page faults. Torch reads it at its first tensor.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
