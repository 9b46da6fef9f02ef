"""Settings for a process that is the command's alone. The Python API leaves its caller's as is."""

import ctypes
import gc
import os
import platform

# For glibc's mallopt: M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX.
_KEEP_BUFFERS = {-1: 32 * 2**20, -3: 32 * 2**20, -8: 1}


def tune() -> None:
    """Before NumPy, Arrow or Beam is imported."""
    # Importing Beam makes many objects and no garbage, so Python's default collects in vain.
    gc.set_threshold(600_000, 20, 100)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Unused here, and slow to start.
    if platform.libc_ver()[0] == "glibc":
        # Or each batch's buffers would go back to the kernel, only to be faulted in again.
        for setting, value in _KEEP_BUFFERS.items():
            ctypes.CDLL(None).mallopt(setting, value)
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
