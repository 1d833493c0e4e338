"""Preparing overlapping frames for an FFT, in one pass over their samples."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from learner.audio.numerics import compute_scaled_fft
from trm.jit import compile_loop


def transform_frames(
    frames: np.ndarray, window: np.ndarray, fft_size: int, pre_emphasis: float = 0
) -> np.ndarray:
    """Return the (frames, FFT bins) complex64 spectra of (frames, samples).

    Each frame has its mean removed, and is then pre-emphasized and multiplied by `window`.
    """
    frame_stride, sample_stride = frames.strides
    if frames.dtype != np.float32 or sample_stride != frames.itemsize or frame_stride < 0:
        frames = np.array(frames, np.float32, order="C")
    # numba vectorizes only contiguous arrays, so it gets the signal that the frames are views of.
    hop_length = frames.strides[0] // frames.itemsize
    signal_length = hop_length * (len(frames) - 1) + frames.shape[1]
    signal = as_strided(frames, (signal_length,), (frames.itemsize,), writeable=False)
    padded = np.empty((len(frames), fft_size), np.float32)
    padded[:, frames.shape[1] :] = 0
    scaled_window = np.float32(fft_size) * window
    _apply_window(signal, hop_length, scaled_window, np.float32(pre_emphasis), padded)
    return compute_scaled_fft(padded, fft_size)


@compile_loop(fastmath={"reassoc", "contract"})
def _apply_window(
    signal: np.ndarray,
    hop_length: int,
    window: np.ndarray,
    pre_emphasis: np.float32,
    output: np.ndarray,
) -> None:
    # Unsigned indices spare numba a test for negative ones, which prevents vectorization.
    for frame in range(len(output)):
        start = frame * hop_length
        total = np.float32(0)
        for index in range(len(window)):
            total += signal[np.uint64(start + index)]
        offset = np.float32(total * (1 - pre_emphasis) / len(window))
        output[frame, 0] = (signal[start] * (1 - pre_emphasis) - offset) * window[0]
        for index in range(1, len(window)):
            previous = signal[np.uint64(start + index - 1)]
            emphasized = signal[np.uint64(start + index)] - pre_emphasis * previous
            output[frame, np.uint64(index)] = (emphasized - offset) * window[np.uint64(index)]
