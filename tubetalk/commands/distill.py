"""`tubetalk distill`: training a causal copy of a model, which can stream."""

from dataclasses import dataclass
from pathlib import Path

from trm.errors import InputError
from tubetalk.shipped import SHIPPED_MODEL, find_model_path

MAX_WIDTH = 1024
MAX_DEPTH = 48


@dataclass(frozen=True, kw_only=True)
class DistillOptions:
    """Train a causal copy of a model, for streaming and `tubetalk live`. It uses a GPU if present.

    Example: tubetalk distill --model mine.safetensors --data speech/ --out streaming.safetensors
    """

    data: tuple[Path, ...]
    """Recordings, or directories of them. They need no labels."""
    out: Path
    """The new model file."""
    model: Path = SHIPPED_MODEL
    """The teacher: a model file or run directory. It is never changed."""
    steps: int = 3000
    """Optimizer steps."""
    batch: int = 12
    """Crops of 2 seconds in each step."""
    width: int | None = None
    """Channels of the student. Default: the teacher's."""
    depth: int | None = None
    """Blocks of the student. Default: the teacher's. Another size starts from random weights."""
    lookahead: int = 3
    """Later frames that the student sees. Each adds 12.5 ms of latency."""
    seed: int = 0
    """The seed of the augmentation, the initial weights and the batches."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier file at --out."""


def run_distill(options: DistillOptions) -> None:
    from learner.distillation.student import DistillationConfig, distill_model
    from learner.storage.discovery import find_recordings
    from learner.storage.model_file import read_model_file, write_model_file
    from learner.training.device_check import select_device
    from tubetalk.formats.output_paths import check_output_paths

    _check_ranges(options)
    paths = [input_file.path for input_file in find_recordings(options.data)]
    check_output_paths([options.out], [options.model, *paths], options.overwrite)
    config = DistillationConfig(
        width=options.width,
        depth=options.depth,
        lookahead_frames=options.lookahead,
        step_count=options.steps,
        batch_size=options.batch,
        seed=options.seed,
    )
    teacher_path = find_model_path(options.model)
    teacher = read_model_file(teacher_path)
    student = distill_model(teacher, teacher_path, paths, config, select_device(), options.channel)
    write_model_file(options.out, student)
    print(f"Model: {options.out}")


def _check_ranges(options: DistillOptions) -> None:
    ranges = {
        "steps": (1, 10**9),
        "batch": (1, 10**4),
        "width": (1, MAX_WIDTH),
        "depth": (1, MAX_DEPTH),
        "seed": (0, 2**32 - 1),
    }
    for name, (low, high) in ranges.items():
        value = getattr(options, name)
        if value is not None and not low <= value <= high:
            raise InputError(f"`{name}` is {value}, but must be from {low} to {high}")
