"""Scoring a learner's phones against native speakers and the references, and selecting flags."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tubetalk.feedback.native_speakers import NativeSpeakers, compute_distances, compute_log_ratios
from tubetalk.feedback.readings import Reading

MAX_FLAGS_PER_SENTENCE = 3


class PhoneScores(NamedTuple):
    """(phones,) `scores`, which native speakers keep below 1, and the classes heard instead."""

    scores: np.ndarray
    heard_classes: np.ndarray


def score_against_natives(
    natives: NativeSpeakers, learner: Reading, references: Sequence[Reading]
) -> PhoneScores:
    """Score English phones. All readings have the same pronunciations.

    Where a reference is itself outside the native range, as in another accent, copying that
    reference is correct too.
    """
    scores = _compute_native_scores(natives, learner)
    for reference in references:
        distances = compute_distances(reference.log_likelihoods, learner.log_likelihoods)
        accepted_scores = np.minimum(scores, distances / natives.distance_limit)
        scores = np.where(_compute_native_scores(natives, reference) > 1, accepted_scores, scores)
    log_ratios = compute_log_ratios(learner.log_likelihoods, learner.classes)
    return PhoneScores(scores, log_ratios.argmax(axis=1))


def _compute_native_scores(natives: NativeSpeakers, reading: Reading) -> np.ndarray:
    return reading.weighted_evidence / natives.evidence_limits[reading.classes]


def score_against_references(
    natives: NativeSpeakers, learner: Reading, references: Sequence[Reading]
) -> PhoneScores:
    """Score phones of any language by their distance to the nearest of `references`."""
    log_likelihoods = [reference.log_likelihoods for reference in references]
    distances = [compute_distances(each, learner.log_likelihoods) for each in log_likelihoods]
    gains = softmax(learner.log_likelihoods, axis=1) - softmax(log_likelihoods, axis=2).mean(axis=0)
    return PhoneScores(np.min(distances, axis=0) / natives.distance_limit, gains.argmax(axis=1))


def select_flags(scores: np.ndarray, sentence_indices: np.ndarray) -> list[int]:
    """Return the indices of each sentence's highest (phones,) `scores` above 1."""
    order = np.argsort(-scores, kind="stable")
    order = order[scores[order] > 1]
    return [
        int(index)
        for sentence_index in np.unique(sentence_indices)
        for index in order[sentence_indices[order] == sentence_index][:MAX_FLAGS_PER_SENTENCE]
    ]
