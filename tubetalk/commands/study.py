"""`tubetalk study`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.studies.options import ArticulationSource, StudyConfig, StudyName

MIN_SEED_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """Run one of five studies of what articulation is good for.

    Example: tubetalk study units speaker/train --test speaker/test --out units
    """

    name: Positional[StudyName]
    """The study to run."""
    data: PositionalPaths
    """Recordings, EMA files or mouth videos, or directories of them."""
    out: Path
    """The output directory."""
    test: tuple[Path, ...] = ()
    """The test set. Default: directories named test in the data, or else 15% of the clips."""
    speaker: str | None = None
    """The speaker to model: a directory name. Default: the one with the most sentences;
    units prefers a speaker with phone times."""
    articulation: ArticulationSource | None = None
    """Use EMA, or a model's inversion of the audio. Default: EMA if the data has it."""
    model: Path | None = None
    """The model that infers articulation. Default: a shipped one."""
    seeds: int = MIN_SEED_COUNT
    """The number of repetitions, each with its own random seed."""
    steps: int | None = None
    """Training steps for each network. Default: the study's own number."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace earlier results."""


def run_study(options: StudyOptions) -> None:
    if options.seeds < MIN_SEED_COUNT:
        raise InputError(f"--seeds must be at least {MIN_SEED_COUNT}, not {options.seeds}")
    if options.steps is not None and options.steps < 1:
        raise InputError(f"--steps must be at least 1, not {options.steps}")

    from tubetalk.studies import runner

    config = StudyConfig(
        name=options.name,
        data_paths=options.data,
        output_directory=options.out,
        test_paths=options.test,
        speaker=options.speaker,
        model_path=options.model,
        articulation=options.articulation,
        seed_count=options.seeds,
        step_count=options.steps,
        channel=options.channel,
    )
    for line in runner.run_study(config, options.overwrite):
        print(line)
    print(f"Results: {options.out}")
