"""Finding the examples that are most like a sentence: by BM25, or by embeddings."""
