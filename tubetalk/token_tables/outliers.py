"""Flagging the vowels whose measured pitch or formants are probably errors of the tracker."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from tubetalk.tracks.acoustic_variables import FORMANT_NAMES

# Wide enough for the vowels of men, women and children.
PLAUSIBLE_RANGES_HZ = {"f0": (50, 1000), "F1": (150, 1500), "F2": (450, 3900), "F3": (1200, 4800)}
# The factor by which a formant may differ from the resonance of the tube that imitates it.
MAX_TUBE_RATIOS = dict(zip(FORMANT_NAMES, (2.5, 1.7, 1.7), strict=True))
MAX_ROBUST_Z_SCORE = 3.5  # Iglewicz and Hoaglin's criterion
MAD_TO_STD = 1.4826  # for a normal distribution
# Of the logarithm. A few tokens that happen to agree must not make the next one an outlier.
MIN_LOG_STDS = {"f0": 0.15, "F1": 0.12, "F2": 0.09, "F3": 0.06}
MIN_GROUP_SIZE = 5
LOG_BIN_WIDTH = 0.01


def find_implausible(name: str, values_hz: np.ndarray, tube_hz: np.ndarray | None) -> np.ndarray:
    """Flag the (tokens,) values of the track `name` that no speaker, or not this tube, has."""
    minimum_hz, maximum_hz = PLAUSIBLE_RANGES_HZ[name]
    is_implausible = (values_hz < minimum_hz) | (values_hz > maximum_hz)
    if tube_hz is not None:
        ratios = values_hz / np.maximum(tube_hz, minimum_hz)  # a closed tube's F1 is near zero
        is_implausible |= abs(np.log(ratios)) > np.log(MAX_TUBE_RATIOS[name])
    return is_implausible


class VowelDistributions:
    """Histograms of each track by speaker and vowel, whose size the token count does not set.

    `phones` and the values in Hz are (tokens,). A token whose value is NaN is skipped.
    """

    def __init__(self) -> None:
        self._histograms: dict[tuple[str, str, str], Counter[int]] = defaultdict(Counter)
        self._limits: dict[tuple[str, str, str], tuple[float, float]] = {}

    def update(
        self, speaker: str, phones: np.ndarray, midpoints_hz: Mapping[str, np.ndarray]
    ) -> None:
        self._limits.clear()
        for name, values_hz in midpoints_hz.items():
            for index in np.flatnonzero(np.isfinite(values_hz)):
                bin_index = round(np.log(values_hz[index]) / LOG_BIN_WIDTH)
                self._histograms[speaker, phones[index], name][bin_index] += 1

    def find_outliers(
        self, speaker: str, phones: np.ndarray, name: str, values_hz: np.ndarray
    ) -> np.ndarray:
        """Flag the values that are far from the median of their speaker's tokens of the vowel."""
        is_outlier = np.zeros(len(values_hz), bool)
        for index in np.flatnonzero(np.isfinite(values_hz)):
            key = (speaker, phones[index], name)
            if key not in self._limits:
                self._limits[key] = _compute_limits(self._histograms[key], MIN_LOG_STDS[name])
            minimum_hz, maximum_hz = self._limits[key]
            is_outlier[index] = not minimum_hz <= values_hz[index] <= maximum_hz
        return is_outlier


def _compute_limits(histogram: Counter[int], min_log_std: float) -> tuple[float, float]:
    if histogram.total() < MIN_GROUP_SIZE:
        return 0, np.inf
    log_values, counts = LOG_BIN_WIDTH * np.array(list(histogram)), list(histogram.values())
    median = np.median(np.repeat(log_values, counts))
    log_std = MAD_TO_STD * np.median(np.repeat(abs(log_values - median), counts))
    radius = MAX_ROBUST_Z_SCORE * max(float(log_std), min_log_std)
    return np.exp(median - radius), np.exp(median + radius)
