"""`tubetalk adapt`: a short training run from an existing model, keeping only the best result."""

import dataclasses
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tubetalk
from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.commands.train import print_next_command, train_in_process
from tubetalk.commands.train_options import TrainOptions

# Adaptation has few clips, so `imitate` takes fewer, smaller steps than it does in training.
# At a higher learning rate it forgets how other voices move.
ADAPTATION_DEFAULTS = {
    "imitate": TrainOptions(method="imitate", learning_rate=5e-4, batch=8, steps=16),
    "emjem": TrainOptions(method="emjem"),
}


@dataclass(frozen=True, kw_only=True)
class AdaptOptions:
    """Adapt a model to a new speaker or language, from audio alone.

    Example: tubetalk adapt speaker/ --out speaker.safetensors
    """

    audio: PositionalPaths
    """Recordings, or directories of them. About 40 sentences are enough."""
    out: Path
    """The new model file."""
    model: Path = tubetalk.SHIPPED_MODEL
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
    from learner.training.checkpoints import LAST_CHECKPOINT
    from tubetalk.formats.output_paths import check_output_paths

    input_paths = [options.model, options.model / BEST_CHECKPOINT, options.model / LAST_CHECKPOINT]
    input_paths += [input_file.path for input_file in find_recordings(options.audio)]
    check_output_paths([options.out], input_paths, options.overwrite)
    check_writable(options.out)
    with tempfile.TemporaryDirectory() as run_directory:
        train_options = dataclasses.replace(
            build_adaptation_options(options.model),
            iters=options.iters,
            data=options.audio,
            channel=options.channel,
            out=Path(run_directory),
        )
        run = train_in_process(train_options.to_config())
        try:
            write_model_file(options.out, read_model_file(run.directory))
        except InputError as error:  # the disk filled up or was removed during training
            backup_directory = tempfile.mkdtemp(prefix="tubetalk-")
            backup_path = shutil.move(run.directory / BEST_CHECKPOINT, backup_directory)
            raise InputError(f"{error}. The model is at {backup_path}") from None
    print(f"Model: {options.out}")
    print_next_command(run, options.out)


def build_adaptation_options(model_path: Path) -> TrainOptions:
    """Return the training options that start from `model_path`. The caller adds the data."""
    from learner.storage.model_file import read_model_file

    defaults = ADAPTATION_DEFAULTS[read_model_file(model_path).method]
    return dataclasses.replace(defaults, start_from=model_path)
