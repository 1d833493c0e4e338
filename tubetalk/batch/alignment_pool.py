"""Worker processes for forced alignment. PocketSphinx holds the interpreter lock."""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Self, TypeVar

from learner.parallel.lifetime import initialize_worker

MIN_FILES_FOR_PROCESSES = 20  # fewer are aligned before worker processes would have started

Value = TypeVar("Value")


class AlignmentPool:
    """Runs functions in processes that start on demand, or inline for a small `file_count`."""

    def __init__(self, file_count: int) -> None:
        self._executor = _create_executor() if file_count >= MIN_FILES_FOR_PROCESSES else None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def submit(self, function: Callable[..., Value], *arguments: Any) -> Future[Value]:
        """Start `function(*arguments)`. A worker's crash fails only the calls in progress."""
        if self._executor is None:
            future: Future[Value] = Future()
            future.set_result(function(*arguments))
            return future
        with self._lock:
            try:
                return self._executor.submit(function, *arguments)
            except BrokenProcessPool:
                self._executor = _create_executor()
                return self._executor.submit(function, *arguments)


def _create_executor() -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(mp_context=context, initializer=initialize_worker)
