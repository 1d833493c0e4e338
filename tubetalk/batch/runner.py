"""Processing many files, so that one invalid file is reported and the others still complete."""

import itertools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from learner.parallel.scheduling import count_threads
from trm.errors import MissingExtraError, describe_file_error

logger = logging.getLogger(__name__)

MAX_CONCURRENT_FILE_BYTES = 2 * 10**6  # Larger files are processed serially, to bound memory.

Value = TypeVar("Value")


def process_files(
    paths: Sequence[Path], process_file: Callable[[Path], None], output_directory: Path
) -> int:
    """Call `process_file` on each path in threads, log each failure, and return their count."""

    def try_process_file(path: Path) -> bool:
        return path in map_files(process_file, [path])

    small_paths: list[Path] = []
    large_paths: list[Path] = []
    for path in paths:
        is_small = os.path.isfile(path) and path.stat().st_size < MAX_CONCURRENT_FILE_BYTES
        (small_paths if is_small else large_paths).append(path)

    executor = ThreadPoolExecutor(count_threads())
    try:
        outcomes = itertools.chain(
            executor.map(try_process_file, small_paths), map(try_process_file, large_paths)
        )
        success_count = sum(make_progress_bar(len(paths), outcomes))
    finally:
        executor.shutdown(cancel_futures=True)
    return report_completion(success_count, len(paths), output_directory)


def map_files(function: Callable[[Path], Value], paths: Iterable[Path]) -> dict[Path, Value]:
    """Return the value of `function` for each path on which it succeeds, and log the others."""
    values = {}
    for path in paths:
        try:
            values[path] = function(path)
        except (BrokenPipeError, MissingExtraError):
            raise
        except Exception as error:  # no file may stop the others
            logger.error("%s", describe_file_error(path, error))
    return values


def make_progress_bar(file_count: int, iterable: Iterable[bool] | None = None) -> tqdm:
    return tqdm(iterable, total=file_count, unit="file", leave=False, disable=None)


def report_completion(success_count: int, file_count: int, output_path: Path) -> int:
    """Print how many files succeeded, and return how many failed."""
    print(f"{success_count} of {file_count} done, in {output_path}")
    return file_count - success_count
