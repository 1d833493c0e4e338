"""PCM that decoding libraries misread: 24 bits in 4 bytes, and a stream with a stale header."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import soundfile

from learner.audio.io.resampling import CHUNK_SIZE, Chunk
from learner.audio.io.wav_header import (
    INSPECTED_TRAILER_BYTES,
    MIN_UNDECLARED_BYTES,
    WORD_BYTES,
    ByteOrder,
    WavHeader,
    contains_samples,
)

PADDING_BIT_COUNT = 8  # of a word with a 24-bit sample
MAX_FLOAT_SAMPLE = 2**31
STREAM_READ_BYTES = 2**12  # a read returns fewer if no more have arrived
MAX_STREAM_METADATA_BYTES = 2**24  # of a chunk after the samples
# libsndfile's uncompressed containers, and the byte order that each has by default.
STREAM_BYTE_ORDERS = {"WAV": "LITTLE", "WAVEX": "LITTLE", "AIFF": "BIG"}
SAMPLE_BYTES_BY_SUBTYPE = {
    **dict.fromkeys(("PCM_U8", "PCM_S8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}


def iterate_padded_chunks(file: BinaryIO, header: WavHeader) -> Iterator[Chunk]:
    """Decode a WAV file whose header declares 24-bit samples in 4-byte words.

    ALSA's `arecord -f S24_LE` fills the low 3 bytes, the WAV specification the high 3 bytes, and
    Cool Edit writes floats with a full scale of 2**23. Only the samples tell which it is.
    """
    frame_bytes = WORD_BYTES * header.channel_count

    def iterate_words() -> Iterator[np.ndarray]:
        file.seek(header.sample_offset)
        remaining_bytes = header.declared_bytes + header.undeclared_bytes
        while content := file.read(min(remaining_bytes, CHUNK_SIZE * frame_bytes)):
            remaining_bytes -= len(content)
            word_count = len(content) // frame_bytes * header.channel_count
            yield np.frombuffer(content, "<i4", word_count).reshape(-1, header.channel_count)

    is_low = all(_has_padding_in_high_byte(words) for words in iterate_words())
    is_float = not is_low and all(_has_float_samples(words) for words in iterate_words())
    for words in iterate_words():
        if is_float:
            samples = words.view("<f4") / np.float32(2**23)
        else:
            samples = _scale_words(words << PADDING_BIT_COUNT if is_low else words)
        yield Chunk(samples, header.sample_rate)


def _has_padding_in_high_byte(words: np.ndarray) -> bool:
    """Return whether each word's high byte is zero or extends the sign of its low 24 bits."""
    return bool(words.min(initial=0) >= -(2**23) and words.max(initial=0) < 2**24)


def _has_float_samples(words: np.ndarray) -> bool:
    """Return False for integers: as floats, the small negative ones are NaN or near -1e38."""
    return bool((abs(words.view("<f4")) < MAX_FLOAT_SAMPLE).all())


def _scale_words(words: np.ndarray) -> np.ndarray:
    return words.astype(np.float32) / np.float32(2**31)


def iterate_stream_blocks(file: soundfile.SoundFile, block_length: int) -> Iterator[np.ndarray]:
    """Yield (samples, channels) float32 blocks as they arrive, until the stream ends.

    `file` was opened on a file descriptor, and nothing was read from it. libsndfile would stop at
    the length that the header declares, which a recorder writes before it knows the length.
    `block_length` is the number of samples that a read of a compressed stream waits for.
    """
    if file.format not in STREAM_BYTE_ORDERS or file.subtype not in SAMPLE_BYTES_BY_SUBTYPE:
        while len(block := file.read(block_length, "float32", always_2d=True)):
            yield block
        return
    frame_bytes = SAMPLE_BYTES_BY_SUBTYPE[file.subtype] * file.channels
    declared_bytes = file.frames * frame_bytes
    # libsndfile reports the header's sizes only in its log, and may guess a subtype of 32 bits.
    padded_pattern = rf"Block Align\s*: {WORD_BYTES * file.channels}\s+Bit Width\s*: 24"
    is_padded = file.format == "WAV" and file.subtype in ("PCM_24", "PCM_32")
    is_padded &= re.search(padded_pattern, file.extra_info) is not None
    if is_padded:
        frame_bytes = WORD_BYTES * file.channels
        declared_bytes += -declared_bytes % frame_bytes  # libsndfile rounded it down
    endian = STREAM_BYTE_ORDERS[file.format] if file.endian == "FILE" else file.endian
    byte_order: ByteOrder = "big" if file.format == "AIFF" or endian == "BIG" else "little"

    pending, is_low = b"", True
    with io.FileIO(file.name, closefd=False) as stream:  # libsndfile left it at the first sample
        for content in _read_sample_bytes(stream, declared_bytes, byte_order):
            pending += content
            byte_count = len(pending) // frame_bytes * frame_bytes
            frames, pending = pending[:byte_count], pending[byte_count:]
            if frames and is_padded:
                words = np.frombuffer(frames, "<i4").reshape(-1, file.channels)
                is_low &= _has_padding_in_high_byte(words)
                yield _scale_words(words << PADDING_BIT_COUNT if is_low else words)
            elif frames:
                raw_format = (file.samplerate, file.channels, file.subtype, endian, "RAW")
                with soundfile.SoundFile(io.BytesIO(frames), "r", *raw_format) as raw_file:
                    yield raw_file.read(dtype="float32", always_2d=True)


def _read_sample_bytes(
    stream: io.FileIO, declared_bytes: int, byte_order: ByteOrder
) -> Iterator[bytes]:
    """Yield the declared bytes, and then the rest of `stream` unless it is metadata or padding."""
    remaining_bytes = declared_bytes
    while content := stream.read(min(remaining_bytes, STREAM_READ_BYTES)):
        remaining_bytes -= len(content)
        yield content
    remainder = iter(lambda: stream.read(STREAM_READ_BYTES), b"")
    trailer = b""
    for trailer in itertools.accumulate(remainder):
        is_decided = len(trailer.strip(b"\0")) >= MIN_UNDECLARED_BYTES
        if is_decided or len(trailer) >= INSPECTED_TRAILER_BYTES:
            break
    is_long_silence = len(trailer) >= INSPECTED_TRAILER_BYTES and not trailer.strip(b"\0")
    if is_long_silence or contains_samples(
        trailer, declared_bytes, MAX_STREAM_METADATA_BYTES, byte_order
    ):
        yield trailer
        yield from remainder
