"""Settings of glibc's malloc for a process that runs a model on its CPU, step after step.

By default malloc hands large blocks back to the system, and each step then faults them in again.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
MIB = 1 << 20
ONE_LASTING_HEAP = {
    "GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.mmap_max=0:glibc.malloc.hugetlb=1"
    f":glibc.malloc.trim_threshold={2047 * MIB}"
}
"""For a new process: blocks of any size are reused, by any thread, and lie in huge pages."""


def reuse_freed_memory() -> None:
    """Keep up to a gigabyte for reuse. Call it after loading, so that loading's own blocks are returned."""
    _call("mallopt", M_TRIM_THRESHOLD, 1024 * MIB)
    _call("mallopt", M_TOP_PAD, 64 * MIB)  # or a thread's heaps are dropped as they empty
    _call("mallopt", M_MMAP_THRESHOLD, 32 * MIB)  # the most that it can be


def return_freed_memory() -> None:
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None)[function](*arguments)
