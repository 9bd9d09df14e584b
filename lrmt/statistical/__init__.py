"""Statistical MT in NumPy and Numba: word alignment, IBM Model 1 and a phrase-based system."""
