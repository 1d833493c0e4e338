"""Plain-language directions that move a learner's phone towards the reference's."""

import numpy as np

from learner.model_config import SENSOR_CHANNELS
from trm.phone_features import MANNER, PLACE, ROUNDING, VOICING
from trm.postures import VOWELS
from tubetalk.feedback.pairing import PhonePair
from tubetalk.phones.classes import PHONE_INDEX, build_indicator_matrix

# A second direction is given if its evidence is at least this fraction of the first's.
SECOND_DIRECTION_RATIO = 0.6
# The bounds, in units of native variation, of the threshold for a second tongue correction. A
# smaller correction may be measurement error, and a larger one is always reported.
SECOND_CORRECTION_RANGE = (1.5, 4.0)
LOG_FORMANT_SCALE = 0.1  # the typical spread of log F1 and log F2 between speakers of one vowel
MIN_ATTRIBUTE_CHANGE = 0.25  # in probability
TONGUE_HEIGHT_CHANNELS = [SENSOR_CHANNELS.index(name) for name in ("tb_y", "td_y")]
TONGUE_ADVANCE_CHANNELS = [SENSOR_CHANNELS.index(name) for name in ("tb_x", "td_x")]

SEMIVOWELS = ("y", "w")
RHOTICITY = dict.fromkeys(VOWELS, "plain") | {"er": "rhotic", "r": "rhotic"}

PLACE_ADVICE = {
    "bilabial": "close the lips",
    "labiodental": "touch the lower lip to the upper teeth",
    "dental": "move the tongue tip forward to the teeth",
    "alveolar": "bring the tongue tip to the ridge behind the upper teeth",
    "lateral": "touch the tongue tip to the ridge behind the upper teeth",
    "rhotic": "pull the tongue back and up, without touching the roof of the mouth",
    "postalveolar": "move the tongue back and push the lips forward",
    "palatal": "raise the middle of the tongue",
    "velar": "raise the back of the tongue",
    "labiovelar": "round the lips",
    "glottal": "relax the tongue and lips, and only breathe out",
}
# For an alveolar, by the place that the learner used.
ALVEOLAR_ADVICE = {
    "dental": "move the tongue tip back, behind the upper teeth",
    "postalveolar": "move the tongue tip forward and spread the lips",
}
MANNER_ADVICE = {
    "stop": "block the air completely before releasing it",
    "affricate": "block the air before letting it hiss",
    "fricative": "leave a narrow gap for the air to hiss through",
    "nasal": "let the air out through the nose",
    "approximant": "let the air flow without a hiss",
}
DENASALIZE_ADVICE = "keep the air out of the nose"
VOICING_ADVICE = {"voiced": "add voice", "voiceless": "say it without voice"}
ROUNDING_ADVICE = {"rounded": "round the lips", "unrounded": "unround the lips"}
MISSING_ADVICE = "do not leave it out"


def advise_on_duration(pair: PhonePair) -> str:
    return "make it shorter" if pair.log_duration_ratio > 0 else "make it longer"


def advise_on_quality(pair: PhonePair) -> list[str]:
    """Return at least one direction, the most important first."""
    manner_change, learner_manner = _compare_attribute(pair, MANNER)
    is_constricted = MANNER[pair.phone] not in ("vowel", "approximant")
    is_missing = learner_manner == "pause" or (learner_manner == "vowel" and is_constricted)
    if is_missing and manner_change >= MIN_ATTRIBUTE_CHANGE:
        return [MISSING_ADVICE]
    if MANNER[pair.phone] == "vowel" or (pair.phone in SEMIVOWELS and learner_manner == "vowel"):
        return _advise_on_vowel(pair)
    return _advise_on_consonant(pair)


def estimate_tongue_correction(pair: PhonePair) -> np.ndarray:
    """Return how far up and forward the tongue must move, in units of native variation."""
    f1_change, f2_change = -pair.formant_changes[0]
    if np.isfinite(f1_change):
        return np.array([-f1_change, f2_change]) / LOG_FORMANT_SCALE
    sensor_changes = pair.reference.sensors - pair.learner.sensors
    return sensor_changes[[TONGUE_HEIGHT_CHANNELS, TONGUE_ADVANCE_CHANNELS],].mean(axis=1)


def _advise_on_vowel(pair: PhonePair) -> list[str]:
    if pair.phone == "er" and _compare_attribute(pair, RHOTICITY)[0] >= MIN_ATTRIBUTE_CHANGE:
        return [PLACE_ADVICE["rhotic"]]
    correction = estimate_tongue_correction(pair)
    largest = abs(correction).max()
    min_size = min(np.clip(SECOND_DIRECTION_RATIO * largest, *SECOND_CORRECTION_RANGE), largest)
    changes_height, changes_backness = abs(correction) >= min_size
    directions = []
    if changes_height:
        directions.append("raise the tongue" if correction[0] > 0 else "lower the tongue")
    if changes_backness:
        subject = "it" if changes_height else "the tongue"
        directions.append(f"move {subject} {'forward' if correction[1] > 0 else 'back'}")
    if _compare_attribute(pair, ROUNDING)[0] >= 2 * MIN_ATTRIBUTE_CHANGE:
        directions.append(ROUNDING_ADVICE[ROUNDING[pair.phone]])
    return directions


def _advise_on_consonant(pair: PhonePair) -> list[str]:
    place, manner = PLACE[pair.phone], MANNER[pair.phone]
    place_change, learner_place = _compare_attribute(pair, PLACE)
    manner_change, learner_manner = _compare_attribute(pair, MANNER)
    place_advice = PLACE_ADVICE[place]
    if place == "alveolar":
        place_advice = ALVEOLAR_ADVICE.get(learner_place, place_advice)
    manner_advice = DENASALIZE_ADVICE if learner_manner == "nasal" else MANNER_ADVICE[manner]
    if manner == "approximant" and learner_manner == "vowel":
        return [place_advice]
    candidates = [(place_change, place_advice), (manner_change, manner_advice)]
    if pair.phone in VOICING:
        voicing_change, _ = _compare_attribute(pair, VOICING)
        candidates.append((voicing_change, VOICING_ADVICE[VOICING[pair.phone]]))
    first, second = sorted(candidates, reverse=True)[:2]
    is_second_clear = second[0] >= max(SECOND_DIRECTION_RATIO * first[0], MIN_ATTRIBUTE_CHANGE)
    return [first[1], second[1]] if is_second_clear else [first[1]]


def _compare_attribute(pair: PhonePair, attribute: dict[str, str]) -> tuple[float, str]:
    """Return the probability that the learner moved from the phone's own value to other values.

    The second item is the other value that gained the most.
    """
    values, indicators = build_indicator_matrix(attribute)
    gains = (pair.learner.posteriors - pair.reference.posteriors) @ indicators
    is_own = indicators[PHONE_INDEX[pair.phone]] > 0
    other_gains = np.where(is_own, -np.inf, gains)
    return float(min(-gains[is_own].sum(), gains[~is_own].sum())), values[other_gains.argmax()]
