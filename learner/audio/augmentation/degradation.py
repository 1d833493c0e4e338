"""Speed changes, noise, reverberation and band limiting, for training and robustness tests.

Every function takes and returns (samples,) float32 audio at 16 kHz.
"""

from collections.abc import Callable

import numpy as np
import soxr
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq

from learner.audio.filtering import apply_zero_phase_filter
from learner.audio.levels import compute_gain, compute_rms
from learner.audio.mel import SAMPLE_RATE

NOISE_CORNER_HZ = 60  # colored noise is flat below this frequency
PRE_DELAY_SECONDS = 0.004  # between the direct sound and the reverberation
RESAMPLING_PADDING_SAMPLES = 4  # rounding of the length must not shorten a clip
TELEPHONE_HIGHPASS_ORDER = 4
TELEPHONE_LOWPASS_ORDER = 20

# The augmentation policy. Each range is sampled uniformly.
CHILD_SPEED_PROBABILITY = 0.12
CHILD_SPEED_RANGE = (1.15, 1.5)
LOG_SPEED_RANGE = (-0.15, 0.15)
DEGRADATION_PROBABILITY = 0.3
DEGRADATION_TYPE_PROBABILITIES = {
    "noise": 0.65,
    "reverberation": 0.15,
    "telephone": 0.13,
    "low_sample_rate": 0.07,
}
NOISE_SNR_RANGE_DB = (3, 20)
BACKGROUND_SNR_RANGE_DB = (25, 90)  # noise added after reverberation or band limiting
NOISE_SLOPE_RANGE = (0, 0.8)
RT60_RANGE_SECONDS = (0.25, 0.8)
DIRECT_TO_REVERBERANT_RANGE_DB = (0, 8)
TELEPHONE_LOW_RANGE_HZ = (150, 350)
TELEPHONE_HIGH_RANGE_HZ = (3200, 3900)
LOW_SAMPLE_RATES_HZ = (8000, 10000, 11025, 12000)


def add_noise(
    samples: np.ndarray, rng: np.random.Generator, snr_db: float, slope: float = 0.5
) -> np.ndarray:
    """Add noise `snr_db` below the clip's RMS. `slope` is 0 for white, 0.5 pink and 1 brown."""
    fft_size = next_fast_len(len(samples), real=True)
    frequencies_hz = rfftfreq(fft_size, 1 / SAMPLE_RATE)
    envelope = np.maximum(frequencies_hz, NOISE_CORNER_HZ, dtype=np.float32) ** -slope
    white_noise = rng.standard_normal(fft_size, np.float32)
    noise = irfft(rfft(white_noise) * envelope, fft_size)[: len(samples)]
    noise_rms = compute_rms(samples) * 10 ** (-snr_db / 20)
    return samples + noise * np.float32(compute_gain(noise_rms, compute_rms(noise)))


def add_reverberation(
    samples: np.ndarray,
    rng: np.random.Generator,
    rt60_seconds: float = 0.4,
    direct_to_reverberant_db: float = 5,
) -> np.ndarray:
    """Convolve with an impulse and a diffuse tail that decays by 60 dB in `rt60_seconds`."""
    from scipy.signal import fftconvolve  # slow to import

    times = np.arange(round(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.normal(size=len(times)) * 10 ** (-3 * times / rt60_seconds)
    response[times <= PRE_DELAY_SECONDS] = 0
    response *= 10 ** (-direct_to_reverberant_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def apply_telephone_filter(
    samples: np.ndarray, low_hz: float = 300, high_hz: float = 3400
) -> np.ndarray:
    """Apply a zero-phase band-pass filter with Butterworth slopes."""

    def compute_magnitude(frequencies_hz: np.ndarray) -> np.ndarray:
        frequencies_hz = np.maximum(frequencies_hz, 1)
        highpass_term = (low_hz / frequencies_hz) ** (2 * TELEPHONE_HIGHPASS_ORDER)
        lowpass_term = (frequencies_hz / high_hz) ** (2 * TELEPHONE_LOWPASS_ORDER)
        return (1 + highpass_term + lowpass_term) ** -0.5

    return apply_zero_phase_filter(samples, compute_magnitude)


def apply_low_sample_rate(samples: np.ndarray, sample_rate: float) -> np.ndarray:
    """Resample to `sample_rate` and back, which removes everything above half of it."""
    padded = np.pad(samples, (0, RESAMPLING_PADDING_SAMPLES))
    downsampled = soxr.resample(padded, SAMPLE_RATE, sample_rate)
    return soxr.resample(downsampled, sample_rate, SAMPLE_RATE)[: len(samples)]


def apply_random_speed(samples: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the resampled clip and its speed factor. A faster clip simulates a shorter tract."""
    if rng.random() < CHILD_SPEED_PROBABILITY:
        speed = rng.uniform(*CHILD_SPEED_RANGE)
    else:
        speed = np.exp(rng.uniform(*LOG_SPEED_RANGE))
    source_rate = round(SAMPLE_RATE * speed, -2)
    padded = np.pad(samples, (0, 2))  # the output must have at least one sample
    return soxr.resample(padded, source_rate, SAMPLE_RATE), float(source_rate / SAMPLE_RATE)


def apply_random_degradation(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply noise, reverberation or a band limit, with random parameters."""
    degradation_type = rng.choice(
        list(DEGRADATION_TYPE_PROBABILITIES), p=list(DEGRADATION_TYPE_PROBABILITIES.values())
    )
    if degradation_type == "reverberation":
        rt60_seconds = rng.uniform(*RT60_RANGE_SECONDS)
        ratio_db = rng.uniform(*DIRECT_TO_REVERBERANT_RANGE_DB)
        samples = add_reverberation(samples, rng, rt60_seconds, ratio_db)
    elif degradation_type == "telephone":
        low_hz = rng.uniform(*TELEPHONE_LOW_RANGE_HZ)
        high_hz = rng.uniform(*TELEPHONE_HIGH_RANGE_HZ)
        samples = apply_telephone_filter(samples, low_hz, high_hz)
    elif degradation_type == "low_sample_rate":
        samples = apply_low_sample_rate(samples, rng.choice(LOW_SAMPLE_RATES_HZ))
    snr_range_db = NOISE_SNR_RANGE_DB if degradation_type == "noise" else BACKGROUND_SNR_RANGE_DB
    return add_noise(samples, rng, rng.uniform(*snr_range_db), rng.uniform(*NOISE_SLOPE_RANGE))


# The fixed degradations of the robustness evaluation, by name.
DEGRADATIONS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "telephone": lambda samples, rng: apply_telephone_filter(samples),
    "rate-11k": lambda samples, rng: apply_low_sample_rate(samples, 11025),
    "noise-20": lambda samples, rng: add_noise(samples, rng, 20),
    "noise-10": lambda samples, rng: add_noise(samples, rng, 10),
    "reverberation": add_reverberation,
}
