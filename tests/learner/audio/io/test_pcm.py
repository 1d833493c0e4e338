import io
import os
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from learner.audio.io.codec import read_recording
from learner.audio.io.pcm import iterate_stream_blocks

INTEGERS = np.round(2**22 * np.sin(np.arange(8000) * 2 * np.pi / 80)).astype("<i4")
SAMPLES = INTEGERS / 2**23
WORDS_BY_LAYOUT = {
    "sign extended": INTEGERS,
    "zero padded": INTEGERS & 0xFFFFFF,
    "high bytes": INTEGERS << 8,
    "float": INTEGERS.astype("<f4"),
}


def encode_padded_wav(words, channel_count, declared_bytes=None):
    """Return a file with the header of `arecord -f S24_LE`."""
    content = words.repeat(channel_count).tobytes()
    frame_bytes = 4 * channel_count
    fields = 16, 1, channel_count, 16000, 16000 * frame_bytes, frame_bytes, 24
    size = len(content) if declared_bytes is None else declared_bytes
    header = struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVEfmt ", *fields, b"data", size
    )
    return header + content


def encode_audio(file_format="WAV", subtype="PCM_16", endian="FILE"):
    buffer = io.BytesIO()
    soundfile.write(
        buffer, np.column_stack([SAMPLES, -SAMPLES]), 16000, subtype, endian, file_format
    )
    return buffer.getvalue()


def read_pipe(content):
    read_descriptor, write_descriptor = os.pipe()

    def write_content():
        with open(write_descriptor, "wb") as pipe:
            pipe.write(content)

    with ThreadPoolExecutor() as executor:
        executor.submit(write_content)
        with soundfile.SoundFile(read_descriptor) as file:
            return np.concatenate(list(iterate_stream_blocks(file, 80)))


@pytest.mark.parametrize("layout", WORDS_BY_LAYOUT)
@pytest.mark.parametrize(("channel_count", "declared_bytes"), [(1, None), (2, 800), (2, 2**31)])
def test_24_bits_in_4_bytes_are_decoded(tmp_path, layout, channel_count, declared_bytes):
    content = encode_padded_wav(WORDS_BY_LAYOUT[layout], channel_count, declared_bytes)
    (tmp_path / "a.wav").write_bytes(content)
    np.testing.assert_allclose(read_recording(tmp_path / "a.wav"), SAMPLES, atol=1e-6)


@pytest.mark.parametrize("layout", ["sign extended", "zero padded"])
@pytest.mark.parametrize("declared_bytes", [None, 800, 2**31])
def test_24_bits_in_4_bytes_are_streamed(layout, declared_bytes):
    samples = read_pipe(encode_padded_wav(WORDS_BY_LAYOUT[layout], 2, declared_bytes))
    np.testing.assert_allclose(samples[:, 1], SAMPLES, atol=1e-6)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW"])
@pytest.mark.parametrize("declared_bytes", [0, 1001, 2**32 - 1])
def test_stream_with_a_stale_header_loses_nothing(subtype, declared_bytes):
    content = encode_audio(subtype=subtype)
    expected, _ = soundfile.read(io.BytesIO(content), dtype="float32")
    start = content.index(b"data") + 4
    stale_content = content[:start] + struct.pack("<I", declared_bytes) + content[start + 4 :]
    np.testing.assert_array_equal(read_pipe(stale_content), expected)


@pytest.mark.parametrize(
    "arguments",
    [("WAV", "PCM_24", "BIG"), ("WAVEX",), ("AIFF",), ("AIFF", "PCM_16", "LITTLE"), ("AU",)],
    ids=str,
)
def test_other_containers_are_streamed(arguments):
    np.testing.assert_allclose(read_pipe(encode_audio(*arguments))[:, 0], SAMPLES, atol=1e-4)


@pytest.mark.parametrize(
    "trailer", [b"iXML" + struct.pack("<I", 900) + b"<x/>" * 225, bytes(4096)], ids=len
)
def test_metadata_after_a_stream_is_not_audio(trailer):
    assert len(read_pipe(encode_audio() + trailer)) == len(SAMPLES)


@pytest.mark.parametrize("layout", ["sign extended", "zero padded", "high bytes"])
def test_a_redirected_file_is_streamed_like_a_pipe(tmp_path, layout):
    (tmp_path / "a.wav").write_bytes(encode_padded_wav(WORDS_BY_LAYOUT[layout], 1))
    with soundfile.SoundFile(os.open(tmp_path / "a.wav", os.O_RDONLY)) as file:
        samples = np.concatenate(list(iterate_stream_blocks(file, 80)))
    np.testing.assert_allclose(samples[:, 0], SAMPLES, atol=1e-6)
