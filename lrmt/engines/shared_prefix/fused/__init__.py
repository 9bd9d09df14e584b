"""Numba kernels for CPUs with AVX-512's bfloat16 products, which torch's attention leaves mostly idle."""
