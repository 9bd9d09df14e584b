"""Kernels that run on torch's own threads. A second pool would fight them for the cores while they spin."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch
from numba import types

OPTIONS = {"_nrt": False, "error_model": "numpy"}
inline: Any = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)


@cache
def _openmp() -> Any:
    start = ctypes.CDLL("libgomp.so.1").GOMP_parallel  # the copy that torch has loaded
    start.argtypes, start.restype = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint], None
    return start


def _layout(kind: Any) -> tuple[Any, str]:
    """Numba's type for a number or a named tuple, and its codes for `struct`."""
    if kind in (int, float):
        return (types.int64, "q") if kind is int else (types.float64, "d")
    members, codes = zip(*map(_layout, kind.__annotations__.values()), strict=True)
    return types.NamedTuple(members, kind), "".join(codes)


def on_every_thread(job_class: Any) -> Callable[[Any], Callable[..., None]]:
    """Compile a function of `jobs`, whose one item is a named tuple that begins with `tickets`.

    The result takes the other fields' values in order, flattened, and returns when every thread has.
    """
    job_type, codes = _layout(job_class)
    layout = struct.Struct(codes)

    def define(function: Any) -> Callable[..., None]:
        kernel = numba.cfunc(types.void(types.CPointer(job_type)), cache=True, **OPTIONS)(function)

        def run(*values: float) -> None:
            counter = ctypes.c_int64()
            _openmp()(
                kernel.address, layout.pack(ctypes.addressof(counter), *values), torch.get_num_threads(), 0
            )

        return run

    return define


def address(x: torch.Tensor | None) -> int:
    if x is None:
        return 0
    assert x.dtype == torch.bfloat16 and x.is_contiguous()
    return x.data_ptr()
