"""Forced alignment of expected phones with speech in which any of them may be mispronounced."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trm.jit import compile_loop
from trm.phone_features import PAUSE
from trm.postures import VOWELS
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_EMBEDDINGS, PHONE_INDEX

PAUSE_INDEX = PHONE_INDEX[PAUSE]
IS_VOWEL = np.isin(PHONE_CLASSES, VOWELS)
MIN_PHONE_FRAMES = 3
# The weights with which a state accepts another phone's posterior. Without them the path would
# shrink a mispronounced phone to its minimum duration.
SAME_KIND_WEIGHT = 0.15  # among the vowels, and among the consonants
SIMILARITY_WEIGHT = 0.1  # added to it, times the squared similarity
OTHER_KIND_WEIGHT = 0.02
PAUSE_WEIGHT = 0.01
EXTRA_SPEECH_WEIGHT = 0.003  # in a pause, which thereby absorbs fillers and repetitions


def _build_emission_weights() -> np.ndarray:
    similarities = PHONE_EMBEDDINGS @ PHONE_EMBEDDINGS.T
    weights = SAME_KIND_WEIGHT + SIMILARITY_WEIGHT * similarities**2
    weights[IS_VOWEL[:, None] != IS_VOWEL] = OTHER_KIND_WEIGHT
    weights[PAUSE_INDEX] = PAUSE_WEIGHT
    weights[:, PAUSE_INDEX] = EXTRA_SPEECH_WEIGHT
    np.fill_diagonal(weights, 1)
    return weights


_EMISSION_WEIGHTS = _build_emission_weights()  # (spoken class, expected class)


class PhoneAlignment(NamedTuple):
    """The best path.

    Attributes:
        variants: for each word, the index of its pronunciation on the path.
        spans: (phones, 2) the first frame of each phone, and the frame after its last.
        mismatch: the mean over the speech frames of the log likelihood that the path loses
            against each frame's best phone, in nats.
    """

    variants: list[int]
    spans: np.ndarray
    mismatch: float


def align_phones(
    posteriors: np.ndarray, words: Sequence[Sequence[Sequence[int]]]
) -> PhoneAlignment | None:
    """Align (frames, PHONE_CLASSES) `posteriors`, or return None if they are too few.

    Each of `words` is a list of pronunciations, as indices into PHONE_CLASSES. A pause may
    precede or follow any word.
    """
    assert posteriors.shape[1] == len(PHONE_CLASSES)
    classes, predecessors, final_states, first_states = _build_graph(words)
    log_emissions = np.log(posteriors @ _EMISSION_WEIGHTS)
    offsets = np.cumsum([0, *map(len, predecessors)])
    sources = np.concatenate(predecessors)
    scores = np.full((2, len(classes)), -np.inf)
    scores[1, 0] = 0  # before frame 0, the path is in the initial pause
    choices = np.zeros((len(posteriors), len(classes)), np.uint16)
    _run_viterbi(log_emissions, classes, offsets, sources, scores, choices)
    final_scores = scores[(len(posteriors) - 1) % 2, final_states]
    if not np.isfinite(final_scores.max()):
        return None
    path = np.empty(len(posteriors), int)
    state = final_states[final_scores.argmax()]
    for frame in reversed(range(len(posteriors))):
        path[frame] = state
        state = predecessors[state][choices[frame, state]]

    visited_states = set(path.tolist())
    variants, spans = [], []
    for pronunciations, states in zip(words, first_states, strict=True):
        variant = next(index for index, each in enumerate(states) if each in visited_states)
        boundaries = states[variant] + MIN_PHONE_FRAMES * np.arange(
            len(pronunciations[variant]) + 1
        )
        frames = np.searchsorted(path, boundaries)  # the states along a path never decrease
        variants.append(variant)
        spans.append(np.column_stack([frames[:-1], frames[1:]]))
    losses = log_emissions.max(axis=1) - log_emissions[np.arange(len(path)), classes[path]]
    is_speech = (classes[path] != PAUSE_INDEX) | (posteriors[:, PAUSE_INDEX] < 0.5)
    return PhoneAlignment(variants, np.concatenate(spans), float(losses[is_speech].mean()))


def _build_graph(
    words: Sequence[Sequence[Sequence[int]]],
) -> tuple[np.ndarray, list[list[int]], list[int], list[list[int]]]:
    """Return the states' classes and predecessors, the final states, and each variant's first."""
    classes, predecessors, exits = [PAUSE_INDEX], [[0]], [0]
    first_states: list[list[int]] = []
    for pronunciations in words:
        first_states.append([])
        last_states = []
        for pronunciation in pronunciations:
            first_states[-1].append(len(classes))
            previous = exits
            for phone_class in np.repeat(pronunciation, MIN_PHONE_FRAMES).tolist():
                predecessors.append([len(classes), *previous])
                previous = [len(classes)]
                classes.append(phone_class)
            last_states += previous
        exits = [len(classes), *last_states]
        predecessors.append(exits)
        classes.append(PAUSE_INDEX)
    return np.array(classes), predecessors, exits, first_states


@compile_loop()
def _run_viterbi(
    log_emissions: np.ndarray,
    classes: np.ndarray,
    offsets: np.ndarray,
    sources: np.ndarray,
    scores: np.ndarray,
    choices: np.ndarray,
) -> None:
    """Fill (frames, states) `choices` of predecessor. Frame t's scores go in row t % 2."""
    for frame in range(len(log_emissions)):
        row = frame % 2
        for state in range(len(classes)):
            best_score = -np.inf
            for edge in range(offsets[state], offsets[state + 1]):
                if scores[1 - row, sources[edge]] > best_score:
                    best_score = scores[1 - row, sources[edge]]
                    choices[frame, state] = edge - offsets[state]
            scores[row, state] = best_score + log_emissions[frame, classes[state]]
