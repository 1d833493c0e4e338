"""`tubetalk synth`. It never imports torch."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class SynthOptions:
    """Synthesize .trm files, or tables that invert wrote, with the tube.

    Example: tubetalk synth out/speech.trm --out sounds
    """

    files: PositionalPaths
    """.trm files, .csv or .parquet tables, or directories of .trm files."""
    out: Path
    """The output directory for the .wav files."""
    overwrite: bool = False
    """Replace earlier results."""


def run_synth(options: SynthOptions) -> None:
    from tubetalk.batch.synthesis import synthesize_files

    if synthesize_files(options.files, options.out, options.overwrite):
        sys.exit(1)
