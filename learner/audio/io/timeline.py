"""Placing decoded audio frames on a container's clock."""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import av

TOLERANCE_SECONDS = 0.01  # above the rounding of timestamps, and below a lost packet
CONFIRMATION_SECONDS = 0.5  # a deviation that ends sooner is jitter, or one damaged timestamp
MAX_JITTER_SECONDS = 0.1
MAX_OVERLAP_SECONDS = 0.25  # a larger step backward is a restart of the clock, as in joined files
MAX_GAP_SECONDS = 2 * 3600  # a larger step forward is a restart too

MAX_OGG_PRE_SKIP_SECONDS = 0.1  # FFmpeg counts an Opus stream's pre-skip in its duration
OGG_SCAN_BYTES = 2**20
# A page's capture pattern, version and flags, then its granule position: its end, in samples.
_OGG_PAGE_HEADER = re.compile(rb"OggS\x00.(.{8})", re.DOTALL)


class Shift(NamedTuple):
    """A correction between two frames: silence to insert, or if negative, audio to drop."""

    seconds: float


def follow_timestamps(items: Iterable[av.AudioFrame | Shift]) -> Iterator[av.AudioFrame | Shift]:
    """Yield the frames, with a Shift wherever their timestamps and their sample count disagree.

    The first frame starts the clock. After it, timestamps supersede the shifts in `items`.
    """
    remaining_items = iter(items)
    lookahead: deque[av.AudioFrame] = deque()
    clock_seconds = None  # the expected timestamp of the next frame

    def peek_frames() -> Iterator[av.AudioFrame]:
        yield from tuple(lookahead)
        for item in remaining_items:
            if not isinstance(item, Shift):
                lookahead.append(item)
                yield item

    while (item := lookahead.popleft() if lookahead else next(remaining_items, None)) is not None:
        if isinstance(item, Shift):
            if clock_seconds is None:
                yield item
            continue
        timestamp = item.time
        if clock_seconds is None:
            clock_seconds = timestamp or 0.0
        if timestamp is not None and abs(timestamp - clock_seconds) > TOLERANCE_SECONDS:
            deviation = _measure_deviation(itertools.chain([item], peek_frames()), clock_seconds)
            clock_seconds += deviation
            if deviation and -MAX_OVERLAP_SECONDS <= deviation <= MAX_GAP_SECONDS:
                yield Shift(deviation)
        clock_seconds += item.samples / item.sample_rate
        yield item


def _measure_deviation(frames: Iterable[av.AudioFrame], clock_seconds: float) -> float:
    """Return the smallest offset of the next timestamps from the clock, or 0 if it is transient."""
    deviations: list[float] = []
    elapsed_seconds = 0.0
    for frame in frames:
        if frame.time is not None:
            deviation = frame.time - clock_seconds - elapsed_seconds
            deviations.append(deviation)
            if abs(deviation) <= TOLERANCE_SECONDS or deviation * deviations[0] < 0:
                return 0
        elapsed_seconds += frame.samples / frame.sample_rate
        if elapsed_seconds >= CONFIRMATION_SECONDS and len(deviations) > 1:
            return min(deviations, key=abs)
    # The file ends before the deviation is confirmed.
    deviation = min(deviations, key=abs)
    return deviation if len(deviations) > 1 and abs(deviation) > MAX_JITTER_SECONDS else 0


def retime_ogg_packets(
    packets: Iterable[av.Packet[av.AudioStream]], stream: av.AudioStream
) -> Iterator[av.Packet[av.AudioStream]]:
    """Time each page's packets backward from the page's end, which is all that Ogg stores.

    FFmpeg times them forward from the previous page, and so notices a lost page one page late.
    """
    ticks_per_second = float(1 / stream.time_base)
    page: list[av.Packet[av.AudioStream]] = []
    for packet in packets:
        if page and packet.pos != page[0].pos:
            end, min_gap_seconds = packet.pts, TOLERANCE_SECONDS
            if packet.size == 0:  # the end of the stream
                end = (stream.start_time or 0) + (stream.duration or 0)
                min_gap_seconds = MAX_OGG_PRE_SKIP_SECONDS
            _delay_page(page, end, min_gap_seconds * ticks_per_second)
            yield from page
            page = []
        page.append(packet)
    yield from page


def _delay_page(page: list[av.Packet[av.AudioStream]], end: int | None, min_delay: float) -> None:
    """Move the packets so that they end at `end`, if that is over `min_delay` ticks later."""
    last_packet = page[-1]
    if end is None or last_packet.pts is None or not last_packet.duration:
        return
    delay = end - last_packet.pts - last_packet.duration
    if delay > min_delay:
        for packet in page:
            if packet.pts is not None:
                packet.pts = packet.dts = packet.pts + delay


def has_lost_first_ogg_page(path: Path, first_frame: av.AudioFrame) -> bool:
    """Return whether a page ends before the first decoded frame, which means that it was dropped.

    Otherwise a late start only means that the file is an excerpt of a longer stream.
    """
    if first_frame.pts is None or (first_frame.time or 0) <= MAX_OGG_PRE_SKIP_SECONDS:
        return False
    with path.open("rb") as file:
        headers = _OGG_PAGE_HEADER.findall(file.read(OGG_SCAN_BYTES))
    page_ends = (int.from_bytes(header, "little", signed=True) for header in headers)
    latest_end = first_frame.pts + TOLERANCE_SECONDS / float(first_frame.time_base)
    return any(0 < end <= latest_end for end in page_ends)
