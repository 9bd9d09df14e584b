"""Settings of glibc's malloc for a process that runs a model on its CPU, step after step.

By default malloc hands large blocks back to the system, and each step then faults them in again.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
MIB = 1 << 20


def reuse_freed_memory() -> None:
    """Keep up to a gigabyte for reuse. Call it after loading, so that loading's own blocks are returned."""
    _set(M_TRIM_THRESHOLD, 1024 * MIB)
    _set(M_TOP_PAD, 64 * MIB)  # or a thread's heaps are dropped as they empty
    _set(M_MMAP_THRESHOLD, 32 * MIB)  # the most that it can be


def _set(parameter: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
