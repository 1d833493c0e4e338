"""Prompts from the phone intervals of a reference, in any language."""

import itertools
import unicodedata
from collections.abc import Sequence

import numpy as np

from learner.labels.alphabets import convert_sampa_to_ipa, is_pause_label
from learner.labels.intervals import Interval, get_frame_indices, shift_intervals
from trm.ipa import NASALIZED, STRESS_MARKS, parse_ipa_phone
from trm.postures import VOWELS
from tubetalk.feedback.phone_alignment import PAUSE_INDEX
from tubetalk.feedback.prompts import ExpectedPhone, PromptWord, make_english_phone
from tubetalk.feedback.speech_frames import SpeechFrames

SENTENCE_PAUSE_SECONDS = 0.5  # labels have no punctuation, so a pause this long ends a sentence


def is_english_tier(phones: Sequence[Interval]) -> bool:
    """Return False if `phones` are IPA or SAMPA, and one is a phone that English lacks."""
    return not any(
        each.phone is None or NASALIZED in unicodedata.normalize("NFD", symbol)
        for each in phones
        if each.alphabet in ("ipa", "sampa") and (symbol := _get_ipa_symbol(each))
    )


def convert_labels(
    phones: Sequence[Interval], words: Sequence[Interval], frames: SpeechFrames, is_english: bool
) -> tuple[list[PromptWord], list[Interval]]:
    """Return the prompt of a reference's labels, and the intervals of its phones.

    Pauses, unknown labels and intervals outside the speech in `frames` are left out.
    """
    known: list[tuple[Interval | None, Interval, ExpectedPhone]] = []
    for interval in phones:
        (shifted,) = shift_intervals([interval], -frames.start_seconds)
        posteriors = frames.posteriors[get_frame_indices(shifted, len(frames.posteriors))]
        is_outside = len(posteriors) == 0 and not 0 < shifted.start < frames.duration_seconds
        if is_pause_label(interval.label) or is_outside:
            continue
        if is_english:
            phone = make_english_phone(interval.phone) if interval.phone else None
        else:
            phone = _make_foreign_phone(interval, posteriors)
        if phone:
            midpoint = (interval.start + interval.end) / 2
            word = next((each for each in words if each.start <= midpoint < each.end), None)
            known.append((word if word and word.label else None, interval, phone))
    prompt: list[PromptWord] = []
    sentence_index, previous_end = 0, np.inf
    # A phone outside any word is a word of its own, so that a pause may follow it.
    for _, group in itertools.groupby(known, lambda row: row[0] or row[1]):
        (word, *_), intervals, variant = zip(*group, strict=True)
        sentence_index += intervals[0].start - previous_end >= SENTENCE_PAUSE_SECONDS
        previous_end = intervals[-1].end
        prompt.append(PromptWord(word.label if word else "", (variant,), int(sentence_index)))
    return prompt, [interval for _, interval, _ in known]


def merge_adjacent_vowels(intervals: Sequence[Interval]) -> list[Interval]:
    """Merge each run of vowels, with the label of its longest. Recognition splits long vowels."""
    merged: list[Interval] = []
    for is_vowel, group in itertools.groupby(intervals, lambda each: each.phone in VOWELS):
        run = list(group)
        if is_vowel:
            longest = max(run, key=lambda each: each.end - each.start)
            run = [longest._replace(start=run[0].start, end=run[-1].end)]
        merged += run
    return merged


def _get_ipa_symbol(interval: Interval) -> str:
    """Return the phone's IPA symbol without stress, or "" if it has none."""
    symbol = interval.symbol
    if interval.alphabet == "sampa":
        symbol = convert_sampa_to_ipa(symbol)
    return symbol.lstrip(STRESS_MARKS) if parse_ipa_phone(symbol) else ""


def _make_foreign_phone(interval: Interval, posteriors: np.ndarray) -> ExpectedPhone | None:
    """`posteriors` is (frames, PHONE_CLASSES), of the reference within `interval`."""
    symbol = _get_ipa_symbol(interval)
    if not symbol or len(posteriors) == 0:
        return None
    totals = posteriors.sum(axis=0)
    totals[PAUSE_INDEX] = -1
    return ExpectedPhone(symbol, symbol, int(totals.argmax()))
