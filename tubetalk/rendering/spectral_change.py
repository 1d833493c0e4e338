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

from trm.parameters import FULL_VOLUME_DB, VOICE, ControlColumn
from trm.utterance import Utterance
from tubetalk.rendering.tube_response import TubeResponse

NEPERS_PER_DB = float(np.log(10) / 20)
FREQUENCIES_HZ = np.linspace(0, 8000, 321, dtype=np.float32)  # of all gains and envelopes
COARSE_FREQUENCIES_HZ = FREQUENCIES_HZ[::5]  # of the tube's smoothed responses
NASAL_FREQUENCIES_HZ = FREQUENCIES_HZ[:161:2]
SMOOTHING_BANDWIDTH_HZ = 600  # added to the tube's resonances where they may miss the speaker's
NASAL_BANDWIDTH_HZ = 60
# A model fits its nose to nasal consonants, which says little about a nasal vowel. Vowels get the
# tube's default nose, with nostrils narrow enough to resonate near P0, at about 250 Hz.
REFERENCE_NOSE = {
    parameter.name: parameter.default for parameter in VOICE if parameter.name.startswith("nose_r")
} | {"nose_r5": 0.6}
MIN_FRICATION_BANDWIDTH_HZ = 2000
NOISE_BAND_START_HZ = 4500

# A pole's bandwidth is its base plus RELATIVE_BANDWIDTH times its frequency. A formant that moves
# by more than its bandwidth gets the narrower base, so that it dominates what is left of the old.
BASE_BANDWIDTH_HZ = 50
MOVED_BASE_BANDWIDTH_HZ = 20
RELATIVE_BANDWIDTH = 0.04
UNVOICED_BANDWIDTH_HZ = 200  # added where formants are not measured
# Within RESIDUAL_RADIUS_HZ of a moved formant, the envelope without its poles is smoothed.
RESIDUAL_SMOOTHING_HZ = 300
RESIDUAL_RADIUS_HZ = 300
# The source is stronger where a formant was, which would leave a shoulder in the new valley.
VACATED_ATTENUATION_DB = 6

# Each pair is the range over which a weight goes linearly from 0 to 1.
OPEN_TRACT_RADII_CM = (0.08, 0.2)
FRICATIVE_RADII_CM = (0.6, 0.4)
FRICATIVE_VOLUMES_DB = (0, 10)
VOICED_FRICATION_BAND_HZ = (2000, 3500)
NOISE_BAND_LEVELS_DB = (-18, -10)  # relative to the frame's power
# Above the fourth formant, a tube of ten sections does not predict a vowel's spectrum.
PLANE_WAVE_TUBE_RATE_FRACTIONS = (0.28, 0.18)

MIN_GAIN_DB = -60
MAX_GAIN_DB = 40
MAX_CLOSURE_GAIN_DB = 3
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

    def select_frames(self, indices: np.ndarray) -> "TractFrames":
        utterance = Utterance(self.utterance.voice, self.utterance.controls[indices])
        return TractFrames(utterance, self.tube_formants_hz[indices], self.formants_hz[indices])


class SpectralChange:
    """The change from `before` to `after`, two tracts of equal length.

    `is_voiced` is (frames,), and `log_envelopes` are the recording's, at FREQUENCIES_HZ.
    """

    def __init__(
        self,
        before: TractFrames,
        after: TractFrames,
        is_voiced: np.ndarray,
        log_envelopes: np.ndarray,
    ) -> None:
        self._old_formants_hz = before.formants_hz
        self._is_voiced = is_voiced[:, None]
        self._log_envelopes = log_envelopes
        old, new = (_solve_smoothed_tube(each.utterance) for each in (before, after))
        old_velum_cm, old_gains = before.utterance["velum"], old.compute_voicing_gains()
        tube_gains = oral_gains = new.compute_voicing_gains() - old_gains
        nasal_gains: np.ndarray | float = 0
        if (old_velum_cm != after.utterance["velum"]).any():
            oral_gains = new.compute_voicing_gains(old_velum_cm) - old_gains
            nasal_gains = _compute_nasal_gains(old_velum_cm, after)
        old_poles, new_poles = (
            _sum_resonances(each.tube_formants_hz, SMOOTHING_BANDWIDTH_HZ, COARSE_FREQUENCIES_HZ)
            for each in (before, after)
        )
        # The tube's change without its own F1 to F3, which the speaker's replace.
        self._higher_gains = _refine_spectra(oral_gains - new_poles + old_poles) + nasal_gains
        tube_rate_fractions = FREQUENCIES_HZ / before.utterance.tube_rate
        self._validity = _ramp_weights(tube_rate_fractions, PLANE_WAVE_TUBE_RATE_FRACTIONS)

        narrowest_cm = np.minimum(before.narrowest_radius_cm, after.narrowest_radius_cm)
        openness = _ramp_weights(narrowest_cm, OPEN_TRACT_RADII_CM)
        frication_weights = _estimate_frication_weights(before, self._is_voiced, log_envelopes)
        glottal, aspiration, frication = _compute_volume_changes(before.utterance, after.utterance)
        volume_gains = np.where(self._is_voiced, glottal, aspiration)
        self._open_weights = openness * (1 - frication_weights)
        # A closure lowers the level, but the recording of one holds too little speech to amplify.
        closed_gains = _refine_spectra(tube_gains) - _compute_formant_peaks(before, after)
        excess = self._compute_level_change(closed_gains) - MAX_CLOSURE_GAIN_DB * NEPERS_PER_DB
        self._other_gains = (1 - openness) * (closed_gains - excess.clip(min=0)) + volume_gains
        if frication_weights.any():
            gains = _refine_spectra(new.compute_frication_gains() - old.compute_frication_gains())
            gains = gains - self._compute_level_change(gains) + frication
            self._other_gains += frication_weights * (gains - self._other_gains)

    def compute_gains(self, formants_hz: np.ndarray) -> np.ndarray:
        """Return the gains that put the speaker's poles at (frames, 3) `formants_hz`."""
        open_gains = self._higher_gains + self._move_formants(formants_hz)
        # Each frame keeps its power, so that an edit of a vowel is not one of level.
        open_gains -= self._compute_level_change(open_gains, self._validity)
        gains = self._other_gains + self._open_weights * self._validity * open_gains
        return gains.clip(MIN_GAIN_DB * NEPERS_PER_DB, MAX_GAIN_DB * NEPERS_PER_DB)

    def _compute_level_change(
        self, gains: np.ndarray, frequency_weights: np.ndarray | float = 1
    ) -> np.ndarray:
        """Return the (frames, 1) log change of amplitude that `gains` make in the recording."""
        old_power, new_power = (
            (np.exp(2 * spectra, dtype=float) * frequency_weights).sum(axis=1, keepdims=True)
            for spectra in (self._log_envelopes, self._log_envelopes + gains)
        )
        return np.log(new_power / old_power) / 2

    def _move_formants(self, formants_hz: np.ndarray) -> np.ndarray:
        """Return the gains that cancel the speaker's formants, and add those at `formants_hz`."""
        old_hz = self._old_formants_hz
        base_hz = BASE_BANDWIDTH_HZ + UNVOICED_BANDWIDTH_HZ * ~self._is_voiced
        old_bandwidths_hz = base_hz + RELATIVE_BANDWIDTH * old_hz
        shifts = np.minimum(abs(formants_hz - old_hz) / old_bandwidths_hz, 1)
        base_hz = base_hz + shifts * (MOVED_BASE_BANDWIDTH_HZ - BASE_BANDWIDTH_HZ)
        bandwidths_hz = base_hz + RELATIVE_BANDWIDTH * formants_hz
        old = _sum_resonances(old_hz, old_bandwidths_hz, FREQUENCIES_HZ)
        new = _sum_resonances(formants_hz, bandwidths_hz, FREQUENCIES_HZ)

        # A formant's true frequency and bandwidth are not the pole's, which leaves a peak or a dip.
        residual = self._log_envelopes - old
        detail = residual - gaussian_filter1d(residual, RESIDUAL_SMOOTHING_HZ / FREQUENCIES_HZ[1])
        old_nearness, new_nearness = map(_compute_nearness, (old_hz, formants_hz))
        shifts = (shifts * self._is_voiced).astype(np.float32)[:, :, None]
        old_weights, new_weights = ((shifts * each).max(1) for each in (old_nearness, new_nearness))
        vacancy = old_weights * (1 - new_nearness.max(axis=1))
        attenuation = vacancy * (VACATED_ATTENUATION_DB * NEPERS_PER_DB)
        return new - old - np.maximum(old_weights, new_weights) * detail - attenuation


def compute_length_gains(
    log_envelopes: np.ndarray, frequencies_hz: np.ndarray, frequency_scale: float
) -> np.ndarray:
    """Return the gains that make every resonance `frequency_scale` times as high."""
    warped = resample_spectra(log_envelopes, frequencies_hz * frequency_scale, frequencies_hz)
    return np.minimum(warped - log_envelopes, MAX_LENGTH_GAIN_DB * NEPERS_PER_DB)


def resample_spectra(spectra: np.ndarray, old_hz: np.ndarray, new_hz: np.ndarray) -> np.ndarray:
    """Interpolate (frames, frequencies) `spectra`. Beyond `old_hz`, they keep their last value."""
    positions = np.interp(new_hz, old_hz, np.arange(len(old_hz)))
    lower = np.minimum(positions.astype(int), len(old_hz) - 2)
    fractions = (positions - lower).astype(np.float32)
    spectra = spectra.astype(np.float32, copy=False)
    return spectra[:, lower] * (1 - fractions) + spectra[:, lower + 1] * fractions


def _refine_spectra(spectra: np.ndarray) -> np.ndarray:
    return resample_spectra(spectra, COARSE_FREQUENCIES_HZ, FREQUENCIES_HZ)


def _solve_smoothed_tube(utterance: Utterance) -> TubeResponse:
    bandwidths_hz = np.maximum(utterance["frication_bandwidth"], MIN_FRICATION_BANDWIDTH_HZ)
    widened = utterance.replace({"frication_bandwidth": bandwidths_hz})
    return TubeResponse(widened, COARSE_FREQUENCIES_HZ, SMOOTHING_BANDWIDTH_HZ)


def _compute_nasal_gains(old_velum_cm: np.ndarray, after: TractFrames) -> np.ndarray:
    """Return the effect of the velum's change from (frames,) `old_velum_cm` in an open tract.

    The frequency axis is warped so that the tube's formants lie on the speaker's.
    """
    top_hz = 2 * FREQUENCIES_HZ[-1]
    tube_frequencies_hz = np.array(
        [
            np.interp(NASAL_FREQUENCIES_HZ, [0, *speaker_hz, top_hz], [0, *tube_hz, top_hz])
            for speaker_hz, tube_hz in zip(after.formants_hz, after.tube_formants_hz)
        ]
    )
    radiation = {"nose_coefficient": after.utterance["mouth_coefficient"]}
    utterance = after.utterance.replace(REFERENCE_NOSE | radiation)
    response = TubeResponse(utterance, tube_frequencies_hz, NASAL_BANDWIDTH_HZ)
    gains = response.compute_voicing_gains() - response.compute_voicing_gains(old_velum_cm)
    return resample_spectra(gains, NASAL_FREQUENCIES_HZ, FREQUENCIES_HZ)


def _compute_formant_peaks(before: TractFrames, after: TractFrames) -> np.ndarray:
    """Return the peaks that the smoothed tube would leave in frames where the edit closes it."""
    old_openness, new_openness = (
        _ramp_weights(each.narrowest_radius_cm, OPEN_TRACT_RADII_CM) for each in (before, after)
    )
    bandwidths_hz = BASE_BANDWIDTH_HZ + RELATIVE_BANDWIDTH * before.formants_hz
    sharp, smooth = (
        _sum_resonances(before.formants_hz, bandwidths_hz + added_hz, FREQUENCIES_HZ)
        for added_hz in (0, SMOOTHING_BANDWIDTH_HZ)
    )
    return (sharp - smooth).clip(min=0) * (old_openness - new_openness).clip(min=0)


def _compute_nearness(formants_hz: np.ndarray) -> np.ndarray:
    """Return (frames, 3, frequencies) weights: 1 at a formant, and 1/2 at RESIDUAL_RADIUS_HZ."""
    distances_hz = FREQUENCIES_HZ - formants_hz[:, :, None].astype(np.float32)
    return 1 / (1 + np.square(np.square(distances_hz / RESIDUAL_RADIUS_HZ)))


def _sum_resonances(
    formants_hz: np.ndarray, bandwidths_hz: np.ndarray | float, frequencies_hz: np.ndarray
) -> np.ndarray:
    """Return the log magnitude of a cascade of (frames, 3) resonances, which is 0 at 0 Hz."""
    centers = formants_hz[:, :, None].astype(np.float32)
    damping = np.broadcast_to(bandwidths_hz, formants_hz.shape)[:, :, None].astype(np.float32)
    damping = np.square(damping / 2)
    lower, upper = (np.square(frequencies_hz + sign * centers) + damping for sign in (-1, 1))
    return np.log((np.square(centers**2 + damping) / (lower * upper)).prod(axis=1)) / 2


def _compute_volume_changes(before: Utterance, after: Utterance) -> np.ndarray:
    """Return the (3, frames, 1) gains of the glottal, aspiration and frication volumes."""
    old_db, new_db = (
        each.controls[:, ControlColumn.VOLUMES].clip(0, FULL_VOLUME_DB) for each in (before, after)
    )
    changes_db = np.where((new_db == 0) & (old_db > 0), MIN_GAIN_DB, new_db - old_db)
    return changes_db.T[:, :, None] * NEPERS_PER_DB


def _estimate_frication_weights(
    tract: TractFrames, is_voiced: np.ndarray, log_envelopes: np.ndarray
) -> np.ndarray:
    """Return how far each point is frication. Without a constriction, none is."""
    weights = _ramp_weights(tract.utterance["frication_volume"][:, None], FRICATIVE_VOLUMES_DB)
    weights = weights * _ramp_weights(tract.narrowest_radius_cm, FRICATIVE_RADII_CM)
    # A high vowel is as narrow as a voiced fricative, so the recording has to show the noise.
    power = np.exp(2 * log_envelopes, dtype=float)
    noise_fractions = power[:, FREQUENCIES_HZ > NOISE_BAND_START_HZ].sum(1) / power.sum(1)
    noisiness = _ramp_weights(10 * np.log10(noise_fractions)[:, None], NOISE_BAND_LEVELS_DB)
    voiced_weights = noisiness * _ramp_weights(FREQUENCIES_HZ, VOICED_FRICATION_BAND_HZ)
    return weights * np.where(is_voiced, voiced_weights, 1)


def _ramp_weights(values: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    weights = (values - value_range[0]) / (value_range[1] - value_range[0])
    return weights.clip(0, 1).astype(np.float32)
