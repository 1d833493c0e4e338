"""`tubetalk invert`: recordings, or standard input, to tables, tube files and imitations."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from trm.errors import InputError
from tubetalk.batch.config import InversionConfig
from tubetalk.commands.path_arguments import PositionalPaths

STANDARD_STREAM = Path("-")
STREAMING_OPTION_NAMES = ("audio", "out", "model", "channel")


@dataclass(frozen=True, kw_only=True)
class InvertOptions(InversionConfig):
    """Turn each recording into a table (.csv), a tube file (.trm) and an imitation (.wav).

    Example: tubetalk invert speech.wav --out out
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A single - reads standard input."""
    out: Path = STANDARD_STREAM
    """The output directory, which mirrors the input directories. Required, unless the recording
    is -: its table then streams to standard output as the audio arrives."""


def run_invert(options: InvertOptions) -> None:
    if STANDARD_STREAM in options.audio:
        _invert_standard_input(options)
    elif options.out == STANDARD_STREAM:
        raise InputError("name an output directory with `out`")
    else:
        _invert_files(options.audio, options)


def _invert_files(paths: Sequence[Path], config: InversionConfig) -> None:
    from tubetalk.batch.inversion import invert_corpus

    if invert_corpus(paths, config):
        sys.exit(1)


def _invert_standard_input(options: InvertOptions) -> None:
    """Stream a table to standard output or, with `out`, invert the whole input as a file."""
    from tubetalk.commands.standard_input import spool_standard_input, stream_table

    if len(options.audio) > 1:
        raise InputError("standard input (-) cannot be combined with other recordings")
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("standard input is a terminal: pipe audio into it, such as a WAV file")
    if options.out != STANDARD_STREAM:
        with spool_standard_input() as path:
            return _invert_files([path], options)
    for field in fields(options):
        is_default = getattr(options, field.name) == field.default
        if not is_default and field.name not in STREAMING_OPTION_NAMES:
            raise InputError(f"`{field.name}` needs the whole recording: pass `out` as well")
    stream_table(options.model, options.channel)
