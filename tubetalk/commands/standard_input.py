"""`tubetalk invert -`: audio from standard input."""

import contextlib
import queue
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from learner.audio.io.pcm import iterate_stream_blocks
from trm.errors import InputError
from tubetalk.formats.tables import encode_csv
from tubetalk.model import Model
from tubetalk.shipped import find_model_path
from tubetalk.streaming import Frames

SPOOL_FILE_NAME = "stdin.wav"  # names the outputs; the decoder detects the format from the content
BLOCK_SECONDS = 0.005
MAX_QUEUED_BLOCK_COUNT = 1000


@contextlib.contextmanager
def spool_standard_input() -> Iterator[Path]:
    """Yield a temporary file with all of standard input."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, SPOOL_FILE_NAME)
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


def stream_table(model_path: Path | None, channel: int | None) -> None:
    """Write each row of the table to standard output as soon as its audio has arrived."""
    output = sys.stdout.buffer
    with contextlib.redirect_stdout(sys.stderr):  # no message may enter the table
        for frames in _iterate_frames(Model(find_model_path(model_path)), channel):
            if len(frames):
                table = encode_csv(frames.get_table())
                output.write(table if frames.times[0] == 0 else table.partition(b"\n")[2])
                output.flush()


def _iterate_frames(model: Model, channel: int | None) -> Iterator[Frames]:
    try:
        file = soundfile.SoundFile(sys.stdin.fileno(), closefd=False)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"standard input cannot be decoded as it arrives ({error.error_string}): "
            "pipe WAV, AIFF, AU or Ogg, or pass `out` to read any format whole"
        ) from None
    stream = model.stream(file.samplerate, channel)
    for samples in _read_available_samples(file):
        yield stream.push(samples)
    if not len(last_frames := stream.flush()):
        raise InputError("standard input contains no audio samples")
    yield last_frames


def _read_available_samples(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """Yield (samples, channels) chunks, each with all that has arrived since the last one.

    libsndfile decodes here, because FFmpeg reads 2 seconds of a WAV stream before it returns any.
    A thread reads ahead, so that a fast producer's audio is inverted in large chunks.
    """
    blocks: queue.Queue[np.ndarray | Exception | None] = queue.Queue(MAX_QUEUED_BLOCK_COUNT)

    def read_blocks() -> None:
        block_length = round(BLOCK_SECONDS * file.samplerate)
        try:
            for block in iterate_stream_blocks(file, block_length):
                blocks.put(block)
            blocks.put(None)
        except Exception as error:
            blocks.put(error)

    threading.Thread(target=read_blocks, daemon=True).start()
    while True:
        items = [blocks.get() for _ in range(max(blocks.qsize(), 1))]
        if arrays := [item for item in items if isinstance(item, np.ndarray)]:
            yield np.concatenate(arrays)
        if isinstance(items[-1], Exception):
            raise InputError(f"standard input cannot be decoded ({items[-1]})")
        if items[-1] is None:
            return
