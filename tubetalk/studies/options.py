"""The configuration of a study and of the experiments. It imports no numerical library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

StudyName = Literal["pca", "denoise", "agent", "predict", "units"]
ArticulationSource = Literal["measured", "inferred"]


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    name: StudyName
    data_paths: tuple[Path, ...]
    output_directory: Path
    test_paths: tuple[Path, ...] = ()  # if empty, the test set is taken from data_paths
    speaker: str | None = None  # None selects the speaker with the most utterances
    model_path: Path | None = None  # None selects the study's shipped model
    articulation: ArticulationSource | None = None  # None selects EMA if the data has it
    seed_count: int = 3
    step_count: int | None = None  # None selects the study's DEFAULT_STEP_COUNT
    channel: int | None = None


@dataclass(frozen=True, kw_only=True)
class ExperimentConfig:
    """The field names are the keys of `plan` in results.json, and the command's flags."""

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
    method: Literal["imitate", "emjem"] = "imitate"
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
