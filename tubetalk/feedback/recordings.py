"""Loading a reference or an attempt, and checking that it can be judged."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Literal, NamedTuple

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError
from tubetalk.audio_input import Audio, Recording, load_recording
from tubetalk.feedback.records import Status
from tubetalk.feedback.speech_frames import SpeechFrames, extract_speech_frames
from tubetalk.model import Model
from tubetalk.phones.alignment import MAX_SECONDS
from tubetalk.result import Result
from tubetalk.shipped import SHIPPED_MODEL

Role = Literal["reference", "learner"]

MIN_SPEECH_FRAMES = 8
MIN_CLIP_FIT = 0.3


class AnalyzedRecording(NamedTuple):
    """The inversion by the caller's model, and the frames by the shipped one."""

    result: Result
    grids: list[SpeechFrames]


def get_scoring_model(model: Model) -> Model:
    """Return the shipped model, the only one whose outputs the native statistics describe."""
    return model if model.path == SHIPPED_MODEL else _load_shipped_model()


@functools.cache
def _load_shipped_model() -> Model:
    return Model(SHIPPED_MODEL)


def load_audio(
    audio: Audio | Result, role: Role, sample_rate: float | None, channel: int | None
) -> Recording | Result:
    """Decode `audio` and check its duration. Errors call it by its path, or else by `role`."""
    if isinstance(audio, str | os.PathLike):
        path = Path(audio)
        return Recording(read_recording(path, channel, MAX_SECONDS), path.stem, path.absolute())
    loaded = audio if isinstance(audio, Result) else load_recording(audio, sample_rate, channel)
    samples = loaded.recording if isinstance(loaded, Result) else loaded.samples
    if samples is None:
        raise InputError(f"the {role} result has no recording: pass its audio instead")
    if len(samples) > MAX_SECONDS * SAMPLE_RATE:
        raise InputError(
            f"the {role} recording: it lasts {len(samples) / SAMPLE_RATE:.0f} s, but comparisons "
            f"are limited to {MAX_SECONDS} s: cut both recordings into sentences or paragraphs"
        )
    return loaded


def analyze_recording(model: Model, recording: Recording | Result) -> AnalyzedRecording:
    """Analyze what `load_audio` returned."""
    if isinstance(recording, Result):
        result = recording
    else:
        result = dataclasses.replace(
            model.invert(recording.samples, SAMPLE_RATE),
            name=recording.name,
            recording_path=recording.path,
        )
    assert result.recording is not None
    return AnalyzedRecording(
        result, extract_speech_frames(get_scoring_model(model), result.recording)
    )


def find_defect(result: Result, role: Role) -> tuple[Status, str] | None:
    """Return the status and the message that refuse `result`, or None if it can be judged."""
    if result.is_speech.sum() < MIN_SPEECH_FRAMES:
        return "no_speech", f"No advice: there is no speech in the {role}'s recording."
    if result.clip_fit < MIN_CLIP_FIT:
        return "poor_fit", (
            f"No advice: the vocal tract fits the {role}'s recording poorly (fit "
            f"{result.clip_fit:.2f}), so record it again, closer and with less noise."
        )
    return None
