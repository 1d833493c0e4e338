"""Processing files in batches of similar durations. An invalid file fails no other file."""

import contextlib
import logging
import math
import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple, TypeVar

import soundfile
from tqdm import tqdm

from learner.parallel.cores import count_available_cores
from learner.parallel.executor import LocalExecutor
from learner.parallel.scheduling import count_threads, group_by_length

logger = logging.getLogger(__name__)

MAX_PROCESS_COUNT = 8  # bounds memory
MAX_BATCH_SECONDS = 120
MAX_CONCURRENT_FILE_SECONDS = 300  # Longer files are processed one at a time, to bound memory.
HEADER_DURATION_SUFFIXES = (".wav", ".flac")
MIN_BYTES_PER_SECOND = 4000  # of other formats: 32 kbit/s

Output = TypeVar("Output")
# Takes paths and a thread count. Returns each successful path's output, and logs the others.
BatchFunction = Callable[[Sequence[Path], int], dict[Path, Output]]


class Schedule(NamedTuple):
    """How the files of a job are divided among calls and processes."""

    max_batch_size: int
    seconds_per_process: int | None
    """The duration of audio that justifies starting a process. None uses only threads."""


def process_files(
    paths: Sequence[Path],
    process_batch: BatchFunction[Output],
    schedule: Schedule,
    output_path: Path | None,
) -> Iterator[tuple[Path, Output]]:
    """Yield each path that succeeds with its output, in any order.

    Unless `output_path` is None, as in a job's first pass, log how many succeeded.

    If `schedule` allows processes, `process_batch` must be picklable, and must not rely on
    changing its own state: worker processes run copies of it.
    """
    durations = {path: _estimate_seconds(path) for path in paths}
    success_count = 0
    with (
        tqdm(total=len(paths), unit="file", leave=False, disable=None) as progress_bar,
        contextlib.closing(_run_batches(durations, process_batch, schedule)) as batches,
    ):
        for batch, outputs in batches:
            yield from outputs.items()
            success_count += len(outputs)
            progress_bar.update(len(batch))
    if output_path:
        logger.info("%d of %d done, in %s", success_count, len(paths), output_path)


def count_processes(durations: Collection[int], schedule: Schedule) -> int:
    """Return how many processes, including this one, share files of `durations` in seconds."""
    if schedule.seconds_per_process is None:
        return 1
    count = min(MAX_PROCESS_COUNT, len(durations), sum(durations) // schedule.seconds_per_process)
    return min(count, count_available_cores()) if count > 1 else 1


def _run_batches(
    durations: Mapping[Path, int], process_batch: BatchFunction[Output], schedule: Schedule
) -> Generator[tuple[Sequence[Path], dict[Path, Output]], None, None]:
    """Yield each batch with its outputs."""
    paths = [path for path in durations if durations[path] <= MAX_CONCURRENT_FILE_SECONDS]
    paths.sort(key=durations.__getitem__, reverse=True)
    max_thread_count = count_threads()
    worker_count = count_processes([durations[path] for path in paths], schedule) - 1
    thread_count = max(min(max_thread_count, len(paths)) - worker_count, 1)
    concurrency = thread_count + worker_count

    with contextlib.closing(LocalExecutor(process_batch, thread_count, worker_count)) as executor:
        # One file first, because processes that compile at once can corrupt numba's cache.
        outputs: dict[Path, Output] = {}
        while worker_count and paths and not outputs:
            batch = [paths.pop()]
            yield batch, (outputs := process_batch(batch, 1))

        batch_size = min(schedule.max_batch_size, math.ceil(len(paths) / concurrency))
        groups = group_by_length([durations[path] for path in paths], MAX_BATCH_SECONDS, batch_size)
        batches = [[paths[index] for index in group] for group in groups]
        threads_per_batch = max(max_thread_count // concurrency, 1)
        futures = deque(executor.submit(batch, threads_per_batch) for batch in batches)
        for batch in batches:
            try:
                outputs = futures.popleft().result()  # a future that is kept retains its outputs
            except BrokenProcessPool:
                outputs = {}
                for path in batch:
                    logger.error("%s: its worker process died, perhaps for lack of memory", path)
            yield batch, outputs

    for path, seconds in durations.items():
        if seconds > MAX_CONCURRENT_FILE_SECONDS:
            yield [path], process_batch([path], max_thread_count)


def _estimate_seconds(path: Path) -> int:
    """Return a duration that is good enough for scheduling. Decoding reports an invalid file."""
    if not os.path.isfile(path):  # a pipe can be read only once
        return MAX_CONCURRENT_FILE_SECONDS + 1
    if path.suffix.lower() in HEADER_DURATION_SUFFIXES:
        with contextlib.suppress(OSError, soundfile.SoundFileError), path.open("rb") as file:
            return math.ceil(soundfile.info(file).duration)
    return math.ceil(path.stat().st_size / MIN_BYTES_PER_SECOND)
