"""Compact encodings of a page's arrays, images and audio, which assets/decoding.js reads."""

import base64
import io
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import soundfile
from PIL import Image

from learner.audio.mel import SAMPLE_RATE

# Added to each difference, so that the high byte of a small negative one is 0 too.
DELTA_OFFSET = 128
MISSING_VALUE = np.iinfo(np.int16).min
TILE_FRAME_COUNT = 4096  # a texture width that every phone supports
MAX_LOSSLESS_SECONDS = 60
JPEG_QUALITY = 75
MP3_BIT_RATE = 32000  # constant, which bounds the page's size
MP3_COMPRESSION_LEVEL = 7  # from 0, the slowest, to 9
# MP3 delays the samples, and browsers differ in how much of that delay they remove. So a pulse
# precedes the audio, and the page measures the delay from it. Counts are in samples.
MAX_MP3_DELAY = 4000
SYNC_PULSE = 0.9 * np.hanning(9)


def encode_columns(values: np.ndarray, steps: float | Sequence[float]) -> dict[str, Any]:
    """Quantize (rows, columns) `values` to int16 multiples of `steps`, and compress them.

    The content is the differences along each column: all low bytes, and then all high bytes.
    """
    column_steps = np.broadcast_to(steps, values.shape[1])
    quantized = np.clip(np.round(values / column_steps), MISSING_VALUE + 1, -MISSING_VALUE - 1)
    integers = np.nan_to_num(quantized, nan=MISSING_VALUE).astype(np.int32)
    deltas = (np.diff(integers, axis=0, prepend=0) + DELTA_OFFSET).T.astype("<u2", order="C")
    byte_planes = deltas.view(np.uint8).reshape(-1, 2).T
    return {
        "content": _encode_base64(zlib.compress(byte_planes.tobytes())),
        "row_count": len(values),
        "steps": column_steps.tolist(),
    }


def encode_spectrogram(spectrogram: np.ndarray, is_lossless: bool) -> list[str]:
    """Return (frames, bins) values from 0 (white) to 1 (black) as PNG or JPEG tiles."""
    pixels = np.round(255 * (1 - spectrogram.T[::-1])).astype(np.uint8)
    tiles = []
    for start in range(0, len(spectrogram), TILE_FRAME_COUNT):
        buffer = io.BytesIO()
        image = Image.fromarray(pixels[:, start : start + TILE_FRAME_COUNT])
        image.save(buffer, "PNG" if is_lossless else "JPEG", quality=JPEG_QUALITY)
        tiles.append(_encode_base64(buffer.getvalue()))
    return tiles


def encode_audio(samples: np.ndarray, is_lossless: bool) -> dict[str, Any]:
    """Return 16 kHz samples as 16-bit FLAC or as MP3, since Safari on macOS 14 cannot decode Opus.

    The MP3's audio starts `pulse_offset` samples after the maximum of its first `pulse_offset`.
    """
    buffer = io.BytesIO()
    if is_lossless:
        soundfile.write(buffer, samples, SAMPLE_RATE, "PCM_16", format="FLAC")
        return {"content": _encode_base64(buffer.getvalue())}

    import av

    pulse_offset = 2 * MAX_MP3_DELAY
    audio_start = MAX_MP3_DELAY + pulse_offset
    padded = np.pad(samples.astype(np.float32), (audio_start, MAX_MP3_DELAY))
    padded[MAX_MP3_DELAY - SYNC_PULSE.argmax() :][: len(SYNC_PULSE)] = SYNC_PULSE
    # The Xing header states the delay, which only some decoders would then remove.
    with av.open(buffer, "w", "mp3", options={"write_xing": "0"}) as container:
        options = {"compression_level": str(MP3_COMPRESSION_LEVEL)}
        stream = container.add_stream("libmp3lame", SAMPLE_RATE, options, layout="mono")
        stream.cctx.bit_rate = MP3_BIT_RATE
        frame = av.AudioFrame.from_ndarray(padded[None], "fltp", "mono")
        frame.sample_rate = SAMPLE_RATE
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return {
        "content": _encode_base64(buffer.getvalue()),
        "pulse_offset": pulse_offset,
        "sample_count": len(samples),
    }


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
