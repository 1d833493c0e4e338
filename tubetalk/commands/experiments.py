"""`tubetalk experiments`: the paper's four experiments, on corpora that the user names."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trm.errors import InputError
from tubetalk.commands.train_options import MethodName


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions:
    """Repeat the paper's experiments on your corpora, and draw its figures 2 and 4.

    Example: tubetalk experiments --single lj/ --many arctic/ --adapt 1089/ --out paper
    """

    out: Path
    """A new directory for the runs, splits, results and figures."""
    single: tuple[Path, ...] = ()
    """One speaker's recordings. The paper uses LJSpeech."""
    many: tuple[Path, ...] = ()
    """Recordings in a directory per speaker. The paper uses ARCTIC."""
    unseen: tuple[Path, ...] = ()
    """Other speakers' recordings, a directory each, to test both models on."""
    adapt: tuple[Path, ...] = ()
    """A directory for each speaker that the one-speaker model adapts to."""
    method: MethodName = "imitate"
    """The training method."""
    preset: Literal["default", "paper"] = "default"
    """paper uses its batches of 180 and 300, and its 5400 + 540 + 540 clips of one speaker."""
    iters: int = 60
    """Iterations for each model."""
    adapt_iters: int = 10
    """Iterations for each adaptation."""
    adapt_clips: tuple[int, ...] = (20, 40, 80, 160)
    """The numbers of clips to adapt on. Numbers above a speaker's clip count are skipped."""
    steps: int = 0
    """imitate: steps per iteration. 0 follows the hardware and the corpus."""
    seed: int = 0
    """The random seed of the splits and of training."""


def run_experiments(options: ExperimentOptions) -> None:
    from tubetalk.studies.experiments import ExperimentRunner

    if options.out.exists() and (options.out.is_file() or any(options.out.iterdir())):
        raise InputError(f"{options.out}: is not an empty directory: choose another --out")
    if not options.single and not options.many:
        raise InputError("name a corpus to train on, with --single or --many")
    if min(options.adapt_clips, default=0) < 0:
        raise InputError(f"--adapt-clips must not be negative, but has {min(options.adapt_clips)}")
    if options.adapt and options.adapt_iters < 1:
        raise InputError(f"--adapt-iters must be at least 1, not {options.adapt_iters}")
    print(ExperimentRunner(options).run_all())
