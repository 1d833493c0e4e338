"""The twelve sensor channels that models predict, and the EMA that lies beside a recording."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.audio.io.codec import read_recording
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.ema.articulographs import CARSTENS_SUFFIX
from learner.ema.readers import (
    EMA_SUFFIXES,
    SENSORS,
    EmaRecording,
    is_measured_ema,
    read_ema,
)
from learner.labels.formats import find_phones
from learner.labels.intervals import Interval, get_frame_indices
from learner.model_config import SENSOR_NAMES
from learner.storage.discovery import RECORDING_SUFFIXES, find_recordings
from learner.storage.generated_files import find_generated_files
from trm.errors import InputError
from trm.phone_features import PAUSE

MVIEW_SUFFIX = ".mat"
# Carstens's software writes a session's files to these sibling directories.
CARSTENS_POSITION_DIRECTORY = "pos"
CARSTENS_AUDIO_DIRECTORY = "wav"
MIN_SENTENCE_GAP_SECONDS = 0.8  # a shorter pause lies inside a sentence
# HPRC, MOCHA and mngu0 start each file name with the speaker's name.
SPEAKER_PREFIX_PATTERN = re.compile(r"([FM]\d\d|[fm][a-z]{3}\d|mngu0)_")

_EMA_SENSOR_INDICES = [SENSORS.index(name) for name in SENSOR_NAMES.values()]


class LabeledRecording(NamedTuple):
    """16 kHz samples, and the phone intervals that belong to them, if there are any."""

    samples: np.ndarray
    phones: list[Interval] | None


def get_ema_speaker(path: Path, directory_name: str) -> str:
    """Return `directory_name`, joined with the speaker that a corpus's file name adds to it."""
    match = SPEAKER_PREFIX_PATTERN.match(path.name)
    if match is None or match[1] in directory_name:
        return directory_name
    return f"{directory_name}/{match[1]}"


def find_audio_paths(paths: Sequence[Path]) -> list[Path]:
    """Return the recordings in `paths`, where an EMA file stands for the recording beside it.

    MVIEW files hold their own audio. Those below a directory count if it has no other recordings.
    """
    audio_paths: list[Path] = []
    for path in paths:
        if os.path.isfile(path) and path.suffix.lower() in EMA_SUFFIXES:
            audio_paths += _find_audio_of_ema(path)
            continue
        files = [file.path for file in find_recordings([path], RECORDING_SUFFIXES | {MVIEW_SUFFIX})]
        audio_paths += [file for file in files if file.suffix.lower() != MVIEW_SUFFIX] or files
    return [file.path for file in find_recordings(audio_paths)]  # removes duplicates


def _find_audio_of_ema(path: Path) -> list[Path]:
    """Return the recording with the stem of `path`, or `path` itself if it can hold audio."""
    candidates = _replace_suffix(path, RECORDING_SUFFIXES)
    if path.parent.name == CARSTENS_POSITION_DIRECTORY:
        candidates.append(path.parent.with_name(CARSTENS_AUDIO_DIRECTORY) / f"{path.stem}.wav")
    recordings = list(filter(os.path.isfile, candidates))
    if path.suffix.lower() == MVIEW_SUFFIX:
        recordings.append(path)
    if recordings:
        # An imitation that `invert` wrote beside the EMA never outranks the recording.
        generated_paths = find_generated_files(recordings) if len(recordings) > 1 else set()
        return [min(recordings, key=generated_paths.__contains__)]
    if not is_measured_ema(path):  # such as phones.tsv, which a shell's wildcard also matches
        return []
    raise InputError(f"{path}: there is no recording with the same name beside it")


def read_labeled_recording(path: Path, channel: int | None = None) -> LabeledRecording:
    """Read an audio file or an MVIEW file's audio, with its phone labels."""
    if path.suffix.lower() != MVIEW_SUFFIX:
        samples = read_recording(path, channel)
        return LabeledRecording(samples, find_phones(path, len(samples) / SAMPLE_RATE))
    ema = read_ema(path)
    if ema.samples is None:
        raise InputError(f"{path}: it holds no audio, and no recording with its name is beside it")
    phones = find_phones(path, len(ema.samples) / SAMPLE_RATE) or ema.phones
    return LabeledRecording(ema.samples, phones)


def find_ema(recording: Path) -> EmaRecording | None:
    """Read the first of `list_ema_candidates` that holds measured EMA, if there is one."""
    for path in list_ema_candidates(recording):
        if os.path.isfile(path) and is_measured_ema(path):
            return read_ema(path)
    return None


def list_ema_candidates(recording: Path) -> list[Path]:
    """Return the paths at which the EMA of `recording` may lie, whether or not they exist."""
    candidates = _replace_suffix(recording, EMA_SUFFIXES)
    directory = Path(os.path.abspath(recording)).parent
    if directory.name == CARSTENS_AUDIO_DIRECTORY:
        name = recording.stem + CARSTENS_SUFFIX
        candidates.append(directory.with_name(CARSTENS_POSITION_DIRECTORY) / name)
    return candidates


def _replace_suffix(path: Path, suffixes: Iterable[str]) -> list[Path]:
    """Return `path` with each of `suffixes`, in lower and in upper case."""
    return [path.with_suffix(cased) for each in sorted(suffixes) for cased in (each, each.upper())]


def sample_sensor_channels(
    ema: EmaRecording, frame_count: int, start_seconds: float = 0
) -> np.ndarray:
    """Return (frame_count, 12) positions in the order of SENSOR_CHANNELS; NaN where missing."""
    times = start_seconds + np.arange(frame_count) / FRAME_RATE
    positions = ema.interpolate_positions(times)[:, _EMA_SENSOR_INDICES]
    return positions.reshape(frame_count, -1).astype(np.float32)


def sample_velum_lowering(ema: EmaRecording, frame_count: int) -> np.ndarray:
    """Return (frame_count,) values of the velum sensor's x minus its y; NaN where missing."""
    velum_index = SENSORS.index("velum")
    if ema.positions.shape[1] <= velum_index:
        return np.full(frame_count, np.nan)
    x, y = ema.interpolate_positions(np.arange(frame_count) / FRAME_RATE)[:, velum_index].T
    return x - y


def find_sentence_spans(phones: Sequence[Interval] | None, is_speech: np.ndarray) -> list[slice]:
    """Return the frames of each sentence, from its first phone to its last.

    The (frames,) `is_speech` flags serve where there are no `phones`.
    """
    if phones:
        is_speech = np.zeros(len(is_speech), bool)
        for interval in phones:
            if interval.phone != PAUSE:
                is_speech[get_frame_indices(interval, len(is_speech))] = True
    indices = np.flatnonzero(is_speech)
    gap_positions = np.flatnonzero(np.diff(indices) > MIN_SENTENCE_GAP_SECONDS * FRAME_RATE) + 1
    return [slice(run[0], run[-1] + 1) for run in np.split(indices, gap_positions) if len(run)]
