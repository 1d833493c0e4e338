"""`tubetalk distill`: training a causal copy of a model, which can stream."""

from dataclasses import dataclass
from pathlib import Path

import tubetalk
from trm.errors import InputError

MAX_WIDTH = 1024
MAX_DEPTH = 48
MIN_BYTES_PER_HOUR = 300e6  # of audio, for its examples and the labels from the teacher


@dataclass(frozen=True, kw_only=True)
class DistillOptions:
    """Train a causal copy of a model, for streaming and `tubetalk live`. It uses a GPU if present.

    Example: tubetalk distill --model mine.safetensors --data speech/ --out streaming.safetensors
    """

    data: tuple[Path, ...]
    """Recordings, or directories of them. They need no labels."""
    out: Path
    """The new model file."""
    model: Path = tubetalk.SHIPPED_MODEL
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
    import psutil
    import torch
    from tqdm.contrib.concurrent import thread_map

    from learner.corpus.durations import check_total_duration
    from learner.distillation import student as distillation
    from learner.distillation.dataset import label_examples
    from learner.distillation.examples import MIN_CLIP_SECONDS, prepare_examples
    from learner.nn.inverse import InverseNetwork
    from learner.storage.discovery import find_recordings
    from learner.storage.model_file import BEST_CHECKPOINT, write_model_file
    from learner.training.checkpoints import LAST_CHECKPOINT
    from tubetalk.formats.output_paths import check_output_paths

    _check_ranges(options)
    paths = [input_file.path for input_file in find_recordings(options.data)]
    model_paths = [options.model, options.model / BEST_CHECKPOINT, options.model / LAST_CHECKPOINT]
    check_output_paths([options.out], model_paths + paths, options.overwrite)
    max_hours = psutil.virtual_memory().total / MIN_BYTES_PER_HOUR
    check_total_duration(paths, max_hours, "more would not fit in memory, so pass less `data`")
    model = tubetalk.load(options.model)
    teacher = model.inverter.network
    if not isinstance(teacher, InverseNetwork):
        raise InputError(f"{options.model}: an {model.model_file.method} model cannot be distilled")

    teacher.to("cuda" if torch.cuda.is_available() else "cpu")
    config = distillation.DistillationConfig(
        width=options.width,
        depth=options.depth,
        lookahead_frames=options.lookahead,
        step_count=options.steps,
        batch_size=options.batch,
        seed=options.seed,
    )
    student = distillation.build_student(teacher, config)

    examples_by_file = thread_map(
        lambda path: prepare_examples([path], options.seed, options.channel),
        paths,
        max_workers=2,  # most of the work holds the GIL
        disable=None,
    )
    examples = [example for file_examples in examples_by_file for example in file_examples]
    if not examples:
        raise InputError(f"`data` has no recording of at least {MIN_CLIP_SECONDS} s")
    dataset = label_examples(teacher, examples)
    metrics = distillation.train_student(student, dataset, config)
    card = distillation.build_card(model.weights_digest, dataset, config, metrics)
    write_model_file(options.out, distillation.export_student(student, card))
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
