"""Zero-phase filtering of a whole clip."""

from collections.abc import Callable

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from learner.audio.mel import SAMPLE_RATE

PADDING_SAMPLES = 400  # keeps the filter's response from wrapping around


def apply_zero_phase_filter(
    samples: np.ndarray, compute_magnitude: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Filter (samples,) at 16 kHz. `compute_magnitude` maps frequencies in Hz to linear gains."""
    fft_size = next_fast_len(len(samples) + PADDING_SAMPLES, real=True)
    magnitude = compute_magnitude(rfftfreq(fft_size, 1 / SAMPLE_RATE)).astype(np.float32)
    return irfft(rfft(samples, fft_size) * magnitude, fft_size)[: len(samples)]
