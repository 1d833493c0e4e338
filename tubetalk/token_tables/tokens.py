"""Tokens: the labeled intervals of a recording, each with its word and its neighbors."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from learner.labels.alphabets import convert_xsampa_to_ipa, expand_trigraphs
from learner.labels.intervals import Interval
from trm.ipa import parse_ipa_phone
from trm.phone_features import MANNER, PAUSE, PLACE, get_ipa_symbol

VOWEL_MANNER = "vowel"
TIER_COLUMN_PREFIX = "tier_"
MAX_ADJACENT_GAP_SECONDS = 0.005  # absorbs the rounding of boundaries in label files
MIN_PHONE_FRACTION = 0.5  # of a named tier's labels, for it to count as a tier of phones

_STRESS_MARKS = {"ipa": "ˈˌ", "english-ipa": "ˈˌ", "sampa": '"%'}


class Token(NamedTuple):
    """A labeled interval. A text field that does not apply is empty.

    Attributes:
        label: as written.
        phone: lower-case ARPAbet in an ARPAbet tier, and otherwise the label without its markup
            and stress marks.
        manner, place: as `trm.ipa.IpaPhone` names them.
    """

    start: float
    end: float
    label: str
    phone: str
    ipa: str = ""
    stress: int | None = None
    manner: str = ""
    place: str = ""


def are_adjacent(first: Token, second: Token) -> bool:
    return second.start - first.end <= MAX_ADJACENT_GAP_SECONDS


def is_phone_tier(intervals: Sequence[Interval]) -> bool:
    """Tell a tier of phones from one of words, where "a" is not a vowel."""
    tokens = make_tokens(intervals)
    return sum(bool(token.manner) for token in tokens) > MIN_PHONE_FRACTION * len(tokens)


def make_tokens(intervals: Sequence[Interval], are_phones: bool = True) -> list[Token]:
    """Return a token for each interval that is not a pause."""
    if are_phones:
        return [_make_phone_token(each) for each in intervals if each.phone != PAUSE]
    return [
        Token(interval.start, interval.end, interval.label, interval.label)
        for interval in intervals
        if interval.label.strip()
    ]


def _make_phone_token(interval: Interval) -> Token:
    english_phone, alphabet = interval.phone or "", interval.alphabet
    phone, ipa = english_phone or interval.symbol, get_ipa_symbol(english_phone)
    manner, place = MANNER.get(english_phone, ""), PLACE.get(english_phone, "")
    if alphabet in _STRESS_MARKS:
        # The nearest English phone would merge what other languages contrast, such as p and pʰ.
        phone = interval.symbol.strip(_STRESS_MARKS[alphabet]) or interval.label
        symbol = convert_xsampa_to_ipa(phone) if alphabet == "sampa" else expand_trigraphs(phone)
        ipa_phone = parse_ipa_phone(symbol)
        if ipa_phone or alphabet != "sampa":
            ipa = unicodedata.normalize("NFC", symbol)
        # English transcriptions write /ɹ/ as "r", and an allophone of /d/ as "ɾ".
        if ipa_phone and (alphabet == "ipa" or not english_phone):
            manner, place = ipa_phone.manner, ipa_phone.place or ""
    return Token(
        interval.start, interval.end, interval.label, phone, ipa, interval.stress, manner, place
    )


def describe_tokens(tokens: Sequence[Token], words: Sequence[Interval]) -> dict[str, np.ndarray]:
    """Return the (tokens,) columns that come from the labels. `words` must be sorted."""
    pause = Token(np.nan, np.nan, "", PAUSE, manner=MANNER[PAUSE])
    previous_tokens, next_tokens = [pause] * len(tokens), [pause] * len(tokens)
    for index, (first, second) in enumerate(zip(tokens, tokens[1:])):
        if are_adjacent(first, second):
            next_tokens[index], previous_tokens[index + 1] = second, first
    text_columns = {
        "word": _get_labels(words, _find_intervals(words, tokens)),
        "phone": [token.phone for token in tokens],
        "previous_phone": [token.phone for token in previous_tokens],
        "next_phone": [token.phone for token in next_tokens],
        "label": [token.label for token in tokens],
        "ipa": [token.ipa for token in tokens],
        "manner": [token.manner for token in tokens],
        "previous_manner": [token.manner for token in previous_tokens],
        "next_manner": [token.manner for token in next_tokens],
    }
    numeric_columns = {
        "start_s": [token.start for token in tokens],
        "end_s": [token.end for token in tokens],
        "duration_s": [token.end - token.start for token in tokens],
        "stress": [np.nan if token.stress is None else token.stress for token in tokens],
    }
    return {name: np.array(values, object) for name, values in text_columns.items()} | {
        name: np.array(values, float) for name, values in numeric_columns.items()
    }


def describe_context(
    tokens: Sequence[Token], words: Sequence[Interval], tiers: Mapping[str, Sequence[Interval]]
) -> dict[str, np.ndarray]:
    """Return (tokens,) text columns: the neighboring words, the position in the word, the place
    of articulation, and the label of each of `tiers`. All intervals must be sorted.
    """
    word_indices = _find_intervals(words, tokens)
    positions: list[str] = []
    for word_index, group in itertools.groupby(word_indices):
        count = len(list(group))
        if word_index is None:
            positions += [""] * count
        else:
            positions += ["only"] if count == 1 else ["initial", *["medial"] * (count - 2), "final"]
    columns = {
        name: _get_labels(words, [None if each is None else each + step for each in word_indices])
        for name, step in (("previous_word", -1), ("next_word", 1))
    } | {"position_in_word": positions, "place": [token.place for token in tokens]}
    for name, intervals in tiers.items():
        column_name = TIER_COLUMN_PREFIX + re.sub(r"\W+", "_", name).strip("_")
        while column_name in columns:  # as the tiers "a b" and "a-b" would have one name
            column_name += "_"
        columns[column_name] = _get_labels(intervals, _find_intervals(intervals, tokens))
    return {name: np.array(values, object) for name, values in columns.items()}


def _find_intervals(intervals: Sequence[Interval], tokens: Sequence[Token]) -> list[int | None]:
    """Return the index of the interval at each token's midpoint, or None."""
    indices: list[int | None] = []
    for token in tokens:
        seconds = (token.start + token.end) / 2
        index = bisect.bisect_right(intervals, seconds, key=lambda each: each.start) - 1
        indices.append(index if index >= 0 and seconds <= intervals[index].end else None)
    return indices


def _get_labels(intervals: Sequence[Interval], indices: Sequence[int | None]) -> list[str]:
    """An index that is None or out of range gives an empty label."""
    return [
        intervals[index].label if index is not None and 0 <= index < len(intervals) else ""
        for index in indices
    ]
