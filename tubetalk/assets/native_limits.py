"""Calibrating the limits of `tubetalk.compare` on native speakers who did not train it."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from learner.audio.io.codec import read_recording
from tubetalk.assets.native_training import read_prompt
from tubetalk.feedback.native_speakers import NativeSpeakers, compute_distances
from tubetalk.feedback.readings import Reading, align_reading
from tubetalk.feedback.speech_frames import extract_speech_frames
from tubetalk.model import Model
from tubetalk.phones.classes import PHONE_CLASSES

NATIVE_QUANTILE = 0.97  # of native tokens, which score below 1
# A phone's limit is shrunk towards that of all phones, as if by this many tokens.
PRIOR_TOKEN_COUNT = 150
ACCEPTED_OTHER_TEXT_FRACTION = 0.02
MIN_PAIRED_WORD_PHONES = 3  # shorter words are mostly function words, which vary with context


def calibrate_limits(
    natives: NativeSpeakers, model: Model, paths: Sequence[Path]
) -> NativeSpeakers:
    """Return `natives` with the limits that the transcribed recordings at `paths` give."""
    prompts = [read_prompt(path) for path in paths]
    readings, other_text_mismatches = [], []
    for index, path in enumerate(paths):
        grids = extract_speech_frames(model, read_recording(path))
        if reading := align_reading(natives, grids, prompts[index]):
            readings.append(reading)
        if reading := align_reading(natives, grids[:1], prompts[index - 1]):
            other_text_mismatches.append(reading.mismatch)
    return dataclasses.replace(
        natives,
        evidence_limits=fit_evidence_limits(readings),
        distance_limit=_fit_distance_limit(readings),
        mismatch_limit=float(np.quantile(other_text_mismatches, ACCEPTED_OTHER_TEXT_FRACTION)),
    )


def fit_evidence_limits(readings: Sequence[Reading]) -> np.ndarray:
    """Return the (PHONE_CLASSES,) limits that NATIVE_QUANTILE of native tokens stay below."""
    evidence = np.concatenate([reading.evidence for reading in readings])
    weighted_evidence = np.concatenate([reading.weighted_evidence for reading in readings])
    classes = np.concatenate([reading.classes for reading in readings])
    limits = np.full(len(PHONE_CLASSES), np.quantile(evidence, NATIVE_QUANTILE))
    for index in np.unique(classes):
        values = evidence[classes == index]
        weight = len(values) / (len(values) + PRIOR_TOKEN_COUNT)
        limits[index] += weight * (np.quantile(values, NATIVE_QUANTILE) - limits[index])
    return limits * np.quantile(weighted_evidence / limits[classes], NATIVE_QUANTILE)


def _fit_distance_limit(readings: Sequence[Reading]) -> float:
    """Pair tokens of the same word that are far apart in `readings`, as other speakers' are."""
    tokens_by_word = defaultdict(list)
    for reading in readings:
        for index, word in enumerate(reading.words):
            if len(word.variants[0]) >= MIN_PAIRED_WORD_PHONES:
                tokens = reading.log_likelihoods[reading.word_indices == index]
                tokens_by_word[word.variants[0]].append(tokens)
    distances = [
        compute_distances(first, second)
        for tokens in tokens_by_word.values()
        for first, second in zip(tokens, tokens[(len(tokens) + 1) // 2 :])
    ]
    return float(np.quantile(np.concatenate(distances), NATIVE_QUANTILE))
