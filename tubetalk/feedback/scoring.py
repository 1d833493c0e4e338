"""Scoring a pair of phones against the differences between native speakers."""

from collections.abc import Sequence

import numpy as np

from trm.phone_features import MANNER
from tubetalk.feedback.pairing import PhonePair
from tubetalk.phones.classes import PHONE_INDEX
from tubetalk.shipped import Thresholds

POSTERIOR_FLOOR = 0.005
# Posteriors are raised to the power 1 / temperature, which increases the weight of the less
# probable phones. Those reflect differences between two tokens of the same phone.
POSTERIOR_TEMPERATURE = 4
GLIDE_F1_WEIGHT = 0.5  # on a log scale, F1 varies about twice as much as F2
MIN_LONG_VOWEL_SECONDS = 0.15  # a shorter vowel is coarticulated, and its formants are noisy
CONSONANT_CLASSES = ("stop", "fricative", "nasal", "approximant")
MEASURE_WEIGHTS = {
    **dict.fromkeys(CONSONANT_CLASSES, {"target": 1.0, "posteriors": 0.1, "sensors": 0.1}),
    "short_vowel": {
        "target": 0.5,
        "posteriors": 1.0,
        "sensors": 0.1,
        "height": 0.5,
        "backness": 0.3,
    },
    "long_vowel": {
        "posteriors": 1.3,
        "sensors": 0.1,
        "height": 1.1,
        "backness": 0.3,
        "glide": 0.9,
        "length": 0.5,
    },
}
# The fraction of native speakers' phones that lies within each limit. Short vowels are often
# reduced, so more of their variation is accepted.
QUALITY_QUANTILES = dict.fromkeys(MEASURE_WEIGHTS, 0.97) | {"short_vowel": 0.985}
DURATION_QUANTILE = 0.995


def get_phone_class(pair: PhonePair) -> str:
    """Return the key of MEASURE_WEIGHTS and of the thresholds that applies to `pair`."""
    manner = MANNER[pair.phone]
    if manner == "vowel":
        is_long = pair.interval.end - pair.interval.start >= MIN_LONG_VOWEL_SECONDS
        return "long_vowel" if is_long else "short_vowel"
    return "fricative" if manner == "affricate" else manner


def measure_differences(pair: PhonePair) -> dict[str, float]:
    """Return each measure, which is 0 for equal phones and NaN if it cannot be measured."""
    posteriors = np.stack([pair.reference.posteriors, pair.learner.posteriors])
    log_targets = np.log(posteriors[:, PHONE_INDEX[pair.phone]] + POSTERIOR_FLOOR)
    flattened = posteriors ** (1 / POSTERIOR_TEMPERATURE)
    amplitudes = np.sqrt(flattened / flattened.sum(axis=1, keepdims=True))
    (early_f1, early_f2), (late_f1, late_f2) = pair.formant_changes
    return {
        "target": max(log_targets[0] - log_targets[1], 0),
        "posteriors": np.linalg.norm(amplitudes[0] - amplitudes[1]) / np.sqrt(2),  # Hellinger
        "sensors": np.sqrt(np.square(pair.learner.sensors - pair.reference.sensors).mean()),
        "height": abs(late_f1),
        "backness": abs(late_f2 - late_f1),
        "glide": np.hypot(late_f2 - early_f2, GLIDE_F1_WEIGHT * (late_f1 - early_f1)),
        "length": abs(pair.log_duration_ratio),
    }


def score_pair(pair: PhonePair, thresholds: Thresholds) -> tuple[float, float]:
    """Return the scores of the phone's quality and duration. Native speakers stay below 1."""
    phone_class = get_phone_class(pair)
    row = thresholds[phone_class]
    quality = _combine_differences(phone_class, measure_differences(pair), row)
    return quality / row["quality"], abs(pair.log_duration_ratio) / row["duration"]


def fit_thresholds(native_pairs: Sequence[PhonePair]) -> Thresholds:
    """Measure the variation within each phone class between native speakers."""
    thresholds = {}
    for phone_class in sorted(set(map(get_phone_class, native_pairs))):
        pairs = [pair for pair in native_pairs if get_phone_class(pair) == phone_class]
        differences = [measure_differences(pair) for pair in pairs]
        row = {
            name: np.sqrt(np.nanmean(np.square([values[name] for values in differences])))
            for name in MEASURE_WEIGHTS[phone_class]
        }
        qualities = [_combine_differences(phone_class, values, row) for values in differences]
        row["quality"] = np.quantile(qualities, QUALITY_QUANTILES[phone_class])
        log_ratios = [abs(pair.log_duration_ratio) for pair in pairs]
        row["duration"] = np.quantile(log_ratios, DURATION_QUANTILE)
        thresholds[phone_class] = row
    return thresholds


def _combine_differences(
    phone_class: str, differences: dict[str, float], row: dict[str, float]
) -> float:
    """Return the weighted mean of the measurable differences, each in units of its native RMS."""
    weights = MEASURE_WEIGHTS[phone_class]
    names = [name for name in weights if np.isfinite(differences[name])]
    total = sum(weights[name] * differences[name] / row[name] for name in names)
    return float(total / sum(weights[name] for name in names))
