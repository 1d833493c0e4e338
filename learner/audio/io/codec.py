"""Reading recordings and arrays as mono float32 samples at 16 kHz, and encoding WAV files."""

import io
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from learner.audio.io.channels import ChannelAnalyzer
from learner.audio.io.resampling import (
    CHUNK_SIZE,
    Chunk,
    compute_dc_offset,
    resample_chunks,
    validate_chunks,
)
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError, describe_exception

logger = logging.getLogger(__name__)

MAX_RECORDING_SECONDS = 2 * 3600
MAX_CHANNEL_COUNT = 64
# All channels are kept until one is selected, up to this size: two hours of stereo. Beyond it,
# the selected channel is decoded again.
MAX_BUFFERED_BYTES = 10**9
# The PCM depths that an integer array of each item size may hold. NumPy gives 16-bit samples
# from a list the type int64, or int32 on Windows.
PCM_BIT_DEPTHS = {1: (8,), 2: (16,), 4: (16, 32), 8: (16, 24, 32, 64)}

ChunkSource = Callable[[], Iterable[Chunk]]


def read_recording(
    path: Path,
    channel: int | None = None,
    max_seconds: float = MAX_RECORDING_SECONDS,
    logs_damage: bool = True,
) -> np.ndarray:
    """Decode an audio file, or a video's first audio track. `channel` counts from 1.

    `logs_damage` is False for a file whose damage an earlier call has reported.
    """
    with _name_file_in_errors(path):
        source = _open_file(path, max_seconds, logs_damage)
        blocks = _iterate_mono_blocks(source, channel, MAX_BUFFERED_BYTES)
        return _join_blocks(blocks)


def iterate_recording_blocks(path: Path, channel: int | None = None) -> Iterator[np.ndarray]:
    """Yield the samples of `read_recording` in blocks, with any DC offset, in constant memory."""
    with _name_file_in_errors(path):
        source = _open_file(path, MAX_RECORDING_SECONDS)
        yield from _iterate_mono_blocks(source, channel, max_buffered_bytes=0)


def prepare_samples(
    samples: np.ndarray, sample_rate: float, channel: int | None = None
) -> np.ndarray:
    """Convert an array as `read_recording` converts a file.

    `samples` is (samples,) or (samples, channels), and holds floats or PCM integers.
    """
    channels = validate_sample_array(samples)
    full_scale = 1 if samples.dtype.kind == "f" else infer_full_scale(samples)

    def iterate_chunks() -> Iterator[Chunk]:
        for start in range(0, len(channels), CHUNK_SIZE):
            block = channels[start : start + CHUNK_SIZE] / full_scale
            yield Chunk(block.astype(np.float32, order="C"), sample_rate)

    blocks = _iterate_mono_blocks(
        lambda: validate_chunks(iterate_chunks(), MAX_RECORDING_SECONDS),
        channel,
        MAX_BUFFERED_BYTES,
    )
    return _join_blocks(blocks)


def validate_sample_array(samples: np.ndarray) -> np.ndarray:
    """Check the dtype and shape of `samples`, and return a (samples, channels) view of it."""
    if samples.dtype.kind not in "fiu":
        raise InputError(f"expected floats or PCM integers, not {samples.dtype}")
    channels = samples[:, None] if samples.ndim == 1 else samples
    if channels.ndim != 2 or not 1 <= channels.shape[1] <= MAX_CHANNEL_COUNT:
        raise InputError(f"expected (samples,) or (samples, channels), not {samples.shape}")
    return channels


def encode_wav(
    samples: np.ndarray, sample_rate: int = SAMPLE_RATE, subtype: str = "PCM_24"
) -> bytes:
    """Return a WAV file. The default of 24 bits preserves the detail of a quiet signal."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, subtype, format="WAV")
    return buffer.getvalue()


def infer_full_scale(samples: np.ndarray) -> float:
    """Return the full scale of the smallest PCM depth that holds the integer `samples`."""
    peak = max(int(samples.max(initial=0)), -int(samples.min(initial=0)))
    if samples.dtype.kind == "u":
        peak //= 2
    full_scales = [2 ** (depth - 1) for depth in PCM_BIT_DEPTHS[samples.itemsize]]
    return float(next(full_scale for full_scale in full_scales if peak <= full_scale))


@contextmanager
def _name_file_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # an error in one file must not stop a batch
        raise InputError(f"{path}: {describe_exception(error)}") from error


def _open_file(path: Path, max_seconds: float, logs_damage: bool = True) -> ChunkSource:
    """Return a function that decodes `path` on each call. The first logs any damage."""
    from learner.audio.io.decoding import FileDecoder  # PyAV is slow to import

    call_counter = itertools.count()

    def iterate_chunks() -> Iterator[Chunk]:
        decoder = FileDecoder(path, max_seconds)
        yield from validate_chunks(decoder.iterate_chunks(), max_seconds)
        if logs_damage and next(call_counter) == 0 and (damage := decoder.describe_damage()):
            logger.warning("%s: %s", path, damage)

    return iterate_chunks


def _iterate_mono_blocks(
    source: ChunkSource, channel: int | None, max_buffered_bytes: int
) -> Iterator[np.ndarray]:
    """Yield (samples,) blocks at 16 kHz of `channel`, or by default of the one with the speech."""
    remaining_chunks = iter(source())
    first_chunk = next(remaining_chunks)
    chunks: Iterable[Chunk] = itertools.chain([first_chunk], remaining_chunks)
    channel_count = first_chunk.samples.shape[1]
    if channel is not None and not 1 <= channel <= channel_count:
        raise InputError(f"there is no channel {channel}: it has {channel_count} channel(s)")
    index = 0 if channel is None else channel - 1

    if channel is None and channel_count > 1:
        analyzer = ChannelAnalyzer(channel_count)
        buffered_blocks, total_bytes = [], 0
        for block in resample_chunks(analyzer.count_clipped_samples(chunks)):
            analyzer.add_block(block)
            buffered_blocks.append(block)
            total_bytes += block.nbytes
            if total_bytes > max_buffered_bytes:
                buffered_blocks.clear()
        index = analyzer.select_channel()
        if total_bytes <= max_buffered_bytes:
            yield from (block[:, index] for block in buffered_blocks)
            return
        chunks = source()

    mono_chunks = (chunk._replace(samples=chunk.samples[:, index : index + 1]) for chunk in chunks)
    for block in resample_chunks(mono_chunks):
        yield np.ascontiguousarray(block[:, 0])  # a view would keep the other channels in memory


def _join_blocks(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the concatenated blocks without their DC offset."""
    samples = np.concatenate(list(blocks))
    if not len(samples):
        raise InputError("it contains no audio samples")
    samples -= compute_dc_offset(samples)
    return samples
