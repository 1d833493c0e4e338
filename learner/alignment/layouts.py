"""Speakers and transcripts in LJSpeech, ARCTIC, LibriSpeech, LibriTTS, CSS10 and plain layouts."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from learner.alignment.transcripts import normalize_transcript
from learner.labels.clip_index import ClipIndex
from learner.labels.formats import find_sidecar_file, has_timed_labels
from learner.storage.delimited import find_header, read_rows
from trm.errors import InputError
from trm.file_format import read_text

AUDIO_DIRECTORY_NAMES = ("wav", "wavs")
# The names that a transcript list with a header may give its columns, in order of preference.
ID_COLUMNS = ("id", "clip", "file_name", "filename", "file", "path")
TEXT_COLUMNS = ("transcript", "transcription", "text", "sentence", "words")
CSS10_PROBE_BYTES = 4096

_LIBRI_STEM = re.compile(r"(\d+)[-_](\d+)[-_]\d+.*")  # speaker, chapter, utterance
_CSS10_LINE = re.compile(rb"^[^|\n]+/[^|\n]+\|[^|\n]*\|[^|\n]*\|[\d.]+\s*$", re.MULTILINE)
_TIMIT_SAMPLE_RANGE = re.compile(r"^0 \d{4,} ")


def get_speaker_directory(recording: Path) -> Path:
    """Return the recording's directory, or its parent in corpora that nest recordings deeper."""
    directory = Path(os.path.abspath(recording)).parent
    match = _LIBRI_STEM.fullmatch(recording.stem)
    is_chapter = match is not None and match.groups() == (directory.parent.name, directory.name)
    if directory.name in AUDIO_DIRECTORY_NAMES or is_chapter or _is_css10_book(directory):
        return directory.parent
    return directory


def _is_css10_book(directory: Path) -> bool:
    """CSS10 has one speaker, a directory per book, and a list of `path|text|normalized|seconds`."""
    try:
        with (directory.parent / "transcript.txt").open("rb") as file:
            return _CSS10_LINE.search(file.read(CSS10_PROBE_BYTES)) is not None
    except OSError:
        return False


def get_speaker_names(paths: Sequence[Path]) -> list[str]:
    """Return each recording's speaker directory, relative to the parent that all share."""
    directories = [get_speaker_directory(path) for path in paths]
    common_parts = os.path.commonprefix([list(directory.parts[:-1]) for directory in directories])
    return ["/".join(directory.parts[len(common_parts) :]) for directory in directories]


def find_transcript(recording: Path) -> str | None:
    """Return a recording's transcript, from a text file of the same name or a corpus's list."""
    for suffix in (".normalized.txt", ".txt", ".lab"):
        if path := find_sidecar_file(recording, suffix):
            text = read_text(path).strip()
            if text and not (suffix == ".lab" and has_timed_labels(text)):
                return normalize_transcript(_TIMIT_SAMPLE_RANGE.sub("", text))
    directory = Path(os.path.abspath(recording)).parent
    speaker_directory = get_speaker_directory(recording)
    list_paths = (
        directory / "metadata.csv",
        directory / f"{recording.stem.rpartition('-')[0]}.trans.txt",
        speaker_directory / "metadata.csv",
        speaker_directory / "etc/txt.done.data",
        speaker_directory / "transcript.txt",
        speaker_directory.parent / "transcript.txt",
    )
    for path in filter(os.path.isfile, list_paths):
        status = path.stat()
        index, texts_by_clip = _read_transcript_list(path, status.st_mtime_ns, status.st_size)
        if (clip_id := index.find_clip_id(recording)) is not None:
            if len(texts_by_clip[clip_id]) > 1:
                texts = " and ".join(f"{text!r:.40}" for text in sorted(texts_by_clip[clip_id])[:2])
                raise InputError(f"{path}: it has different transcripts for {clip_id}: {texts}")
            return normalize_transcript(*texts_by_clip[clip_id])
    return None


@functools.lru_cache(16)
def _read_transcript_list(
    path: Path, _modification_time: int, _size: int
) -> tuple[ClipIndex, dict[str, set[str]]]:
    rows = [(clip_id, text) for clip_id, text in _read_list_rows(path) if clip_id and text]
    texts_by_clip = defaultdict(set)
    for clip_id, text in rows:
        texts_by_clip[clip_id].add(text)
    for text, clip_id in rows:  # in case the columns are swapped
        texts_by_clip.setdefault(clip_id, {text})
    return ClipIndex(path, texts_by_clip), texts_by_clip


def _read_list_rows(path: Path) -> Iterator[Sequence[str]]:
    """Yield the identifier and the transcript in each row."""
    is_table = path.suffix == ".csv"
    if is_table:
        header = find_header(path, lambda name: name in (*ID_COLUMNS, *TEXT_COLUMNS))
        id_columns = [name for name in ID_COLUMNS if name in header]
        text_columns = [name for name in TEXT_COLUMNS if name in header]
        if id_columns and text_columns and not any("|" in name for name in header):
            yield from (cells for _, cells in read_rows(path, [id_columns[0], text_columns[0]]))
            return
    for line in read_text(path).splitlines():
        if "|" in line:
            cells = line.split("|")
        elif is_table:  # saved by a spreadsheet
            cells = re.split("[;,\t]", line.rstrip(";,\t"), maxsplit=1)
        else:  # ARCTIC's ( id "text" ), or LibriSpeech's id TEXT
            cells = line.strip("() \t").split(maxsplit=1)
        cells = [cell.replace('""', '"').strip().strip('"').strip() for cell in cells]
        if len(cells) > 1:
            yield cells[0], _select_transcript(*cells[1:3])


def _select_transcript(text: str, third_column: str = "") -> str:
    """LJSpeech's third column spells out the digits as they were read. Others hold a speaker."""
    has_digits = re.search(r"\d", text) and not re.search(r"\d", third_column)
    return third_column if has_digits and len(third_column.split()) >= len(text.split()) else text
