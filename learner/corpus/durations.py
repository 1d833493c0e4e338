"""Limiting the total duration of recordings, from their headers alone."""

from collections.abc import Iterable
from pathlib import Path

import av

from learner.audio.io.decoding import SELF_CONTAINED_OPTIONS
from trm.errors import InputError


def check_total_duration(paths: Iterable[Path], max_hours: float, reason: str) -> None:
    """Raise an InputError that ends with `reason` once `paths` add up to over `max_hours`."""
    total_seconds = 0.0
    for file_count, path in enumerate(paths, 1):
        total_seconds += _read_declared_seconds(path)
        if total_seconds > max_hours * 3600:
            raise InputError(
                f"the first {file_count} recordings, up to {path}, exceed the limit of "
                f"{max_hours:.3g} hours: {reason}"
            )


def _read_declared_seconds(path: Path) -> float:
    """Return 0 for a file that declares no duration. Decoding it reports any error."""
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options=SELF_CONTAINED_OPTIONS) as container,
        ):
            return (container.duration or 0) / av.time_base
    except (OSError, av.FFmpegError):
        return 0.0
