"""Removal of mains hum: a steady harmonic series near 50 or 60 Hz behind the speech.

Hum is detected in the quietest blocks of a recording. It is then subtracted as sinusoids, not
filtered out, so speech at the same frequencies is preserved. The soft part of a held vowel can be
as steady as hum. Unlike hum, it has only the harmonics of the loud part, or it ends where the loud
part begins.
"""

import functools
import itertools
import math

import numpy as np
from numpy.fft import irfft, rfft, rfftfreq

from learner.audio.mel import SAMPLE_RATE, frame_signal
from learner.audio.numerics import compute_power, compute_scaled_fft

MAINS_FREQUENCIES_HZ = (50, 60)
MAX_FREQUENCY_DEVIATION = 0.02  # relative to the nominal frequency
BLOCK_LENGTH = SAMPLE_RATE // 10  # a whole number of periods at both nominal frequencies
BLOCK_HOP = BLOCK_LENGTH // 2

# Detection. The floor spectrum is a low quantile, at each frequency, over the quietest blocks.
# Closures and weak fricatives are enough to show it, so a clip needs no pause.
SILENT_POWER_RATIO = 1e-7  # to the loudest block
MAX_FLOOR_POWER_RATIO = 10**-0.8  # to the loudest block
MIN_FLOOR_POWER_RATIO = 10**-3.8  # to the speech; fainter hum is never tracked as pitch
MAX_TRANSIENT_BLOCKS = 12  # this many of the loudest blocks may be a cough, not speech
MIN_BLOCK_COUNT = 4
FLOOR_BLOCK_COUNT = 16
FLOOR_QUANTILE = 0.25
DETECTION_FFT_SIZE = 2048
DETECTION_BAND_CORNERS_HZ = (30, 45, 900, 3000)
MIN_FLOOR_PERIODICITY = 0.4
MIN_BLOCK_PERIODICITY = 0.35
MIN_SPAN_FRACTION = 0.7  # of the clip, between the first and last periodic floor blocks
MIN_SPAN_BLOCKS = 14  # a span that is enough in any clip

# Verification, against the loud blocks. The floor is distinct from the voice if a sufficient
# fraction of its power lies at frequencies where the loud blocks add little power.
FOREGROUND_BLOCK_COUNT = 8
MIN_FOREGROUND_PERIODICITY = 0.6
MAX_DISTINCT_POWER_RATIO = 1.5  # of the loud spectrum to the floor spectrum
MIN_DISTINCT_FRACTION = 0.25
# The fraction of the quietest blocks' power that may remain, if the floor is not distinct.
MAX_RESIDUAL_POWER_RATIO = 0.7
MIN_FOREGROUND_HUM_GAIN = 0.45  # see `_estimate_hum_gain`

# Estimation.
COARSE_FFT_SIZE = 8192
COARSE_STEP_HZ = 0.005
WINDOW_HOP_BLOCKS = 30  # frequency and amplitudes are re-estimated every 1.5 s, from 3 s
REWEIGHTING_ITERATIONS = 3
SEARCH_HARMONIC_COUNT = 48  # that determine the frequency
SEARCH_OVERSAMPLING = 8  # FFT bins per block
MAX_AMPLITUDE_RATIO = 1.4  # of a harmonic to the floor spectrum at its frequency
MIN_HARMONIC_SNR = 2  # a harmonic's power over the variance of its estimate

# Offsets from the coarse frequency, up to 1.2 Hz. They are densest near 0, because high
# harmonics need a fine step and also make the coarse estimate accurate.
_FINE_OFFSETS_HZ = 0.02 * np.sinh(np.linspace(-4.8, 4.8, 401))
_WINDOW_FUNCTION = np.hanning(BLOCK_LENGTH + 1)[:-1].astype(np.float32)  # overlap-adds to 1
_MAINS_PERIODS = np.concatenate(  # in samples
    [
        np.arange(
            math.floor(SAMPLE_RATE / nominal_hz * (1 - MAX_FREQUENCY_DEVIATION)),
            math.ceil(SAMPLE_RATE / nominal_hz * (1 + MAX_FREQUENCY_DEVIATION)),
        )
        for nominal_hz in MAINS_FREQUENCIES_HZ
    ]
)
_WINDOW_POWER_SPECTRUM = abs(rfft(_WINDOW_FUNCTION, DETECTION_FFT_SIZE)) ** 2
_WINDOW_AUTOCORRELATION = irfft(_WINDOW_POWER_SPECTRUM)[: _MAINS_PERIODS.max() + 1]
_DETECTION_FREQUENCIES_HZ = np.arange(
    0, DETECTION_BAND_CORNERS_HZ[-1], SAMPLE_RATE / DETECTION_FFT_SIZE
)
_DETECTION_BAND = np.interp(
    _DETECTION_FREQUENCIES_HZ, DETECTION_BAND_CORNERS_HZ, (0, 1, 1, 0)
).astype(np.float32)


def remove_hum(samples: np.ndarray) -> np.ndarray:
    """Return 16 kHz `samples` without mains hum. If there is none, return `samples` itself."""
    block_indices, block_power = _sort_blocks_by_power(samples)
    if len(block_indices) < MIN_BLOCK_COUNT:
        return samples
    speech_power = block_power[-1 - min(len(block_power) // 8, MAX_TRANSIENT_BLOCKS)]
    is_audible = block_power[1] > MIN_FLOOR_POWER_RATIO * speech_power
    if not is_audible or block_power[0] > MAX_FLOOR_POWER_RATIO * block_power[-1]:
        return samples
    floor_indices = block_indices[:FLOOR_BLOCK_COUNT]
    floor_blocks = _get_windowed_blocks(samples, floor_indices)
    floor_spectra = _compute_power_spectra(floor_blocks)
    period = _find_mains_period(floor_spectra, floor_indices, np.ptp(block_indices))
    if period is None:
        return samples

    loud_indices = block_indices[block_power >= MAX_FLOOR_POWER_RATIO * block_power[-1]]
    loud_indices = loud_indices[:: math.ceil(len(loud_indices) / FOREGROUND_BLOCK_COUNT)]
    loud_spectrum = _compute_block_spectra(samples, loud_indices).mean(axis=0)
    floor_spectrum = _get_floor(floor_spectra)
    distinct_power = floor_spectrum[loud_spectrum < MAX_DISTINCT_POWER_RATIO * floor_spectrum].sum()
    is_distinct = distinct_power > MIN_DISTINCT_FRACTION * floor_spectrum.sum()
    periodicities = _compute_periodicity(np.stack([loud_spectrum, floor_spectrum]))
    is_periodic = periodicities > MIN_FOREGROUND_PERIODICITY
    # The loud blocks are a voice at a mains harmonic, and the floor has no other harmonics.
    if is_periodic[0, period] and (not is_distinct or is_periodic[:, period // 2].all()):
        return samples

    nominal_hz = min(MAINS_FREQUENCIES_HZ, key=lambda hz: abs(hz - SAMPLE_RATE / period))
    hum = _estimate_hum(samples, floor_blocks, _estimate_coarse_frequency(floor_blocks, nominal_hz))
    cleaned = samples - hum
    # In a single word, a level f0 can dominate the floor. It is absent from the quietest blocks.
    residual_power = _compute_block_spectra(cleaned, floor_indices[:MIN_BLOCK_COUNT]).sum(axis=1)
    residual_ratio = np.median(residual_power / floor_spectra[:MIN_BLOCK_COUNT].sum(axis=1))
    if residual_ratio > (1 if is_distinct else MAX_RESIDUAL_POWER_RATIO):
        return samples
    spectra = (_compute_block_spectra(signal, loud_indices) for signal in (samples, cleaned, hum))
    return cleaned if _estimate_hum_gain(*spectra) > MIN_FOREGROUND_HUM_GAIN else samples


def _find_mains_period(
    floor_spectra: np.ndarray, floor_indices: np.ndarray, clip_span_blocks: int
) -> int | None:
    """Return the period in samples of the quietest blocks, if it is a mains period."""
    floor_periodicity = _compute_periodicity(_get_floor(floor_spectra))
    period = int(_MAINS_PERIODS[floor_periodicity[_MAINS_PERIODS].argmax()])
    if floor_periodicity[period] < MIN_FLOOR_PERIODICITY:
        return None
    # Require periodic floor blocks over a long span, which excludes the voicing of one closure.
    is_periodic = _compute_periodicity(floor_spectra)[:, period] > MIN_BLOCK_PERIODICITY
    span = np.ptp(floor_indices[is_periodic]) if is_periodic.any() else 0
    return period if span >= min(MIN_SPAN_FRACTION * clip_span_blocks, MIN_SPAN_BLOCKS) else None


def _estimate_hum_gain(recorded: np.ndarray, cleaned: np.ndarray, hum: np.ndarray) -> float:
    """Regress a recording on the estimated hum: near 1 if it contains the hum, and near 0 if not.

    The arguments are (blocks, frequencies) power spectra. Cells without speech weigh the most.
    """
    # With complex spectra, Re(recorded conj(hum)) = (|recorded|² - |cleaned|² + |hum|²) / 2.
    products = (recorded - cleaned + hum) / 2
    total_power = (recorded + cleaned + hum).astype(np.float64) + 1e-300
    return float((products / total_power).sum() / ((hum / total_power).sum() + 1e-300))


def _sort_blocks_by_power(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and power of the blocks, quietest first, without digital silence."""
    hops = samples[: len(samples) // BLOCK_HOP * BLOCK_HOP].reshape(-1, BLOCK_HOP)
    hop_power = np.einsum("ij,ij->i", hops, hops).astype(np.float64)
    is_audible = hop_power > SILENT_POWER_RATIO * hop_power.max(initial=0)
    power = hop_power[:-1] + hop_power[1:]
    indices = np.flatnonzero(is_audible[:-1] & is_audible[1:])
    indices = indices[power[indices].argsort()]
    return indices, power[indices]


def _get_windowed_blocks(samples: np.ndarray, block_indices: np.ndarray) -> np.ndarray:
    starts = block_indices * BLOCK_HOP
    blocks = [samples[start : start + BLOCK_LENGTH] for start in starts]
    return np.stack(blocks, dtype=np.float32) * _WINDOW_FUNCTION


def _get_floor(power: np.ndarray) -> np.ndarray:
    """Return the FLOOR_QUANTILE of (blocks, frequencies) power at each frequency."""
    return np.sort(power, axis=0)[int(FLOOR_QUANTILE * (len(power) - 1))]


def _compute_power_spectra(windowed_blocks: np.ndarray) -> np.ndarray:
    """Return the (blocks, frequencies) power, weighted by the detection band."""
    spectra = compute_scaled_fft(DETECTION_FFT_SIZE * windowed_blocks, DETECTION_FFT_SIZE)
    return compute_power(spectra[:, : len(_DETECTION_BAND)]) * _DETECTION_BAND


def _compute_block_spectra(samples: np.ndarray, block_indices: np.ndarray) -> np.ndarray:
    return _compute_power_spectra(_get_windowed_blocks(samples, block_indices))


def _compute_periodicity(power_spectra: np.ndarray) -> np.ndarray:
    """Return the (..., lags) normalized autocorrelation of (..., frequencies) power."""
    lag_count = len(_WINDOW_AUTOCORRELATION)
    autocorrelation = irfft(power_spectra, DETECTION_FFT_SIZE)[..., :lag_count]
    autocorrelation /= _WINDOW_AUTOCORRELATION
    return autocorrelation / np.maximum(autocorrelation[..., :1], 1e-30)


def _estimate_coarse_frequency(floor_blocks: np.ndarray, nominal_hz: float) -> float:
    """Return the fundamental in Hz whose harmonics collect the most of the floor spectrum."""
    magnitude = _get_floor(abs(compute_scaled_fft(floor_blocks, COARSE_FFT_SIZE)))
    max_deviation_hz = MAX_FREQUENCY_DEVIATION * nominal_hz
    candidates_hz = nominal_hz + np.arange(-max_deviation_hz, max_deviation_hz, COARSE_STEP_HZ)
    harmonics_hz = np.outer(_get_harmonic_numbers(candidates_hz[-1]), candidates_hz)
    scores = np.interp(harmonics_hz, rfftfreq(COARSE_FFT_SIZE, 1 / SAMPLE_RATE), magnitude)
    return float(candidates_hz[np.square(scores).sum(axis=0).argmax()])


def _get_harmonic_numbers(frequency_hz: float) -> np.ndarray:
    return np.arange(1, int(SAMPLE_RATE / 2 / frequency_hz))


def _estimate_hum(samples: np.ndarray, floor_blocks: np.ndarray, frequency_hz: float) -> np.ndarray:
    """Return the hum's samples, given windowed blocks of the floor and a coarse fundamental."""
    harmonics = _get_harmonic_numbers(frequency_hz)
    turns = np.outer(frequency_hz / SAMPLE_RATE * np.arange(BLOCK_HOP + 1), harmonics)
    phasors = _turns_to_phasors(turns)
    # exp(-i phase) from each block's center, with real and imaginary parts interleaved.
    basis = np.concatenate([phasors[:0:-1], phasors[:-1].conj()]).view(np.float32)
    amplitude_scale = np.float32(2 / _WINDOW_FUNCTION.sum())

    blocks = frame_signal(
        np.pad(samples.astype(np.float32), (0, BLOCK_HOP)), BLOCK_LENGTH, BLOCK_HOP
    )
    observed = ((blocks * _WINDOW_FUNCTION) @ basis * amplitude_scale).view(np.complex64)
    floor_amplitudes = (floor_blocks @ basis * amplitude_scale).view(np.complex64)
    floor_power = _get_floor(abs(floor_amplitudes) ** 2)
    # Blocks that are padded, or in which the hum is absent, are excluded from the fit.
    is_observed = (abs(observed) ** 2).sum(axis=1) > floor_power.sum() / 2
    is_complete = is_observed.copy()
    is_complete[[0, -2, -1]] = False

    carrier = _make_phasors(frequency_hz, observed.shape)
    # Normalized, so that float32 weights stay in range at any level.
    scale = np.sqrt(floor_power.mean())
    baseband = observed * carrier.conj() * (1 / scale)
    estimate = np.zeros_like(baseband)
    total_weights = np.zeros((len(blocks), 1), np.float32)
    last_start = max(len(blocks) - 2 * WINDOW_HOP_BLOCKS, 0)
    for start in [*range(0, last_start, WINDOW_HOP_BLOCKS), last_start]:
        window = slice(start, start + 2 * WINDOW_HOP_BLOCKS)
        fitted = _fit_harmonics(baseband[window], is_complete[window], floor_power / scale**2)
        crossfade = np.bartlett(len(fitted) + 2)[1:-1, None].astype(np.float32)
        estimate[window] += crossfade * fitted
        total_weights[window] += crossfade
    is_observed[[0, -2, -1]] = is_observed[[1, -3, -3]]
    estimate *= carrier * (scale * is_observed[:, None] / total_weights)

    hum_blocks = estimate.view(np.float32) @ basis.T * _WINDOW_FUNCTION
    hum = hum_blocks[:-1, BLOCK_HOP:] + hum_blocks[1:, :BLOCK_HOP]
    return hum.ravel()[: len(samples)]


def _fit_harmonics(
    observed: np.ndarray, is_valid: np.ndarray, floor_power: np.ndarray
) -> np.ndarray:
    """Fit one frequency offset, and a constant amplitude per harmonic, to one window.

    `observed` and the result are (blocks, harmonics) complex amplitudes. Each observation is
    weighted by the inverse of the speech power around it, so pauses dominate the fit.
    """
    if not is_valid.any():
        return np.zeros_like(observed)
    min_power = 1e-3 * floor_power + 1e-6 * floor_power.mean()
    fft_size, fft_indices = _plan_offset_search(len(observed))

    fitted = np.zeros_like(observed)
    for _ in range(REWEIGHTING_ITERATIONS):
        weights = is_valid[:, None] / (_smooth_power(compute_power(observed - fitted)) + min_power)
        weight_sums = weights.sum(axis=0)
        weighted = weights * observed
        whitened = (weighted * weight_sums**-0.5)[:, :SEARCH_HARMONIC_COUNT]
        likelihoods = compute_power(compute_scaled_fft(whitened.T, fft_size))
        offset_hz = _FINE_OFFSETS_HZ[likelihoods.take(fft_indices).sum(axis=0).argmax()]
        rotation = _make_phasors(offset_hz, observed.shape)
        amplitudes = (weighted * rotation.conj()).sum(axis=0) / weight_sums
        fitted = amplitudes * rotation

    power = abs(amplitudes) ** 2 + 1e-30
    shrinkage = np.maximum(1 - (MIN_HARMONIC_SNR / (power * weight_sums)) ** 2, 0)
    limit = MAX_AMPLITUDE_RATIO * np.sqrt(floor_power / power)
    return fitted * np.minimum(shrinkage, limit)


@functools.cache
def _plan_offset_search(block_count: int) -> tuple[int, np.ndarray]:
    """Return an FFT size, and each (harmonic, offset)'s flat index in (harmonics, size) spectra."""
    # The first size whose prime factors are all small, because then the FFT is fast.
    fft_size = next(
        size
        for size in itertools.count(SEARCH_OVERSAMPLING * block_count)
        if pow(2 * 3 * 5 * 7 * 11, size, size) == 0
    )
    harmonics = np.arange(1, SEARCH_HARMONIC_COUNT + 1)
    cycles_per_block = np.outer(harmonics, _FINE_OFFSETS_HZ) * (BLOCK_HOP / SAMPLE_RATE)
    bins = np.rint(cycles_per_block * fft_size).astype(int) % fft_size
    return fft_size, bins + fft_size * (harmonics[:, None] - 1)


def _make_phasors(frequency_hz: float, shape: tuple[int, ...]) -> np.ndarray:
    """Return (blocks, harmonics) unit phasors of a fundamental at each block's center."""
    block_count, harmonic_count = shape
    block_turns = frequency_hz * BLOCK_HOP / SAMPLE_RATE * np.arange(block_count)
    return _turns_to_phasors(np.outer(block_turns, np.arange(1, harmonic_count + 1)))


def _turns_to_phasors(turns: np.ndarray) -> np.ndarray:
    """Return the complex64 exp(2πi turns) of float64 `turns`, which is overwritten."""
    turns -= np.rint(turns)
    radians = turns.astype(np.float32) * (2 * np.pi)
    phasors = np.empty(turns.shape, np.complex64)
    phasors.real, phasors.imag = np.cos(radians), np.sin(radians)
    return phasors


def _smooth_power(power: np.ndarray) -> np.ndarray:
    """Average (blocks, harmonics) power over each cell's 3 by 3 neighborhood."""
    padded = np.concatenate([power[:1], power, power[-1:]])
    over_time = padded[:-2] + padded[1:-1] + padded[2:]
    padded = np.concatenate([over_time[:, :1], over_time, over_time[:, -1:]], axis=1)
    return (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / 9
