"""`tubetalk align`: a TextGrid of words and phones for each recording."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tubetalk.batch.runner import process_files
from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    """Write a TextGrid of words and phones for each recording, from its English transcript.

    Without a transcript, the model recognizes the phones, which is less accurate.

    Example: tubetalk align corpus --out corpus
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A transcript is NAME.txt, or a row of metadata.csv."""
    out: Path
    """The output directory. Other commands read a TextGrid that lies beside its recording."""
    transcripts: bool = True
    """Use the transcripts. Without them, the phones of every recording are recognized."""
    model: Path | None = None
    """The model file or run directory that recognizes phones. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace existing TextGrids, also those that were corrected by hand."""


def run_align(options: AlignOptions) -> None:
    from tubetalk.batch.alignment import AlignCommand

    command = AlignCommand(options)
    with command.pool:
        failure_count = process_files(list(command.output_paths), command.align_file, options.out)
    command.print_summary()
    if failure_count:
        sys.exit(1)
