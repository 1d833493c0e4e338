"""Finding and reading the labels beside a recording: TextGrid, `.phn`, `.lab` and `phones.tsv`."""

import functools
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.labels.alphabets import PAUSE_LABELS, detect_alphabet
from learner.labels.clip_index import ClipIndex
from learner.labels.intervals import Interval, assign_alphabet, fill_gaps, shift_intervals
from learner.labels.textgrid import TextGrid, read_textgrid
from learner.storage.delimited import read_rows
from trm.errors import InputError
from trm.file_format import read_text
from trm.phone_features import PAUSE

RECOGNIZED_TIER = "phones-recognized"  # phones that a model estimated without a transcript
PHONE_TABLE_NAME = "phones.tsv"
PHONE_TABLE_COLUMNS = ("clip", "start", "end", "phone")
HTK_SECONDS_PER_UNIT = 1e-7
MIN_HTK_END_TIME = 100_000  # 10 ms in HTK's unit, and over a day in seconds
DURATION_TOLERANCE_SECONDS = 0.05

_PHONE_TIER_NAME = re.compile("phon|segment|^mau$", re.IGNORECASE)
_EXACT_PHONE_TIER_NAME = re.compile("phones?|mau", re.IGNORECASE)
_WORD_TIER_NAME = re.compile("words?|ort|ort-mau", re.IGNORECASE)
_SPEAKER_SEPARATOR = " - "  # the Montreal Forced Aligner names tiers "SPEAKER - phones"
_TIME = r"[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_TIMED_LINE = re.compile(rf"\s*{_TIME}\s+{_TIME}\s+[^\s\d]\S*(\s+{_TIME}(\s.*)?)?\s*")
_HTS_CONTEXT_LABEL = re.compile(r"[^-]+-([^+]+)\+.+")
_RELEASES_BY_CLOSURE = {
    "pcl": ("p",),
    "bcl": ("b",),
    "tcl": ("t", "ch"),
    "dcl": ("d", "jh"),
    "kcl": ("k",),
    "gcl": ("g",),
}

Row = tuple[float, float, str]


def find_sidecar_file(recording: Path, suffix: str) -> Path | None:
    """Return the file with the name of `recording` and `suffix`, in any usual letter case."""
    for spelling in (suffix, suffix.lower(), suffix.upper(), suffix.title()):
        path = recording.with_suffix(spelling)
        if os.path.isfile(path):
            return path
    return None


def find_tier(
    recording: Path, tier_name: str, duration_seconds: float | None = None
) -> list[Interval]:
    """Return the named interval tier of the TextGrid beside `recording`.

    The name "phones" falls back to `find_phones`, which also describes `duration_seconds`.
    """
    path = find_sidecar_file(recording, ".TextGrid")
    tiers = _read_tiers(path, recording, duration_seconds) if path else {}
    matches = [name for name in tiers if name.strip().lower() == tier_name.strip().lower()]
    if path and (tier_name in tiers or len(matches) == 1):
        intervals = tiers[tier_name if tier_name in tiers else matches[0]]
        _check_duration(path, intervals, duration_seconds)
        return intervals
    if tier_name.lower() == "phones" and (phones := find_phones(recording, duration_seconds)):
        return phones
    if path is None:
        raise InputError(
            f"{recording}: the tier {tier_name} needs the missing file {recording.stem}.TextGrid"
        )
    raise InputError(f"{path}: no interval tier is named {tier_name}; it has {', '.join(tiers)}")


def find_phones(recording: Path, duration_seconds: float | None = None) -> list[Interval] | None:
    """Return the phones of `recording` from the first label file that has any, or None.

    Given the recording's `duration_seconds`, labels that lie mostly outside it are an InputError.
    """
    for path, intervals in _iterate_phone_sources(recording, duration_seconds):
        if any(interval.label for interval in intervals):
            _check_duration(path, intervals, duration_seconds)
            return _merge_closures(intervals)
    return None


def find_words(recording: Path) -> list[Interval] | None:
    """Return the words of `recording`, without pauses, from its TextGrid or TIMIT `.wrd` file."""
    intervals = []
    if path := find_sidecar_file(recording, ".TextGrid"):
        for name, tier in _read_tiers(path, recording, None).items():
            if _WORD_TIER_NAME.fullmatch(name.rpartition(_SPEAKER_SEPARATOR)[2].strip()):
                intervals += tier
    if not intervals and (path := find_sidecar_file(recording, ".wrd")):
        intervals = _read_timit(path)
    pause_labels = PAUSE_LABELS - {"breath"}
    return sorted(word for word in intervals if word.label.lower() not in pause_labels) or None


def has_timed_labels(text: str) -> bool:
    """Return whether the `text` of a `.lab` file is timed labels, rather than a transcript."""
    lines = [line for line in text.splitlines() if line.strip()]
    return any(line.strip() == "#" or _TIMED_LINE.fullmatch(line) for line in lines)


def _iterate_phone_sources(
    recording: Path, duration_seconds: float | None
) -> Iterator[tuple[Path, list[Interval]]]:
    """Yield each label file with its phones, in order of precedence. An estimate comes last."""
    recognized_phones = []
    if textgrid_path := find_sidecar_file(recording, ".TextGrid"):
        tiers = _read_tiers(textgrid_path, recording, duration_seconds)
        recognized_phones = tiers.pop(RECOGNIZED_TIER, [])
        yield textgrid_path, _select_phones(textgrid_path, tiers)
    for suffix, read_phones in ((".phn", _read_timit), (".lab", _read_lab)):
        if path := find_sidecar_file(recording, suffix):
            yield path, read_phones(path)
    if (path := recording.with_name(PHONE_TABLE_NAME)).is_file():
        yield path, _select_table_rows(path, recording)
    if textgrid_path:
        yield textgrid_path, recognized_phones


def _check_duration(
    path: Path, intervals: Sequence[Interval], duration_seconds: float | None
) -> None:
    if duration_seconds is None:
        return
    outside_count = sum(each.start > duration_seconds or each.end < 0 for each in intervals)
    if outside_count > len(intervals) / 2:
        raise InputError(
            f"{path}: its labels run from {intervals[0].start:g} to {intervals[-1].end:g} s, but "
            f"the recording lasts {duration_seconds:g} s: check the file and its unit of time"
        )


def _read_tiers(
    path: Path, recording: Path, duration_seconds: float | None
) -> dict[str, list[Interval]]:
    """Return the tiers of the TextGrid at `path`, with times from the start of `recording`."""
    textgrid = read_textgrid(path)
    if textgrid.start == 0:
        return textgrid.tiers
    if duration_seconds is None:
        duration_seconds = len(read_recording(recording, channel=1)) / SAMPLE_RATE
    offset = _find_time_offset(path, textgrid, duration_seconds)
    return {name: shift_intervals(tier, -offset) for name, tier in textgrid.tiers.items()}


def _find_time_offset(path: Path, textgrid: TextGrid, duration_seconds: float) -> float:
    """Return the time in `textgrid` at which the recording starts."""
    # An audio file cannot store a start time, so Praat's "Extract part" keeps it only in the grid.
    excerpt_error = abs(textgrid.end - textgrid.start - duration_seconds)
    if excerpt_error <= min(DURATION_TOLERANCE_SECONDS, abs(textgrid.end - duration_seconds)):
        return textgrid.start
    if max(-textgrid.start, textgrid.end - duration_seconds) <= DURATION_TOLERANCE_SECONDS:
        return 0.0  # the grid annotates a part of the recording
    raise InputError(
        f"{path}: it runs from {textgrid.start:g} to {textgrid.end:g} s, which does not match "
        f"the recording, from 0 to {duration_seconds:g} s"
    )


def _select_phones(path: Path, tiers: dict[str, list[Interval]]) -> list[Interval]:
    names = [
        name
        for name, tier in tiers.items()
        if _PHONE_TIER_NAME.search(name) and any(interval.label for interval in tier)
    ]
    exact_names = [
        name
        for name in names
        if _EXACT_PHONE_TIER_NAME.fullmatch(name.rpartition(_SPEAKER_SEPARATOR)[2].strip())
    ]
    names = exact_names or names
    if len(names) <= 1:
        return tiers[names[0]] if names else []
    if all(_SPEAKER_SEPARATOR in name for name in names):
        return _merge_speaker_tiers([tiers[name] for name in names])
    raise InputError(
        f"{path}: more than one tier could hold the phones: {', '.join(names)}. "
        "Rename the phone tier to 'phones'"
    )


def _merge_speaker_tiers(tiers: Sequence[Sequence[Interval]]) -> list[Interval]:
    """Return one tier. Where speakers overlap, neither's phones describe the audio."""
    phones = sorted(interval for tier in tiers for interval in tier if interval.phone != PAUSE)
    overlapping: set[Interval] = set()
    latest: Interval | None = None  # of the phones so far, the one that ends last
    for phone in phones:
        if latest and phone.start < latest.end:
            overlapping |= {latest, phone}
        if not latest or phone.end > latest.end:
            latest = phone
    end = max(tier[-1].end for tier in tiers)
    return [interval for interval in fill_gaps(phones, end) if interval not in overlapping]


def _merge_closures(intervals: Sequence[Interval]) -> list[Interval]:
    """Join each TIMIT closure, such as "tcl", with its release."""
    merged: list[Interval] = []
    for interval in intervals:
        if merged and interval.phone in _RELEASES_BY_CLOSURE.get(merged[-1].label.lower(), ()):
            interval = interval._replace(start=merged.pop().start)
        merged.append(interval)
    return merged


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


def _read_timit(path: Path) -> list[Interval]:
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


def _select_table_rows(path: Path, recording: Path) -> list[Interval]:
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
