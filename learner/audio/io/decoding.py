"""Decoding a media file into chunks of float32 samples, with all channels at their own rate."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import soundfile
from av.container import InputContainer

from learner.audio.io.pcm import iterate_padded_chunks
from learner.audio.io.resampling import CHUNK_SIZE, Chunk, check_duration
from learner.audio.io.timeline import (
    TOLERANCE_SECONDS,
    Shift,
    follow_timestamps,
    has_lost_first_ogg_page,
    retime_ogg_packets,
)
from learner.audio.io.wav_header import inspect_wav_header
from trm.errors import InputError

# FFmpeg options that keep a playlist with an audio suffix from opening other files or URLs.
SELF_CONTAINED_OPTIONS = {"protocol_whitelist": "none"}
# Demuxers of containers that store timestamps. The others only count the packets that they read.
TIMESTAMPED_FORMATS = {"asf", "flac", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf", "ogg"}
MAX_DEMUX_RETRIES = 8  # consecutive
MIN_TRUNCATION_SECONDS = 0.25  # a declared duration may include the encoder's padding
TAG_MARKERS = (b"ID3", b"APETAGEX", b"LYRICSBEGIN")


class FileDecoder:
    """Decodes a file's first audio track that has a decoder."""

    def __init__(self, path: Path, max_seconds: float) -> None:
        self.path = path
        self.max_seconds = max_seconds
        self.seconds = 0.0  # decoded so far
        self.is_truncated = False
        self.gaps: list[tuple[float, float]] = []  # start and duration, in seconds

    def iterate_chunks(self) -> Iterator[Chunk]:
        """Yield the track's samples, with silence wherever the file's clock has no audio."""
        try:
            with self.path.open("rb") as file:
                for chunk in self._decode_file(file):
                    self.seconds += len(chunk.samples) / chunk.sample_rate
                    yield chunk
        except av.FFmpegError as error:
            raise InputError(f"cannot be decoded as audio ({error.strerror})") from None
        except soundfile.LibsndfileError as error:
            raise InputError(f"cannot be decoded as audio ({error.error_string})") from None

    def describe_damage(self) -> str:
        """Return what the decoded file lacked, or an empty string."""
        problems = []
        if self.gaps:
            start_seconds = self.gaps[0][0]
            total_seconds = sum(seconds for _, seconds in self.gaps)
            problems.append(
                f"has no audio for {total_seconds:.2f} s, first at {start_seconds:.2f} s, "
                "which is read as silence"
            )
        if self.is_truncated:
            problems.append(f"is truncated at {self.seconds:.2f} s")
        return ", and ".join(problems)

    def _decode_file(self, file: BinaryIO) -> Iterator[Chunk]:
        header = inspect_wav_header(file)
        self.is_truncated = header.is_truncated
        if header.undeclared_bytes and header.magic != b"RIFF":
            raise InputError(
                f"its header declares {header.declared_bytes} bytes of samples, but it holds "
                f"{header.declared_bytes + header.undeclared_bytes}: export it again"
            )
        if header.is_padded:  # FFmpeg reads every such file as floats
            yield from iterate_padded_chunks(file, header)
            return
        if header.magic == b"RIFX":  # FFmpeg reads its big-endian samples as little-endian
            with soundfile.SoundFile(file) as sound_file:
                check_duration(sound_file.frames / sound_file.samplerate, self.max_seconds)
                for block in sound_file.blocks(CHUNK_SIZE, dtype="float32", always_2d=True):
                    yield Chunk(block, sound_file.samplerate)
            return
        options = {"ignore_length": "1"} if header.undeclared_bytes else {}
        with _open_track(file, options) as (container, stream):
            if (container.duration or 0) > self.max_seconds * av.time_base:
                self._check_packet_durations(options)
            yield from self._convert_frames(_decode_track(self.path, container, stream))
            if container.duration_estimation_method == "stream" and stream.duration:
                declared_seconds = float(stream.duration * stream.time_base)
                is_short = self.seconds < declared_seconds - MIN_TRUNCATION_SECONDS
                self.is_truncated |= is_short and container.format.name in ("flac", "mp3")

    def _check_packet_durations(self, options: dict[str, str]) -> None:
        """Refuse a long file without decoding it. Its declared duration may be only an estimate."""
        with self.path.open("rb") as file, _open_track(file, options) as (container, stream):
            seconds_per_tick = float(stream.time_base)
            durations = (packet.duration or 0 for packet in _iterate_packets(container, stream))
            for tick_count in itertools.accumulate(durations):
                check_duration(tick_count * seconds_per_tick, self.max_seconds)

    def _convert_frames(self, items: Iterable[av.AudioFrame | Shift]) -> Iterator[Chunk]:
        """Gather frames into chunks, and apply each Shift at the start of the next frame."""
        buffer, shift_seconds = _FrameBuffer(), 0.0
        for item in items:
            if isinstance(item, Shift):
                shift_seconds += item.seconds
                continue
            if shift_seconds:
                yield from buffer.flush()
                if shift_seconds > 0:
                    self.gaps.append((self.seconds, shift_seconds))
                yield from buffer.shift(round(shift_seconds * item.sample_rate), item)
                shift_seconds = 0.0
            yield from buffer.write(item)
        yield from buffer.flush()


class _FrameBuffer:
    """Collects frames, whose format may change, into chunks with the first frame's channels."""

    def __init__(self) -> None:
        self._fifo = av.AudioFifo()
        self._layout: av.AudioLayout | None = None
        self._skipped_count = 0  # samples still to drop

    def write(self, frame: av.AudioFrame) -> list[Chunk]:
        chunks = []
        frame.pts = None  # the FIFO refuses a timestamp that it does not expect
        try:
            self._fifo.write(frame)
        except ValueError:  # the format has changed
            chunks += self.flush()
            self._fifo.write(frame)
        if self._fifo.samples >= CHUNK_SIZE:
            chunks += map(self._convert_frame, self._fifo.read_many(CHUNK_SIZE))
        return chunks

    def flush(self) -> list[Chunk]:
        frame = self._fifo.read() if self._fifo.samples else None
        self._fifo = av.AudioFifo()
        return [] if frame is None else [self._convert_frame(frame)]

    def shift(self, sample_count: int, next_frame: av.AudioFrame) -> Iterator[Chunk]:
        """Yield `sample_count` samples of silence. A negative count drops the next samples."""
        self._layout = self._layout or next_frame.layout
        self._skipped_count += max(-sample_count, 0)
        for start in range(0, sample_count, CHUNK_SIZE):
            shape = min(CHUNK_SIZE, sample_count - start), self._layout.nb_channels
            yield Chunk(np.zeros(shape, np.float32), next_frame.sample_rate)

    def _convert_frame(self, frame: av.AudioFrame) -> Chunk:
        self._layout = self._layout or frame.layout
        has_same_channels = frame.layout.nb_channels == self._layout.nb_channels
        converter = av.AudioResampler("flt", None if has_same_channels else self._layout)
        (converted,) = converter.resample(frame)
        samples = converted.to_ndarray().reshape(converted.samples, -1)[self._skipped_count :]
        self._skipped_count -= converted.samples - len(samples)
        return Chunk(samples, frame.sample_rate)


@contextmanager
def _open_track(
    file: BinaryIO, options: dict[str, str]
) -> Iterator[tuple[InputContainer, av.AudioStream]]:
    with av.open(file, "r", container_options=SELF_CONTAINED_OPTIONS | options) as container:
        if not container.streams.audio:
            raise InputError(f"it has no audio track among its {len(container.streams)} track(s)")
        streams = [stream for stream in container.streams.audio if stream.cctx is not None]
        if not streams:
            raise InputError("FFmpeg has no decoder for its audio: convert it to WAV or FLAC")
        yield container, streams[0]


def _decode_track(
    path: Path, container: InputContainer, stream: av.AudioStream
) -> Iterator[av.AudioFrame | Shift]:
    """Yield the track's frames on a clock whose origin is the start of the earliest track."""
    format_name = container.format.name.partition(",")[0]
    start_seconds = float((stream.start_time or 0) * stream.time_base)
    offset_seconds = start_seconds - (container.start_time or 0) / av.time_base
    packets = _iterate_packets(container, stream)
    if format_name == "ogg":
        packets = retime_ogg_packets(packets, stream)
    items = _decode_packets(packets)
    if (first_item := next(items, None)) is None:
        return
    if format_name == "ogg" and isinstance(first_item, av.AudioFrame):
        if has_lost_first_ogg_page(path, first_item):
            offset_seconds = first_item.time or 0
    if offset_seconds > TOLERANCE_SECONDS:
        yield Shift(offset_seconds)
    items = itertools.chain([first_item], items)
    yield from follow_timestamps(items) if format_name in TIMESTAMPED_FORMATS else items


def _iterate_packets(
    container: InputContainer, stream: av.AudioStream
) -> Iterator[av.Packet[av.AudioStream]]:
    """Yield the track's packets, and skip data that the demuxer cannot parse."""
    error_count = 0
    while error_count < MAX_DEMUX_RETRIES:
        try:
            for packet in container.demux(stream):
                error_count = 0
                yield packet
            return
        except av.InvalidDataError:
            error_count += 1


def _decode_packets(
    packets: Iterable[av.Packet[av.AudioStream]],
) -> Iterator[av.AudioFrame | Shift]:
    """Yield the packets' frames, and a Shift that estimates what undecodable packets held."""
    decoded_count = decoded_bytes = failed_count = 0
    failed_packets: list[av.Packet[av.AudioStream]] = []  # since the last decoded one
    for packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            failed_packets.append(packet)
            failed_count += 1
            continue
        decoded_count += 1
        decoded_bytes += packet.size
        if failed_packets and frames:
            lost_count = _count_lost_packets(failed_packets, packet, decoded_bytes / decoded_count)
            yield Shift(lost_count * sum(frame.samples / frame.sample_rate for frame in frames))
            failed_packets = []
        yield from frames
    if failed_count - len(failed_packets) > decoded_count or decoded_bytes == 0 < failed_count:
        raise InputError(
            "cannot be decoded as audio "
            f"({failed_count} of its {failed_count + decoded_count} packets are invalid)"
        )


def _count_lost_packets(
    failed_packets: list[av.Packet[av.AudioStream]],
    next_packet: av.Packet[av.AudioStream],
    mean_packet_bytes: float,
) -> int:
    """Estimate how many packets were lost. In MP3 and ADTS, damage merges or hides some."""
    first_packet = failed_packets[0]
    is_raw = next_packet.stream and next_packet.stream.container.format.name in ("mp3", "aac")
    has_tag = any(marker in bytes(packet) for packet in failed_packets for marker in TAG_MARKERS)
    if has_tag or not is_raw or first_packet.pos is None or next_packet.pos is None:
        return len(failed_packets)
    return round((next_packet.pos - first_packet.pos) / mean_packet_bytes)
