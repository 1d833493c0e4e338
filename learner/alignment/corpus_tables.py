"""Tables of the transcripts and speakers of many recordings. Each is parsed once per version."""

import functools
import logging
import math
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from learner.alignment.timed_formats import make_utterance
from learner.alignment.transcripts import normalize_transcript
from learner.alignment.utterances import Turn, Utterance, parse_untimed_text
from learner.labels.clip_index import ClipIndex
from learner.storage.delimited import find_header, read_rows
from learner.storage.discovery import RECORDING_SUFFIXES
from trm.errors import InputError
from trm.file_format import read_text

logger = logging.getLogger(__name__)

# The names that a table with a header may give its columns, in order of preference.
ID_COLUMNS = ("id", "clip", "file_name", "filename", "file", "path")
TEXT_COLUMNS = ("transcript", "transcription", "text", "sentence", "words")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "speaker_name", "client_id")
KALDI_FILE_NAMES = ("wav.scp", "text", "utt2spk", "segments")
MAX_CACHED_TABLES = 64

# A command with one of these changes the time axis of the file that it reads.
_RETIMING_ARGUMENTS = frozenset(["speed", "tempo", "trim", "pad", "-ss"])
_PARENT_PREFIX = re.compile(r"^(\.\.?/)+")

Table = TypeVar("Table")


class TableEntry(NamedTuple):
    """What a table says about one recording. `speaker` is empty unless it names exactly one."""

    utterances: Sequence[Utterance]
    speaker: str = ""


def find_list_entry(path: Path, recording: Path) -> TableEntry | None:
    """Look `recording` up in a list such as LJSpeech's, ARCTIC's or LibriSpeech's."""
    index, rows_by_clip = _load_table(_read_transcript_list, path)
    if (clip_id := index.find_clip_id(recording)) is None:
        return None
    rows = sorted(rows_by_clip[clip_id])
    if len(rows) > 1:
        texts = " and ".join(f"{row.speaker} {row.text!r:.40}".strip() for row in rows[:2])
        raise InputError(f"{path}: it has different transcripts for {clip_id}: {texts}")
    return TableEntry(parse_untimed_text(rows[0].text), rows[0].speaker)


def find_common_voice_entry(path: Path, recording: Path) -> TableEntry | None:
    row = _load_table(_read_common_voice, path).get(recording.stem)
    return TableEntry(parse_untimed_text(row.text), row.speaker) if row else None


def read_common_voice_locale(path: Path) -> str:
    """Return the `locale` of the table's first row, or "" if it has no such column."""
    return _load_table(_read_first_row, path).get("locale", "").strip()


def find_kaldi_entry(path: Path, recording: Path) -> TableEntry | None:
    """Look `recording` up in the Kaldi data directory that holds `path`."""
    index, utterances_by_file = _load_table(_read_kaldi, *map(path.with_name, KALDI_FILE_NAMES))
    if (file_name := index.find_clip_id(recording)) is None:
        return None
    utterances = sorted(utterances_by_file[file_name], key=lambda utterance: utterance.start)
    speakers = {utterance.turns[0].speaker for utterance in utterances}
    return TableEntry(
        [utterance for utterance in utterances if utterance.turns[0].text],
        speakers.pop() if len(speakers) == 1 else "",
    )


def _load_table(read: Callable[..., Table], *paths: Path) -> Table:
    statuses = [path.stat() for path in paths if path.is_file()]
    versions = tuple((status.st_mtime_ns, status.st_size) for status in statuses)
    return load_table_version(read, paths, versions)


@functools.lru_cache(MAX_CACHED_TABLES)
def load_table_version(
    read: Callable[..., Table], paths: tuple[Path, ...], _versions: tuple
) -> Table:
    return read(*paths)


def _read_transcript_list(path: Path) -> tuple[ClipIndex, dict[str, set[Turn]]]:
    rows = [(clip_id, row) for clip_id, row in _read_list_rows(path) if clip_id and any(row)]
    rows_by_clip = defaultdict(set)
    for clip_id, row in rows:
        rows_by_clip[clip_id].add(row)
    for clip_id, row in rows:  # in case the columns are swapped
        rows_by_clip.setdefault(row.text or clip_id, {Turn("", clip_id)})
    return ClipIndex(path, rows_by_clip), rows_by_clip


def _select_columns(header: Sequence[str]) -> list[str]:
    """Return the names of the identifier's, speaker's and text's columns; empty where absent."""
    return [
        next((name for name in names if name in header), "")
        for names in (ID_COLUMNS, SPEAKER_COLUMNS, TEXT_COLUMNS)
    ]


def _read_list_rows(path: Path) -> Iterator[tuple[str, Turn]]:
    """Yield the identifier of each row, with its speaker and text."""
    is_table = path.suffix == ".csv"
    if is_table:
        known_names = (*ID_COLUMNS, *TEXT_COLUMNS, *SPEAKER_COLUMNS)
        header = find_header(path, lambda name: name in known_names)
        columns = _select_columns(header)
        if columns[0] and any(columns[1:]) and not any("|" in name for name in header):
            names = list(filter(None, columns))
            for _, cells in read_rows(path, names):
                yield _make_row(dict(zip(names, cells)), columns)
            return
    lines = read_text(path).splitlines()
    header = [name.strip().lower() for name in "".join(lines[:1]).split("|")]
    columns = _select_columns(header)
    for line in lines:
        if "|" in line:
            cells = line.split("|")
        elif is_table:  # saved by a spreadsheet
            cells = re.split("[;,\t]", line.rstrip(";,\t"), maxsplit=1)
        else:  # ARCTIC's ( id "text" ), or LibriSpeech's id TEXT
            cells = line.strip("() \t").split(maxsplit=1)
        cells = [cell.replace('""', '"').strip().strip('"').strip() for cell in cells]
        if all(columns):
            yield _make_row(dict(zip(header, cells)), columns)
        elif len(cells) > 1:
            yield cells[0], Turn("", _select_transcript(*cells[1:3]))


def _make_row(cells_by_name: dict[str, str], columns: Sequence[str]) -> tuple[str, Turn]:
    clip_id, speaker, text = (
        cells_by_name.get(name, "").strip() if name else "" for name in columns
    )
    return clip_id, Turn(sys.intern(speaker), text)


def _select_transcript(text: str, third_column: str = "") -> str:
    """LJSpeech's third column spells out the digits as they were read. Others hold a speaker."""
    has_digits = re.search(r"\d", text) and not re.search(r"\d", third_column)
    return third_column if has_digits and len(third_column.split()) >= len(text.split()) else text


def _read_common_voice(path: Path) -> dict[str, Turn]:
    """Return the row of each file's stem. Cells are not quoted, so a double quote is only text."""
    columns = ("path", "client_id", "sentence")
    header = find_header(path, lambda name: name in columns)
    if "path" not in header or "sentence" not in header:
        logger.warning("%s: is not used, because it lacks the column path or sentence", path)
        return {}
    text = read_text(path)
    if "\t" in text:
        cell_rows = (map(_unquote_cell, line.split("\t")) for line in re.split("\r\n?|\n", text))
        named_rows = (dict(zip(header, cells)) for cells in cell_rows)
    else:  # saved by a spreadsheet
        names = [name for name in columns if name in header]
        named_rows = (dict(zip(names, cells)) for _, cells in read_rows(path, names))
    rows = (_make_row(cells_by_name, columns) for cells_by_name in named_rows)
    return {os.path.splitext(os.path.basename(file_name))[0]: row for file_name, row in rows}


def _read_first_row(path: Path) -> dict[str, str]:
    lines = re.split("\r\n?|\n", read_text(path), maxsplit=2)[:2]
    names, cells = ([*map(_unquote_cell, line.split("\t"))] for line in [*lines, ""][:2])
    return dict(zip((name.strip().lower() for name in names), cells))


def _unquote_cell(cell: str) -> str:
    """Remove the quotes that a spreadsheet adds."""
    return cell[1:-1].replace('""', '"') if cell[:1] == cell[-1:] == '"' else cell


def _read_kaldi(
    files_path: Path, texts_path: Path, speakers_path: Path, segments_path: Path
) -> tuple[ClipIndex, dict[str, list[Utterance]]]:
    """Return the utterances of each file that `wav.scp` names."""
    files = {key: _find_kaldi_file(value) for key, value in _read_kaldi_map(files_path).items()}
    texts, speakers = _read_kaldi_map(texts_path), _read_kaldi_map(speakers_path)
    segments = _read_kaldi_map(segments_path)
    if not segments:  # a recording is one utterance, even if several commands read it
        segments = {
            key: f"{key} 0 -1" for key in {file: key for key, file in files.items()}.values()
        }
    utterances_by_file = defaultdict(list)
    for key, segment in segments.items():
        location = f"{segments_path}, utterance {key}"
        try:
            recording_id, start_text, end_text = segment.split()[:3]
            start, end = float(start_text), float(end_text)
        except ValueError:
            raise InputError(
                f"{location}: expected a recording, a start and an end, but found {segment!r:.60}"
            ) from None
        if file_name := files.get(recording_id):
            turns = [Turn(speakers.get(key, ""), normalize_transcript(texts.get(key, "")))]
            utterance = make_utterance(location, turns, start, math.inf if end == -1 else end)
            utterances_by_file[file_name].append(utterance)
    return ClipIndex(files_path, utterances_by_file), utterances_by_file


def _read_kaldi_map(path: Path) -> dict[str, str]:
    """Return the rest of each line by its first word. A missing file is empty."""
    lines = read_text(path).splitlines() if path.is_file() else []
    rows = (line.strip().split(maxsplit=1) for line in lines)
    return {row[0]: row[1] for row in rows if len(row) == 2}


def _find_kaldi_file(specifier: str) -> str:
    """Return the file that an entry of `wav.scp` names, or "". A command is parsed, never run."""
    if specifier.endswith("|"):
        arguments = [argument.strip("'\"") for argument in specifier.replace("|", " ").split()]
        names = [
            each for each in arguments if os.path.splitext(each)[1].lower() in RECORDING_SUFFIXES
        ]
        specifier = names[0] if names and _RETIMING_ARGUMENTS.isdisjoint(arguments) else ""
    return _PARENT_PREFIX.sub("", specifier.strip("'\""))
