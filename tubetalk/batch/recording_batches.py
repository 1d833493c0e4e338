"""Processing recordings in batches of similar durations, on all cores.

The tube synthesizes several clips for the cost of one, so a batch is faster than its files alone.
"""

import contextlib
import functools
import logging
import math
import os
import pickle
import queue
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import TypeVar

import numpy as np
import soundfile

from learner.parallel.cores import count_available_cores
from learner.parallel.scheduling import count_threads, group_by_length
from trm.simd import LANE_COUNT
from tubetalk.audio_input import Recording
from tubetalk.batch.runner import make_progress_bar, map_files, report_completion
from tubetalk.batch.worker import WorkerProcess
from tubetalk.model import Model
from tubetalk.result import Result

logger = logging.getLogger(__name__)

MAX_PROCESS_COUNT = 8  # bounds memory
MIN_SECONDS_PER_PROCESS = 120  # of audio; less is inverted before a process has started
MAX_BATCH_SECONDS = 120
MAX_CONCURRENT_FILE_SECONDS = 300  # Longer files are processed one at a time, to bound memory.
HEADER_DURATION_SUFFIXES = (".wav", ".flac")
MIN_BYTES_PER_SECOND = 4000  # of other formats: 32 kbit/s

Value = TypeVar("Value")
# Takes paths and a thread count. Returns a value for each path that succeeded, and logs the others.
BatchFunction = Callable[[Sequence[Path], int], dict[Path, Value]]


def process_recordings(
    paths: Sequence[Path],
    process_batch: BatchFunction[Value],
    accept_value: Callable[[Path, Value], None],
    output_path: Path,
) -> int:
    """Pass each path's value to `accept_value`, in this thread, and return the failure count.

    `process_batch` must be picklable: with enough audio, worker processes run copies of it.
    """
    durations = {path: _estimate_seconds(path) for path in paths}
    success_count = 0
    with (
        make_progress_bar(len(paths)) as progress_bar,
        contextlib.closing(_run_batches(durations, process_batch)) as outcomes,
    ):
        for batch, values in outcomes:
            for path, value in values.items():
                accept_value(path, value)
            success_count += len(values)
            progress_bar.update(len(batch))
    return report_completion(success_count, len(paths), output_path)


def invert_batch(
    model: Model,
    recordings: Mapping[Path, Recording],
    thread_count: int,
    refine: bool = False,
    speaker: np.ndarray | None = None,
) -> dict[Path, Result]:
    """Return the result of each recording that succeeds, and log the others."""
    if refine or not model.inverter.is_single_threaded:
        import torch

        # The matrices are small, so one thread per batch is faster than threads inside torch.
        torch.set_num_threads(1)
    invert = functools.partial(
        model.invert_recordings, refine=refine, speaker=speaker, thread_count=thread_count
    )
    if len(recordings) > 1:
        with contextlib.suppress(Exception):  # the calls below find the recording that failed
            return dict(zip(recordings, invert(list(recordings.values())), strict=True))
    return map_files(lambda path: invert([recordings[path]])[0], recordings)


def _run_batches(
    durations: Mapping[Path, int], process_batch: BatchFunction[Value]
) -> Generator[tuple[Sequence[Path], dict[Path, Value]], None, None]:
    """Yield each batch with its values."""
    paths = [path for path in durations if durations[path] <= MAX_CONCURRENT_FILE_SECONDS]
    paths.sort(key=durations.__getitem__, reverse=True)
    max_thread_count = count_threads()
    max_useful_count = sum(durations[path] for path in paths) // MIN_SECONDS_PER_PROCESS
    process_count = min(MAX_PROCESS_COUNT, len(paths), max_useful_count)
    if process_count > 1:
        process_count = min(process_count, count_available_cores())

    with contextlib.ExitStack() as stack:
        functions = [process_batch] * min(max_thread_count, max(len(paths), 1))
        if process_count > 1:
            pickled_function = pickle.dumps(process_batch)
            functions = functions[: max(len(functions) - process_count + 1, 1)]
            for _ in range(process_count - 1):
                worker = stack.enter_context(contextlib.closing(WorkerProcess(pickled_function)))
                functions.append(functools.partial(_process_in_worker, worker))
            # One file first, because processes that compile at once can corrupt numba's cache.
            values: dict[Path, Value] = {}
            while paths and not values:
                batch = [paths.pop()]
                yield batch, (values := process_batch(batch, 1))
        batch_size = min(LANE_COUNT, math.ceil(len(paths) / len(functions)))
        groups = group_by_length([durations[path] for path in paths], MAX_BATCH_SECONDS, batch_size)
        batches = [[paths[index] for index in group] for group in groups]
        yield from _distribute_batches(batches, functions, max_thread_count // len(functions) or 1)

    for path, seconds in durations.items():
        if seconds > MAX_CONCURRENT_FILE_SECONDS:
            yield [path], process_batch([path], max_thread_count)


def _distribute_batches(
    batches: Sequence[Sequence[Path]], functions: Sequence[BatchFunction[Value]], thread_count: int
) -> Iterator[tuple[Sequence[Path], dict[Path, Value]]]:
    """Give each batch to whichever of `functions` is idle."""
    idle_functions: queue.SimpleQueue[BatchFunction[Value]] = queue.SimpleQueue()
    for function in functions:
        idle_functions.put(function)

    def run_batch(batch: Sequence[Path]) -> tuple[Sequence[Path], dict[Path, Value]]:
        function = idle_functions.get()
        try:
            return batch, function(batch, thread_count)
        finally:
            idle_functions.put(function)

    with ThreadPoolExecutor(len(functions)) as executor:
        yield from executor.map(run_batch, batches)


def _process_in_worker(
    worker: WorkerProcess, batch: Sequence[Path], thread_count: int
) -> dict[Path, Value]:
    try:
        return worker.call_function(batch, thread_count)
    except BrokenProcessPool:
        for path in batch:
            logger.error("%s: its worker process died, perhaps for lack of memory", path)
        return {}


def _estimate_seconds(path: Path) -> int:
    """Return a duration that is good enough for scheduling. Decoding reports an invalid file."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return MAX_CONCURRENT_FILE_SECONDS + 1
    if path.suffix.lower() in HEADER_DURATION_SUFFIXES:
        with contextlib.suppress(OSError, soundfile.SoundFileError), path.open("rb") as file:
            return math.ceil(soundfile.info(file).duration)
    return math.ceil(path.stat().st_size / MIN_BYTES_PER_SECOND)
