"""The training data of a forward process other than the tube: arrays in `.npy` files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from learner.config import BYTES_PER_MEGABYTE, DataConfig
from learner.corpus.dataset import Dataset, check_disjoint, compute_fingerprint
from learner.corpus.splits import split_clips
from learner.storage.discovery import find_recordings
from trm.errors import InputError


@dataclass(frozen=True)
class Observation:
    values: np.ndarray
    """(frames, columns) float32."""
    path: Path
    digest: str
    rms: ClassVar[None] = None  # an observation has no level

    @property
    def frame_count(self) -> int:
        return len(self.values)

    def get_observation(self) -> np.ndarray:
        return self.values


@dataclass(frozen=True)
class ObservationDataset:
    """The counterpart of `Dataset` for observations, which are all held in memory."""

    has_audio: ClassVar[Literal[False]] = False

    training_clips: list[Observation]
    validation_clips: list[Observation]

    def load_training_examples(self, max_megabytes: int, subset_seed: int = 0) -> list[Observation]:
        return self.training_clips

    def load_validation_examples(self) -> list[Observation]:
        return self.validation_clips

    def fits_in_memory(self, max_megabytes: int) -> bool:
        return True

    def estimate_memory_bytes(self, max_megabytes: int) -> int:
        return sum(clip.values.nbytes for clip in self.training_clips + self.validation_clips)

    def describe(self) -> dict[str, object]:
        """Return sizes, and a fingerprint of the values that is independent of their paths."""
        return {
            "clips": len(self.training_clips),
            "valid_clips": len(self.validation_clips),
            "fingerprint": compute_fingerprint(self.training_clips, self.validation_clips),
        }


AnyDataset = Dataset | ObservationDataset


def load_observations(config: DataConfig, seed: int) -> ObservationDataset:
    """Read the arrays of `config`. `seed` picks the validation set if it names none."""
    training_paths, validation_paths = (
        [file.path for file in find_recordings(paths, {".npy"}, description=".npy files")]
        for paths in (config.training_paths, config.validation_paths)
    )
    byte_count = sum(_open_array(path).size * 4 for path in training_paths + validation_paths)
    if byte_count > config.corpus_megabytes * BYTES_PER_MEGABYTE:
        raise InputError(
            f"the observations need {byte_count / BYTES_PER_MEGABYTE:.0f} MB as float32, "
            f"but `corpus_megabytes` is {config.corpus_megabytes}"
        )
    training, validation = _read_observations(training_paths), _read_observations(validation_paths)
    first = training[0]
    for observation in training + validation:
        if observation.values.shape[1] != first.values.shape[1]:
            raise InputError(
                f"{observation.path}: has {observation.values.shape[1]} columns, "
                f"but {first.path} has {first.values.shape[1]}"
            )
    if not validation:
        training, validation = split_clips(training, seed)
    check_disjoint(training, validation)
    return ObservationDataset(training, validation)


def _open_array(path: Path) -> np.ndarray:
    """Return a memory map of shape (observations, frames, columns). Nothing is unpickled."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as a numeric .npy file ({error})") from None
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            f"{path}: expected real numbers of shape (frames, columns) or "
            f"(observations, frames, columns), but got {array.dtype} of shape {array.shape}"
        )
    return array if array.ndim == 3 else array[None]


def _read_observations(paths: Sequence[Path]) -> list[Observation]:
    observations = []
    for path in paths:
        array = np.array(_open_array(path), np.float32, order="C")
        if not np.isfinite(array).all():
            raise InputError(f"{path}: has values that are not finite")
        observations += [
            Observation(values, path, hashlib.sha256(values.data).hexdigest()) for values in array
        ]
    return observations
