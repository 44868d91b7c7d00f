"""Keep a long-running process's memory flat, and its pauses short."""

import ctypes
import gc
import platform

_M_MMAP_THRESHOLD = -3  # from glibc's malloc.h
_LARGE = 1 << 20  # bytes


def return_large_blocks() -> None:
    """Left alone, glibc keeps a finished request's decoder state in its thread's heap: 400 MB more after 1,000."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE)


def settle() -> None:
    """Once all is loaded: a collection that went through all of that would hold up every listener."""
    gc.collect()
    gc.freeze()
