"""`tubetalk invert`: its options. `batch_inversion` does the work."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.commands.standard_input import STANDARD_STREAM, invert_standard_input


@dataclass(frozen=True, kw_only=True)
class InvertOptions:
    """Turn each recording into a table (.csv), a tube file (.trm) and an imitation (.wav).

    Example: tubetalk invert speech.wav --out out
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A single - reads standard input."""
    out: Path = STANDARD_STREAM
    """The output directory, which mirrors the input directories. Required, unless the recording
    is -: its table then streams to standard output as the audio arrives."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    formats: tuple[Literal["csv", "trm", "wav", "parquet", "praat"], ...] = ("csv", "trm", "wav")
    """The files to write for each recording."""
    tier: str | None = None
    """Also write a row for each interval of this tier, from the TextGrid beside each recording."""
    refine: bool = False
    """Optimize each trajectory further. Slower, and closer to the recording."""
    one_voice: bool = False
    """Use one voice for all of a speaker's clips. A speaker is a directory."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    resume: bool = False
    """Skip the results that this model already wrote, from the same recordings and options."""
    overwrite: bool = False
    """Replace earlier results. An input is never replaced."""


def run_invert(options: InvertOptions) -> None:
    if STANDARD_STREAM in (*options.audio, options.out):
        invert_standard_input(options, _invert_files)
    else:
        _invert_files(options)


def _invert_files(options: InvertOptions) -> None:
    from tubetalk.batch.inversion import InvertCommand
    from tubetalk.batch.recording_batches import process_recordings

    command = InvertCommand(options)
    failure_count = process_recordings(
        command.input_paths, command.invert_files, command.accept_outcome, options.out
    )
    command.report_poor_fits()
    command.report_unknown_labels()
    command.write_summary()
    if failure_count:
        sys.exit(1)
