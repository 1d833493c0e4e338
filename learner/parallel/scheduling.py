"""Mapping a function over items: in batches of similar lengths, on threads, or file by file."""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from learner.parallel.cores import count_affinity_cores
from trm.errors import MissingExtraError, describe_file_error

logger = logging.getLogger(__name__)

MAX_THREAD_COUNT = 4  # Further threads only wait for the interpreter lock.

Item = TypeVar("Item")
Output = TypeVar("Output")


def count_threads() -> int:
    """Return the number of threads that a batch of clips can keep busy."""
    return min(count_affinity_cores(), MAX_THREAD_COUNT)


def group_by_length(
    frame_counts: Sequence[int], max_frames: int, max_size: int | None = None
) -> list[list[int]]:
    """Return indices in batches of similar lengths, each within `max_frames` once padded.

    A clip longer than `max_frames` is a batch of its own. A batch has at most `max_size` clips.
    """
    batches: list[list[int]] = []
    for index in sorted(range(len(frame_counts)), key=lambda index: -frame_counts[index]):
        batch = batches[-1] if batches else []
        has_capacity = batch and (len(batch) + 1) * frame_counts[batch[0]] <= max_frames
        if has_capacity and len(batch) != max_size:
            batch.append(index)
        else:
            batches.append([index])
    return batches


def map_in_batches(
    function: Callable[[list[Item]], list[Output]],
    items: Sequence[Item],
    frame_counts: Sequence[int],
    max_frames: int,
    max_size: int | None = None,
    thread_count: int = 1,
) -> list[Output]:
    """Call `function` on each batch of `group_by_length`, and return outputs in `items`' order."""
    batches = group_by_length(frame_counts, max_frames, max_size)
    batch_items = [[items[index] for index in indices] for indices in batches]
    outputs: dict[int, Output] = {}
    for indices, values in zip(batches, map_in_threads(function, batch_items, thread_count)):
        outputs.update(zip(indices, values, strict=True))
    return [outputs[index] for index in range(len(items))]


def map_in_threads(
    function: Callable[[Item], Output], items: Sequence[Item], thread_count: int
) -> list[Output]:
    """Return `function` of each item. The first exception in `items`' order cancels the rest."""
    if min(thread_count, len(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(function, items))


def iterate_file_outputs(
    function: Callable[[Path], Output], paths: Iterable[Path], report_error: Callable[[str], None]
) -> Iterator[tuple[Path, Output]]:
    """Yield each path on which `function` succeeds, with its output, and report the others."""
    for path in paths:
        try:
            output = function(path)
        except (BrokenPipeError, MissingExtraError):  # these are not caused by the file
            raise
        except Exception as error:
            report_error(describe_file_error(path, error))
        else:
            yield path, output


def map_files(function: Callable[[Path], Output], paths: Iterable[Path]) -> dict[Path, Output]:
    """Return the output of `function` for each path on which it succeeds, and log the others."""
    return dict(iterate_file_outputs(function, paths, logger.error))


class _BlasLimit:
    """The limit is global, so overlapping callers share it, and the last one restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._caller_count = 0
        self._limiter: Any = None

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def use_one_thread(self) -> Iterator[None]:
        """Keep NumPy's matrix products on the calling thread: idle BLAS threads would spin."""
        with self._lock:
            if not self._caller_count:
                self._limiter = self._controller.limit(limits=1)
            self._caller_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._caller_count -= 1
                if not self._caller_count:
                    self._limiter.restore_original_limits()


use_one_blas_thread = _BlasLimit().use_one_thread
