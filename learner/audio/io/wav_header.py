"""Checking the header of a WAV or AIFF file against the file's size."""

import io
import re
import struct
from typing import BinaryIO, Literal, NamedTuple

from trm.errors import InputError

ByteOrder = Literal["little", "big"]

FORM_HEADER_BYTES = 12
CHUNK_HEADER_BYTES = 8
BYTE_ORDERS: dict[bytes, ByteOrder] = {
    b"RIFF": "little",
    b"RIFX": "big",
    b"FORM": "big",
}
FORM_TYPES = (b"WAVE", b"AIFF", b"AIFC")
SAMPLE_CHUNK_IDS = (b"data", b"SSND")
MAX_CHUNK_COUNT = 256  # before the samples
MIN_UNKNOWN_SIZE = 0x7FFF0000  # a writer that cannot seek declares 2 or 4 GiB
MIN_UNDECLARED_BYTES = 256  # a shorter trailer is padding or a tag
INSPECTED_TRAILER_BYTES = 2**20
PCM_FORMAT_TAG = 1
WORD_BYTES = 4
# The format tag, channel count, sample rate, bytes per second, bytes per frame and bits per sample.
_FORMAT = struct.Struct("<HHIIHH")
_CHUNK_ID = re.compile(rb"[A-Za-z_][\w .-]{3}")
_TAG_PREFIXES = (b"ID3", b"TAG", b"APETAGEX", b"LIST", b"id3 ")


class WavHeader(NamedTuple):
    magic: bytes = b""
    """The file's first four bytes, or none if it is neither WAV nor AIFF."""
    channel_count: int = 0
    sample_rate: int = 0
    is_padded: bool = False
    """Each 24-bit sample occupies 4 bytes. This and the two fields above are set only for RIFF."""
    sample_offset: int = 0
    """The position in bytes of the content of the samples' chunk."""
    declared_bytes: int = 0
    """The size of the samples' chunk according to the header."""
    undeclared_bytes: int = 0
    """The size of the samples after that chunk, as when a recorder is interrupted."""
    is_truncated: bool = False
    """The file ends before the declared samples do."""


def inspect_wav_header(file: BinaryIO) -> WavHeader:
    """Parse the header of `file`, and seek back to its start."""
    try:
        return _inspect_chunks(file)
    finally:
        file.seek(0)


def _inspect_chunks(file: BinaryIO) -> WavHeader:
    header = file.read(FORM_HEADER_BYTES)
    magic = header[:4]
    if magic not in BYTE_ORDERS or header[8:] not in FORM_TYPES:
        return WavHeader()
    file_size = file.seek(0, io.SEEK_END)
    end, parsed = FORM_HEADER_BYTES, WavHeader(magic)
    for _ in range(MAX_CHUNK_COUNT):
        file.seek(end + end % 2)  # chunks start at even offsets
        chunk_header = file.read(CHUNK_HEADER_BYTES)
        chunk_size = int.from_bytes(chunk_header[4:], BYTE_ORDERS[magic])
        end = file.tell() + chunk_size
        if chunk_header[:4] in SAMPLE_CHUNK_IDS:
            break
        if chunk_header[:4] == b"fmt " and magic == b"RIFF":
            parsed = _parse_format(file.read(_FORMAT.size).ljust(_FORMAT.size, b"\0"))
    else:
        return WavHeader(magic)
    parsed = parsed._replace(sample_offset=end - chunk_size, declared_bytes=chunk_size)
    if end > file_size:
        return parsed._replace(is_truncated=chunk_size < MIN_UNKNOWN_SIZE)
    file.seek(end)
    trailer = file.read(INSPECTED_TRAILER_BYTES)
    has_samples = contains_samples(trailer, chunk_size, file_size - end, BYTE_ORDERS[magic])
    return parsed._replace(undeclared_bytes=file_size - end if has_samples else 0)


def _parse_format(content: bytes) -> WavHeader:
    format_tag, channel_count, sample_rate, _, frame_bytes, bit_count = _FORMAT.unpack(content)
    is_padded = (format_tag, bit_count) == (PCM_FORMAT_TAG, 24)
    is_padded &= frame_bytes == WORD_BYTES * channel_count > 0
    return WavHeader(b"RIFF", channel_count, sample_rate, is_padded)


def contains_samples(
    trailer: bytes, declared_bytes: int, max_chunk_bytes: int, byte_order: ByteOrder
) -> bool:
    """Return whether the bytes after the declared samples are samples, not metadata or padding."""
    if trailer[:4] in BYTE_ORDERS and trailer[8:FORM_HEADER_BYTES] in FORM_TYPES:
        raise InputError(
            f"it is several files joined end to end, with a second {trailer[:4].decode()} header: "
            "split it, or join their audio"
        )
    # Some writers omit the byte that pads a chunk to an even size.
    is_metadata = any(
        _starts_with_metadata(trailer[offset:], max_chunk_bytes, byte_order)
        for offset in {0, declared_bytes % 2}
    )
    return not is_metadata and len(trailer.strip(b"\0")) >= MIN_UNDECLARED_BYTES


def _starts_with_metadata(trailer: bytes, max_chunk_bytes: int, byte_order: ByteOrder) -> bool:
    chunk_size = int.from_bytes(trailer[4:CHUNK_HEADER_BYTES], byte_order)
    is_chunk = _CHUNK_ID.match(trailer) is not None and chunk_size <= max_chunk_bytes
    return is_chunk or trailer.startswith(_TAG_PREFIXES)
