"""The usual English readings of numbers, amounts of money and times of day."""

import functools
import re
from typing import Any

MAX_CARDINAL_DIGITS = 15  # a longer number is read digit by digit
DAYS_PER_MONTH = 31

# For text in lower case. A hyphen is a sign only after a space, and between numbers marks a range.
NUMBER = re.compile(
    r"(?:(?P<sign>(?<![^\s(=])[-–]|−)|(?P<range>(?<=[0-9])[-–]))?"
    r"(?P<currency>[$£€](?P<inner_sign>[-−])?)?"
    r"(?P<integer>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+|(?<![\w.])(?=\.[0-9]))"
    r"(?:\.(?P<fraction>[0-9]+)|:(?P<minutes>[0-5][0-9])\b|(?P<suffix>st|nd|rd|th|'?s)\b"
    r"|[/⁄](?P<denominator>[2-9]|10)(?![0-9/]))?"
    r"(?(currency)(?:[ -](?P<scale>thousand|[mb]illion|trillion)\b|(?P<short_scale>k|m|bn?)\b)?)"
)
_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_AFTER_MONTH = re.compile(rf"\b(?:{_MONTH}) $")
_BEFORE_MONTH = re.compile(rf" (?:{_MONTH})\b")
_YEAR = re.compile("1[1-9][0-9][0-9]|20[1-9][0-9]")
_CURRENCY_UNITS = {"$": ("dollar", "cents"), "£": ("pound", "pence"), "€": ("euro", "cents")}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_DENOMINATOR_NAMES = {"2": "half", "4": "quarter"}


def list_readings(match: re.Match[str]) -> list[str]:
    """Return the readings of a match of NUMBER, the most usual first."""
    if match["currency"]:
        readings = _read_amount(match)
    elif match["minutes"]:
        readings = _read_time(match["integer"], match["minutes"])
    elif match["denominator"]:
        readings = _read_ratio(match["integer"], match["denominator"])
    elif match["fraction"]:
        readings = _read_decimal(match["integer"], match["fraction"])
    elif suffix := match["suffix"]:
        inflect = _load_speller().plural if suffix.endswith("s") else _load_speller().ordinal
        readings = [inflect(reading) for reading in _read_integer(match["integer"])]
    else:
        readings = _read_integer(match["integer"]) + _read_day(match)
    if match["sign"] or match["inner_sign"]:
        readings = _combine(["minus", "negative", ""], readings)  # or the hyphen is a dash
    elif match["range"]:
        readings = _combine(["", "to"], readings)
    return list(dict.fromkeys(readings))


@functools.cache
def _load_speller() -> Any:
    import inflect  # slow to import, and most transcripts have no digits

    return inflect.engine()


def _combine(beginnings: list[str], endings: list[str]) -> list[str]:
    return [f"{beginning} {ending}".strip() for beginning in beginnings for ending in endings]


def _spell(digits: str, conjunction: str = "") -> str:
    return _load_speller().number_to_words(digits, andword=conjunction)


def _read_digits(digits: str) -> list[str]:
    reading = " ".join(map(_spell, digits))
    return [reading, reading.replace("zero", "oh")]


def _read_cardinal(integer: str) -> list[str]:
    digits = integer.replace(",", "")
    if len(digits) > MAX_CARDINAL_DIGITS or digits.startswith("0"):
        return _read_digits(digits)
    readings = [_spell(digits), _spell(digits, "and")]
    if len(digits) == 4 and digits[1] != "0":  # "twelve hundred and fifty"
        remainder = [] if digits.endswith("00") else _combine(["", "and"], [_spell(digits[2:])])
        readings += _combine([f"{_spell(digits[:2])} hundred"], remainder or [""])
    return readings + [re.sub("^one (?=hundred|thousand|.illion)", "a ", each) for each in readings]


def _read_integer(integer: str) -> list[str]:
    """Also read `integer` as a year, a house number or a code."""
    readings = _read_cardinal(integer)
    if "," in integer or integer.startswith("0") or len(integer) <= 2:
        return readings
    if len(integer) <= 4:
        in_pairs = [f"{_spell(integer[:-2])} {_spell_digit_pair(integer[-2:], 'hundred')}"]
        readings = in_pairs + readings if _YEAR.fullmatch(integer) else readings + in_pairs
    return readings + _read_digits(integer)


def _read_day(match: re.Match[str]) -> list[str]:
    """Return the ordinal readings of a number that stands beside the name of a month."""
    digits, text = match["integer"], match.string
    if len(digits) > 2 or not 1 <= int(digits) <= DAYS_PER_MONTH:
        return []
    ordinals = _combine(["", "the"], [_load_speller().ordinal(_spell(digits))])
    if _BEFORE_MONTH.match(text, match.end()):
        return _combine(ordinals, ["of", ""])
    preceding_text = text[max(match.start() - len(" september "), 0) : match.start()]
    return ordinals if _AFTER_MONTH.search(preceding_text) else []


def _read_decimal(integer: str, fraction: str) -> list[str]:
    wholes = _read_cardinal(integer) if integer else [""]
    if integer in ("", "0"):
        wholes += ["", "zero", "nought"]
    decimals = _read_digits(fraction)
    if len(fraction) == 2 and not fraction.startswith("0"):
        decimals.append(_spell(fraction))
    return _combine(_combine(wholes, ["point"]), decimals)


def _read_amount(match: re.Match[str]) -> list[str]:
    integer, fraction = match["integer"] or "0", match["fraction"]
    unit, subunit = _CURRENCY_UNITS[match["currency"][0]]
    scale = match["scale"] or _SCALES.get(match["short_scale"], "")
    is_singular = integer == "1" and not scale and (not fraction or len(fraction) == 2)
    units = [unit] if is_singular else [f"{unit}s", unit]  # "a five dollar bill"
    wholes = _read_cardinal(integer) + (["a"] if integer == "1" else [])
    if scale or (fraction and len(fraction) != 2):
        numbers = _read_decimal(integer, fraction) if fraction else wholes
        return _combine(_combine(numbers, [scale]), [*units, ""])
    if not fraction or not int(fraction):
        return _combine(wholes, units)
    cents = _spell(fraction)
    if integer == "0":
        return [f"{cents} {subunit}"]
    endings = [cents, f"and {cents} {subunit}", f"{cents} {subunit}"]
    short_readings = _combine(wholes, [_spell_digit_pair(fraction, "")])
    return _combine(_combine(wholes, units[:1]), endings) + short_readings


def _read_time(hours: str, minutes: str) -> list[str]:
    endings = [_spell_digit_pair(minutes, name) for name in ("o'clock", "", "hundred")]
    return _combine([_spell(hours[-2:])], endings)


def _read_ratio(numerator: str, denominator: str) -> list[str]:
    numerators = _read_cardinal(numerator)[:1]
    ordinal = _load_speller().ordinal(_spell(denominator))
    name = _DENOMINATOR_NAMES.get(denominator, ordinal)
    if numerator == "1":
        fractions = _combine(["one", "a", "and a", ""], [name])
    else:
        fractions = _combine(_combine(["", "and"], numerators), [_load_speller().plural(name)])
    literal = _combine(_combine(numerators, ["", "over", "out of"]), [_spell(denominator)])
    is_proper = len(numerator) == 1 and int(numerator) < int(denominator)
    return fractions + literal if is_proper else literal


def _spell_digit_pair(digits: str, name_of_zero: str) -> str:
    """Spell the last two digits of a year, a price or a time of day."""
    if digits == "00":
        return name_of_zero
    return f"oh {_spell(digits[1])}" if digits.startswith("0") else _spell(digits)
