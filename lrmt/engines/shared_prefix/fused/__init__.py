"""Numba kernels for CPUs with AVX-512's bfloat16 products, where torch's attention leaves most of them idle."""
