"""Aligning two recordings by their phone posteriors, and deciding if they are the same words."""

from dataclasses import dataclass

import numpy as np

import tubetalk
from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from tubetalk.feedback.analysis import compute_posteriors
from tubetalk.feedback.phonetics import PAUSE, PHONE_EMBEDDINGS, PHONE_INDEX
from tubetalk.feedback.thresholds import read_thresholds
from tubetalk.model import Model

MAX_SECONDS = 60  # time and memory grow with the product of the two durations
# Added to a step that advances only one recording. A wrong phone then keeps its frames, which its
# neighbors would otherwise take.
WARP_PENALTY = 0.1
# One wrong phone fills a small part of this window, and a different phrase fills all of it.
MISMATCH_WINDOW_FRAMES = round(1.0 * FRAME_RATE)


@dataclass(frozen=True)
class FrameAlignment:
    """A monotonic path through the frames of both recordings.

    Attributes:
        reference_frames, learner_frames: (steps,) the frame of each recording at each step.
        mismatch: the highest mean phonetic distance in any window of the path, from 0 to 1.
    """

    reference_frames: np.ndarray
    learner_frames: np.ndarray
    mismatch: float

    @property
    def is_same_words(self) -> bool:
        return self.mismatch <= read_thresholds()["words"]["mismatch"]

    def get_learner_frames(self, reference_frames: np.ndarray) -> np.ndarray:
        """Return the learner's frames, at least one, that match consecutive `reference_frames`."""
        start, stop = np.searchsorted(self.reference_frames, reference_frames[[0, -1]] + (0, 1))
        return np.arange(self.learner_frames[start], self.learner_frames[stop - 1] + 1)

    def get_learner_positions(self) -> np.ndarray:
        """Return the learner's fractional frame index at each frame of the reference."""
        step_counts = np.bincount(self.reference_frames)
        return np.bincount(self.reference_frames, self.learner_frames) / step_counts


def align_posteriors(reference: np.ndarray, learner: np.ndarray) -> FrameAlignment:
    """Align two (frames, PHONES) posteriorgrams by dynamic time warping."""
    from librosa.sequence import dtw  # slow to import

    costs = 1 - _embed_posteriors(reference) @ _embed_posteriors(learner).T
    _, path = dtw(C=costs, weights_add=np.array([0, WARP_PENALTY, WARP_PENALTY]))
    reference_frames, learner_frames = path[::-1].T
    pause = PHONE_INDEX[PAUSE]
    is_speech = np.minimum(reference[reference_frames, pause], learner[learner_frames, pause]) < 0.5
    step_costs = costs[reference_frames, learner_frames][is_speech]
    window = np.full(MISMATCH_WINDOW_FRAMES, 1 / MISMATCH_WINDOW_FRAMES)
    mismatch = np.convolve(step_costs, window).max() if is_speech.any() else 0.0
    return FrameAlignment(reference_frames, learner_frames, float(mismatch))


def are_same_words(
    first_samples: np.ndarray, second_samples: np.ndarray, model: Model | None = None
) -> bool:
    """Return whether two recordings at 16 kHz say the same words, allowing for wrong phones.

    If `model` is None or has no phone outputs, the shipped model decides.
    """
    recordings = (first_samples, second_samples)
    try:
        posteriors = [compute_posteriors(model or tubetalk.load(), each) for each in recordings]
    except InputError:
        posteriors = [compute_posteriors(tubetalk.load(), each) for each in recordings]
    return align_posteriors(*posteriors).is_same_words


def _embed_posteriors(posteriors: np.ndarray) -> np.ndarray:
    """Return (frames, dimensions) unit vectors."""
    embeddings = posteriors @ PHONE_EMBEDDINGS
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
