"""`tubetalk synth`. Without a recording, it loads no model."""

import sys
from dataclasses import dataclass
from pathlib import Path

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class SynthOptions:
    """Synthesize .trm files or tables with the tube, or apply a table's edits to its recording.

    Example: tubetalk synth out/speech.trm --out sounds
    """

    files: PositionalPaths
    """.trm files, .csv or .parquet tables, or directories of .trm files."""
    out: Path
    """The output directory for the .wav files."""
    recording: Path | None = None
    """Apply each table's edits to this recording, which was inverted to make it. Measured EMA is
    spoken by the tube, with this recording's pitch and source levels."""
    original: Path | None = None
    """With --recording: the unedited table. Default: invert the recording again."""
    model: Path | None = None
    """With --recording: the model that wrote the tables, or that was calibrated to the EMA."""
    channel: int | None = None
    """With --recording: the speech channel, counted from 1. Required if the channels differ."""
    tube_only: bool = False
    """Leave out the equalizer and noise floor that were fitted to the recording."""
    overwrite: bool = False
    """Replace earlier results."""


def run_synth(options: SynthOptions) -> None:
    if options.recording is None:
        from tubetalk.batch.synthesis import synthesize_files

        for name in ("original", "model", "channel"):
            if getattr(options, name) is not None:
                raise InputError(f"`{name}` has no effect without `recording`")
        failure_count = synthesize_files(
            options.files, options.out, options.overwrite, options.tube_only
        )
    else:
        from tubetalk.batch.rendering import RenderingJob, render_files

        job = RenderingJob(
            options.recording, options.original, options.model, options.channel, options.tube_only
        )
        failure_count = render_files(options.files, job, options.out, options.overwrite)
    if failure_count:
        sys.exit(1)
