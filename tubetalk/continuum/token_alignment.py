"""Aligning two tokens that differ in a sound.

Phone posteriors would pair the frames in which the two sounds are most alike, and hold them there.
The level and coarse shape of the spectrum pair the onsets, closures and bursts instead.
"""

import numpy as np
from scipy.fft import dct
from scipy.ndimage import gaussian_filter1d

from learner.audio.mel import DECIBELS_PER_UNIT, compute_log_mel

CEPSTRUM_SIZE = 4
DYNAMIC_RANGE_DB = 60
# The frames by which each step advances the two tokens, and its added cost in dB. Speech is
# stretched by at most 2, and only a pause is worth holding.
STEPS = np.array([[1, 1], [1, 2], [2, 1], [0, 1], [1, 0]])
STEP_PENALTIES_DB = np.array([0, 2, 2, 5, 5])
SMOOTHING_FRAMES = 1


def align_tokens(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the fractional frame of `second` at each frame of `first`. Both are at 16 kHz."""
    from librosa.sequence import dtw  # slow to import

    features = [_compute_cepstra(samples).T for samples in (first, second)]
    _, path = dtw(
        *features,
        step_sizes_sigma=STEPS,
        weights_add=STEP_PENALTIES_DB,
        weights_mul=STEPS.sum(axis=1) / 2,
    )
    first_frames, inverse = np.unique(path[:, 0], return_inverse=True)
    second_frames = np.bincount(inverse, path[:, 1]) / np.bincount(inverse)
    frames = np.arange(features[0].shape[1])
    offsets = np.interp(frames, first_frames, second_frames - first_frames)
    return frames + gaussian_filter1d(offsets, SMOOTHING_FRAMES)


def _compute_cepstra(samples: np.ndarray) -> np.ndarray:
    """Return (frames, CEPSTRUM_SIZE) coefficients in dB, relative to the loudest frame's level."""
    levels_db = DECIBELS_PER_UNIT * compute_log_mel(samples).astype(float)
    levels_db = np.maximum(levels_db, levels_db.max() - DYNAMIC_RANGE_DB)
    levels_db -= levels_db.mean(axis=1).max()
    return dct(levels_db, norm="ortho")[:, :CEPSTRUM_SIZE] / np.sqrt(levels_db.shape[1])
