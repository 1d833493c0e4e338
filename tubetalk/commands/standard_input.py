"""`tubetalk invert -`: audio from standard input."""

from __future__ import annotations

import contextlib
import dataclasses
import queue
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

import tubetalk
from trm.errors import InputError

if TYPE_CHECKING:
    import soundfile

    from tubetalk.commands.invert import InvertOptions

STANDARD_STREAM = Path("-")
SPOOL_FILE_NAME = "stdin.wav"  # names the outputs; the decoder detects the format from the content
STREAMING_OPTION_NAMES = ("audio", "out", "model", "channel")
BLOCK_SECONDS = 0.005
MAX_QUEUED_BLOCK_COUNT = 1000


def invert_standard_input(
    options: InvertOptions, invert_files: Callable[[InvertOptions], None]
) -> None:
    """Stream a table to standard output or, with `out`, pass the whole input to `invert_files`."""
    if options.audio != (STANDARD_STREAM,):
        if STANDARD_STREAM in options.audio:
            raise InputError("standard input (-) cannot be combined with other recordings")
        raise InputError("name an output directory with `out`")
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("standard input is a terminal: pipe audio into it, such as a WAV file")
    if options.out == STANDARD_STREAM:
        output = sys.stdout.buffer
        with contextlib.redirect_stdout(sys.stderr):  # no message may enter the table
            _stream_table(options, output)
        return
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, SPOOL_FILE_NAME)
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        invert_files(dataclasses.replace(options, audio=(path,)))


def _stream_table(options: InvertOptions, output: BinaryIO) -> None:
    import soundfile

    from tubetalk.formats.tables import encode_csv
    from tubetalk.streaming import Frames

    for field in dataclasses.fields(options):
        is_default = getattr(options, field.name) == field.default
        if not is_default and field.name not in STREAMING_OPTION_NAMES:
            raise InputError(f"`{field.name}` needs the whole recording: pass `out` as well")
    model = tubetalk.load(options.model)

    def write_rows(frames: Frames) -> None:
        if len(frames):
            table = encode_csv(frames.get_table())
            output.write(table if frames.times[0] == 0 else table.partition(b"\n")[2])
            output.flush()

    try:
        file = soundfile.SoundFile(sys.stdin.fileno(), closefd=False)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"standard input cannot be decoded as it arrives ({error.error_string}): "
            "pipe WAV, AIFF, AU or Ogg, or pass `out` to read any format whole"
        ) from None
    stream = model.stream(file.samplerate, options.channel)
    for samples in _read_available_samples(file):
        write_rows(stream.push(samples))
    if not len(last_frames := stream.flush()):
        raise InputError("standard input contains no audio samples")
    write_rows(last_frames)


def _read_available_samples(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """Yield (samples, channels) chunks, each with all that has arrived since the last one.

    libsndfile decodes here, because FFmpeg reads 2 seconds of a WAV stream before it returns any.
    A thread reads ahead, so that a fast producer's audio is inverted in large chunks.
    """
    blocks: queue.Queue[np.ndarray | Exception | None] = queue.Queue(MAX_QUEUED_BLOCK_COUNT)

    def read_blocks() -> None:
        block_length = round(BLOCK_SECONDS * file.samplerate)
        try:
            while len(block := file.read(block_length, "float32", always_2d=True)):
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
