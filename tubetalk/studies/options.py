"""The configuration of a study. This module imports no numerical library."""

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
