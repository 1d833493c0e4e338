"""Splitting a recording into segments that each get their own gain and speaker statistics.

A long recording is split at its pauses. Any recording is split where the level of the speech
changes by a step, as it does between a near speaker and a distant one.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from learner.audio.frontend import PitchAnalysis, SegmentAnalysis, analyze_pitch, analyze_segment
from learner.audio.levels import compute_frame_power
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE, frame_signal
from learner.audio.numerics import compute_running_maximum

MAX_SEGMENT_SECONDS = 60
MIN_PAUSE_FRAMES = round(0.3 * FRAME_RATE)
MIN_SPEECH_FRAMES = FRAME_RATE  # speaker statistics need a second of speech

# A frame is active when it exceeds the noise floor by NOISE_MARGIN, with that threshold kept
# from 45 to 15 dB below the peak. The floor and the peak are percentiles of frame power.
FLOOR_PERCENTILE = 5
PEAK_PERCENTILE = 95
NOISE_MARGIN = 8
MIN_THRESHOLD_RATIO = 10**-4.5
MAX_THRESHOLD_RATIO = 10**-1.5

# A level step shifts the whole distribution of the voiced frames' power. Windows are counted
# in voiced frames. The end of a sentence is often quieter, so a short turn needs a larger step.
TURN_LENGTHS_FRAMES = (48, 100)
MIN_STEPS_DB = (14, 8)  # for turns of these lengths, and interpolated between them
STEP_QUANTILES = (0.3, 0.8)
STEP_WINDOW_FRAMES = 120
STEP_SEARCH_RADIUS_FRAMES = 12

# A boundary moves to the center of a quiet window, at a cost for each voiced frame it crosses.
BOUNDARY_RADIUS_FRAMES = 3
MAX_PAUSE_DEPTH_DB = 15  # below the quieter turn; all deeper pauses have the same cost
CROSSING_COST_DB = 2  # per voiced frame

# Syllable nuclei approximate voiced frames, so that most recordings need no pitch track here.
NUCLEUS_RADIUS_FRAMES = 20
NUCLEUS_POWER_RATIO = 10**-1.5  # to the maximum within that radius
NUCLEUS_MARGIN = 3  # of that maximum over the minimum: steady noise has no nuclei
NUCLEUS_STEP_TOLERANCE_DB = 2


def find_segments(samples: np.ndarray) -> list[slice]:
    """Return slices of `samples` whose frames, concatenated, are the recording's frames."""
    return [span for span, _ in _iterate_segments(samples)]


def analyze_segments(samples: np.ndarray) -> Iterator[SegmentAnalysis]:
    """Yield the analysis of each slice that `find_segments` returns, tracking its pitch once."""
    for span, pitch_analysis in _iterate_segments(samples):
        yield analyze_segment(samples[span], pitch_analysis or analyze_pitch(samples[span]))


def _iterate_segments(samples: np.ndarray) -> Iterator[tuple[slice, PitchAnalysis | None]]:
    """Yield each segment's slice, with its pitch if the search for level steps has tracked it."""

    def make_slice(start_frame: int, end_frame: int) -> slice:
        # Stop one sample before the center of `end_frame`, so that `count_frames` excludes it.
        return slice(start_frame * HOP_LENGTH, min(end_frame * HOP_LENGTH - 1, len(samples)))

    power = compute_frame_power(samples)
    is_long = len(samples) >= MAX_SEGMENT_SECONDS * SAMPLE_RATE
    if is_long:
        # Remove each frame's mean: a varying DC offset would raise the power of the pauses.
        power = (power - frame_signal(samples).mean(axis=1) ** 2).clip(min=0)
    pause_frames = _split_at_pauses(power) if is_long else [0]
    for pause_start, pause_end in pairwise([*pause_frames, len(power)]):
        part_frames = _split_long_segment(power, pause_start, pause_end) if is_long else [0]
        for start, end in pairwise([*part_frames, pause_end]):
            pitch_analysis, step_frames = None, []
            if _may_have_level_step(power[start:end]):
                pitch_analysis = analyze_pitch(samples[make_slice(start, end)])
                voiced_frames = np.flatnonzero(pitch_analysis.is_voiced)
                step_frames = _find_level_steps(power[start:end], voiced_frames)
            for bounds in pairwise([start, *(start + frame for frame in step_frames), end]):
                yield make_slice(*bounds), None if step_frames else pitch_analysis


def _split_at_pauses(power: np.ndarray) -> list[int]:
    """Return each segment's first frame: frame 0, then the centers of pauses."""
    floor, peak = np.percentile(power, (FLOOR_PERCENTILE, PEAK_PERCENTILE))
    threshold = np.clip(
        NOISE_MARGIN * floor, MIN_THRESHOLD_RATIO * peak, MAX_THRESHOLD_RATIO * peak
    )
    is_active = power > threshold
    active_counts = np.cumsum(is_active)
    pauses = np.flatnonzero(np.diff(is_active, prepend=True, append=True)).reshape(-1, 2)
    start_frames = [0]
    for start, end in pauses:
        active_before = active_counts[start] - active_counts[start_frames[-1]]
        active_after = active_counts[-1] - active_counts[start]
        is_long = end - start >= MIN_PAUSE_FRAMES
        if is_long and min(active_before, active_after) >= MIN_SPEECH_FRAMES:
            start_frames.append(int(start + end) // 2)
    return start_frames


def _split_long_segment(power: np.ndarray, start: int, end: int) -> list[int]:
    """Return the first frames of parts within MAX_SEGMENT_SECONDS, split at power minima."""
    if end - start <= MAX_SEGMENT_SECONDS * FRAME_RATE:
        return [start]
    margin = (end - start) // 4
    split = start + margin + int(power[start + margin : end - margin].argmin())
    return _split_long_segment(power, start, split) + _split_long_segment(power, split, end)


def _may_have_level_step(power: np.ndarray) -> bool:
    """Return whether the syllable nuclei have a step in level, or nearly one."""
    local_peak = compute_running_maximum(power, NUCLEUS_RADIUS_FRAMES)
    local_floor = -compute_running_maximum(-power, NUCLEUS_RADIUS_FRAMES)
    floor = np.maximum(local_floor, MIN_THRESHOLD_RATIO * power.max())
    is_nucleus = (power > NUCLEUS_POWER_RATIO * local_peak) & (local_peak > NUCLEUS_MARGIN * floor)
    step_index = _find_largest_step(_to_decibels(power[is_nucleus]), NUCLEUS_STEP_TOLERANCE_DB)
    return step_index is not None


def _find_level_steps(power: np.ndarray, voiced_frames: np.ndarray) -> list[int]:
    """Return the frames at which the level of the `voiced_frames` changes by a step."""
    index = _find_largest_step(_to_decibels(power[voiced_frames]))
    if index is None:
        return []
    boundary = _locate_boundary(power, voiced_frames, index)
    before, after = np.split(voiced_frames, [np.searchsorted(voiced_frames, boundary)])
    return [*_find_level_steps(power, before), boundary, *_find_level_steps(power, after)]


def _locate_boundary(power: np.ndarray, voiced_frames: np.ndarray, step_index: int) -> int:
    """Return the frame at which to split, near the level step at `voiced_frames[step_index]`."""
    radius = STEP_SEARCH_RADIUS_FRAMES
    before = voiced_frames[step_index - radius : step_index]
    after = voiced_frames[step_index : step_index + radius]
    frames = np.arange(before[0], after[-1])
    window_peaks_db = _to_decibels(compute_running_maximum(power, BOUNDARY_RADIUS_FRAMES)[frames])
    quiet_level_db = min(_to_decibels(power[before]).max(), _to_decibels(power[after]).max())
    crossed_counts = abs(np.searchsorted(voiced_frames, frames) - step_index)
    costs_db = np.maximum(window_peaks_db, quiet_level_db - MAX_PAUSE_DEPTH_DB)
    costs_db += CROSSING_COST_DB * crossed_counts
    best_frames = frames[costs_db == costs_db.min()]
    return int(best_frames[len(best_frames) // 2])


def _find_largest_step(levels_db: np.ndarray, tolerance_db: float = 0) -> int | None:
    """Return the index of the first value after the largest step, or None if there is none.

    `tolerance_db` lowers MIN_STEPS_DB.
    """
    min_length = TURN_LENGTHS_FRAMES[0]
    indices = np.arange(min_length, len(levels_db) - min_length + 1)
    starts = np.maximum(indices - STEP_WINDOW_FRAMES, 0)
    ends = np.minimum(indices + STEP_WINDOW_FRAMES, len(levels_db))
    sums = np.concatenate([[0], np.cumsum(levels_db)])
    mean_before = (sums[indices] - sums[starts]) / (indices - starts)
    mean_after = (sums[ends] - sums[indices]) / (ends - indices)
    turn_lengths = np.minimum(indices - starts, ends - indices)
    min_steps_db = np.interp(turn_lengths, TURN_LENGTHS_FRAMES, MIN_STEPS_DB) - tolerance_db
    mean_steps = abs(mean_after - mean_before)
    mean_steps[mean_steps < min_steps_db] = 0
    while mean_steps.any():
        best = int(mean_steps.argmax())
        # A cough shifts a window's mean, but not its lower quantile.
        steps = np.quantile(levels_db[indices[best] : ends[best]], STEP_QUANTILES)
        steps -= np.quantile(levels_db[starts[best] : indices[best]], STEP_QUANTILES)
        if steps.min() >= min_steps_db[best] or steps.max() <= -min_steps_db[best]:
            return int(indices[best])
        mean_steps[abs(indices - indices[best]) <= STEP_SEARCH_RADIUS_FRAMES] = 0
    return None


def _to_decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 1e-30))
