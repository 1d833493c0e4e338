"""Validating chunks of samples and resampling them to 16 kHz, without holding them all."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError

CHUNK_SIZE = 2**18  # samples per channel
MIN_SAMPLE_RATE = 1000
MAX_SAMPLE_RATE = 10**6
DURATION_TOLERANCE_SECONDS = 0.5  # an encoder pads a recording that is exactly at a limit


class Chunk(NamedTuple):
    samples: np.ndarray
    """(samples, channels) float32."""
    sample_rate: float


def check_duration(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds + DURATION_TOLERANCE_SECONDS:
        limit = f"{max_seconds / 3600:g} hours" if max_seconds > 3600 else f"{max_seconds:g} s"
        raise InputError(f"it lasts at least {seconds:.1f} s: recordings are limited to {limit}")


def validate_chunks(chunks: Iterable[Chunk], max_seconds: float) -> Iterator[Chunk]:
    """Yield the chunks that have samples. Raises InputError if there are none."""
    seconds = 0.0
    for chunk in chunks:
        if not MIN_SAMPLE_RATE <= chunk.sample_rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"its sample rate of {chunk.sample_rate} Hz is not from 1 kHz to 1 MHz"
            )
        if not (is_finite := np.isfinite(chunk.samples)).all():
            invalid_seconds = seconds + is_finite.all(axis=1).argmin() / chunk.sample_rate
            raise InputError(f"its sample at {invalid_seconds:.3f} s is not finite")
        seconds += len(chunk.samples) / chunk.sample_rate
        check_duration(seconds, max_seconds)
        if len(chunk.samples):
            yield chunk
    if not seconds:
        raise InputError("it contains no audio samples")


def resample_chunks(chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
    """Yield (samples, channels) blocks at 16 kHz. The chunks' rate may change."""
    for sample_rate, group in itertools.groupby(chunks, lambda chunk: chunk.sample_rate):
        blocks = (chunk.samples for chunk in group)
        yield from blocks if sample_rate == SAMPLE_RATE else _resample_blocks(blocks, sample_rate)


def _resample_blocks(blocks: Iterator[np.ndarray], sample_rate: float) -> Iterator[np.ndarray]:
    first_block = next(blocks)
    resampler = soxr.ResampleStream(sample_rate, SAMPLE_RATE, first_block.shape[1])
    # A DC offset is a step at both ends of the signal, where the filter would ring.
    dc_offsets = [compute_dc_offset(channel) for channel in first_block.T]
    for block in itertools.chain([first_block], blocks):
        centered = np.empty(block.shape, np.float32)
        for index, dc_offset in enumerate(dc_offsets):  # broadcasting over few channels is slow
            np.subtract(block[:, index], dc_offset, out=centered[:, index])
        yield resampler.resample_chunk(centered)
    yield resampler.resample_chunk(centered[:0], last=True)


def compute_dc_offset(samples: np.ndarray) -> np.float32:
    return np.float32(samples.mean(dtype=np.float64))
