"""A pitch tracker: autocorrelation peaks joined by a Viterbi path (after Boersma, 1993).

Its thresholds follow the periodic sound nearby, so a cough or a louder speaker elsewhere in
the recording does not change them.
"""

import functools
import math

import numpy as np
import soxr

from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, count_frames, frame_signal
from learner.audio.numerics import (
    compute_medians,
    compute_power,
    compute_quantile,
    compute_running_maximum,
)
from learner.audio.windowing import transform_frames
from trm.jit import compile_inline, compile_loop
from trm.parameters import MIDDLE_C_HZ

ANALYSIS_RATE = 8000
WINDOW_LENGTH = 400  # samples at ANALYSIS_RATE: 50 ms
FFT_SIZE = 576
FRAME_CHUNK_SIZE = 128
MIN_PITCH_HZ = 45
MAX_PITCH_HZ = 1400
PASSBAND_CORNERS_HZ = (30, 70, 900, 3000)
DEFAULT_PITCH_SEMITONES = -9.0  # for a clip with no voiced frame

CANDIDATE_COUNT = 8  # per frame; candidate 0 stands for "unvoiced"
MIN_PEAK_CORRELATION = 0.15
ABSENT_CANDIDATE_STRENGTH = -9.0
VOICING_THRESHOLD = 0.42
OCTAVE_PREFERENCE = 0.02  # per octave; every multiple of a period is also a period
OCTAVE_JUMP_COST = 0.6  # per octave between consecutive frames
VOICING_TRANSITION_COST = 0.2

# A formant's ringing correlates at short lags but decays. A candidate above RINGING_MIN_HZ is
# therefore limited by its correlation at the multiple of its period nearest RINGING_LAG.
RINGING_MIN_HZ = 300
RINGING_LAG = 64  # samples: 8 ms
RINGING_TOLERANCE = 0.15

# Rumble has broad peaks at long lags, whereas a low voice's harmonics make its peak narrow. A
# candidate below RUMBLE_MAX_HZ loses up to RUMBLE_COST if its correlation does not fall by the
# fraction MIN_PEAK_PROMINENCE within PROMINENCE_LAG.
RUMBLE_MAX_HZ = 90
RUMBLE_COST = 0.5
PROMINENCE_LAG = 12  # samples: 1.5 ms
MIN_PEAK_PROMINENCE = 0.8

# Frames below SILENCE_AMPLITUDE_RATIO of the reference amplitude favor "unvoiced".
SILENCE_AMPLITUDE_RATIO = 0.03
PERIODIC_STRENGTH = 0.7  # frames with a stronger candidate define the reference amplitude
MAX_PEAK_TO_QUARTILE_RATIO = 2.5  # of their peak amplitude to their upper quartile
REFERENCE_RADIUS_FRAMES = 40
LOCAL_REFERENCE_HEADROOM = 2.0

OUTLIER_COST = 0.35  # per octave beyond OUTLIER_MARGIN_OCTAVES from the local median pitch
OUTLIER_MARGIN_OCTAVES = 0.6
MEDIAN_RADIUS_FRAMES = 60  # counted in voiced frames
MEDIAN_HOP_FRAMES = 8
CERTAIN_STRENGTH = 0.9  # from here to 1, the cost of a high outlier falls to zero


@functools.cache
def _get_window_function(window_length: int) -> np.ndarray:
    return np.hanning(window_length + 2)[1:-1].astype(np.float32)


_MAX_LAG = ANALYSIS_RATE // MIN_PITCH_HZ
_HALF_SAMPLE_TAPS = np.array([0.6212, -0.1694, 0.0664, -0.0238, 0.0058])  # one side; symmetric


def _build_autocorrelation_matrix() -> np.ndarray:
    """Return the (FFT bins in the passband, lags) weights of a frame's power spectrum."""
    lags = np.arange(_MAX_LAG + PROMINENCE_LAG + 1)
    frequencies_hz = np.arange(0, PASSBAND_CORNERS_HZ[-1], ANALYSIS_RATE / FFT_SIZE)
    passband = np.interp(frequencies_hz, PASSBAND_CORNERS_HZ, (0, 1, 1, 0))
    inverse_dft = 2 / FFT_SIZE * np.cos(np.outer(2 * np.pi * frequencies_hz / ANALYSIS_RATE, lags))
    window_spectrum = np.fft.rfft(_get_window_function(WINDOW_LENGTH), FFT_SIZE)
    window_autocorrelation = np.fft.irfft(abs(window_spectrum) ** 2)[lags]
    return (passband[:, None] * inverse_dft / window_autocorrelation).astype(np.float32)


_AUTOCORRELATION_MATRIX = _build_autocorrelation_matrix()


def semitones_to_hz(semitones: np.ndarray) -> np.ndarray:
    """Convert semitones from middle C to Hz."""
    return MIDDLE_C_HZ * 2 ** (semitones / 12)


def track_pitch(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (frames,) pitch and voicing flags of 16 kHz samples at any level.

    The pitch is in semitones from middle C, and is interpolated across unvoiced frames.
    """
    frame_count = count_frames(len(samples))
    autocorrelation = _compute_autocorrelation(samples, frame_count)
    octaves, strengths = find_candidates(autocorrelation)
    amplitude = np.sqrt(np.maximum(autocorrelation[:, 0], 1e-30))
    reference = _compute_reference_amplitude(amplitude, strengths.max(axis=1) > PERIODIC_STRENGTH)
    silence_bonus = np.maximum(0, 1 - amplitude / (SILENCE_AMPLITUDE_RATIO * reference))
    strengths[:, 0] = VOICING_THRESHOLD + silence_bonus

    frame_indices = np.arange(frame_count)
    path = _find_best_path(octaves, strengths)
    if path.any():
        local_medians = _compute_running_median(octaves[frame_indices, path][path > 0])
        median_octaves = np.interp(frame_indices, np.flatnonzero(path), local_medians)
        distances = octaves[:, 1:] - median_octaves[:, None]
        strengths[:, 1:] -= compute_outlier_cost(distances, strengths[:, 1:])
        path = _find_best_path(octaves, strengths)

    is_voiced = path > 0
    if not is_voiced.any():
        return np.full(frame_count, DEFAULT_PITCH_SEMITONES, np.float32), is_voiced
    voiced_pitch = 12 * octaves[frame_indices, path][is_voiced]
    pitch = np.interp(frame_indices, frame_indices[is_voiced], voiced_pitch)
    return pitch.astype(np.float32), is_voiced


def _compute_autocorrelation(samples: np.ndarray, frame_count: int) -> np.ndarray:
    """Return `autocorrelate_frames` of the frames of 16 kHz samples."""
    downsampled = soxr.resample(samples, SAMPLE_RATE, ANALYSIS_RATE)
    downsampled = np.concatenate([downsampled, np.zeros(2, np.float32)], dtype=np.float32)
    frames = frame_signal(downsampled, WINDOW_LENGTH, ANALYSIS_RATE // FRAME_RATE)[:frame_count]
    starts = range(0, frame_count, FRAME_CHUNK_SIZE)
    return np.concatenate(
        [autocorrelate_frames(frames[start : start + FRAME_CHUNK_SIZE]) for start in starts]
    )


def autocorrelate_frames(frames: np.ndarray) -> np.ndarray:
    """Return each frame's band-limited autocorrelation, divided by the window's own.

    `frames` is (frames, samples): 50 ms each, at a multiple of ANALYSIS_RATE. The result's lags
    are in samples at ANALYSIS_RATE.
    """
    window_length = frames.shape[1]
    fft_size = FFT_SIZE * window_length // WINDOW_LENGTH
    spectra = transform_frames(frames, _get_window_function(window_length), fft_size)
    return compute_power(spectra[:, : len(_AUTOCORRELATION_MATRIX)]) @ _AUTOCORRELATION_MATRIX


def _compute_reference_amplitude(amplitude: np.ndarray, is_periodic: np.ndarray) -> np.ndarray:
    """Return the (frames,) amplitude against which silence is judged.

    It follows the nearest periodic sound, and is the recording's overall peak in long pauses.
    """
    if not is_periodic.any():
        return np.full_like(amplitude, amplitude.max())
    periodic_amplitude = np.where(is_periodic, amplitude, 0)
    # The quartile excludes quiet periodic frames, such as hum, which may outnumber the speech.
    is_audible = periodic_amplitude > SILENCE_AMPLITUDE_RATIO * periodic_amplitude.max()
    upper_quartile = compute_quantile(amplitude[is_audible], 0.75)
    peak = min(periodic_amplitude.max(), MAX_PEAK_TO_QUARTILE_RATIO * upper_quartile)
    local_peak = compute_running_maximum(periodic_amplitude, REFERENCE_RADIUS_FRAMES)
    local_reference = np.minimum(LOCAL_REFERENCE_HEADROOM * local_peak, peak)
    return np.where(local_peak > SILENCE_AMPLITUDE_RATIO * peak, local_reference, peak)


def _compute_running_median(values: np.ndarray) -> np.ndarray:
    """Return the median within MEDIAN_RADIUS_FRAMES of each value."""
    centers = np.arange(0, len(values), MEDIAN_HOP_FRAMES) + MEDIAN_HOP_FRAMES // 2
    indices = centers[:, None] + np.arange(-MEDIAN_RADIUS_FRAMES, MEDIAN_RADIUS_FRAMES)
    windows = np.concatenate([[np.nan], values, [np.nan]]).take(indices + 1, mode="clip")
    return compute_medians(windows).repeat(MEDIAN_HOP_FRAMES)[: len(values)]


def find_candidates(autocorrelation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (frames, CANDIDATE_COUNT) octaves from middle C and strengths of the peaks."""
    octaves = np.zeros((len(autocorrelation), CANDIDATE_COUNT))
    strengths = np.full_like(octaves, ABSENT_CANDIDATE_STRENGTH)
    _collect_candidates(autocorrelation, octaves, strengths)
    return octaves, strengths


@compile_inline
def _interpolate_peak(rows: np.ndarray, frame: int, lag: int) -> tuple[float, float]:
    """Return the fractional lag and the height of the peak at `rows[frame, lag]`.

    A parabola through whole lags would underestimate a high pitch's narrow peak, so this one
    passes through band-limited values at half lags.
    """
    left = right = 0.0
    for distance in range(len(_HALF_SAMPLE_TAPS)):
        tap = _HALF_SAMPLE_TAPS[distance]
        left += tap * (rows[frame, abs(lag - 1 - distance)] + rows[frame, lag + distance])
        right += tap * (rows[frame, abs(lag - distance)] + rows[frame, lag + 1 + distance])
    curvature = max(2 * rows[frame, lag] - left - right, 1e-6 * rows[frame, 0])
    offset = min(max(0.5 * (right - left) / curvature, -1.0), 1.0)  # in half lags
    return lag + offset / 2, rows[frame, lag] + 0.25 * (right - left) * offset


@compile_loop(fastmath=True)
def _collect_candidates(rows: np.ndarray, octaves: np.ndarray, strengths: np.ndarray) -> None:
    """Replace each frame's weakest candidates with the peaks in its row of autocorrelation."""
    for frame in range(len(rows)):
        power, weakest = rows[frame, 0], 1
        for lag in range(ANALYSIS_RATE // MAX_PITCH_HZ, _MAX_LAG + 1):
            value = rows[frame, lag]
            is_peak = (value > rows[frame, lag - 1]) & (value >= rows[frame, lag + 1])
            if not is_peak & (value > MIN_PEAK_CORRELATION * power) & (power > 0):
                continue
            period, height = _interpolate_peak(rows, frame, lag)
            correlation = min(height / power, power / height)
            if period < ANALYSIS_RATE / RINGING_MIN_HZ:
                multiple = round(period * round(RINGING_LAG / period))
                sustained = _interpolate_peak(rows, frame, multiple)[1] / power
                correlation = min(correlation, sustained + RINGING_TOLERANCE)
            elif period > ANALYSIS_RATE / RUMBLE_MAX_HZ:
                shoulders = rows[frame, lag - PROMINENCE_LAG] + rows[frame, lag + PROMINENCE_LAG]
                prominence = (1 - shoulders / 2 / height) / MIN_PEAK_PROMINENCE
                correlation -= RUMBLE_COST * min(max(1 - prominence, 0.0), 1.0)
            octave = math.log2(ANALYSIS_RATE / period / MIDDLE_C_HZ)
            strength = correlation + OCTAVE_PREFERENCE * (octave + 1)
            if strength > strengths[frame, weakest]:
                octaves[frame, weakest] = octave
                strengths[frame, weakest] = strength
                for candidate in range(1, CANDIDATE_COUNT):
                    if strengths[frame, candidate] < strengths[frame, weakest]:
                        weakest = candidate


def compute_outlier_cost(distance_octaves: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Return the cost of candidates that lie `distance_octaves` above the median pitch."""
    cost = OUTLIER_COST * np.maximum(np.abs(distance_octaves) - OUTLIER_MARGIN_OCTAVES, 0.0)
    # A strength near 1 confirms a high candidate, but not a low one, which may be a subharmonic.
    certainty = np.maximum(strength - CERTAIN_STRENGTH, 0.0) / (1 - CERTAIN_STRENGTH)
    return cost * (1 - (distance_octaves > 0) * np.minimum(certainty, 1.0))


@compile_inline
def find_best_predecessor(
    scores: np.ndarray, octaves: np.ndarray, frame: int, index: int, octave: float
) -> tuple[int, float]:
    """Return the best candidate in `frame` to precede candidate `index`, and its net score."""
    best_index, best_score = 0, -np.inf
    for previous in range(CANDIDATE_COUNT):
        cost = VOICING_TRANSITION_COST * ((index > 0) != (previous > 0))
        if (index > 0) & (previous > 0):
            cost = OCTAVE_JUMP_COST * abs(octave - octaves[frame, previous])
        if scores[frame, previous] - cost > best_score:
            best_index, best_score = previous, scores[frame, previous] - cost
    return best_index, best_score


def _find_best_path(octaves: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    """Return the (frames,) candidate indices that maximize strength minus transition costs."""
    path = np.zeros(len(strengths), np.int64)
    _run_viterbi(octaves, strengths.copy(), np.zeros(strengths.shape, np.int8), path)
    return path


@compile_loop()
def _run_viterbi(
    octaves: np.ndarray, scores: np.ndarray, backpointers: np.ndarray, path: np.ndarray
) -> None:
    """Accumulate the strengths in `scores`, and write the best candidates to the zeroed `path`."""
    last = len(scores) - 1
    for frame in range(1, last + 1):
        for index in range(CANDIDATE_COUNT):
            backpointers[frame, index], score = find_best_predecessor(
                scores, octaves, frame - 1, index, octaves[frame, index]
            )
            scores[frame, index] += score
    for index in range(CANDIDATE_COUNT):
        if scores[last, index] > scores[last, path[last]]:
            path[last] = index
    for frame in range(last, 0, -1):
        path[frame - 1] = backpointers[frame, path[frame]]
