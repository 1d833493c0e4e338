"""One instruction that turns the phone that was heard into the expected one, in any language."""

import numpy as np

from trm.ipa import VOWEL_BACKNESS, VOWEL_HEIGHT, IpaPhone, parse_ipa_phone
from trm.phonological_features import get_feature_names

PLACE_ADVICE = {
    "bilabial": "close the lips",
    "labiodental": "touch the lower lip to the upper teeth",
    "dental": "move the tongue tip forward to the teeth",
    "alveolar": "bring the tongue tip to the ridge behind the upper teeth",
    "lateral": "touch the tongue tip to the ridge behind the upper teeth",
    "rhotic": "pull the tongue back and up, without touching the roof of the mouth",
    "postalveolar": "move the tongue back and push the lips forward",
    "retroflex": "curl the tongue tip back",
    "alveolopalatal": "raise the front of the tongue, with its tip behind the lower teeth",
    "palatal": "raise the middle of the tongue",
    "labiopalatal": "round the lips while the middle of the tongue is raised",
    "velar": "raise the back of the tongue",
    "labiovelar": "round the lips, without closing them or touching the teeth",
    "uvular": "raise the very back of the tongue towards the uvula",
    "pharyngeal": "pull the root of the tongue back into the throat",
    "glottal": "relax the tongue and lips, and make the sound in the throat",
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
    "trill": "let the air stream set it vibrating",
    "tap": "make one quick tap",
    "vowel": "open the mouth, so that the air flows freely",
}
DENASALIZE_ADVICE = "keep the air out of the nose"
MISSING_ADVICE = "do not leave it out"
FALLBACK_ADVICE = "listen to the reference again, and copy this sound"
# By axis (height, backness), for a negative and a positive correction.
TONGUE_ADVICE = (
    ("lower the tongue", "raise the tongue"),
    ("move the tongue back", "move the tongue forward"),
)

# The vowel chart, in steps of height.
HEIGHT_POSITIONS = {"low": 0.0, "mid": 1.0, "high": 2.0}
BACKNESS_POSITIONS = {"back": -0.9, "central": 0.0, "front": 0.9}
TENSE_HEIGHT_OFFSET = 0.5
LAX_BACKNESS_FACTOR = 0.6
# A smaller distance on the chart matters less than lip rounding or a missing glide.
MIN_PRIMARY_DISTANCE = 0.75
MIN_CONFIRMING_CORRECTION = 0.05  # in log frequency; about the error of normalizing two speakers


def choose_advice(
    expected_symbol: str, heard_symbol: str, measured_correction: np.ndarray | None = None
) -> str:
    """Return the instruction for two IPA symbols. An empty `heard_symbol` is an omission.

    `measured_correction`, from `measure_tongue_correction`, replaces the direction on the vowel
    chart unless it confirms that direction, because accents place their vowels differently.
    """
    if not heard_symbol:
        return MISSING_ADVICE
    expected, heard = parse_ipa_phone(expected_symbol), parse_ipa_phone(heard_symbol)
    assert expected is not None and heard is not None
    expected_features, heard_features = map(get_feature_names, (expected_symbol, heard_symbol))
    lost, gained = expected_features - heard_features, heard_features - expected_features
    if "nasal" in lost | gained:
        return MANNER_ADVICE["nasal"] if "nasal" in lost else DENASALIZE_ADVICE
    if expected.is_vowel:
        return _advise_on_vowel(expected, heard, lost, gained, measured_correction)
    return _advise_on_consonant(expected, heard, lost, gained)


def _advise_on_vowel(
    expected: IpaPhone,
    heard: IpaPhone,
    lost: frozenset[str],
    gained: frozenset[str],
    measured_correction: np.ndarray | None,
) -> str:
    if "rhotic" in lost | gained:
        return PLACE_ADVICE["rhotic"] if "rhotic" in lost else "keep the tongue tip down"
    if not heard.is_vowel:
        return MANNER_ADVICE["vowel"]
    correction = _locate_vowel(expected.main_letter) - _locate_vowel(heard.main_letter)
    if abs(correction).max() < MIN_PRIMARY_DISTANCE:
        if "round" in lost | gained:
            return "round the lips" if "round" in lost else "unround the lips"
        if len(expected.letters) > 1:
            return f"glide from /{expected.letters[0]}/ to /{expected.letters[-1]}/"
        if len(heard.letters) > 1 and heard.main_letter == expected.main_letter:
            return "hold the tongue and lips still through the vowel"
    axis = int(abs(correction).argmax())
    if (
        measured_correction is not None
        and np.sign(correction[axis]) * measured_correction[axis] < MIN_CONFIRMING_CORRECTION
    ):
        correction, axis = measured_correction, int(abs(measured_correction).argmax())
    if not correction.any():
        return FALLBACK_ADVICE
    return TONGUE_ADVICE[axis][int(correction[axis] > 0)]


def _locate_vowel(letter: str) -> np.ndarray:
    """Return the (height, backness) of a vowel letter. Up and forward are positive."""
    height = HEIGHT_POSITIONS[VOWEL_HEIGHT[letter]]
    backness = BACKNESS_POSITIONS[VOWEL_BACKNESS[letter]]
    if VOWEL_HEIGHT[letter] == "low":
        return np.array([height, LAX_BACKNESS_FACTOR * backness])
    if "tense" in get_feature_names(letter):
        return np.array([height + TENSE_HEIGHT_OFFSET, backness])
    return np.array([height, LAX_BACKNESS_FACTOR * backness])


def _advise_on_consonant(
    expected: IpaPhone, heard: IpaPhone, lost: frozenset[str], gained: frozenset[str]
) -> str:
    assert expected.place is not None
    if expected.manner in ("trill", "tap") and expected.manner != heard.manner:
        return MANNER_ADVICE[expected.manner]
    if expected.place == "alveolar" and heard.place in ALVEOLAR_ADVICE:
        return ALVEOLAR_ADVICE[heard.place]
    if expected.place != heard.place:
        is_open_bilabial = expected.place == "bilabial" and expected.manner == "fricative"
        return "bring the lips close together" if is_open_bilabial else PLACE_ADVICE[expected.place]
    if expected.manner != heard.manner:
        return MANNER_ADVICE[expected.manner]
    if "voiced" in lost | gained:
        return "add voice" if "voiced" in lost else "say it without voice"
    if "spread_glottis" in lost:
        return "release it with a puff of air"
    if "high" in lost:
        return PLACE_ADVICE["palatal"]
    return FALLBACK_ADVICE
