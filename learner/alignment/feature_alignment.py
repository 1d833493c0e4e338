"""Forced alignment of IPA words with the probabilities of phonological features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learner.alignment.ipa_words import IpaWord
from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval
from trm.jit import compile_loop
from trm.phonological_features import (
    FEATURE_NAMES,
    get_english_feature_matrix,
    get_feature_vector,
)

# Bounds the cost of a feature that the model has not learned in this context.
PROBABILITY_FLOOR = 0.05
PAUSE_FEATURE_WEIGHT = 3.0  # by its other features, a pause is close to a voiceless stop
MIN_PHONE_FRAMES = 2
MIN_PAUSE_FRAMES = 8  # between words; a shorter silence is the closure of a stop
PAUSE_PENALTY = 10.0  # nats, for each pause between words
# In a pause no frame scores below this, so that a pause can contain noise or speech that the
# transcript omits. The right phones score about -2.
NOISE_SCORE = -5.0

_IMPOSSIBLE_SCORE = -1e30
_FEATURE_WEIGHTS = np.where(np.array(FEATURE_NAMES) == "pause", PAUSE_FEATURE_WEIGHT, 1.0)


class FeatureAlignment(NamedTuple):
    """The best path of a transcript through the frames.

    Attributes:
        phones: IPA phones that cover every frame. A pause has an empty label.
        words: pauses have no interval.
        frame_phones: (frames,) indices into `phones`.
        frame_scores: (frames,) nats, at most 0: the log likelihood of the aligned phone, less
            that of the phone that fits the frame best.
        score: the mean of `frame_scores` over the frames that are aligned with, or sound like,
            speech.
        log_likelihood: of the whole path, in nats. It compares transcripts of the same frames.
    """

    phones: list[Interval]
    words: list[Interval]
    frame_phones: np.ndarray
    frame_scores: np.ndarray
    score: float
    log_likelihood: float


def compute_log_likelihoods(probabilities: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the (frames, phones) log likelihoods of (phones, features) feature `vectors`."""
    floored = PROBABILITY_FLOOR + (1 - 2 * PROBABILITY_FLOOR) * np.asarray(probabilities, float)
    present, absent = np.log(floored) * _FEATURE_WEIGHTS, np.log1p(-floored) * _FEATURE_WEIGHTS
    return present @ vectors.T + absent @ (1 - vectors).T


def align_ipa_words(
    probabilities: np.ndarray, words: Sequence[IpaWord], allow_prefix: bool = False
) -> FeatureAlignment | None:
    """Align `words` with the (frames, FEATURE_NAMES) `probabilities` of a clip, at 80 Hz.

    Returns None if there are no words, or too few frames for their phones. Time and memory grow
    with frames times phones. With `allow_prefix`, the path may end anywhere in the transcript.
    """
    if not words or len(probabilities) == 0:
        return None
    # A unit is a phone of a word, or the optional pause before or after a word.
    units = [("", -1)]
    for word_index, word in enumerate(words):
        units += [*((phone, word_index) for phone in word.phones), ("", -1)]
    symbols = list(dict.fromkeys(symbol for symbol, _ in units))
    english_vectors = get_english_feature_matrix()[:, 0]
    vectors = np.concatenate([list(map(get_feature_vector, symbols)), english_vectors])
    scores = compute_log_likelihoods(probabilities, vectors)
    best_scores = scores.max(axis=1, keepdims=True)
    scores = scores[:, : len(symbols)] - best_scores
    sounds_like_speech = scores[:, 0] < NOISE_SCORE
    scores[:, 0] = np.maximum(scores[:, 0], NOISE_SCORE)

    state_counts = [MIN_PHONE_FRAMES if symbol else MIN_PAUSE_FRAMES for symbol, _ in units]
    state_counts[0] = state_counts[-1] = 1
    state_units = np.repeat(np.arange(len(units)), state_counts)
    state_columns = np.array([symbols.index(symbol) for symbol, _ in units])[state_units]
    steps = np.zeros((len(scores), len(state_units)), np.uint8)
    totals = np.empty(len(state_units))
    _run_viterbi(scores, state_columns, totals, steps)
    first_final_state = 0 if allow_prefix else len(totals) - 2
    state = first_final_state + int(totals[first_final_state:].argmax())
    if totals[state] <= _IMPOSSIBLE_SCORE:
        return None
    path = np.empty(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        state -= int(steps[frame, state])

    frame_scores = scores[np.arange(len(scores)), state_columns[path]]
    visited_units, start_frames, frame_phones = np.unique(
        state_units[path], return_index=True, return_inverse=True
    )
    # A boundary lies between the times of two frames.
    times = (np.maximum(np.append(start_frames, len(path)) - 0.5, 0) / FRAME_RATE).tolist()
    phones = []
    word_spans: dict[int, list[float]] = {}
    for unit_index, start, end in zip(visited_units, times, times[1:]):
        symbol, word_index = units[unit_index]
        phones.append(Interval(start, end, symbol, "ipa"))
        if symbol:
            word_spans.setdefault(word_index, [start, end])[1] = end
    is_speech = sounds_like_speech | (state_columns[path] > 0)
    return FeatureAlignment(
        phones,
        [Interval(start, end, words[index].text) for index, (start, end) in word_spans.items()],
        frame_phones,
        frame_scores,
        float(frame_scores[is_speech].sum() / max(is_speech.sum(), 1)),
        float(frame_scores.sum() + best_scores.sum()),
    )


@compile_loop()
def _run_viterbi(
    scores: np.ndarray, state_columns: np.ndarray, totals: np.ndarray, steps: np.ndarray
) -> None:
    """Fill in each state's final score, and the (frames, states) steps from the best predecessor.

    `state_columns` index the (frames, symbols) `scores`, whose column 0 is the pause.
    """
    frame_count, state_count = steps.shape
    for state in range(state_count):
        totals[state] = scores[0, state_columns[state]] if state < 2 else _IMPOSSIBLE_SCORE
    skip = MIN_PAUSE_FRAMES + 1
    for frame in range(1, frame_count):
        for state in range(state_count - 1, 0, -1):
            best, step = totals[state], 0
            entered = totals[state - 1]
            if state_columns[state - 1] == 0 and state_columns[state] != 0 and state > 1:
                entered -= PAUSE_PENALTY
                if totals[state - skip] > best:
                    best, step = totals[state - skip], skip
            if entered > best:
                best, step = entered, 1
            totals[state] = best + scores[frame, state_columns[state]]
            steps[frame, state] = step
        totals[0] += scores[frame, 0]
