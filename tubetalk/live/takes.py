"""Takes, lessons and their edits, as the JSON that the live page plays."""

import base64
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learner.audio.io.codec import encode_wav
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from trm.babble import say
from trm.errors import InputError
from trm.synthesis import synthesize
from tubetalk.feedback.comparison import compare_attempt
from tubetalk.formats.tables import encode_csv
from tubetalk.live.drags import Drag, apply_drags
from tubetalk.live.lessons import MAX_RECORDING_SECONDS, Lessons
from tubetalk.model import Model
from tubetalk.result import Result
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses
from tubetalk.view.scene import compute_levels, find_loudest_frame

CACHED_TAKE_COUNT = 4
POSE_DECIMALS = 2


class LessonRequest(NamedTuple):
    lesson_index: int
    text: str  # typed on the page, or empty


class TakeAnalyzer:
    """Inverts takes, and compares them with lessons. The latest takes stay in memory for edits."""

    def __init__(self, model: Model, lessons: Lessons) -> None:
        self.model = model
        self.lessons = lessons
        self.recent_takes: dict[int, Result] = {}  # by take_id
        self._take_ids = itertools.count()

    def warm_up(self) -> None:
        """Import and compile what inversion and rendering need, which would delay a first drag."""
        samples = synthesize([say("aa aa", np.random.default_rng(0))], SAMPLE_RATE)[0]
        result = self.model.invert(samples, SAMPLE_RATE)
        apply_drags(result, [Drag("tb", 0, result.times[-1], 0, 1)]).render()

    def serialize_lesson(self, lesson: LessonRequest) -> dict[str, Any]:
        exercise = self.lessons.load_exercise(*lesson)
        return _serialize_result(exercise.reference) | {
            "text": exercise.text,
            "has_text": exercise.text_source != "recognized",
            "phones": [dataclasses.asdict(phone) for phone in exercise.list_phones()],
        }

    def analyze_take(
        self, samples: np.ndarray, sample_rate: int, lesson: LessonRequest | None
    ) -> dict[str, Any]:
        """Return a take's audio, poses and table. With `lesson`, add `feedback` or an `error`."""
        if len(samples) > MAX_RECORDING_SECONDS * sample_rate:
            raise InputError(
                f"a take is limited to {MAX_RECORDING_SECONDS} seconds, "
                f"not {len(samples) / sample_rate:g}"
            )
        result = self.model.invert(samples, sample_rate)
        take_id = next(self._take_ids)
        self.recent_takes[take_id] = result
        self.recent_takes.pop(take_id - CACHED_TAKE_COUNT, None)
        take = _serialize_result(result) | {
            "take_id": take_id,
            "imitation": _encode_audio(result.synthesize()),
            "table": _encode_table(result),
        }
        return take | self._compare_take(result, lesson) if lesson else take

    def _compare_take(self, result: Result, lesson: LessonRequest) -> dict[str, Any]:
        try:
            comparison = compare_attempt(self.lessons.load_exercise(*lesson), result)
        except InputError as error:  # the take can still be played and saved
            return {"error": f"It cannot be compared with the lesson: {error}"}
        content: dict[str, Any] = {"feedback": comparison.to_dict()}
        if comparison.status in ("ok", "no_text"):
            content["aligned_times"] = comparison.learner_times.tolist()
        return content


def render_preview(
    result: Result, drags: Sequence[Drag], start_seconds: float, end_seconds: float
) -> dict[str, Any]:
    """Return the edited poses and 16 kHz audio of one span. Drags outside it are skipped."""
    edited = apply_drags(
        result, (drag for drag in drags if drag.start <= end_seconds and drag.end >= start_seconds)
    )
    bounds = np.multiply((start_seconds, end_seconds), FRAME_RATE).round()
    first_frame = int(np.clip(bounds[0], 0, result.frame_count - 1))
    stop_frame = int(np.clip(bounds[1] + 1, first_frame + 1, result.frame_count))
    samples = edited.render(SAMPLE_RATE)[first_frame * HOP_LENGTH : stop_frame * HOP_LENGTH]
    return {
        "first_frame": first_frame,
        "poses": _serialize_frames(edited, slice(first_frame, stop_frame)),
        "recording": _encode_audio(samples),
    }


def render_files(result: Result, drags: Sequence[Drag]) -> dict[str, Any]:
    """Return the whole edited recording, at its own sample rate, and its table."""
    edited = apply_drags(result, drags)
    return {
        "recording": _encode_audio(edited.render(), round(edited.recording_rate)),
        "table": _encode_table(edited),
    }


def serialize_poses(poses: np.ndarray) -> list[list[float]]:
    return poses.astype(np.float64).round(POSE_DECIMALS).tolist()


def _serialize_result(result: Result) -> dict[str, Any]:
    assert result.recording is not None
    levels = compute_levels(result.recording, result.frame_count)
    return {
        "recording": _encode_audio(result.recording),
        "poses": _serialize_frames(result, slice(None)),
        "cursor_seconds": find_loudest_frame(levels, result["voiced"] > 0) / FRAME_RATE,
    }


def _serialize_frames(result: Result, frames: slice) -> list[list[float]]:
    sensors = result.standard_sensors
    tracks = {name: result[name][frames] for name in POSE_TRACK_NAMES}
    return serialize_poses(compute_poses(tracks, None if sensors is None else sensors[frames]))


def _encode_table(result: Result) -> str:
    return encode_csv(result.get_table()).decode()


def _encode_audio(samples: np.ndarray, sample_rate: int = SAMPLE_RATE) -> str:
    """Return a WAV file in base64. Samples that would be clipped are attenuated as a whole."""
    return base64.b64encode(encode_wav(samples / abs(samples).max(initial=1), sample_rate)).decode()
