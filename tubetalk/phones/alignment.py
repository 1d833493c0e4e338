"""Aligning two recordings by their phone posteriors, and deciding if they are the same words."""

import contextlib
from dataclasses import dataclass

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.inference.loading import load_inverter
from trm.errors import InputError
from trm.phone_features import PAUSE
from tubetalk.phones.classes import PHONE_EMBEDDINGS, PHONE_INDEX
from tubetalk.phones.recognition import PhoneRecognizer
from tubetalk.shipped import GRAPH_DIRECTORY, SHIPPED_MODEL, read_thresholds

MAX_SECONDS = 60  # time and memory grow with the product of the two durations
# The cost added to a step that advances only one recording. Without it, the path would shrink a
# mispronounced phone to one frame, and assign its frames to the adjacent phones.
WARP_PENALTY = 0.1
# Long enough that one mispronounced phone has little effect on the mean distance in the window.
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

    def get_learner_positions(self) -> np.ndarray:
        """Return the learner's fractional frame index at each frame of the reference."""
        step_counts = np.bincount(self.reference_frames)
        return np.bincount(self.reference_frames, self.learner_frames) / step_counts


def align_posteriors(reference: np.ndarray, learner: np.ndarray) -> FrameAlignment:
    """Align two (frames, PHONE_CLASSES) posteriorgrams by dynamic time warping."""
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


def align_recordings(
    reference: np.ndarray, learner: np.ndarray, recognizer: PhoneRecognizer | None = None
) -> FrameAlignment:
    """Align two (samples,) recordings at 16 kHz, each of at most MAX_SECONDS.

    If `recognizer` is None or has no trained phone outputs, the shipped model's are used.
    """
    if recognizer is not None:
        with contextlib.suppress(InputError):
            return align_posteriors(*map(recognizer.compute_posteriors, (reference, learner)))
    inverter, model_file = load_inverter(SHIPPED_MODEL, "cpu", GRAPH_DIRECTORY)
    recognizer = PhoneRecognizer(inverter, model_file.model_config.phones, SHIPPED_MODEL)
    return align_posteriors(*map(recognizer.compute_posteriors, (reference, learner)))


def _embed_posteriors(posteriors: np.ndarray) -> np.ndarray:
    """Return (frames, dimensions) unit vectors."""
    embeddings = posteriors @ PHONE_EMBEDDINGS
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
