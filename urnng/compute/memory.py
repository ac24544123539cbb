"""Tunes the C memory allocator, for the processes that urnng's own commands start."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Make glibc keep large freed buffers for reuse, instead of returning them to the system.

    Otherwise every new buffer causes a page fault on each of its pages. This affects the whole
    process, so the commands call it and importing the library does not. It does nothing if the user
    has set `MALLOC_MMAP_THRESHOLD_`.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
