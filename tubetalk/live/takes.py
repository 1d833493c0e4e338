"""Inverting whole takes and lesson recordings, as the JSON that the live page plays."""

import base64
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from learner.audio.io.codec import encode_wav, read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from learner.storage.discovery import InputFile
from trm.errors import InputError
from tubetalk.feedback.comparison import compare_recordings, find_reference_labels
from tubetalk.formats.tables import encode_csv
from tubetalk.model import Model
from tubetalk.result import Result
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses

MAX_TAKE_SECONDS = 60  # also the limit for a lesson's recording
MAX_LESSON_COUNT = 2000
CACHED_LESSON_COUNT = 8
POSE_DECIMALS = 2


class TakeAnalyzer:
    """Inverts takes, and compares them with lessons. It stores no take."""

    def __init__(self, model: Model, lessons: Sequence[InputFile], channel: int | None) -> None:
        """Raise InputError if a recording of `lessons` cannot be decoded or is too long."""
        if len(lessons) > MAX_LESSON_COUNT:
            raise InputError(
                f"a lesson is limited to {MAX_LESSON_COUNT} recordings, but has {len(lessons)}"
            )
        self.model = model
        self.lesson_names = [lesson.relative_path.with_suffix("").as_posix() for lesson in lessons]
        self._lesson_paths = [lesson.path for lesson in lessons]
        self._channel = channel
        self._load_lesson = functools.lru_cache(CACHED_LESSON_COUNT)(self._invert_lesson)
        for index in range(len(lessons)):
            self._read_lesson(index)

    def serialize_lesson(self, index: int) -> dict[str, Any]:
        return _serialize_result(self._load_lesson(index)[0])

    def analyze_take(
        self, samples: np.ndarray, sample_rate: int, lesson_index: int | None
    ) -> dict[str, Any]:
        """Return a take's audio, poses and table, and its feedback if it repeats a lesson."""
        if len(samples) > MAX_TAKE_SECONDS * sample_rate:
            seconds = len(samples) / sample_rate
            raise InputError(f"a take is limited to {MAX_TAKE_SECONDS} seconds, not {seconds:g}")
        result = self.model.invert(samples, sample_rate)
        take = _serialize_result(result) | {
            "imitation": _encode_audio(result.synthesize()),
            "table": encode_csv(result.get_table()).decode(),
        }
        if lesson_index is not None:
            reference, phones, words = self._load_lesson(lesson_index)
            comparison = compare_recordings(
                self.model, reference, result, phones=phones, words=words
            )
            take["feedback"] = comparison.to_dict()
            if comparison.status == "ok":
                take["aligned_times"] = comparison.learner_times.tolist()
        return take

    def _read_lesson(self, index: int) -> np.ndarray:
        return read_recording(self._lesson_paths[index], self._channel, MAX_TAKE_SECONDS)

    def _invert_lesson(self, index: int) -> tuple[Result, list[Interval], list[Interval]]:
        samples = self._read_lesson(index)
        phones, words = find_reference_labels(self.model, samples, self._lesson_paths[index])
        return self.model.invert(samples, SAMPLE_RATE), phones, words


def _serialize_result(result: Result) -> dict[str, Any]:
    assert result.recording is not None
    poses = compute_poses(
        {name: result[name] for name in POSE_TRACK_NAMES}, result.standard_sensors
    )
    return {"recording": _encode_audio(result.recording), "poses": serialize_poses(poses)}


def serialize_poses(poses: np.ndarray) -> list[list[float]]:
    return poses.astype(np.float64).round(POSE_DECIMALS).tolist()


def _encode_audio(samples: np.ndarray) -> str:
    """Return a WAV file in base64."""
    return base64.b64encode(encode_wav(samples.clip(-1, 1))).decode()
