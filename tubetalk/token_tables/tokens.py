"""Tokens: the labeled intervals of a recording, each with its word and its neighbors."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from learner.labels.intervals import Interval
from trm.phone_features import MANNER, PAUSE, get_ipa_symbol

VOWEL_MANNER = "vowel"
TIER_COLUMN_PREFIX = "tier_"
MAX_ADJACENT_GAP_SECONDS = 0.005  # absorbs the rounding of boundaries in label files
MIN_PHONE_FRACTION = 0.5  # of a named tier's labels, for it to count as a tier of phones

_IPA_VOWEL_LETTERS = frozenset("iyɨʉɯuɪʏʊeøɘɵɤoəɛœɜɞʌɔæɐaɶɑɒ")
_STRESS_MARKS = {"ipa": "ˈˌ", "english-ipa": "ˈˌ", "sampa": '"%'}


class Token(NamedTuple):
    """A labeled interval. A text field that does not apply is empty.

    Attributes:
        label: as written.
        phone: lower-case ARPAbet in an ARPAbet tier, and otherwise the label without its markup
            and stress marks.
        english_phone: the entry of `trm.postures.PHONES` that the label corresponds to.
    """

    start: float
    end: float
    label: str
    phone: str
    english_phone: str = ""
    ipa: str = ""
    stress: int | None = None

    @property
    def manner(self) -> str:
        if self.english_phone:
            return MANNER[self.english_phone]
        is_vowel = unicodedata.normalize("NFD", self.ipa)[:1] in _IPA_VOWEL_LETTERS
        return VOWEL_MANNER if is_vowel else ""


def are_adjacent(first: Token, second: Token) -> bool:
    return second.start - first.end <= MAX_ADJACENT_GAP_SECONDS


def is_phone_tier(intervals: Sequence[Interval]) -> bool:
    """Tell a tier of phones from one of words, where "a" is not a vowel."""
    phones = [interval.phone for interval in intervals if interval.phone != PAUSE]
    return sum(phone is not None for phone in phones) > MIN_PHONE_FRACTION * len(phones)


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
    english_phone = interval.phone or ""
    ipa = get_ipa_symbol(english_phone)
    if interval.alphabet in _STRESS_MARKS:
        # The nearest English phone would merge what other languages contrast, such as p and pʰ.
        phone = interval.symbol.strip(_STRESS_MARKS[interval.alphabet]) or interval.label
        if interval.alphabet != "sampa":
            ipa = phone
    else:
        phone = english_phone or interval.symbol
    return Token(
        interval.start, interval.end, interval.label, phone, english_phone, ipa, interval.stress
    )


def describe_tokens(tokens: Sequence[Token], words: Sequence[Interval]) -> dict[str, np.ndarray]:
    """Return the (tokens,) columns that come from the labels. `words` must be sorted."""
    pause = Token(np.nan, np.nan, "", PAUSE, PAUSE)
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
    """Return (tokens,) text columns: the neighboring words, the position in the word, and the
    label of each of `tiers`. All intervals must be sorted.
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
    } | {"position_in_word": positions}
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
