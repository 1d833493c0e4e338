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
OPUS_BIT_RATE = 28000
OPUS_COMPLEXITY = 0  # of 10; the fastest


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


def encode_audio(samples: np.ndarray, is_lossless: bool) -> str:
    """Return 16 kHz samples as 16-bit FLAC or as Ogg Opus."""
    buffer = io.BytesIO()
    if is_lossless:
        soundfile.write(buffer, samples, SAMPLE_RATE, "PCM_16", format="FLAC")
        return _encode_base64(buffer.getvalue())

    import av

    with av.open(buffer, "w", "ogg") as container:
        # A variable bit rate would leave the page's size without an upper bound.
        options = {"compression_level": str(OPUS_COMPLEXITY), "vbr": "constrained"}
        stream = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono")
        stream.cctx.bit_rate = OPUS_BIT_RATE
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate = SAMPLE_RATE
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return _encode_base64(buffer.getvalue())


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
