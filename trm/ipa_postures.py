"""The target posture of any IPA phone. A phone that English has keeps its posture in POSTURES."""

import functools

import numpy as np

from trm.errors import InputError
from trm.ipa import CONSONANT_MANNER, RHOTIC, IpaPhone, parse_ipa_phone
from trm.phone_features import PAUSE, get_ipa_symbol
from trm.phonological_features import get_feature_names
from trm.postures import (
    ARTICULATED_REGIONS,
    CLOSURE_RADIUS_CM,
    POSTURES,
    Frication,
    Posture,
)

LIP_REGION = 8
ROUNDED_LIP_RADIUS_CM = 0.45
# The radius of the narrowest region. That of a trill or tap is the mean over its brief contacts.
_CONSTRICTION_RADII_CM = {
    "stop": CLOSURE_RADIUS_CM,
    "affricate": CLOSURE_RADIUS_CM,
    "nasal": CLOSURE_RADIUS_CM,
    "trill": 0.15,
    "tap": 0.1,
    "fricative": 0.25,
    "approximant": 0.4,
}
_TUBE_MANNERS = {"approximant": "glide", "trill": "glide", "tap": "glide", "affricate": "stop"}
_ENGLISH_POSTURES = {get_ipa_symbol(name): each for name, each in POSTURES.items() if name != PAUSE}

# For each other vowel: the English vowels whose mean is its tongue shape, and its lip radius in cm.
_VOWELS = {
    "y": ("i", 0.45), "ʏ": ("ɪ", 0.6), "ø": ("e", 0.6), "œ": ("ɛ", 0.8), "ɶ": ("æ", 1.0),
    "ɨ": ("iuə", 1.15), "ʉ": ("iu", 0.45), "ɘ": ("ɪʊə", 1.2), "ɵ": ("ɪʊə", 0.6),
    "ɜ": ("ɛʌ", 1.3), "ɞ": ("ɛʌ", 0.8), "ɐ": ("æʌ", 1.45), "a": ("æɑ", 1.65),
    "ɯ": ("u", 1.15), "ɤ": ("oʊ", 1.25), "ɒ": ("ɑ", 1.05),
}  # fmt: skip

_RETROFLEX_RADII_CM = (1.0, 0.95, 1.3, 0.9, 0.25, 1.4, 1.0)
_ALVEOLOPALATAL = Posture(
    (1.6, 1.8, 1.7, 0.5, 0.25, 0.6, 1.1), (4, 5, 6, 7, 8), Frication(6, 4600, 1800, 24)
)
# Each place's posture, and the region whose radius the manner sets.
_PLACES = {
    "bilabial": (POSTURES["p"], 8),
    "labiodental": (POSTURES["f"], 8),
    "dental": (POSTURES["th"], 7),
    "alveolar": (POSTURES["t"], 7),
    "lateral": (POSTURES["l"]._replace(frication=Frication(6.2, 4000, 3000, 16)), 7),
    "postalveolar": (POSTURES["sh"], 6),
    "retroflex": (Posture(_RETROFLEX_RADII_CM, (6, 7, 8), Frication(5.4, 2800, 1500, 22)), 6),
    "alveolopalatal": (_ALVEOLOPALATAL, 6),
    "palatal": (POSTURES["y"]._replace(frication=Frication(5.2, 3500, 1500, 17)), 6),
    "labiopalatal": (POSTURES["y"], 6),
    "velar": (POSTURES["k"], 5),
    "labiovelar": (POSTURES["w"], 8),
    "uvular": (
        Posture((0.9, 0.7, 0.25, 1.1, 1.55, 1.4, 1.15), (3, 4, 8), Frication(3.4, 1200, 1200, 15)),
        4,
    ),
    "pharyngeal": (
        Posture((0.25, 0.45, 0.95, 1.4, 1.5, 1.5, 1.4), (2, 3), Frication(1, 1000, 1500, 12)),
        2,
    ),
}  # fmt: skip
# The target radii, by region, of each secondary articulation.
_SECONDARY_RADII_CM = {
    "ʲ": {4: 1.6, 5: 0.6},
    "ᶣ": {4: 1.6, 5: 0.6, LIP_REGION: ROUNDED_LIP_RADIUS_CM},
    "ʷ": {LIP_REGION: ROUNDED_LIP_RADIUS_CM},
    "ˠ": {4: 0.7},
    "ˤ": {2: 0.55, 3: 0.55},
}


@functools.lru_cache(4096)
def get_ipa_posture(symbol: str) -> Posture:
    """Return the posture of an IPA phone, or of "" for a pause. A diphthong has its onset's.

    Raises InputError if `symbol` is not one IPA phone.
    """
    if not symbol:
        return POSTURES[PAUSE]
    if (phone := parse_ipa_phone(symbol)) is None:
        raise InputError(f"{symbol!r:.60} is not one IPA phone")
    posture = _get_vowel_posture(phone) if phone.is_vowel else _get_consonant_posture(phone)
    for diacritic in phone.diacritics + ("ʷ" if phone.place == "labiopalatal" else ""):
        for region, radius_cm in _SECONDARY_RADII_CM.get(diacritic, {}).items():
            if posture.radii_cm[ARTICULATED_REGIONS.index(region)] > ROUNDED_LIP_RADIUS_CM:
                posture = _set_radius(posture, region, radius_cm)
    manner = "breath" if phone.place == "glottal" else _TUBE_MANNERS.get(phone.manner, phone.manner)
    return posture._replace(manner=manner, is_voiced="voiced" in get_feature_names(symbol))


def _get_vowel_posture(phone: IpaPhone) -> Posture:
    if RHOTIC in phone.diacritics:
        return POSTURES["er"]
    if phone.main_letter not in _VOWELS:
        return _ENGLISH_POSTURES[phone.main_letter]
    letters, lip_radius_cm = _VOWELS[phone.main_letter]
    radii_cm = np.mean([_ENGLISH_POSTURES[letter].radii_cm for letter in letters], axis=0)
    return Posture((*radii_cm[:-1].round(2).tolist(), lip_radius_cm))


def _get_consonant_posture(phone: IpaPhone) -> Posture:
    if phone.place == "glottal":
        return POSTURES["hh"]
    if english_posture := _ENGLISH_POSTURES.get(phone.letters):
        return english_posture
    if phone.main_letter in "ɹɻ":
        return POSTURES["r"]
    posture, region = _PLACES[phone.place or ""]
    if phone.is_affricate and phone.main_letter in _ENGLISH_POSTURES:
        posture = _ENGLISH_POSTURES[phone.main_letter]
    if len(phone.letters) == 2 and not phone.is_affricate:  # a double articulation
        first = IpaPhone(phone.letters[0], "")
        if first.place in _PLACES:
            radius_cm = _CONSTRICTION_RADII_CM[CONSONANT_MANNER[first.letters]]
            posture = _set_radius(posture, _PLACES[first.place][1], radius_cm)
    if phone.manner not in ("stop", "affricate", "fricative"):
        posture = posture._replace(frication=POSTURES[PAUSE].frication)
    return _set_radius(posture, region, _CONSTRICTION_RADII_CM[phone.manner])


def _set_radius(posture: Posture, region: int, radius_cm: float) -> Posture:
    """Return `posture` with `region` critical, at `radius_cm`."""
    radii_cm = dict(zip(ARTICULATED_REGIONS, posture.radii_cm)) | {region: radius_cm}
    return posture._replace(
        radii_cm=tuple(radii_cm.values()),
        critical_regions=tuple(sorted({*posture.critical_regions, region})),
    )
