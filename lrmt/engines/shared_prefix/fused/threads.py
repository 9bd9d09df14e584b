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


def on_every_thread(job_class: Any) -> Callable[[Any], Callable[..., None]]:
    """Compile a function of `jobs`, whose one item is a named tuple that begins with `tickets`.

    The result takes the other fields' values in order, and returns when every thread has.
    """
    is_float = [kind is float for kind in job_class.__annotations__.values()]
    job_type = types.NamedTuple([types.float64 if one else types.int64 for one in is_float], job_class)
    layout = struct.Struct("".join("d" if one else "q" for one in is_float))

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
