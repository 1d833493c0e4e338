"""What an edit of the tube does to the spectrum of each frame of the recording.

The tube's resonances are not exactly the speaker's, so the ratio of its two responses would leave
the old formants beside the new ones. In an open tract, the speaker's measured F1 to F3 are
therefore cancelled and replaced as poles, and the tube supplies the rest of the change: the higher
resonances and the nose. In closures and frication the tube supplies all of it, smoothed.

Every gain is the (frames, frequencies) natural logarithm of a magnitude.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import logsumexp

from trm.parameters import FULL_VOLUME_DB, ControlColumn
from trm.utterance import Utterance
from tubetalk.rendering.tube_response import compute_tube_response

NEPERS_PER_DB = np.log(10) / 20
GRID_HZ = np.arange(0, 8001, 40.0)  # at which the tube's responses are computed
SMOOTHING_BANDWIDTH_HZ = 600  # added to the tube's resonances where they may miss the speaker's
NASAL_BANDWIDTH_HZ = 60
MIN_FRICATION_BANDWIDTH_HZ = 2000

# A formant's bandwidth is the first plus the second times its frequency.
BASE_BANDWIDTH_HZ, RELATIVE_BANDWIDTH = 60, 0.04
UNVOICED_BANDWIDTH_HZ = 200  # added where formants are not measured
# What the poles leave of the old formants is removed from the envelope by smoothing at this scale.
RESIDUAL_SMOOTHING_HZ = 300
RESIDUAL_REGION_HZ = 300

# Each pair is the range over which a weight goes linearly from 0 to 1.
OPEN_TRACT_RADII_CM = (0.08, 0.2)
FRICATIVE_RADII_CM = (0.6, 0.4)
FRICATIVE_VOLUMES_DB = (0, 10)
VOICED_FRICATION_BAND_HZ = (1500, 3000)
# Above the fourth formant, a tube of ten sections does not predict a vowel's spectrum.
PLANE_WAVE_TUBE_RATE_FRACTIONS = (0.28, 0.18)

MIN_GAIN_DB = -60
MAX_GAIN_DB = 40
MAX_CLOSURE_GAIN_DB = 12  # a closure holds too little speech to amplify
MAX_LENGTH_GAIN_DB = 25


class TractFrames(NamedTuple):
    """Frames of one segment, before or after an edit."""

    utterance: Utterance
    tube_formants_hz: np.ndarray
    """(frames, 3)"""
    formants_hz: np.ndarray
    """(frames, 3) the speaker's, ascending and without NaN."""

    @property
    def narrowest_radius_cm(self) -> np.ndarray:
        """(frames, 1)"""
        return self.utterance.controls[:, ControlColumn.ARTICULATED_RADII].min(1, keepdims=True)


def warp_envelopes(
    log_envelopes: np.ndarray, frequencies_hz: np.ndarray, frequency_scale: float
) -> np.ndarray:
    """Return the envelopes of a tract whose resonances are `frequency_scale` times as high."""
    warped = _resample_spectra(log_envelopes, frequencies_hz * frequency_scale, frequencies_hz)
    return np.minimum(warped, log_envelopes + MAX_LENGTH_GAIN_DB * NEPERS_PER_DB)


def compute_edit_gains(
    before: TractFrames,
    after: TractFrames,
    is_voiced: np.ndarray,
    log_envelopes: np.ndarray,
    frequencies_hz: np.ndarray,
) -> np.ndarray:
    """Return the gains that turn `before` into `after`, two tracts of equal length.

    `is_voiced` is (frames,). `log_envelopes` are the recording's, at the uniform `frequencies_hz`.
    """
    old, new = (
        compute_tube_response(_widen_frication(each.utterance), GRID_HZ, SMOOTHING_BANDWIDTH_HZ)
        for each in (before, after)
    )
    is_voiced = is_voiced[:, None]
    tube_gains = new.voicing - old.voicing
    # Without the tube's own F1 to F3, which the speaker's replace.
    higher_gains = (
        tube_gains
        - _sum_resonances(after.tube_formants_hz, SMOOTHING_BANDWIDTH_HZ, GRID_HZ)
        + _sum_resonances(before.tube_formants_hz, SMOOTHING_BANDWIDTH_HZ, GRID_HZ)
    )
    if (before.utterance["velum"] != after.utterance["velum"]).any():
        higher_gains += _sharpen_nasal_change(before, after, new.voicing)
    open_gains, tube_gains, frication_gains = (
        _resample_spectra(gains, GRID_HZ, frequencies_hz)
        for gains in (higher_gains, tube_gains, new.frication - old.frication)
    )
    open_gains += _move_formants(before, after, is_voiced, log_envelopes, frequencies_hz)
    tube_rate_fractions = frequencies_hz / before.utterance.tube_rate
    validity = _ramp_weights(tube_rate_fractions, PLANE_WAVE_TUBE_RATE_FRACTIONS)
    open_gains = _keep_power(open_gains, log_envelopes, validity) * validity

    narrowest_cm = np.minimum(before.narrowest_radius_cm, after.narrowest_radius_cm)
    gains = _mix_gains(tube_gains, open_gains, _ramp_weights(narrowest_cm, OPEN_TRACT_RADII_CM))
    glottal, aspiration, frication = _compute_volume_changes(before.utterance, after.utterance)
    gains += np.where(is_voiced, glottal, aspiration)
    frication_weights = _estimate_frication_weights(before, is_voiced, frequencies_hz)
    gains = _mix_gains(gains, frication_gains + frication, frication_weights)
    max_gains_db = np.interp(
        before.narrowest_radius_cm, OPEN_TRACT_RADII_CM, (MAX_CLOSURE_GAIN_DB, MAX_GAIN_DB)
    )
    return gains.clip(MIN_GAIN_DB * NEPERS_PER_DB, max_gains_db * NEPERS_PER_DB)


def _move_formants(
    before: TractFrames,
    after: TractFrames,
    is_voiced: np.ndarray,
    log_envelopes: np.ndarray,
    frequencies_hz: np.ndarray,
) -> np.ndarray:
    """Return the gains that cancel the speaker's formants, and add the requested ones."""
    base_bandwidths_hz = BASE_BANDWIDTH_HZ + UNVOICED_BANDWIDTH_HZ * ~is_voiced
    old_bandwidths_hz, new_bandwidths_hz = (
        base_bandwidths_hz + RELATIVE_BANDWIDTH * each.formants_hz for each in (before, after)
    )
    old = _sum_resonances(before.formants_hz, old_bandwidths_hz, frequencies_hz)
    new = _sum_resonances(after.formants_hz, new_bandwidths_hz, frequencies_hz)

    # A formant's true frequency and bandwidth differ from the pole's, which leaves a peak or a dip.
    residual = log_envelopes - old
    detail = residual - gaussian_filter1d(residual, RESIDUAL_SMOOTHING_HZ / frequencies_hz[1])
    shifts = np.minimum(abs(after.formants_hz - before.formants_hz) / old_bandwidths_hz, 1)
    weights = np.zeros_like(detail)
    for formants_hz in (before.formants_hz, after.formants_hz):
        distances = (frequencies_hz - formants_hz[:, :, None]) / RESIDUAL_REGION_HZ
        weights = np.maximum(weights, (shifts[:, :, None] / (1 + distances**4)).max(axis=1))
    return new - old - weights * is_voiced * detail


def _sharpen_nasal_change(
    before: TractFrames, after: TractFrames, smooth_response: np.ndarray
) -> np.ndarray:
    """Return what smoothing removes from the effect of the velum's edit, at GRID_HZ.

    The frequency axis is warped so that the tube's formants lie on the speaker's.
    """
    top_hz = 2 * GRID_HZ[-1]
    tube_frequencies_hz = np.array(
        [
            np.interp(GRID_HZ, [0, *speaker_hz, top_hz], [0, *tube_hz, top_hz])
            for speaker_hz, tube_hz in zip(after.formants_hz, after.tube_formants_hz)
        ]
    )
    old_velum = after.utterance.replace({"velum": before.utterance["velum"]})
    old, new = (
        compute_tube_response(utterance, tube_frequencies_hz, NASAL_BANDWIDTH_HZ).voicing
        for utterance in (old_velum, after.utterance)
    )
    old_smooth = compute_tube_response(old_velum, GRID_HZ, SMOOTHING_BANDWIDTH_HZ).voicing
    return (new - old) - (smooth_response - old_smooth)


def _sum_resonances(
    formants_hz: np.ndarray, bandwidths_hz: np.ndarray | float, frequencies_hz: np.ndarray
) -> np.ndarray:
    """Return the log magnitude of a cascade of (frames, 3) resonances, which is 0 at 0 Hz."""
    centers = formants_hz[:, :, None]
    damping = np.broadcast_to(bandwidths_hz, formants_hz.shape)[:, :, None] ** 2 / 4
    lower, upper = ((frequencies_hz + sign * centers) ** 2 + damping for sign in (-1, 1))
    return np.log(((centers**2 + damping) ** 2 / (lower * upper)).prod(axis=1)) / 2


def _keep_power(gains: np.ndarray, log_envelopes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shift each frame's `gains` so that its power, weighted by frequency, is unchanged."""
    old, new = (
        logsumexp(2 * spectra, axis=1, b=weights, keepdims=True)
        for spectra in (log_envelopes, log_envelopes + gains)
    )
    return gains + (old - new) / 2


def _compute_volume_changes(before: Utterance, after: Utterance) -> np.ndarray:
    """Return the (3, frames, 1) gains of the glottal, aspiration and frication volumes."""
    old_db, new_db = (
        each.controls[:, ControlColumn.VOLUMES].clip(0, FULL_VOLUME_DB) for each in (before, after)
    )
    changes_db = np.where((new_db == 0) & (old_db > 0), MIN_GAIN_DB, new_db - old_db)
    return changes_db.T[:, :, None] * NEPERS_PER_DB


def _estimate_frication_weights(
    tract: TractFrames, is_voiced: np.ndarray, frequencies_hz: np.ndarray
) -> np.ndarray:
    """Return how far each point is frication. Without a constriction, none is."""
    weights = _ramp_weights(tract.utterance["frication_volume"][:, None], FRICATIVE_VOLUMES_DB)
    weights = weights * _ramp_weights(tract.narrowest_radius_cm, FRICATIVE_RADII_CM)
    return weights * np.where(is_voiced, 0, 1) + 0 * frequencies_hz


def _widen_frication(utterance: Utterance) -> Utterance:
    bandwidths_hz = np.maximum(utterance["frication_bandwidth"], MIN_FRICATION_BANDWIDTH_HZ)
    return utterance.replace({"frication_bandwidth": bandwidths_hz})


def _ramp_weights(values: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    return ((values - value_range[0]) / (value_range[1] - value_range[0])).clip(0, 1)


def _mix_gains(first: np.ndarray, second: np.ndarray, second_weights: np.ndarray) -> np.ndarray:
    return first + second_weights * (second - first)


def _resample_spectra(spectra: np.ndarray, old_hz: np.ndarray, new_hz: np.ndarray) -> np.ndarray:
    return np.array([np.interp(new_hz, old_hz, spectrum) for spectrum in spectra])
