"""Formants measured from a recording by linear prediction (LPC), with no setting to choose.

Each voiced frame gets several analyses, whose ceilings follow from the tract's length. In each,
three poles are assigned to F1, F2 and F3. The median of these over nearby frames guides a second
assignment, which corrects spurious and missing poles. The measurement is that one's median.

In a back vowel, one pole may cover both F1 and F2, so that F3 is taken for F2. Where the tube's
resonances and the spectrum both indicate this, the frame is analyzed again at higher orders.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from learner.audio.lpc import find_poles
from learner.audio.mel import SAMPLE_RATE, frame_signal
from learner.audio.numerics import compute_medians, compute_power, compute_scaled_fft
from trm.errors import InputError

FORMANT_COUNT = 3
WINDOW_LENGTH = 512  # samples: 32 ms
KAISER_BETA = 7.0
PRE_EMPHASIS = 0.9
SPEED_OF_SOUND_CM_PER_SECOND = 35000

# A uniform tube of length L has a resonance every c / 2L Hz. Each analysis is its ceiling, in
# units of that spacing, and its LPC order.
ANALYSES = ((4.2, 10), (5.2, 12), (5.2, 14))
MAX_CEILING_HZ = 7600
SPACINGS_PER_CEILING = 5  # a caller's ceiling lies above five formants, as in Praat

# A recording that was sampled or coded at a lower rate has a cliff in its mean spectrum.
MIN_BANDWIDTH_HZ = 3000
CLIFF_POWER_RATIO = 10**-2.5
CLIFF_WIDTH_BINS = 16  # 500 Hz

# The cost of an assignment, roughly a negative log probability, has these terms.
NEUTRAL_FORMANTS = np.array([0.5, 1.45, 2.4])  # in units of the resonance spacing
LOG_STDS_BELOW_NEUTRAL = np.array([0.45, 0.4, 0.25], np.float32)  # a rhotic has a very low F3
LOG_STDS_ABOVE_NEUTRAL = np.array([0.45, 0.4, 0.13], np.float32)
# Scales of the log distance from the tube's resonances, and from the first assignment.
TUBE_LOG_SCALES = np.array([0.5, 0.3, 0.25], np.float32)
TRACK_LOG_SCALES = np.array([0.15, 0.1, 0.07], np.float32)
MAX_F1_LOG_RATIO = 1.0  # to its neutral value; a higher pole is F2, and F1 was missed
BANDWIDTH_SCALE_HZ = 300.0
SKIPPED_POLE_COST = 5.0  # for a sharp pole below F3 that is not assigned

# F2 may have been missed if the measured one exceeds the tube's by MAX_F2_TO_TUBE_RATIO. The
# spectrum must confirm it: the level at the tube's F2, relative to the level at the measured one,
# must exceed a threshold that is interpolated from the ratio of the two frequencies.
MAX_F2_TO_TUBE_RATIO = 1.5
MISSED_F2_RATIOS = (MAX_F2_TO_TUBE_RATIO, 2.0, 2.5)
MISSED_F2_MIN_LEVELS_DB = (0, -10, -15)
# In units of the resonance spacing. A lower F1 is a closure, where the tube's F2 is no guide.
MIN_OPEN_TRACT_F1 = 0.22
PEAK_SEARCH_LOG_RADIUS = 0.15
HIGH_ORDER_ANALYSES = ((4.2, 14), (4.2, 16), (4.2, 18))
# High orders also put poles on single harmonics, so the tube's resonances are a stronger prior.
HIGH_ORDER_TUBE_LOG_STD = 0.25

GUIDE_RADIUS_FRAMES = 3
MEDIAN_RADIUS_FRAMES = 1

_WINDOW_FUNCTION = WINDOW_LENGTH * np.kaiser(WINDOW_LENGTH, KAISER_BETA).astype(np.float32)
_FREQUENCIES_HZ = np.fft.rfftfreq(WINDOW_LENGTH, 1 / SAMPLE_RATE)
_EMPHASIS = abs(1 - PRE_EMPHASIS * np.exp(2j * np.pi * _FREQUENCIES_HZ / SAMPLE_RATE)) ** 2


def measure_formants(
    samples: np.ndarray,
    is_voiced: np.ndarray,
    tract_length_cm: float,
    tube_formants_hz: np.ndarray | None = None,
    ceiling_hz: float | None = None,
) -> np.ndarray:
    """Return (frames, 3) float32 F1 to F3 in Hz, NaN where unvoiced or where no analysis has them.

    Args:
        samples: one segment at 16 kHz.
        is_voiced: (frames,) flags of the frames to measure.
        tract_length_cm: sets the analysis ceilings. It should be within about 8% of the
            speaker's: beyond that, spurious and missing poles become more frequent.
        tube_formants_hz: (frames, 3) resonances of the tube that imitates the recording. They
            only choose among measured poles, so their own error does not bias the result.
        ceiling_hz: the highest frequency to analyze, which replaces `tract_length_cm`. As in
            Praat, five formants lie below it: about 5000 Hz for a man and 5500 Hz for a woman.
    """
    spacing_hz = SPEED_OF_SOUND_CM_PER_SECOND / (2 * tract_length_cm)
    if ceiling_hz is not None:
        validate_ceiling(ceiling_hz)
        spacing_hz = ceiling_hz / SPACINGS_PER_CEILING
    formants_hz = np.full((len(is_voiced), FORMANT_COUNT), np.nan, np.float32)
    frame_indices = np.flatnonzero(is_voiced)
    if not len(frame_indices):
        return formants_hz
    frames = frame_signal(samples, WINDOW_LENGTH)[frame_indices]
    power = compute_power(compute_scaled_fft(frames * _WINDOW_FUNCTION, WINDOW_LENGTH)) * _EMPHASIS
    max_ceiling_hz = min(_estimate_bandwidth(power.mean(axis=0)), ceiling_hz or np.inf)
    guides_hz = formants_hz if tube_formants_hz is None else tube_formants_hz
    log_tube = np.log(guides_hz[frame_indices].T, dtype=np.float32)

    log_poles, costs = _find_candidates(power, ANALYSES, spacing_hz, max_ceiling_hz)
    log_formants = _track_formants(log_poles, costs, log_tube, frame_indices)
    rows = _find_frames_with_missed_f2(power, log_formants[1], log_tube, spacing_hz)
    if len(rows):
        log_poles, costs = _find_candidates(
            power[rows], HIGH_ORDER_ANALYSES, spacing_hz, max_ceiling_hz
        )
        distances = (log_poles - log_tube[:, None, None, rows]) / HIGH_ORDER_TUBE_LOG_STD
        costs += 0.5 * np.nan_to_num(distances) ** 2
        costs[1, log_poles > log_tube[1, rows] + np.log(MAX_F2_TO_TUBE_RATIO)] = np.inf
        log_formants[:, rows] = _track_formants(
            log_poles, costs, log_tube[:, rows], frame_indices[rows]
        )
    formants_hz[frame_indices] = np.exp(log_formants.T)
    return formants_hz


def validate_ceiling(ceiling_hz: float) -> None:
    """Raise InputError unless `measure_formants` accepts `ceiling_hz`."""
    if not MIN_BANDWIDTH_HZ <= ceiling_hz <= SAMPLE_RATE / 2:
        raise InputError(
            f"the formant ceiling of {ceiling_hz:g} Hz is not from {MIN_BANDWIDTH_HZ} to "
            f"{SAMPLE_RATE // 2} Hz"
        )


def _find_candidates(
    power: np.ndarray,
    analyses: Sequence[tuple[float, int]],
    spacing_hz: float,
    max_ceiling_hz: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (poles, analyses, frames) log frequencies of poles, and their `_compute_costs`."""
    pole_count = max(order for _, order in analyses) // 2
    poles = np.full((2, pole_count, len(analyses), len(power)), np.nan, np.float32)
    for index, (ceiling_ratio, full_order) in enumerate(analyses):
        ceiling_hz = min(ceiling_ratio * spacing_hz, max_ceiling_hz)
        order = max(
            round(full_order * ceiling_hz / (ceiling_ratio * spacing_hz)), 2 * FORMANT_COUNT + 2
        )
        poles[:, : order // 2, index] = find_poles(power, ceiling_hz, order)
    log_poles, log_neutral = np.log(poles[0]), np.log(NEUTRAL_FORMANTS * spacing_hz, dtype="f4")
    return log_poles, _compute_costs(log_poles, poles[1], log_neutral)


def _track_formants(
    log_poles: np.ndarray, costs: np.ndarray, log_guides: np.ndarray, frame_indices: np.ndarray
) -> np.ndarray:
    """Return (3, frames) log formants. `log_guides`, of that shape, guide the first assignment."""
    passes = (TUBE_LOG_SCALES, GUIDE_RADIUS_FRAMES), (TRACK_LOG_SCALES, MEDIAN_RADIUS_FRAMES)
    for scales, radius in passes:
        distances = (log_poles - log_guides[:, None, None]) / scales[:, None, None, None]
        guide_costs = np.log(np.fmax(1 + distances**2, 1))  # zero if the guide is NaN
        assigned = _assign_poles(log_poles, costs + guide_costs)
        log_guides = _compute_local_medians(assigned, frame_indices, radius)
    return log_guides


def _find_frames_with_missed_f2(
    power: np.ndarray, log_f2: np.ndarray, log_tube: np.ndarray, spacing_hz: float
) -> np.ndarray:
    """Return the indices of the frames whose (frames,) `log_f2` is probably their F3."""
    ratios = np.exp(log_f2 - log_tube[1])
    is_open = log_tube[0] > np.log(MIN_OPEN_TRACT_F1 * spacing_hz)
    rows = np.flatnonzero(is_open & (ratios > MAX_F2_TO_TUBE_RATIO))
    min_levels_db = np.interp(ratios[rows], MISSED_F2_RATIOS, MISSED_F2_MIN_LEVELS_DB)
    min_power = 10 ** (min_levels_db / 10) * _find_peak_power(power[rows], log_f2[rows])
    return rows[_find_peak_power(power[rows], log_tube[1, rows]) > min_power]


def _find_peak_power(power: np.ndarray, log_frequencies: np.ndarray) -> np.ndarray:
    """Return the maximum of (frames, FFT bins) `power` near each frame's frequency."""
    distances = abs(np.log(_FREQUENCIES_HZ[1:]) - log_frequencies[:, None])
    return (power[:, 1:] * (distances < PEAK_SEARCH_LOG_RADIUS)).max(axis=1)


def _estimate_bandwidth(mean_power: np.ndarray) -> float:
    """Return the frequency in Hz of the first cliff in a spectrum, or MAX_CEILING_HZ."""
    power_above = np.maximum.accumulate(mean_power[::-1])[::-1]
    cumulative_power = np.cumsum(mean_power)
    bins = np.arange(
        np.searchsorted(_FREQUENCIES_HZ, MIN_BANDWIDTH_HZ), len(mean_power) - CLIFF_WIDTH_BINS
    )
    power_below = (
        cumulative_power[bins] - cumulative_power[bins - CLIFF_WIDTH_BINS]
    ) / CLIFF_WIDTH_BINS
    is_cliff = power_above[bins + CLIFF_WIDTH_BINS] < CLIFF_POWER_RATIO * power_below
    if not is_cliff.any():
        return MAX_CEILING_HZ
    # The cliff's edge is the last bin that is within 10 dB of the band below it.
    first = is_cliff.argmax()
    edge_bin = np.flatnonzero(power_above >= power_below[first] / 10)[-1]
    return float(np.clip(_FREQUENCIES_HZ[edge_bin], MIN_BANDWIDTH_HZ, MAX_CEILING_HZ))


def _compute_costs(
    log_poles: np.ndarray, bandwidths_hz: np.ndarray, log_neutral: np.ndarray
) -> np.ndarray:
    """Return the (3, poles, analyses, frames) cost of each pole as each formant, without a guide.

    `log_poles` and `bandwidths_hz` are (poles, analyses, frames). A NaN pole's cost is infinite.
    """
    per_formant = np.s_[:, None, None, None]
    broadness = 1 + (bandwidths_hz / BANDWIDTH_SCALE_HZ) ** 2
    skip_costs = SKIPPED_POLE_COST / broadness
    offsets = log_poles - log_neutral[per_formant]
    stds = np.where(
        offsets > 0, LOG_STDS_ABOVE_NEUTRAL[per_formant], LOG_STDS_BELOW_NEUTRAL[per_formant]
    )
    costs = 0.5 * (offsets / stds) ** 2 + (np.log(broadness) - skip_costs)
    # F3's cost includes the skip costs of all poles up to F3; an assigned pole subtracts its own.
    costs[-1] += skip_costs.cumsum(axis=0)
    costs[0, offsets[0] >= MAX_F1_LOG_RATIO] = np.inf
    return np.fmin(costs, np.inf)


@functools.cache
def _list_assignments(pole_count: int) -> np.ndarray:
    """Return the (3, assignments) indices of the poles that may be F1, F2 and F3."""
    return np.array(list(itertools.combinations(range(pole_count), FORMANT_COUNT))).T


def _assign_poles(log_poles: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the (3, analyses, frames) cheapest ascending poles, or NaN if none are allowed."""
    first, second, third = assignments = _list_assignments(len(log_poles))
    total_costs = costs[0, first] + costs[1, second] + costs[2, third]
    assigned = np.take_along_axis(log_poles, assignments[:, total_costs.argmin(axis=0)], axis=0)
    return np.where(np.isfinite(total_costs.min(axis=0)), assigned, np.nan)


def _compute_local_medians(
    assigned: np.ndarray, frame_indices: np.ndarray, radius: int
) -> np.ndarray:
    """Reduce (3, analyses, frames) values to their (3, frames) median within `radius` frames."""
    tracks = np.full(
        (FORMANT_COUNT, frame_indices[-1] + 2 * radius + 1, assigned.shape[1]), np.nan, np.float32
    )
    tracks[:, frame_indices + radius] = assigned.swapaxes(1, 2)
    windows = tracks.take(frame_indices[:, None] + np.arange(2 * radius + 1), axis=1)
    return compute_medians(windows.reshape(FORMANT_COUNT, len(frame_indices), -1))
