"""Sparing large tensors the cost of fresh memory."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It otherwise returns each to the system, and faulting its pages in again takes
    nearly half of a step on the CPU. This lasts as long as the process, so only the command line does it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)
