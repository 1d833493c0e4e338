"""Timing whole commands, and printing the rows of a Markdown table."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
import soundfile

from learner.storage.discovery import find_recordings

BYTES_PER_MB = 1e6
REPEAT_COUNT = 5  # runs of a short command, of which the median is reported
POLL_SECONDS = 0.05
# Reading the memory of a process tree is slow enough to disturb it, so it is sampled less often.
PROCESS_TREE_POLL_SECONDS = 2


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: int | None = None


def print_row(name: str, measurement: Measurement, note: str = "") -> None:
    memory = f"{measurement.peak_bytes / BYTES_PER_MB:.0f}" if measurement.peak_bytes else ""
    print(f"| {name} | {measurement.seconds:.3g} | {memory} | {note} |", flush=True)


def format_speed(speech_seconds: float, elapsed_seconds: float) -> str:
    ratio = speech_seconds / elapsed_seconds
    return f"{ratio:.1f}× real time" if ratio < 10 else f"{ratio:.0f}× real time"


def measure_median(measure: Callable[[], Measurement]) -> Measurement:
    return sorted(measure() for _ in range(REPEAT_COUNT))[REPEAT_COUNT // 2]


def measure_command(
    *arguments: object,
    program: Sequence[str] = ("-m", "tubetalk"),
    should_stop: Callable[[], object] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Measurement:
    """Return the wall time, and the peak memory of the process and its descendants."""
    command = [sys.executable, *program, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout must be allowed to cache it too.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(environment or {})}
    peak_bytes = 0
    start_time = time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        while process.poll() is None and not (should_stop and should_stop()):
            poll_seconds = POLL_SECONDS
            with contextlib.suppress(psutil.Error):
                if descendants := process.children(recursive=True):
                    poll_seconds = PROCESS_TREE_POLL_SECONDS
                    tree = [process, *descendants]
                    tree_bytes = sum(member.memory_full_info().pss for member in tree)
                    peak_bytes = max(peak_bytes, tree_bytes)
                peak_bytes = max(peak_bytes, process.memory_info().rss)
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(poll_seconds)
        seconds = time.perf_counter() - start_time
        if process.poll() is None:
            process.terminate()
        elif process.returncode:
            sys.exit(f"{command} exited with status {process.returncode}")
    return Measurement(seconds, peak_bytes)


def select_recordings(directory: Path, minutes: float) -> tuple[list[Path], float]:
    """Return paths with at least `minutes` of speech, repeated if necessary, and their seconds."""
    recordings = itertools.cycle(find_recordings([directory]))
    paths = []
    speech_seconds = 0.0
    while speech_seconds < 60 * minutes:
        path = next(recordings).path
        paths.append(path)
        speech_seconds += soundfile.info(path).duration
    return paths, speech_seconds


def read_metrics(run_directory: Path) -> list[dict[str, float]]:
    """Return the complete rows that a run has written so far."""
    path = run_directory / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]
