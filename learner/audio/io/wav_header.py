"""Checking the header of a WAV or AIFF file against the file's size."""

import io
import re
from typing import BinaryIO, Literal, NamedTuple

from trm.errors import InputError

FORM_HEADER_BYTES = 12
CHUNK_HEADER_BYTES = 8
BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {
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
_CHUNK_ID = re.compile(rb"[A-Za-z_][\w .-]{3}")
_TAG_PREFIXES = (b"ID3", b"TAG", b"APETAGEX", b"LIST", b"id3 ")


class WavHeader(NamedTuple):
    magic: bytes = b""
    """The file's first four bytes, or none if it is neither WAV nor AIFF."""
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
    end = FORM_HEADER_BYTES
    for _ in range(MAX_CHUNK_COUNT):
        file.seek(end + end % 2)  # chunks start at even offsets
        chunk_header = file.read(CHUNK_HEADER_BYTES)
        chunk_size = int.from_bytes(chunk_header[4:], BYTE_ORDERS[magic])
        end = file.tell() + chunk_size
        if chunk_header[:4] in SAMPLE_CHUNK_IDS:
            break
    else:
        return WavHeader(magic)
    if end > file_size:
        return WavHeader(magic, chunk_size, is_truncated=chunk_size < MIN_UNKNOWN_SIZE)
    file.seek(end)
    trailer = file.read(INSPECTED_TRAILER_BYTES)
    if trailer.startswith(magic):
        raise InputError(
            f"it is several files joined end to end, with a second header at byte {end}: "
            "split it, or join their audio"
        )
    # Some writers omit the byte that pads a chunk to an even size.
    is_metadata = any(
        _starts_with_metadata(trailer[offset:], file_size - end, BYTE_ORDERS[magic])
        for offset in {0, end % 2}
    )
    has_samples = len(trailer.strip(b"\0")) >= MIN_UNDECLARED_BYTES
    return WavHeader(magic, chunk_size, file_size - end if has_samples and not is_metadata else 0)


def _starts_with_metadata(
    trailer: bytes, remaining_bytes: int, byte_order: Literal["little", "big"]
) -> bool:
    chunk_size = int.from_bytes(trailer[4:CHUNK_HEADER_BYTES], byte_order)
    is_chunk = _CHUNK_ID.match(trailer) is not None and chunk_size <= remaining_bytes
    return is_chunk or trailer.startswith(_TAG_PREFIXES)
