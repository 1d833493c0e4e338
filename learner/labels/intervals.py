"""Labeled time intervals, and their conversion to one phone per frame."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.labels.alphabet_detection import detect_alphabet
from learner.labels.alphabets import (
    Alphabet,
    is_pause_label,
    normalize_phone_label,
    parse_stress,
    strip_markup,
)
from trm.phone_features import PAUSE
from trm.postures import PHONES

UNLABELED = -1
FRAME_TOLERANCE = 1e-6  # frames; absorbs rounding in a boundary that falls on a frame's time


class Interval(NamedTuple):
    """A span of time in seconds, with its label as written and the alphabet of its tier.

    `speaker` is empty unless the tier's name or the transcript gives one.
    """

    start: float
    end: float
    label: str
    alphabet: Alphabet = "arpabet"
    speaker: str = ""

    @property
    def symbol(self) -> str:
        """A phone's label without markup, such as Kaldi's suffix for the position in the word."""
        return strip_markup(self.label)

    @property
    def phone(self) -> str | None:
        """The entry of PHONES, or None if the label is unknown or not an English phone."""
        return normalize_phone_label(self.label, self.alphabet)

    @property
    def stress(self) -> int | None:
        """The lexical stress (0 none, 1 primary, 2 secondary), or None if it is not marked."""
        return parse_stress(self.label, self.alphabet)


def assign_alphabet(
    rows: Sequence[tuple[float, float, str]], prefer_sampa: bool = False
) -> list[Interval]:
    """Return the (start, end, label) `rows` of one tier as intervals, in its detected alphabet."""
    alphabet = detect_alphabet((label for _, _, label in rows), prefer_sampa)
    return [Interval(start, end, label, alphabet) for start, end, label in rows]


def label_frames(intervals: Iterable[Interval], frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's index into PHONES or UNLABELED, and its progress through that phone."""
    phones = np.full(frame_count, UNLABELED, np.int8)
    phone_progress = np.zeros(frame_count, np.float16)
    for interval in intervals:
        frames = get_frame_indices(interval, frame_count)
        if interval.phone is not None and len(frames) > 0:
            phones[frames] = PHONES.index(interval.phone)
            phone_progress[frames] = (np.arange(len(frames)) + 0.5) / len(frames)
    return phones, phone_progress


def shift_intervals(intervals: Iterable[Interval], seconds: float) -> list[Interval]:
    return [each._replace(start=each.start + seconds, end=each.end + seconds) for each in intervals]


def crop_intervals(intervals: Iterable[Interval], start: float, end: float) -> list[Interval]:
    """Return the intervals that overlap `start` to `end`, with times relative to `start`."""
    overlapping = [each for each in intervals if each.end > start and each.start < end]
    return shift_intervals(overlapping, -start)


def fill_gaps(intervals: Iterable[Interval], duration_seconds: float) -> list[Interval]:
    """Return sorted `intervals` with an empty-labeled one in each gap up to `duration_seconds`."""
    filled = []
    covered_seconds = 0.0
    for interval in intervals:
        if interval.start > covered_seconds:
            filled.append(Interval(covered_seconds, interval.start, ""))
        filled.append(interval)
        covered_seconds = max(covered_seconds, interval.end)
    if covered_seconds < duration_seconds:
        filled.append(Interval(covered_seconds, duration_seconds, ""))
    return filled


def merge_phone_tiers(phones: Iterable[Interval], duration_seconds: float) -> list[Interval]:
    """Return several speakers' `phones` in order of onset, with pauses where nobody speaks."""
    return fill_gaps(sorted(each for each in phones if each.phone != PAUSE), duration_seconds)


def remove_overlaps(phones: Sequence[Interval]) -> list[Interval]:
    """Return the sorted `phones` that overlap no other, since only those describe the audio."""
    overlapping_indices = set()
    latest_index = 0  # of the phones so far, the one that ends last
    for index, phone in enumerate(phones[1:], 1):
        if phone.start < phones[latest_index].end:
            overlapping_indices |= {latest_index, index}
        if phone.end > phones[latest_index].end:
            latest_index = index
    return [phone for index, phone in enumerate(phones) if index not in overlapping_indices]


def group_by_speaker(intervals: Iterable[Interval]) -> dict[str, list[Interval]]:
    """Return each speaker's intervals that are not pauses, in order of first appearance."""
    groups: dict[str, list[Interval]] = {}
    for interval in intervals:
        if not is_pause_label(interval.label, is_word=True):
            groups.setdefault(interval.speaker, []).append(interval)
    return groups


def get_frame_indices(interval: Interval, frame_count: int) -> np.ndarray:
    """Return the indices of the frames whose times lie in `interval`."""
    bounds = np.ceil(np.array([interval.start, interval.end]) * FRAME_RATE - FRAME_TOLERANCE)
    return np.arange(*np.clip(bounds, 0, frame_count).astype(int))
