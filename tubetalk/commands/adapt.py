"""`tubetalk adapt`: a short training run from an existing model, keeping only the best result."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.commands.train import print_next_command, train_in_process
from tubetalk.shipped import SHIPPED_MODEL


@dataclass(frozen=True, kw_only=True)
class AdaptOptions:
    """Adapt a model to a new speaker or language, from audio alone.

    Example: tubetalk adapt speaker/ --out speaker.safetensors
    """

    audio: PositionalPaths
    """Recordings, or directories of them. About 40 sentences are enough."""
    out: Path
    """The new model file."""
    model: Path = SHIPPED_MODEL
    """The model file or run directory to start from. It is never changed."""
    iters: int = 10
    """Iterations of training."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier file at --out."""


def run_adapt(options: AdaptOptions) -> None:
    from learner.storage.atomic import check_writable
    from learner.storage.discovery import find_recordings
    from learner.storage.model_file import BEST_CHECKPOINT, read_model_file, write_model_file
    from learner.training.settings import build_adaptation_config
    from tubetalk.formats.output_paths import check_output_paths

    recording_paths = [input_file.path for input_file in find_recordings(options.audio)]
    check_output_paths([options.out], [options.model, *recording_paths], options.overwrite)
    check_writable(options.out)
    with tempfile.TemporaryDirectory() as run_directory:
        config = build_adaptation_config(
            options.model,
            iters=options.iters,
            data=options.audio,
            channel=options.channel,
            out=run_directory,
        )
        run = train_in_process(config)
        try:
            write_model_file(options.out, read_model_file(run.directory))
        except InputError as error:  # the disk filled up or was removed during training
            backup_directory = tempfile.mkdtemp(prefix="tubetalk-")
            backup_path = shutil.move(run.directory / BEST_CHECKPOINT, backup_directory)
            raise InputError(f"{error}. The model is at {backup_path}") from None
    print(f"Model: {options.out}")
    print_next_command(run, options.out)
