"""How closely an imitation's log-mel spectrogram matches a recording's.

All spectrograms are (frames, MEL_BIN_COUNT).
"""

import numpy as np

LOCAL_SNR_RANGE_DB = (-20, 60)  # as in Sun and Wu's paper


def compute_sentence_snr(mel: np.ndarray, imitation: np.ndarray) -> float:
    """Return the ratio in dB of the energy of `mel` to that of the imitation's error."""
    mel = mel.astype(np.float64)
    error_energy = ((mel - imitation[: len(mel)]) ** 2).sum()
    return float(10 * np.log10((mel**2).sum() / max(error_energy, 1e-12)))


def compute_local_snr(mel: np.ndarray, imitation: np.ndarray) -> np.ndarray:
    """Return the SNR in dB of each frame and bin, clipped to LOCAL_SNR_RANGE_DB."""
    error = np.maximum(abs(mel - imitation[: len(mel)]), 1e-9)
    return np.clip(20 * np.log10(np.maximum(mel, 1e-9) / error), *LOCAL_SNR_RANGE_DB)


def compute_baseline_spectrogram(mel: np.ndarray) -> np.ndarray:
    """Return a baseline with no phonetic information: the mean spectrum at each frame's level."""
    return mel.mean(axis=0) + mel.mean(axis=1, keepdims=True) - mel.mean()


def compute_baseline_snr(mel: np.ndarray) -> float:
    """Return the sentence SNR in dB of `compute_baseline_spectrogram`."""
    return compute_sentence_snr(mel, compute_baseline_spectrogram(mel))
