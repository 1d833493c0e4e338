"""Fitting the thresholds of `tubetalk.compare` to the variation among native speakers."""

import itertools
import json
from collections.abc import Sequence

import numpy as np

from tubetalk.assets.native_pairs import (
    Reading,
    Words,
    align_clips,
    iterate_both_orders,
    iterate_word_trials,
    pair_clips,
    pair_vowels,
)
from tubetalk.feedback.scoring import fit_thresholds
from tubetalk.shipped import Thresholds

THRESHOLD_DECIMALS = 4


def fit_native_thresholds(corpora: Sequence[Sequence[Reading]], words: Words) -> Thresholds:
    """Fit the mismatch limit first, because it decides which recordings' phones are paired."""
    max_mismatch = round(_fit_mismatch_limit(corpora), THRESHOLD_DECIMALS)
    pairs = []
    for reference, learner in iterate_both_orders(itertools.chain.from_iterable(corpora)):
        pairs += pair_clips(reference, learner, max_mismatch)
    for _, reference_word, correct_word, _ in iterate_word_trials(words):
        pairs += pair_vowels(reference_word, correct_word, max_mismatch)
    return {"words": {"mismatch": max_mismatch}} | fit_thresholds(pairs)


def encode_thresholds(thresholds: Thresholds) -> bytes:
    """Return the content of THRESHOLDS_PATH: a JSON object with one row per line."""
    lines = []
    for name, row in thresholds.items():
        rounded = {key: round(float(value), THRESHOLD_DECIMALS) for key, value in row.items()}
        lines.append(f'  "{name}": {json.dumps(rounded)}')
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _fit_mismatch_limit(corpora: Sequence[Sequence[Reading]]) -> float:
    """Return the midpoint between the mismatches of equal sentences and of different ones."""
    same, different = [], []
    for readings in corpora:
        same += [align_clips(*reading).mismatch for reading in readings]
        different += [align_clips(a[0], b[1]).mismatch for a, b in itertools.pairwise(readings)]
    return float(np.quantile(same, 0.98) + np.quantile(different, 0.02)) / 2
