"""Parsing label files with one interval on each line: `.phn`, `.wrd`, `.lab` and `phones.tsv`."""

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from learner.audio.mel import SAMPLE_RATE
from learner.labels.alphabet_detection import (
    detect_alphabet,
)
from learner.labels.clip_index import ClipIndex
from learner.labels.intervals import (
    Interval,
    assign_alphabet,
)
from learner.storage.delimited import read_rows
from trm.errors import InputError
from trm.file_format import read_text

PHONE_TABLE_COLUMNS = ("clip", "start", "end", "phone")
HTK_SECONDS_PER_UNIT = 1e-7
MIN_HTK_END_TIME = 100_000  # 10 ms in HTK's unit, and over a day in seconds

_TIME = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_TIMED_LINE = re.compile(rf"\s*{_TIME}\s+{_TIME}\s+[^\s\d]\S*(\s+{_TIME}(\s.*)?)?\s*")
_HTS_CONTEXT_LABEL = re.compile(r"[^-]+-([^+]+)\+.+")

Row = tuple[float, float, str]


def has_timed_labels(text: str) -> bool:
    """Return whether the `text` of a `.lab` file is timed labels, rather than a transcript."""
    lines = [line for line in text.splitlines() if line.strip()]
    return any(line.strip() == "#" or _TIMED_LINE.fullmatch(line) for line in lines)


def _parse_row(path: Path, line_number: int, cells: Sequence[str]) -> Row:
    """Parse a start, an end and a label. Further cells, such as HTK's scores, are ignored."""
    start_text, end_text, label = [*cells, "", ""][:3]
    try:
        start, end = (float(text.replace(",", ".")) for text in (start_text, end_text))
    except ValueError:
        start = end = math.nan
    if not -math.inf < start <= end < math.inf:
        raise InputError(
            f"{path}, line {line_number}: {start_text!r:.40} to {end_text!r:.40} "
            "is not a time interval"
        )
    return start, end, label.strip()


def _split_lines(text: str) -> list[tuple[int, list[str]]]:
    """Return the number and the whitespace-separated cells of each line that is not blank."""
    numbered_lines = enumerate(text.splitlines(), 1)
    return [(number, line.split()) for number, line in numbered_lines if line.strip()]


def _scale_rows(rows: Sequence[Row], seconds_per_unit: float) -> list[Interval]:
    return assign_alphabet(
        [(start * seconds_per_unit, end * seconds_per_unit, label) for start, end, label in rows]
    )


def read_timit(path: Path) -> list[Interval]:
    rows = [_parse_row(path, number, cells) for number, cells in _split_lines(read_text(path))]
    return _scale_rows(sorted(rows), 1 / SAMPLE_RATE)


def _read_lab(path: Path) -> list[Interval]:
    """Read ESPS labels, or lines of `start end label` in seconds or in HTK's unit."""
    text = read_text(path)
    if not has_timed_labels(text):
        return []
    lines = _split_lines(text)
    body = list(itertools.dropwhile(lambda line: line[1] != ["#"], lines))[1:]
    if body:  # ESPS: a header that ends in "#", then lines of `end color label`
        starts = ["0", *(cells[0] for _, cells in body)]
        lines = [
            (number, [start, cells[0], *cells[2:]]) for start, (number, cells) in zip(starts, body)
        ]
    rows = []
    for number, cells in lines:
        start, end, label = _parse_row(path, number, cells)
        match = _HTS_CONTEXT_LABEL.fullmatch(label)
        rows.append((start, end, match[1] if match else label))
    is_htk = max(end for _, end, _ in rows) >= MIN_HTK_END_TIME
    return _scale_rows(sorted(rows), HTK_SECONDS_PER_UNIT if is_htk else 1)


PHONE_READERS = {".phn": read_timit, ".lab": _read_lab}


def select_table_rows(path: Path, recording: Path) -> list[Interval]:
    index, intervals_by_clip = _read_phone_table(path, path.stat().st_mtime_ns, path.stat().st_size)
    clip_id = index.find_clip_id(recording)
    return [] if clip_id is None else intervals_by_clip[clip_id]


@functools.lru_cache(16)
def _read_phone_table(
    path: Path, _modification_time: int, _size: int
) -> tuple[ClipIndex, dict[str, list[Interval]]]:
    rows_by_clip = defaultdict(list)
    for line_number, (clip_id, *cells) in read_rows(path, PHONE_TABLE_COLUMNS):
        row = _parse_row(path, line_number, cells)
        if not clip_id:
            raise InputError(f"{path}, line {line_number}: the cell in the column clip is empty")
        rows_by_clip[clip_id].append(row)
    # One alphabet for the whole table: a short clip alone may fit several.
    alphabet = detect_alphabet(label for rows in rows_by_clip.values() for *_, label in rows)
    intervals_by_clip = {
        clip_id: [Interval(*row, alphabet) for row in sorted(set(rows))]
        for clip_id, rows in rows_by_clip.items()
    }
    return ClipIndex(path, intervals_by_clip), intervals_by_clip
