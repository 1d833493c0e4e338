"""Inputs to a view whose tracks and labels are known, made without a model."""

import numpy as np

from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.labels.intervals import Interval
from trm.postures import POSTURES, TRACT_RADIUS_NAMES, VELUM_OPEN_CM
from tubetalk.view.scene import TRACK_NAMES, AlignedInput, SceneInput

CONTACT_RADIUS_CM = 0.05


def make_posture_tracks(phone, frame_count=1, **overrides):
    """Return constant tracks for the tube's target posture of `phone`."""
    posture = POSTURES[phone]
    velum_radius = VELUM_OPEN_CM if posture.manner == "nasal" else 0
    radii = [*np.maximum(posture.radii_cm, CONTACT_RADIUS_CM), velum_radius]
    values = dict.fromkeys(TRACK_NAMES, 1.0) | dict(zip(TRACT_RADIUS_NAMES, radii))
    values |= {"length": 17, "voiced": posture.is_voiced}
    values |= {"frication_volume": posture.frication.volume_db} | overrides
    return {name: np.full(frame_count, value, float) for name, value in values.items()}


def make_scene_input(name, seconds):
    """Return a rising tone, with the lips opening by 0.01 cm per frame for 2.5 s at a time."""
    frame_count = round(seconds * FRAME_RATE) + 1
    tracks = make_posture_tracks("ax", frame_count)
    tracks["lip_opening"] = np.arange(frame_count) % 200 / 100
    tracks["r8"] = tracks["lip_opening"] / 2
    tracks["f0"] = np.where(np.arange(frame_count) < 10, np.nan, 120)
    progress = np.linspace(0, 1, round(seconds * SAMPLE_RATE))
    frequencies_hz = 300 * 20**progress
    waveform = np.sin(2 * np.pi * frequencies_hz.cumsum() / SAMPLE_RATE).astype(np.float32) / 2
    tiers = {
        "word": [Interval(0.25 * seconds, 0.5 * seconds, "<b>sea</b>")],
        "phone": [Interval(0.25 * seconds, 0.375 * seconds, "s")],
    }
    return SceneInput(name, tracks, waveform[::-1], waveform, tiers=tiers)


def make_input_pair(names, durations_seconds, has_same_words=True):
    """Return a primary input, and a second one that is aligned with it at a constant tempo."""
    primary, other = map(make_scene_input, names, durations_seconds)
    frame_positions = np.linspace(0, other.frame_count - 1, primary.frame_count)
    return primary, AlignedInput(other, frame_positions, has_same_words)
