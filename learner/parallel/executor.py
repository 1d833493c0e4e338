"""Running one function on threads of this process and in worker processes, at the same time.

Threads start at once, so no core is idle while the workers import their libraries.
"""

import logging
import logging.handlers
import multiprocessing
import pickle
import queue
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Generic, TypeVar

from learner.parallel.lifetime import configure_process, initialize_worker

Output = TypeVar("Output")

# The state of a worker process.
_function: Callable[..., Any]
_log_records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()


class LocalExecutor(Generic[Output]):
    """Gives each call of `function` to whichever thread or worker process is idle.

    With workers, `function` is pickled once, and each call's arguments and output are too.
    A worker's log records are handled in this process.
    """

    def __init__(self, function: Callable[..., Output], thread_count: int, worker_count: int):
        pickled_function = pickle.dumps(function) if worker_count else b""
        self._workers = [_WorkerProcess(pickled_function) for _ in range(worker_count)]
        self._threads = ThreadPoolExecutor(thread_count + worker_count)
        self._idle_functions: queue.SimpleQueue[Callable[..., Output]] = queue.SimpleQueue()
        for idle_function in [function] * thread_count + self._workers:
            self._idle_functions.put(idle_function)

    def submit(self, *arguments: Any) -> Future[Output]:
        """Schedule a call. If its worker dies, only this call fails, with BrokenProcessPool."""
        return self._threads.submit(self._call_idle_function, *arguments)

    def close(self) -> None:
        """Cancel the pending calls, and wait for those in progress."""
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.pool.shutdown(cancel_futures=True)

    def _call_idle_function(self, *arguments: Any) -> Output:
        function = self._idle_functions.get()
        try:
            return function(*arguments)
        finally:
            self._idle_functions.put(function)


class _WorkerProcess:
    """Has a pool of its own, because a crash fails every call in a ProcessPoolExecutor."""

    def __init__(self, pickled_function: bytes) -> None:
        self._pickled_function = pickled_function
        self._start_process()

    def __call__(self, *arguments: Any) -> Any:
        try:
            self._loading.result()
            output, records = self.pool.submit(_call_function, *arguments).result()
        except BrokenProcessPool:
            self._start_process()
            raise
        for record in records:
            logging.getLogger(record.name).handle(record)
        return output

    def _start_process(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initialize_worker)
        # As an argument of the initializer, it would block this thread until the worker read it.
        self._loading = self.pool.submit(_load_function, self._pickled_function)


def _load_function(pickled_function: bytes) -> None:
    global _function
    configure_process()
    logging.getLogger().addHandler(logging.handlers.QueueHandler(_log_records))
    _function = pickle.loads(pickled_function)


def _call_function(*arguments: Any) -> tuple[Any, list[logging.LogRecord]]:
    output = _function(*arguments)
    return output, [_log_records.get() for _ in range(_log_records.qsize())]
