"""Tracks as a collection of Praat objects, in Praat's short text format."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from learner.audio.mel import FRAME_RATE
from tubetalk.formats.tables import DECIMALS

FRAME_SECONDS = 1 / FRAME_RATE


def encode_collection(
    tracks: Mapping[str, np.ndarray], f0: np.ndarray, is_speech: np.ndarray
) -> bytes:
    """Encode a Sound per track, a PitchTier, and a TextGrid that marks the speech.

    Every array has shape (frames,). `f0` is in Hz, and NaN in unvoiced frames.
    """
    objects = [_format_sound(name, track) for name, track in tracks.items()]
    objects += [_format_pitch_tier(f0), _format_speech_textgrid(is_speech)]
    header = _join_lines(
        'File type = "ooTextFile"', 'Object class = "Collection"', "", len(objects)
    )
    return (header + "".join(objects)).encode()


def _format_sound(name: str, track: np.ndarray) -> str:
    """Praat's editor shows a Sound of any sample rate, which is how it displays EMA tracks too."""
    # An axis is its minimum, maximum, sample count, sample spacing and first sample's position.
    time_axis = (0, len(track) * FRAME_SECONDS, len(track), FRAME_SECONDS, 0)
    channel_axis = (1, 1, 1, 1, 1)
    values = np.nan_to_num(track.astype(float)).round(DECIMALS)
    return _join_lines('"Sound 2"', f'"{name}"', *time_axis, *channel_axis, *values)


def _format_pitch_tier(f0: np.ndarray) -> str:
    voiced_indices = np.flatnonzero(np.isfinite(f0))
    points = np.column_stack([voiced_indices * FRAME_SECONDS, f0[voiced_indices]]).round(DECIMALS)
    end_seconds = len(f0) * FRAME_SECONDS
    return _join_lines('"PitchTier"', '"f0"', 0, end_seconds, len(points), *points.ravel())


def _format_speech_textgrid(is_speech: np.ndarray) -> str:
    end_seconds = len(is_speech) * FRAME_SECONDS
    starts = [0, *(np.flatnonzero(np.diff(is_speech)) + 1)]
    tier_count = 1
    text = _join_lines('"TextGrid"', '"speech"', 0, end_seconds, "<exists>", tier_count)
    text += _join_lines('"IntervalTier"', '"speech"', 0, end_seconds, len(starts))
    for start, stop in pairwise([*starts, len(is_speech)]):
        label = '"speech"' if is_speech[start] else '""'
        text += _join_lines(start * FRAME_SECONDS, stop * FRAME_SECONDS, label)
    return text


def _join_lines(*values: object) -> str:
    return "".join(f"{value}\n" for value in values)
