"""Splitting data into training, validation and test sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from trm.errors import InputError

VALIDATION_FRACTION = 0.1
MAX_VALIDATION_CLIPS = 60


class HashedItem(Protocol):
    """A clip or an observation: its file, and a digest of its content."""

    @property
    def path(self) -> Path: ...

    @property
    def digest(self) -> str: ...


Item = TypeVar("Item")
Hashed = TypeVar("Hashed", bound=HashedItem)


def shuffle_items(items: Sequence[Item], seed: int) -> list[Item]:
    """Return `items` in a random order that depends only on `seed` and their count."""
    return [items[index] for index in np.random.default_rng(seed).permutation(len(items))]


def count_held_out(item_count: int, fraction: float, max_count: int | None = None) -> int:
    """Return `fraction` of `item_count`, rounded, at least 1 and at most `max_count`."""
    count = max(1, round(fraction * item_count))
    return count if max_count is None else min(count, max_count)


def split_items(items: Sequence[Item], *held_out_counts: int) -> list[list[Item]]:
    """Return the training set, then one held-out set per count, taken from the front in order."""
    held_out_sets = []
    start = 0
    for count in held_out_counts:
        held_out_sets.append(list(items[start : start + count]))
        start += count
    return [list(items[start:]), *held_out_sets]


def split_clips(clips: Sequence[Hashed], seed: int) -> tuple[list[Hashed], list[Hashed]]:
    """Return training and validation clips. Copies of one recording stay in the same set."""
    digests = sorted({clip.digest for clip in clips})
    if len(digests) < 2:
        raise InputError(
            f"{clips[0].path}: one recording cannot be used for both training and validation"
        )
    count = count_held_out(len(digests), VALIDATION_FRACTION, MAX_VALIDATION_CLIPS)
    # A resumed run repeats this draw, so changing it would invalidate stored runs.
    held_out = set(np.random.default_rng(seed).choice(digests, count, replace=False))
    training_clips = [clip for clip in clips if clip.digest not in held_out]
    validation_clips = [clip for clip in clips if clip.digest in held_out]
    return training_clips, validation_clips
