"""Tying a worker process to its parent. Workers import this module, so it stays light."""

import multiprocessing
import os
import signal
import threading


def initialize_worker() -> None:
    """Leave SIGINT to the parent, and exit when the parent does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
