"""The text of transcripts: normalization, language identification and splitting into words."""

import functools
import re
import threading
import unicodedata
from typing import Any

# A transcript is English unless another language is over 50 times as probable.
MIN_ENGLISH_PROBABILITY_RATIO = 0.02
LANGUAGE_SAMPLE_CHARACTERS = 2000
MAX_CARDINAL_DIGITS = 15  # a longer number is read digit by digit

_APOSTROPHES = re.compile("[’‘ʼ´`′]")
_ANNOTATION = re.compile(r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}")
_NUMBER = re.compile(
    r"(?P<currency>[$£€])?"
    r"(?P<integer>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
    r"(?:\.(?P<fraction>[0-9]+)|:(?P<minutes>[0-5][0-9])\b|(?P<suffix>st|nd|rd|th|'?s)\b)?"
)
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_CURRENCY_NAMES = {"$": "dollar", "£": "pound", "€": "euro"}
_SYMBOL_NAMES = str.maketrans({"%": " percent ", "&": " and ", "+": " plus ", "°": " degrees "})

_LANGUAGE_MODEL_LOCK = threading.Lock()  # reader threads would otherwise each load the model


def normalize_transcript(text: str) -> str:
    """Return `text` on one line, with composed characters and ASCII apostrophes."""
    text = unicodedata.normalize("NFKC", _APOSTROPHES.sub("'", text))
    # Format characters, such as soft hyphens, are invisible and would split a word.
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(text.split())


@functools.cache
def _load_language_model() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_english(transcript: str) -> bool:
    """Return False if `transcript` is evidently in another language. A word or two rarely is."""
    sample = transcript[:LANGUAGE_SAMPLE_CHARACTERS].lower()
    letters = [character for character in sample if character.isalpha()]
    latin_count = sum("LATIN" in unicodedata.name(letter, "") for letter in letters)
    if latin_count < len(letters) / 2:
        return False
    with _LANGUAGE_MODEL_LOCK:
        probabilities = dict(_load_language_model().rank(sample))
    return probabilities["en"] >= MIN_ENGLISH_PROBABILITY_RATIO * max(probabilities.values())


def split_words(transcript: str) -> list[str]:
    """Return the spoken words in lower case, with numbers spelled out and [annotations] removed."""
    text = _ANNOTATION.sub(" ", normalize_transcript(transcript).lower())
    text = _NUMBER.sub(lambda match: f" {_spell_number(match)} ", text)
    return _WORD.findall(text.translate(_SYMBOL_NAMES))


@functools.cache
def _load_number_speller() -> Any:
    import inflect  # slow to import, and most transcripts have no digits

    return inflect.engine()


def _spell_number(match: re.Match[str]) -> str:
    speller = _load_number_speller()
    integer, fraction, minutes = match["integer"], match["fraction"], match["minutes"]
    currency = _CURRENCY_NAMES.get(match["currency"])
    is_year = re.fullmatch("1[1-9][0-9][0-9]|20[1-9][0-9]", integer) and not (currency or fraction)
    if is_year:
        words = f"{_spell_integer(integer[:2])} {_spell_digit_pair(integer[2:], 'hundred')}"
    elif minutes:
        return _spell_integer(str(int(integer[-2:]))) + " " + _spell_digit_pair(minutes, "o'clock")
    else:
        words = _spell_integer(integer.replace(",", ""))
    if currency:
        unit = currency if integer == "1" else f"{currency}s"
        if fraction and len(fraction) == 2:
            return f"{words} {unit} {_spell_integer(fraction.lstrip('0')) if int(fraction) else ''}"
    if fraction:
        words += f" point {' '.join(map(_spell_integer, fraction))}"
    if currency:
        return f"{words} {unit}"
    if match["suffix"]:
        return speller.plural(words) if match["suffix"].endswith("s") else speller.ordinal(words)
    return words


def _spell_integer(digits: str) -> str:
    speller = _load_number_speller()
    if len(digits) > MAX_CARDINAL_DIGITS or (len(digits) > 1 and digits.startswith("0")):
        return " ".join(speller.number_to_words(digit) for digit in digits)
    return speller.number_to_words(digits, andword="")


def _spell_digit_pair(digits: str, name_of_zero: str) -> str:
    """Spell the last two digits of a year or a time of day."""
    if digits == "00":
        return name_of_zero
    return f"oh {_spell_integer(digits[1])}" if digits.startswith("0") else _spell_integer(digits)
