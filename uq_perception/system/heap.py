"""Tunes glibc's allocator for processes that allocate the same large buffers over and over."""

import ctypes

M_TRIM_THRESHOLD = -1  # these three are from malloc.h
M_MMAP_MAX = -4
M_ARENA_MAX = -8
KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """Keeps freed blocks in the process: faulting them in again doubles the time to publish."""
    libc = ctypes.CDLL(None)
    for option, value in ((M_TRIM_THRESHOLD, KEPT_BYTES), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
        libc.mallopt(option, value)


def give_back_freed_memory() -> None:
    """Returns freed memory to the kernel, as after a one-off job."""
    ctypes.CDLL(None).malloc_trim(0)
