"""Choosing the channel of a recording that holds its speech."""

from collections.abc import Iterable, Iterator

import numpy as np

from learner.audio.io.resampling import Chunk
from learner.audio.mel import SAMPLE_RATE
from learner.audio.numerics import compute_power, compute_scaled_fft
from trm.errors import InputError

TIED_ENERGY_RATIO = 0.999  # of channels this close to the loudest, the first is chosen
SILENT_ENERGY_RATIO = 1e-4  # -40 dB relative to the loudest channel
MIN_SQUARED_CORRELATION = 0.5  # between two channels that carry the same waveform

# A clipped channel has many samples near its peak, whereas speech has only a few.
NEAR_PEAK_RATIO = 0.97
MIN_CLIPPED_COUNT = 16
MIN_CLIPPED_COUNT_RATIO = 5  # to the channel with the fewest
CLIPPED_FRAME_PEAK_RATIO = 0.8  # of a frame's peak to the channel's, after resampling

FRAME_LENGTH = 512  # samples: 32 ms
WINDOW_FRAME_COUNT = 8  # levels are compared over 256 ms, far longer than a delay between channels
BAND_EDGES_HZ = np.array([100, 500, 1000, 2000, 4000])
NOISE_PERCENTILE = 10
PEAK_PERCENTILE = 95
ACTIVE_RANGE_DB = 35  # below a band's peak
NOISE_MARGIN_DB = 6  # above a band's noise floor
MIN_SPEECH_CONTRAST_DB = 15  # between a band's peak and its noise floor
POWER_FLOOR = 1e-30

# One source keeps the level difference between two microphones constant, up to the effect of the
# room. A second source, closer to one of them, moves it by twice the attenuation of the bleed.
MAX_BALANCE_CHANGE_DB = 6
MAX_UNBALANCED_FRACTION = 0.03  # of the active windows
MIN_UNBALANCED_SECONDS = 0.2
# Limits on how the spectra of two channels may differ, if they are one sound.
MAX_COLORATION_DB = 15
MAX_SPECTRAL_DISTANCE_DB = 4


class ChannelAnalyzer:
    """Accumulates statistics of (samples, channels) blocks at 16 kHz, without keeping them."""

    def __init__(self, channel_count: int) -> None:
        self.channel_count = channel_count
        self._sample_count = 0
        self._sums = np.zeros(channel_count)
        self._products = np.zeros((channel_count, channel_count))
        self._band_powers: list[np.ndarray] = []
        self._frame_peaks: list[np.ndarray] = []
        self._chunk_peaks: list[np.ndarray] = []
        self._near_peak_counts: list[np.ndarray] = []

    def count_clipped_samples(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Inspect and yield `chunks` at their own rate, since resampling hides clipping."""
        for chunk in chunks:
            magnitudes = np.abs(chunk.samples.T, order="C")
            peaks = magnitudes.max(axis=1)
            self._chunk_peaks.append(peaks)
            is_near_peak = magnitudes > NEAR_PEAK_RATIO * peaks[:, None]
            self._near_peak_counts.append(np.array([*map(np.count_nonzero, is_near_peak)]))
            yield chunk

    def add_block(self, block: np.ndarray) -> None:
        channels = np.ascontiguousarray(block.T)
        self._sample_count += len(block)
        self._sums += channels.sum(axis=1, dtype=np.float64)
        widened = channels.astype(np.float64)  # a DC offset may be far above the signal
        self._products += widened @ widened.T
        frame_count = len(block) // FRAME_LENGTH
        frames = channels[:, : frame_count * FRAME_LENGTH].reshape(len(channels), -1, FRAME_LENGTH)
        self._band_powers.append(_compute_band_powers(frames))
        self._frame_peaks.append(abs(frames).max(axis=-1))

    def select_channel(self) -> int:
        """Return the index of the loudest channel or, if that is clipped, of a clean copy.

        Raises InputError unless every other channel is silent or carries the same sound.
        """
        covariance = self._products - np.outer(self._sums, self._sums) / max(self._sample_count, 1)
        energy = np.diag(covariance).clip(min=0)
        loudest = int((energy >= TIED_ENERGY_RATIO * energy.max()).argmax())
        is_audible = energy > SILENT_ENERGY_RATIO * energy[loudest]
        is_clipped = self._find_clipped_channels(is_audible)
        band_powers = np.concatenate(self._band_powers, axis=1)
        frame_peaks = np.concatenate(self._frame_peaks, axis=1)[is_clipped]
        max_peaks = CLIPPED_FRAME_PEAK_RATIO * frame_peaks.max(axis=1, keepdims=True, initial=0)
        unclipped_powers = band_powers[:, (frame_peaks < max_peaks).all(axis=0)]

        def is_one_source(first: int, second: int) -> bool:
            squared_correlation = covariance[first, second] ** 2 / energy[first] / energy[second]
            is_correlated = squared_correlation >= MIN_SQUARED_CORRELATION
            # Clipping changes the balance of two copies, so clipped frames are not compared.
            powers = unclipped_powers if is_correlated else band_powers
            return _is_one_source(powers[[first, second]], is_correlated)

        others = [index for index in np.argsort(-energy).tolist() if index != loudest]
        others = [index for index in others if is_audible[index]]
        for index in others:
            if not is_one_source(loudest, index):
                raise InputError(
                    f"its channels {loudest + 1} and {index + 1} hold different speakers or "
                    f"signals: select one with `channel` 1..{self.channel_count}"
                )
        if not is_clipped[loudest]:
            return loudest
        clean_indices = (index for index in others if not is_clipped[index])
        return next((index for index in clean_indices if is_one_source(index, loudest)), loudest)

    def _find_clipped_channels(self, is_audible: np.ndarray) -> np.ndarray:
        """Return (channels,) flags of those that are clipped far more than another audible one."""
        peaks = np.array(self._chunk_peaks)
        has_peak = peaks >= NEAR_PEAK_RATIO * peaks.max(axis=0)
        counts = (np.array(self._near_peak_counts) * has_peak).sum(axis=0)
        fewest_count = counts[is_audible].min(initial=counts.max())
        return is_audible & (
            counts >= max(MIN_CLIPPED_COUNT, MIN_CLIPPED_COUNT_RATIO * fewest_count)
        )


def _compute_band_powers(frames: np.ndarray) -> np.ndarray:
    """Return the (channels, frames, bands) power of (channels, frames, FRAME_LENGTH) samples."""
    edges = BAND_EDGES_HZ * FRAME_LENGTH // SAMPLE_RATE
    window = FRAME_LENGTH * np.hanning(FRAME_LENGTH).astype(np.float32)
    spectra = compute_scaled_fft(frames * window, FRAME_LENGTH)[..., : edges[-1]]
    return np.add.reduceat(compute_power(spectra), edges[:-1], axis=-1)


def _is_one_source(band_powers: np.ndarray, is_correlated: bool) -> bool:
    """Return whether two channels' (2, frames, bands) powers are those of one sound source."""
    if band_powers.shape[1] < WINDOW_FRAME_COUNT:
        return is_correlated
    windows = np.lib.stride_tricks.sliding_window_view(band_powers, WINDOW_FRAME_COUNT, axis=1)
    powers = windows.mean(axis=-1, dtype=np.float64) + POWER_FLOOR
    levels_db = 10 * np.log10(powers)
    peak_db = np.percentile(levels_db, PEAK_PERCENTILE, axis=1, keepdims=True)
    noise_db = np.percentile(
        10 * np.log10(band_powers + POWER_FLOOR), NOISE_PERCENTILE, axis=1, keepdims=True
    )

    # The gain from the first channel to the second in each band, where the first is loud.
    difference_db = levels_db[1] - levels_db[0]
    gain_db = np.quantile(difference_db, 0.5, axis=0, weights=powers[0], method="inverted_cdf")
    # After equalizing the gains, levels below either channel's noise floor are not compared.
    offsets_db = np.stack([np.zeros_like(gain_db), gain_db])[:, None]
    floor_db = np.maximum(noise_db + NOISE_MARGIN_DB, peak_db - ACTIVE_RANGE_DB) - offsets_db
    if is_correlated:
        floor_db = floor_db.max(axis=0)
    else:  # steady noise in one channel must not hide the other's speech
        floor_db = np.minimum(floor_db.max(axis=0), floor_db.min(axis=0) + NOISE_MARGIN_DB)
    aligned_db = np.maximum(levels_db - offsets_db, floor_db)
    is_active = (aligned_db > floor_db).any(axis=0)
    residual_db = aligned_db[1] - aligned_db[0]

    is_active_window = is_active.sum(axis=1) >= 2
    balance_db = residual_db.sum(axis=1)[is_active_window] / is_active.sum(axis=1)[is_active_window]
    unbalanced_count = (abs(balance_db) > MAX_BALANCE_CHANGE_DB).sum()
    if unbalanced_count > max(
        MAX_UNBALANCED_FRACTION * len(balance_db),
        MIN_UNBALANCED_SECONDS * SAMPLE_RATE / FRAME_LENGTH,
    ):
        return False
    if is_correlated:
        # One strong harmonic correlates a muffled channel with a clear one, so the first channel
        # must not lack the bands in which the second has speech.
        has_speech = (peak_db - noise_db)[1, 0] > MIN_SPEECH_CONTRAST_DB
        return not (gain_db[has_speech] - gain_db[0] > MAX_COLORATION_DB).any()
    spectral_distance_db = np.sqrt(np.mean(residual_db[is_active] ** 2)) if is_active.any() else 0
    return np.ptp(gain_db) <= MAX_COLORATION_DB and spectral_distance_db <= MAX_SPECTRAL_DISTANCE_DB
