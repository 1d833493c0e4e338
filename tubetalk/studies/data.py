"""The studies' data: utterances with cepstra and with articulation from EMA or inversion."""

import functools
import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from tqdm import tqdm

from learner.alignment.generated_textgrids import find_current_phones
from learner.alignment.layouts import get_speaker_directory
from learner.audio.frontend import extract_features
from learner.audio.io.codec import encode_wav, read_recording
from learner.audio.mel import FRAME_RATE
from learner.corpus.splits import shuffle_items, split_items
from learner.ema.channels import SPEAKER_PREFIX_PATTERN, list_ema_candidates
from learner.ema.readers import EMA_SUFFIXES, EmaRecording, is_measured_ema, read_ema
from learner.inference.base import Inverter
from learner.labels.intervals import Interval
from learner.storage.discovery import RECORDING_SUFFIXES, InputFile, find_recordings
from trm.errors import InputError
from trm.parameters import ControlColumn
from tubetalk.model import Model
from tubetalk.studies.cepstra import compute_cepstra, resynthesize_cepstra
from tubetalk.studies.guided_pca import GuidedPca, select_complete_frames
from tubetalk.studies.options import StudyConfig

logger = logging.getLogger(__name__)

# "control" is the experimental control: as many principal components of the cepstra as
# "articulation" has parameters.
MOVEMENT_TYPES = ("articulation", "control")
TEST_FRACTION = 0.15
SHUFFLE_SEED = 0
MAX_SPLIT_MINUTES = 60  # of speech in the training set, and in the test set
STD_EPSILON = 1e-9


@dataclass(frozen=True)
class UtteranceFiles:
    """The files of one utterance. For an MVIEW file, which holds both, the paths are equal."""

    audio_path: Path
    ema_path: Path | None = None

    @property
    def speaker(self) -> str:
        if self.ema_path and (match := SPEAKER_PREFIX_PATTERN.match(self.ema_path.name)):
            return match[1]
        return get_speaker_directory(self.audio_path).name


@dataclass
class StudyUtterance:
    """One utterance. Every array but `samples` has one row per frame, at FRAME_RATE."""

    speaker: str
    samples: np.ndarray
    cepstra: np.ndarray
    pitch: np.ndarray
    is_voiced: np.ndarray
    phones: Sequence[Interval]
    movements: dict[str, np.ndarray]  # by movement type; NaN during a sensor dropout

    @property
    def is_valid(self) -> np.ndarray:
        """(frames,) whether the articulation of each frame is complete."""
        return np.isfinite(self.movements["articulation"]).all(axis=1)

    def encode_resynthesis(self, cepstra: np.ndarray) -> bytes:
        """Return a WAV file of `cepstra`, with this utterance's pitch and voicing."""
        return encode_wav(resynthesize_cepstra(cepstra, self.pitch, self.is_voiced))


@dataclass(frozen=True)
class SpeakerSplit:
    """One speaker's utterances, with movements standardized on the training set."""

    name: str
    train: list[StudyUtterance]
    test: list[StudyUtterance]
    articulation_source: str

    @property
    def metadata(self) -> dict[str, Any]:
        """The description of the data in results.json."""
        return {
            "speaker": self.name,
            "articulation": self.articulation_source,
            "sentences": [len(self.train), len(self.test)],
        }


Item = TypeVar("Item")
SpeakerItem = TypeVar("SpeakerItem", UtteranceFiles, StudyUtterance)


def group_by_speaker(items: Iterable[SpeakerItem]) -> dict[str, list[SpeakerItem]]:
    groups = defaultdict(list)
    for item in items:
        groups[item.speaker].append(item)
    return dict(groups)


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in RECORDING_SUFFIXES


def find_input_files(paths: Sequence[Path], output_directory: Path) -> list[InputFile]:
    """Return the recordings and EMA files under `paths`, excluding `output_directory`."""
    candidates = find_recordings(
        paths, RECORDING_SUFFIXES | EMA_SUFFIXES, output_directory, "recordings or EMA files"
    )
    input_files = [
        file for file in candidates if is_recording(file.path) or is_measured_ema(file.path)
    ]
    if not input_files:
        raise InputError(f"{paths[0]}: has neither recordings nor EMA")
    return input_files


def split_utterance_files(config: StudyConfig) -> tuple[list[UtteranceFiles], list[UtteranceFiles]]:
    """Return the training and test utterances.

    The test set is `config.test_paths`, or else the directories named "test", or else a random
    TEST_FRACTION of each speaker's utterances.
    """
    relative_paths = _find_utterance_files(config.data_paths, config.output_directory)
    if config.test_paths:
        test = list(_find_utterance_files(config.test_paths, config.output_directory))
    else:
        test = [files for files, path in relative_paths.items() if "test" in path.parent.parts]
    test_audio_paths = {files.audio_path.resolve() for files in test}
    train = [
        files for files in relative_paths if files.audio_path.resolve() not in test_audio_paths
    ]
    if not test:
        train, test = _split_randomly(train)
    if len(train) < 2 or not test:
        raise InputError(
            f"{config.data_paths[0]}: a study needs at least 3 sentences of one speaker, "
            f"but there are {len(train)} for training and {len(test)} for testing"
        )
    return train, test


def read_random_subset(
    utterance_files: Sequence[UtteranceFiles],
    read_item: Callable[[UtteranceFiles], Item],
    count_frames: Callable[[Item], int],
    frame_rate: float,
) -> list[Item]:
    """Read utterances in random order, until they exceed MAX_SPLIT_MINUTES."""
    items = []
    frame_count = 0
    shuffled_files = shuffle_items(utterance_files, SHUFFLE_SEED)
    for files in tqdm(shuffled_files, "Reading", leave=False, disable=None):
        items.append(read_item(files))
        frame_count += count_frames(items[-1])
        if frame_count > MAX_SPLIT_MINUTES * 60 * frame_rate:
            message = "Using %d of %d sentences: the limit is %d minutes"
            logger.info(message, len(items), len(utterance_files), MAX_SPLIT_MINUTES)
            break
    return items


def read_utterances(
    utterance_files: Sequence[UtteranceFiles], channel: int | None, inverter: Inverter | None = None
) -> list[StudyUtterance]:
    """Read a random subset of the utterances.

    Their articulation is the (frames, 8) tract radii from `inverter`, or else the
    (frames, sensors, 2) EMA positions, or else absent.
    """
    read_item = functools.partial(_read_utterance, channel=channel, inverter=inverter)
    return read_random_subset(utterance_files, read_item, lambda item: len(item.pitch), FRAME_RATE)


def load_speaker_split(
    config: StudyConfig,
    train_files: Sequence[UtteranceFiles],
    test_files: Sequence[UtteranceFiles],
    model_path: Path,
    prefer_labeled: bool = False,
) -> SpeakerSplit:
    """Load `config.speaker`, or else the speaker with the most training utterances.

    With `prefer_labeled`, a speaker with phone times takes precedence. The model at `model_path`
    infers the articulation if `config.articulation` says so, or if the speaker has no EMA.
    """
    train_groups = group_by_speaker(train_files)
    test_groups = group_by_speaker(test_files)
    if len(train_groups) == len(test_groups) == 1:
        # One speaker, whose directories may be named "train" and "test".
        test_groups = dict(zip(train_groups, test_groups.values()))
    candidates = [name for name in train_groups if name in test_groups]

    def speaker_sort_key(name: str) -> tuple[bool, int]:
        is_preferred = prefer_labeled and any(
            find_current_phones(files.audio_path) for files in test_groups[name]
        )
        return is_preferred, len(train_groups[name])

    name = config.speaker or max(candidates, key=speaker_sort_key, default="")
    if name not in candidates:
        raise InputError(
            f"{name or 'every speaker'}: lacks either training or test sentences. The speakers are "
            f"{sorted(train_groups)} for training, and {sorted(test_groups)} for testing"
        )

    uses_ema = config.articulation != "inferred" and _has_ema(
        train_groups[name] + test_groups[name]
    )
    if config.articulation == "measured" and not uses_ema:
        raise InputError(f"{name}: has no EMA files, so `articulation` cannot be measured")
    inverter = None if uses_ema else Model(model_path).inverter
    train = read_utterances(train_groups[name], config.channel, inverter)
    test = read_utterances(test_groups[name], config.channel, inverter)
    if uses_ema:
        _apply_guided_pca(name, train, test)
    add_control_movements(train, test)
    standardize_movements(train, test)
    source = "EMA, by guided PCA" if uses_ema else f"inferred from the audio by {model_path.name}"
    return SpeakerSplit(name, train, test, source)


def select_common_sensors(position_tracks: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Drop the velum, the last sensor, from each (frames, sensors, 2) track unless all have it."""
    sensor_count = min(positions.shape[1] for positions in position_tracks)
    return [positions[:, :sensor_count] for positions in position_tracks]


def add_control_movements(train: list[StudyUtterance], test: list[StudyUtterance]) -> None:
    """Project each utterance's cepstra onto the leading principal components of `train`."""
    component_count = train[0].movements["articulation"].shape[1]
    _, eigenvectors = np.linalg.eigh(np.cov(concatenate_cepstra(train), rowvar=False))
    components = np.fliplr(eigenvectors)[:, :component_count]
    for utterance in train + test:
        utterance.movements["control"] = utterance.cepstra @ components


def standardize_movements(train: list[StudyUtterance], test: list[StudyUtterance]) -> None:
    """Scale movements in place to zero mean and unit variance on `train`, as float32."""
    for movement_type in MOVEMENT_TYPES:
        movements = np.concatenate([utterance.movements[movement_type] for utterance in train])
        mean = np.nanmean(movements, axis=0)
        std = np.nanstd(movements, axis=0) + STD_EPSILON
        for utterance in train + test:
            standardized = (utterance.movements[movement_type] - mean) / std
            utterance.movements[movement_type] = standardized.astype(np.float32)


def get_valid_frame_mask(utterances: Sequence[StudyUtterance]) -> np.ndarray:
    """Return whether each of the concatenated frames has complete articulation."""
    return np.concatenate([utterance.is_valid for utterance in utterances])


def concatenate_cepstra(utterances: Sequence[StudyUtterance]) -> np.ndarray:
    return np.concatenate([utterance.cepstra for utterance in utterances])


def concatenate_valid_movements(utterances: Sequence[StudyUtterance]) -> dict[str, torch.Tensor]:
    """Return the (valid frames, parameters) movements of each type."""
    is_valid = get_valid_frame_mask(utterances)
    movements = {}
    for movement_type in MOVEMENT_TYPES:
        frames = np.concatenate([utterance.movements[movement_type] for utterance in utterances])
        movements[movement_type] = torch.from_numpy(frames[is_valid])
    return movements


def _find_utterance_files(
    paths: Sequence[Path], output_directory: Path
) -> dict[UtteranceFiles, Path]:
    """Pair recordings with EMA files of the same stem, and map each pair to its relative path."""
    input_files = find_input_files(paths, output_directory)
    ema_files = [file for file in input_files if not is_recording(file.path)]
    unpaired_ema_paths = {_get_absolute_stem(file.path): file.path for file in ema_files}
    relative_paths = {}
    for path, relative_path in input_files:
        if is_recording(path):
            stems = map(_get_absolute_stem, list_ema_candidates(path))
            stem = next((stem for stem in stems if stem in unpaired_ema_paths), None)
            ema_path = unpaired_ema_paths.pop(stem) if stem else None
            relative_paths[UtteranceFiles(path, ema_path)] = relative_path
    for path, relative_path in ema_files:
        if _get_absolute_stem(path) in unpaired_ema_paths:
            relative_paths[UtteranceFiles(path, path)] = relative_path
    return relative_paths


def _get_absolute_stem(path: Path) -> Path:
    return Path(os.path.abspath(path)).with_suffix("")


def _split_randomly(
    utterance_files: Sequence[UtteranceFiles],
) -> tuple[list[UtteranceFiles], list[UtteranceFiles]]:
    train: list[UtteranceFiles] = []
    test: list[UtteranceFiles] = []
    for group in group_by_speaker(utterance_files).values():
        # A speaker with a single utterance contributes no test data.
        test_count = math.ceil(TEST_FRACTION * (len(group) - 1))
        group_train, group_test = split_items(shuffle_items(group, SHUFFLE_SEED), test_count)
        train += group_train
        test += group_test
    return sorted(train, key=str), test


def _has_ema(utterance_files: Sequence[UtteranceFiles]) -> bool:
    """Return whether every utterance has EMA. Raise InputError if only some have it."""
    paths_without_ema = [files.audio_path for files in utterance_files if files.ema_path is None]
    if 0 < len(paths_without_ema) < len(utterance_files):
        raise InputError(
            f"{paths_without_ema[0]}: has no EMA file of the same name, but other recordings do"
        )
    return not paths_without_ema


def _read_utterance(
    files: UtteranceFiles, channel: int | None, inverter: Inverter | None
) -> StudyUtterance:
    ema = read_ema(files.ema_path) if files.ema_path else None
    samples, phones = _read_audio_and_phones(files, ema, channel)
    features = extract_features(samples)
    cepstra = compute_cepstra(features.input_mel)
    movements = {}
    if inverter is not None:
        controls = inverter.invert(features).utterance.controls
        movements["articulation"] = controls[:, ControlColumn.TRACT_RADII]
    elif ema is not None:
        movements["articulation"] = ema.interpolate_positions(np.arange(len(cepstra)) / FRAME_RATE)
    return StudyUtterance(
        files.speaker, samples, cepstra, features.pitch, features.is_voiced, phones, movements
    )


def _read_audio_and_phones(
    files: UtteranceFiles, ema: EmaRecording | None, channel: int | None
) -> tuple[np.ndarray, Sequence[Interval]]:
    if ema is None or files.audio_path != files.ema_path:
        return read_recording(files.audio_path, channel), find_current_phones(
            files.audio_path
        ) or []
    if ema.samples is None:
        raise InputError(f"{files.ema_path}: there is no recording of the same name beside it")
    return ema.samples, find_current_phones(files.audio_path) or ema.phones or []


def _apply_guided_pca(
    speaker: str, train: list[StudyUtterance], test: list[StudyUtterance]
) -> None:
    """Replace EMA positions in place with the parameters of a guided PCA fitted to `train`."""
    utterances = train + test
    position_tracks = select_common_sensors(
        [utterance.movements["articulation"] for utterance in utterances]
    )
    splits = {"training": position_tracks[: len(train)], "test": position_tracks[len(train) :]}
    for split_name, tracks in splits.items():
        if not any(len(select_complete_frames(positions)) for positions in tracks):
            raise InputError(
                f"{speaker}: no frame of the {split_name} sentences has a position for every "
                "sensor. To use the audio alone, set `articulation` to inferred"
            )
    model = GuidedPca.fit(np.concatenate(splits["training"]))
    for utterance, positions in zip(utterances, position_tracks):
        utterance.movements["articulation"] = model.encode(positions)
