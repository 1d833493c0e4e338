"""Signal levels and gains, as linear amplitudes relative to full scale."""

import numpy as np

from learner.audio.mel import HOP_LENGTH, REFERENCE_RMS, WINDOW_LENGTH

MIN_LEVEL = 1e-12  # a signal at or below this level is digital silence


def compute_rms(samples: np.ndarray) -> float:
    """Return the root mean square of all samples."""
    return float(np.sqrt(np.mean(np.square(samples), dtype=np.float64)))


def compute_frame_power(samples: np.ndarray) -> np.ndarray:
    """Return the (frames,) mean square of each frame."""
    hop_count, hops_per_frame = len(samples) // HOP_LENGTH, WINDOW_LENGTH // HOP_LENGTH
    hops = samples[: hop_count * HOP_LENGTH].reshape(hop_count, HOP_LENGTH)
    remainder = samples[hop_count * HOP_LENGTH :]
    hop_energy = np.append(np.einsum("ij,ij->i", hops, hops), remainder @ remainder)
    power = np.convolve(hop_energy, np.full(hops_per_frame, 1 / WINDOW_LENGTH))
    return power[hops_per_frame // 2 - 1 :][: hop_count + 1]


def compute_speech_level(samples: np.ndarray) -> float:
    """Return the `compute_weighted_level` of all frames, for a signal that holds only speech."""
    return compute_weighted_level(compute_frame_power(samples))


def compute_weighted_level(power: np.ndarray) -> float:
    """Return an RMS in which each frame is weighted by its `power`, so pauses do not lower it."""
    if not power.any():
        return 0.0
    return float(np.sqrt((power**2).sum() / power.sum()))


def compute_gain(target_level: float, current_level: float) -> float:
    """Return the factor from `current_level` to `target_level`, or 1 for digital silence."""
    return target_level / current_level if current_level > MIN_LEVEL else 1.0


def compute_rms_gain(
    target_rms: float, samples: np.ndarray, frame_mask: np.ndarray | None = None
) -> float:
    """Return the gain that gives `samples` an RMS of `target_rms`, or 1 for digital silence.

    With a (frames,) boolean `frame_mask`, only the selected frames are measured.
    """
    if frame_mask is None:
        return compute_gain(target_rms, compute_rms(samples))
    return compute_gain(target_rms, np.sqrt(compute_frame_power(samples)[frame_mask].mean()))


def normalize_level(samples: np.ndarray) -> np.ndarray:
    """Return `samples` scaled so that their speech level is REFERENCE_RMS."""
    return samples * np.float32(compute_gain(REFERENCE_RMS, compute_speech_level(samples)))
