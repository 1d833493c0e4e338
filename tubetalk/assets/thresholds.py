"""Fitting the limit above which `show` takes two aligned recordings for different words."""

import difflib
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.audio.io.codec import read_recording
from tubetalk.model import Model
from tubetalk.phones.alignment import align_posteriors
from tubetalk.phones.labels import resolve_labels

THRESHOLD_DECIMALS = 4
MAX_READING_COUNT = 50  # per speaker
MIN_LABEL_SIMILARITY = 0.7
MAX_INDEX_DRIFT = 6


class _Clip(NamedTuple):
    posteriors: np.ndarray
    phones: list[str | None]


def fit_thresholds(model: Model, directories: Sequence[Path]) -> bytes:
    """Return the content of THRESHOLDS_PATH.

    The limit is midway between the mismatches of equal sentences and of different ones. In each
    of `directories`, two speakers read the same labeled sentences.
    """
    same, different = [], []
    for directory in directories:
        pairs = _pair_sentences(model, directory)
        same += [align_posteriors(*pair).mismatch for pair in pairs]
        different += [align_posteriors(a[0], b[1]).mismatch for a, b in itertools.pairwise(pairs)]
    limit = float(np.quantile(same, 0.98) + np.quantile(different, 0.02)) / 2
    return (json.dumps({"words": {"mismatch": round(limit, THRESHOLD_DECIMALS)}}) + "\n").encode()


def _pair_sentences(model: Model, directory: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pair two speakers' posteriors by their labels, because USC-TIMIT's numbering drifts."""
    first_clips, second_clips = (
        [_load_clip(model, path) for path in sorted(speaker.glob("*.flac"))[:MAX_READING_COUNT]]
        for speaker in sorted(path for path in directory.iterdir() if path.is_dir())
    )
    pairs = []
    for index, clip in enumerate(first_clips):
        candidates = second_clips[max(index - MAX_INDEX_DRIFT, 0) : index + MAX_INDEX_DRIFT + 1]
        similarities = [
            difflib.SequenceMatcher(None, clip.phones, each.phones).ratio() for each in candidates
        ]
        if max(similarities, default=0) > MIN_LABEL_SIMILARITY:
            pairs.append((clip.posteriors, candidates[np.argmax(similarities)].posteriors))
    return pairs


def _load_clip(model: Model, path: Path) -> _Clip:
    samples, recognizer = read_recording(path), model.phone_recognizer
    labels = resolve_labels(path, samples, recognizer.recognize_blocks)
    return _Clip(recognizer.compute_posteriors(samples), [each.phone for each in labels.phones])
