"""The tongue movement from a learner's vowel to the references', from measured formants."""

from collections.abc import Sequence

import numpy as np

from tubetalk.result import Result
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES

MIN_VOWEL_SECONDS = 0.15  # a shorter vowel is coarticulated, and its formants are noisy
NUCLEUS_SPAN = (0.1, 0.45)  # fractions of the vowel, before any glide
# The weights of log F3 and log f0 in the estimate of a speaker's formant scale.
SCALE_WEIGHTS = np.array([0.6, 0.12])

Vowel = tuple[Result, Sequence[float]]  # with the start and end in seconds


def measure_tongue_correction(learner: Vowel, references: Sequence[Vowel]) -> np.ndarray | None:
    """Return how far up and forward the tongue must move, as changes of -log F1 and log F2.

    Returns None if the learner's vowel, or every reference's, is short or has no formants.
    """
    position = _locate_vowel(*learner)
    targets = [target for each in references if (target := _locate_vowel(*each)) is not None]
    if position is None or not targets:
        return None
    return np.mean(targets, axis=0) - position


def _locate_vowel(result: Result, span: Sequence[float]) -> np.ndarray | None:
    if span[1] - span[0] < MIN_VOWEL_SECONDS:
        return None
    start, end = np.interp(NUCLEUS_SPAN, (0, 1), span)
    frequencies_hz = np.column_stack([result[name] for name in (*FORMANT_NAMES, "f0")])
    is_measured = np.isfinite(frequencies_hz).all(axis=1)
    is_measured &= (start <= result.times) & (result.times <= end)
    if not is_measured.any():
        return None
    log_frequencies = np.log(np.median(frequencies_hz[is_measured], axis=0))
    return (log_frequencies[:2] - log_frequencies[2:] @ SCALE_WEIGHTS) * (-1, 1)
