"""Setting up a command's or a worker's process. Workers import this module, so it stays light."""

import atexit
import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import threading

from threadpoolctl import threadpool_limits

GC_ALLOCATION_THRESHOLD = 200_000
# The parameters of glibc's `mallopt`, from malloc.h, and their values in bytes.
M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES = -1, 128 * 2**20
M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES = -3, 16 * 2**20


def configure_process() -> None:
    """Tune the garbage collector, BLAS and malloc, in a process that this project owns."""
    import numpy  # noqa: F401 (threadpoolctl limits only the libraries that are loaded)

    # Importing torch and numba allocates a million long-lived objects, which the garbage
    # collector would traverse many times during start-up and again at exit.
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    # NumPy's matrices here are small, and idle BLAS threads would spin on the busy cores.
    threadpool_limits(1, "blas")
    if platform.libc_ver()[0] == "glibc":
        # By default, each large temporary array is returned to the kernel and faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)


def initialize_worker() -> None:
    """Leave SIGINT to the parent, and exit when the parent does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
