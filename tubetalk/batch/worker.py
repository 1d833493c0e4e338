"""A worker process that runs one function, and hands its log records to the parent."""

import logging
import logging.handlers
import multiprocessing
import pickle
import queue
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from learner.parallel.lifetime import initialize_worker
from tubetalk.commands.console import PACKAGE_LOGGER_NAMES
from tubetalk.commands.process_setup import configure_process

# The state of a worker process.
_function: Callable[..., Any]
_log_records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()


class WorkerProcess:
    """Starts at once, and loads `pickled_function` while the parent continues."""

    def __init__(self, pickled_function: bytes) -> None:
        self._pickled_function = pickled_function
        self._start_executor()

    def call_function(self, *arguments: Any) -> Any:
        """Return the function's value. After BrokenProcessPool, a new process takes over."""
        try:
            self._loading.result()
            value, records = self._executor.submit(_call_function, *arguments).result()
        except BrokenProcessPool:
            self._start_executor()
            raise
        for record in records:
            logging.getLogger(record.name).handle(record)
        return value

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _start_executor(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(1, context, initialize_worker)
        # As an argument of the initializer, it would block this thread until the worker read it.
        self._loading = self._executor.submit(_load_function, self._pickled_function)


def _load_function(pickled_function: bytes) -> None:
    global _function
    configure_process()
    for name in PACKAGE_LOGGER_NAMES:
        logging.getLogger(name).addHandler(logging.handlers.QueueHandler(_log_records))
    _function = pickle.loads(pickled_function)


def _call_function(*arguments: Any) -> tuple[Any, list[logging.LogRecord]]:
    value = _function(*arguments)
    return value, [_log_records.get() for _ in range(_log_records.qsize())]
