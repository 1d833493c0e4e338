"""Where corpora keep the transcript and the speaker of a recording.

The layouts are plain sidecar files, LJSpeech, ARCTIC, LibriSpeech, LibriTTS, CSS10, VCTK,
Common Voice and Kaldi.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from learner.alignment.corpus_tables import (
    KALDI_FILE_NAMES,
    TableEntry,
    find_common_voice_entry,
    find_kaldi_entry,
    find_list_entry,
    read_common_voice_locale,
)
from learner.alignment.tier_transcripts import read_elan, read_textgrid_transcript
from learner.alignment.timed_formats import parse_utterance_table, read_chat, read_subtitles
from learner.alignment.utterances import Transcript, Utterance, parse_untimed_text
from learner.labels.formats import (
    LABEL_SUFFIXES,
    PHONE_TABLE_NAME,
    TEXTGRID_SUFFIX,
    find_sidecar_file,
    list_sidecar_paths,
)
from learner.labels.text_formats import has_timed_labels
from trm.errors import InputError
from trm.file_format import read_text

AUDIO_DIRECTORY_NAMES = ("wav", "wavs")
TEXT_SUFFIXES = (".normalized.txt", ".txt", ".lab")
TIMED_READERS = {
    ".eaf": read_elan,
    ".cha": read_chat,
    ".vtt": read_subtitles,
    ".srt": read_subtitles,
}
COMMON_VOICE_TABLES = ("validated", "train", "dev", "test", "other", "invalidated")
KALDI_SEARCH_DEPTH = 4  # directories, counting that of the recording
CSS10_PROBE_BYTES = 4096

_LIBRI_STEM = re.compile(r"(\d+)[-_](\d+)[-_]\d+.*")  # speaker, chapter, utterance
_CSS10_LINE = re.compile(rb"^[^|\n]+/[^|\n]+\|[^|\n]*\|[^|\n]*\|[\d.]+\s*$", re.MULTILINE)
_LOCALE = re.compile(r"[a-z]{2,3}(-[A-Za-z]+)?")
_TIMIT_SAMPLE_RANGE = re.compile(r"^0 \d{4,} ")
_VCTK_MICROPHONE_SUFFIX = re.compile(r"_mic\d$")


class _Table(NamedTuple):
    """A table that may exist, with the directory of the corpus that it would describe."""

    path: Path
    find_entry: Callable[[Path, Path], TableEntry | None]
    corpus_directory: Path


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


def get_speaker_names(paths: Sequence[Path], pattern: str | None = None) -> list[str]:
    """Return the speaker of each recording: by `pattern`, else a corpus's table, else directory.

    `pattern` is a regular expression that is searched for in the file's stem. The speaker is its
    group named "speaker", else its first group, else the match. A directory is named relative to
    the parent that all share.
    """
    if pattern is not None:
        return [_match_speaker(path, pattern) for path in paths]
    speakers = [_find_speaker(path) for path in paths]
    directories = [directory for directory, _ in speakers]
    common_parts = os.path.commonprefix([list(directory.parts[:-1]) for directory in directories])
    is_one_corpus = len(set(directories)) == 1
    return [
        name
        if name and is_one_corpus
        else "/".join(filter(None, [*directory.parts[len(common_parts) :], name]))
        for directory, name in speakers
    ]


def _find_speaker(recording: Path) -> tuple[Path, str]:
    """Return a corpus's directory and its name for the speaker, or only the speaker's directory."""
    with contextlib.suppress(InputError):  # `read_transcript` reports it, for this recording only
        for table, entry in _iterate_entries(recording):
            if entry.speaker:
                return table.corpus_directory, entry.speaker
    return get_speaker_directory(recording), ""


def _match_speaker(recording: Path, pattern: str) -> str:
    try:
        match = re.search(pattern, recording.stem)
    except re.error as error:
        raise InputError(
            f"the speaker pattern {pattern!r} is not a regular expression: {error}"
        ) from None
    if match and (speaker := match.groupdict().get("speaker", match[min(match.re.groups, 1)])):
        return speaker
    raise InputError(f"{recording}: the speaker pattern {pattern!r} does not match its name")


def find_transcript(recording: Path) -> str | None:
    """Return the text of `read_transcript` on one line, or None."""
    transcript = read_transcript(recording)
    return transcript.text if transcript else None


def find_corpus_language(recording: Path) -> str | None:
    """Return the locale of a Common Voice clip: its table's, or else its directory's name."""
    for table, _ in _iterate_entries(recording):
        if table.find_entry is find_common_voice_entry:
            directory_name = table.corpus_directory.name
            is_locale = (
                _LOCALE.fullmatch(directory_name) and f"_{directory_name}_" in recording.stem
            )
            return read_common_voice_locale(table.path) or (directory_name if is_locale else None)
    return None


def read_transcript(recording: Path) -> Transcript | None:
    """Return the transcript of `recording` from the first source that has one, or None."""
    return next((each for each in _iterate_transcripts(recording) if each.utterances), None)


def list_annotation_paths(recording: Path) -> list[Path]:
    """Return every path that the labels, transcript or speaker of `recording` could be read from.

    The paths need not exist, and no file is opened to list them but CSS10's `transcript.txt`.
    """
    suffixes = (*LABEL_SUFFIXES, *TEXT_SUFFIXES, *TIMED_READERS)
    paths = [path for suffix in suffixes for path in list_sidecar_paths(recording, suffix)]
    paths += [recording.with_name(PHONE_TABLE_NAME), *_list_text_directory_paths(recording)]
    for table in _list_tables(recording):
        is_kaldi = table.find_entry is find_kaldi_entry
        paths += map(table.path.with_name, KALDI_FILE_NAMES) if is_kaldi else [table.path]
    return list(dict.fromkeys(paths))


def _iterate_transcripts(recording: Path) -> Iterator[Transcript]:
    """Yield the transcripts of `recording` in order of precedence. Some may be empty."""
    for suffix in TEXT_SUFFIXES:
        if path := find_sidecar_file(recording, suffix):
            yield Transcript(path, tuple(_read_text_file(path)))
    for table, entry in _iterate_entries(recording):
        is_incidental = table.find_entry is not find_list_entry
        yield Transcript(table.path, tuple(entry.utterances), is_incidental)
    for path in filter(os.path.isfile, _list_text_directory_paths(recording)):
        yield Transcript(path, tuple(_read_text_file(path)), is_incidental=True)
    for suffix, read_utterances in TIMED_READERS.items():
        if path := find_sidecar_file(recording, suffix):
            yield Transcript(path, tuple(read_utterances(path)), is_incidental=True)
    if path := find_sidecar_file(recording, TEXTGRID_SUFFIX):
        yield Transcript(path, tuple(read_textgrid_transcript(path, recording)), is_incidental=True)


def _read_text_file(path: Path) -> list[Utterance]:
    text = read_text(path)
    if path.suffix.lower() == ".lab":
        return [] if has_timed_labels(text) else parse_untimed_text(text)
    if (utterances := parse_utterance_table(path, text)) is not None:
        return utterances
    return parse_untimed_text(_TIMIT_SAMPLE_RANGE.sub("", text.strip()))


def _list_text_directory_paths(recording: Path) -> list[Path]:
    """VCTK keeps the text of `wav48/p225/p225_001_mic1.flac` in `txt/p225/p225_001.txt`."""
    directory = Path(os.path.abspath(recording)).parent
    name = f"{_VCTK_MICROPHONE_SUFFIX.sub('', recording.stem)}.txt"
    paths = [directory.parent.parent / "txt" / directory.name / name]
    if directory.name in AUDIO_DIRECTORY_NAMES:
        paths.append(directory.parent / "txt" / name)
    return paths


def _iterate_entries(recording: Path) -> Iterator[tuple[_Table, TableEntry]]:
    for table in _list_tables(recording):
        if os.path.isfile(table.path) and (entry := table.find_entry(table.path, recording)):
            yield table, entry


def _list_tables(recording: Path) -> list[_Table]:
    """Return the tables that could list `recording`, in order of precedence."""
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
    tables = [_Table(path, find_list_entry, path.parent) for path in dict.fromkeys(list_paths)]
    return tables + _list_directory_tables(directory)


@functools.lru_cache(256)
def _list_directory_tables(directory: Path) -> list[_Table]:
    """Return the possible tables of Common Voice and Kaldi for the recordings in `directory`."""
    tables = []
    if directory.name == "clips":
        paths = [directory.parent / f"{name}.tsv" for name in COMMON_VOICE_TABLES]
        tables += [_Table(path, find_common_voice_entry, directory.parent) for path in paths]
    for root in [directory, *directory.parents][:KALDI_SEARCH_DEPTH]:
        paths = [root / "wav.scp", root / "data/wav.scp", *_list_kaldi_subsets(root / "data")]
        tables += [_Table(path, find_kaldi_entry, root) for path in paths]
    return tables


@functools.lru_cache(256)
def _list_kaldi_subsets(data_directory: Path) -> list[Path]:
    try:
        return sorted(data_directory.glob("*/wav.scp"))
    except OSError:
        return []
