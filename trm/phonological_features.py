"""Binary phonological features of any IPA phone, from PanPhon's tables.

PanPhon: Mortensen et al. 2016, "PanPhon: A Resource for Mapping IPA Segments to Articulatory
Feature Vectors". A feature is 1 where PanPhon has "+", and 0 where it has "-" or leaves it
unspecified. A pause has only the feature "pause".
"""

import csv
import functools
import importlib.util
from pathlib import Path
from unicodedata import normalize

import numpy as np

from trm.errors import InputError
from trm.ipa import RHOTIC, VOWEL_BACKNESS, IpaPhone, parse_ipa_phone, segment_ipa
from trm.phone_features import PAUSE, get_ipa_symbol
from trm.postures import PHONES

# Length and tone are omitted, because one frame does not carry them.
_NAMES_BY_PANPHON_COLUMN = dict(
    syl="syllabic", son="sonorant", cons="consonantal", cont="continuant",
    delrel="delayed_release", lat="lateral", nas="nasal", strid="strident", voi="voiced",
    sg="spread_glottis", cg="constricted_glottis", ant="anterior", cor="coronal",
    distr="distributed", lab="labial", hi="high", lo="low", back="back", round="round",
    tense="tense",
)  # fmt: skip
# The order of a model's feature outputs. PanPhon lacks "pause" and the last four, without which
# /r ɾ/, /ə ɚ/ and /æ a/ would be equal.
FEATURE_NAMES = ("pause", *_NAMES_BY_PANPHON_COLUMN.values(), "front", "rhotic", "tap", "trill")

# Letters that PanPhon lacks, each with the nearest that it has.
_SUBSTITUTE_LETTERS = {"ⱱ": "ʋ", "ʜ": "ħ", "ʢ": "ʕ", "ʡ": "ʔ"}
# Where PanPhon's value merges two common phones, or is not what the tract does.
_CORRECTIONS = {
    "h ɦ": "-sonorant -consonantal +spread_glottis",
    "ʔ ʡ": "-sonorant",
    "ɹ": "+rhotic -high -round",
    "ɻ": "+rhotic",
    "ɕ ʑ": "-delayed_release +strident",
    "ɬ ɮ ɧ": "-delayed_release",
    "ɮ": "+anterior",
    "ɳ": "+coronal",
    "ɯ": "+tense",
    "ʌ ɞ æ": "-tense",
    "ɐ": "+low -tense",
    "ɘ": "+high -tense",
}
_DIACRITIC_CORRECTIONS = {
    RHOTIC: "+rhotic",
    "ʷ": "+round",
    "ᵐ": "+nasal",
    "ᵑ": "+nasal",
    "\u0339": "+round",
    "\u032c": "+voiced",
    "\u032a": "+distributed",
}


def get_feature_vector(symbol: str) -> np.ndarray:
    """Return the (features,) float32 values, 0 or 1, of an IPA phone, or of "" for a pause.

    A diphthong has those of its onset. Raises InputError if `symbol` is not one IPA phone.
    """
    names = get_feature_names(symbol)
    return np.array([name in names for name in FEATURE_NAMES], np.float32)


@functools.lru_cache(4096)
def get_feature_names(symbol: str) -> frozenset[str]:
    """Return the FEATURE_NAMES that are 1 in `get_feature_vector(symbol)`."""
    if not symbol:
        return frozenset(["pause"])
    if (phone := parse_ipa_phone(symbol)) is None:
        raise InputError(f"{symbol!r:.60} is not one IPA phone")
    values = _get_letter_features(phone)
    for diacritic in phone.diacritics:
        values |= _load_diacritics().get(diacritic, {})
    return frozenset(name for name, is_present in values.items() if is_present)


def is_nasal_vowel(symbol: str) -> bool:
    """Return whether an IPA phone is a nasalized vowel, which a syllabic nasal is not."""
    return get_feature_names(symbol) >= {"syllabic", "continuant", "nasal"}


@functools.cache
def get_english_feature_matrix() -> np.ndarray:
    """Return the read-only (phones, 2, features) values at the onset and offset of PHONES."""
    phones = [("",) if each == PAUSE else segment_ipa(get_ipa_symbol(each)) for each in PHONES]
    matrix = np.array([[get_feature_vector(each[end]) for end in (0, -1)] for each in phones])
    matrix.flags.writeable = False
    return matrix


def _get_letter_features(phone: IpaPhone) -> dict[str, bool]:
    letter = phone.main_letter
    values = dict(_load_letters()[_SUBSTITUTE_LETTERS.get(letter, letter)])
    for letters, correction in _CORRECTIONS.items():
        if letter in letters.split():
            values |= _parse_values(correction)
    if phone.is_vowel:  # a central vowel is neither front nor back, and "round" covers the lips
        backness = VOWEL_BACKNESS[letter]
        return values | {"front": backness == "front", "back": backness == "back", "labial": False}
    if phone.is_affricate:
        values |= _parse_values("-continuant +delayed_release")
    elif len(phone.letters) == 2:  # a double articulation, such as /k͡p/, or a prenasalized stop
        other = _get_letter_features(IpaPhone(phone.letters[0], ""))
        values |= {name: True for name in ("nasal", "labial", "high", "back") if other[name]}
    return values | {
        "front": phone.place in ("palatal", "labiopalatal", "alveolopalatal"),
        "tap": phone.manner == "tap",
        "trill": phone.manner == "trill",
    }


def _parse_values(text: str) -> dict[str, bool]:
    return {each[1:]: each[0] == "+" for each in text.split()}


def _convert_panphon_values(signs: dict[str, str]) -> dict[str, bool]:
    columns = _NAMES_BY_PANPHON_COLUMN
    return {columns[column]: sign == "+" for column, sign in signs.items() if column in columns}


def read_panphon_file(name: str) -> str:
    """Return a data file's text. Importing PanPhon would import pandas, which is slow."""
    spec = importlib.util.find_spec("panphon")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'panphon'")
    return (Path(spec.origin).parent / "data" / name).read_text(encoding="utf-8")


@functools.cache
def _load_letters() -> dict[str, dict[str, bool]]:
    rows = list(csv.DictReader(read_panphon_file("ipa_bases.csv").splitlines()))
    # A few letters have two rows, of which the first is used.
    return {normalize("NFC", row["ipa"]): _convert_panphon_values(row) for row in reversed(rows)}


@functools.cache
def _load_diacritics() -> dict[str, dict[str, bool]]:
    import yaml  # slow to import

    definitions = yaml.safe_load(read_panphon_file("diacritic_definitions.yml"))["diacritics"]
    diacritics = {each["marker"]: _convert_panphon_values(each["content"]) for each in definitions}
    return diacritics | {mark: _parse_values(text) for mark, text in _DIACRITIC_CORRECTIONS.items()}
