"""How well a vocal tract explains a recording, and so whether its movements can be trusted.

The score compares spectral shapes frame by frame, in the telephone band. It therefore needs no
change over time, as a held vowel has none, and no energy outside that band.
"""

import numpy as np

from learner.audio.mel import DECIBELS_PER_UNIT, MEL_CENTERS_HZ

BAND_HZ = (300, 3400)
DYNAMIC_RANGE_DB = 60  # below each frame's peak
ERROR_SCALE_DB = 10  # an RMS error of this size multiplies a frame's score by 1/e
FULL_WEIGHT_POWER_RATIO = 0.05  # frames above this fraction of the speech power weigh equally
MIN_VOICED_FRACTION = 0.7  # of speech's loud frames; a clip's score is scaled down below this
MIN_TRUSTED_FIT = 0.45

_BAND_BINS = slice(*np.searchsorted(MEL_CENTERS_HZ, BAND_HZ))


def compute_fit_scores(
    mel: np.ndarray, imitation_mel: np.ndarray, is_speech: np.ndarray, is_voiced: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a (frames,) score and a score over the speech, both from 0 to 1 (exact).

    A frame's score is the correlation of the two (frames, MEL_BIN_COUNT) spectra across
    frequency, reduced by their RMS difference in dB. The correlation is low for noise, whose
    spectrum has no formants. The difference is large for music, whose partials do not lie on one
    voice's harmonics and envelope.
    """
    if not is_speech.any():
        return np.zeros(len(mel)), 0.0
    recorded_db, imitated_db = _compute_shapes(mel), _compute_shapes(imitation_mel)
    variance_products = np.square(recorded_db).mean(axis=1) * np.square(imitated_db).mean(axis=1)
    correlations = (recorded_db * imitated_db).mean(axis=1) / np.sqrt(variance_products + 1e-6)
    squared_errors = np.square(recorded_db - imitated_db).mean(axis=1)
    frame_fit = np.maximum(correlations, 0) * np.exp(-squared_errors / ERROR_SCALE_DB**2)

    band_db = mel[is_speech, _BAND_BINS].astype(np.float64) * DECIBELS_PER_UNIT
    power = np.exp(band_db * (np.log(10) / 10)).sum(axis=1)
    speech_power = np.square(power).sum() / power.sum()
    weights = np.minimum(power / (FULL_WEIGHT_POWER_RATIO * speech_power), 1)
    voiced_fraction = np.average(is_voiced[is_speech], weights=weights)
    clip_fit = np.average(frame_fit[is_speech], weights=weights)
    return frame_fit, float(clip_fit * min(voiced_fraction / MIN_VOICED_FRACTION, 1))


def _compute_shapes(mel: np.ndarray) -> np.ndarray:
    """Return each frame's spectrum within BAND_HZ, in dB relative to its mean."""
    levels_db = mel[:, _BAND_BINS].astype(np.float64) * DECIBELS_PER_UNIT
    levels_db = np.maximum(levels_db, levels_db.max(axis=1, keepdims=True) - DYNAMIC_RANGE_DB)
    return levels_db - levels_db.mean(axis=1, keepdims=True)
