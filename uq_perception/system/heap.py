"""For our own processes, which allocate the same large buffers over and over."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
KEPT_BYTES = 2**30


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and faulting them in again for every frame
    doubles the time to publish it."""
    libc = ctypes.CDLL(None)
    for option, value in ((M_TRIM_THRESHOLD, KEPT_BYTES), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
        libc.mallopt(option, value)


def give_back_freed_memory() -> None:
    """For after a one-off job whose memory will not be needed again."""
    ctypes.CDLL(None).malloc_trim(0)
