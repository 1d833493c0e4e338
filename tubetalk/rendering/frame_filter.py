"""A time-varying filter: one minimum-phase filter for each frame, with crossfaded outputs.

A minimum-phase filter cancels a resonance's ringing, and rings after each glottal pulse as a real
tract does. A zero-phase filter would ring before the pulse too.
"""

import math

import numpy as np
from scipy.fft import irfft, rfft

from learner.audio.mel import FRAME_RATE
from tubetalk.rendering.native_audio import NativeAudio

MIN_FFT_SECONDS = 0.06  # two frame periods of output, and the impulse response


def get_fft_size(sample_rate: float) -> int:
    return 2 ** math.ceil(math.log2(MIN_FFT_SECONDS * sample_rate))


def add_filtered_frames(
    output: np.ndarray,
    audio: NativeAudio,
    frame_indices: np.ndarray,
    log_gains: np.ndarray,
) -> None:
    """Add to `output` the change that each frame's filter makes to the (samples,) `audio`.

    `log_gains` is (frames, FFT bins) natural logarithms. A frame changes only the samples between
    the centers of the two adjacent frames.
    """
    samples, sample_rate = audio
    fft_size, hop_length = get_fft_size(sample_rate), sample_rate / FRAME_RATE
    cepstra = irfft(log_gains.astype(np.float32), fft_size)
    cepstra[:, 1 : fft_size // 2] *= 2
    cepstra[:, fft_size // 2 + 1 :] = 0
    responses = np.exp(rfft(cepstra)) - 1

    # Overlap-save: each block ends with its frame's output, and the rest is the filter's history.
    centers = frame_indices[:, None] * hop_length
    positions = np.ceil(centers + hop_length).astype(int) + np.arange(-fft_size, 0)
    is_inside = (positions >= 0) & (positions < len(samples))
    changes = irfft(rfft(samples.take(positions, mode="clip") * is_inside) * responses, fft_size)
    tail = np.s_[:, -math.ceil(2 * hop_length) :]
    offsets = (positions[tail] - centers) / hop_length
    is_output = is_inside[tail] & (offsets > -1)
    faded = changes[tail] * np.cos(np.pi / 2 * offsets, dtype=np.float32) ** 2
    np.add.at(output, positions[tail][is_output], faded[is_output])
