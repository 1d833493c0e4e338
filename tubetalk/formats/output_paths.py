"""Naming output files, and the rule that writing them loses none of the user's files.

A file that any command reads or could read is never replaced, with or without `overwrite`, unless
tubetalk wrote it and it is unchanged. The inputs of the running command are never replaced at all.
Any other file, such as a figure, is replaced with `overwrite`.
"""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from learner.alignment.corpus_tables import KALDI_FILE_NAMES
from learner.alignment.layouts import (
    AUDIO_DIRECTORY_NAMES,
    TEXT_SUFFIXES,
    TIMED_READERS,
    list_annotation_paths,
)
from learner.ema.readers import EMA_SUFFIXES, is_measured_ema
from learner.labels.formats import LABEL_SUFFIXES, TEXTGRID_SUFFIX
from learner.storage.atomic import check_writable, write_atomically
from learner.storage.discovery import RECORDING_SUFFIXES, InputFile
from learner.storage.generated_files import RUN_DIRECTORY_FILES
from trm.errors import InputError
from tubetalk.formats.authorship import find_authorship
from tubetalk.formats.manifest import find_recorded_digests, record_output
from tubetalk.formats.tables import read_header
from tubetalk.shipped import SHIPPED_MODELS

CORPUS_TABLE_NAMES = frozenset({"metadata.csv", "txt.done.data", *KALDI_FILE_NAMES})
ANNOTATION_SUFFIXES = frozenset(
    suffix.lower() for suffix in (*LABEL_SUFFIXES, *TEXT_SUFFIXES, *TIMED_READERS)
)
DICTIONARY_SUFFIXES = (".dict", ".dic", ".lex")
# Outputs are CSV or Parquet, so only these tables are told apart by their content.
OUTPUT_TABLE_SUFFIXES = (".csv", ".parquet")
# `synth` or `plot` can read a table that has all the columns of one of these sets.
INPUT_TABLE_COLUMNS = ({"time_s", "r8_cm"}, {"speaker", "clip", "token"}, {"phone", "label_source"})
_KINDS_BY_SUFFIX = (
    dict.fromkeys(RECORDING_SUFFIXES, "a recording")
    | dict.fromkeys(ANNOTATION_SUFFIXES, "labels or a transcript")
    | dict.fromkeys(DICTIONARY_SUFFIXES, "a dictionary")
    | dict.fromkeys(EMA_SUFFIXES - set(OUTPUT_TABLE_SUFFIXES), "EMA")
    | {".tsv": "a corpus table or EMA", ".trm": "a tube file"}
)


def make_output_stems(
    inputs: Sequence[InputFile], reserved_stems: Sequence[str] = ()
) -> dict[Path, str]:
    """Return a unique path for each input, without suffix and relative to the output directory.

    Stems mirror the input directories. If that causes a collision, they start at the inputs'
    common ancestor, and those that still collide include their file type: `a_wav` and `a_flac`.
    """
    paths = [input_file.relative_path for input_file in inputs]
    if _find_collisions([path.as_posix() for path in paths], reserved_stems):
        paths = _strip_common_ancestor([input_file.path for input_file in inputs])
    stems = [path.with_suffix("").as_posix() for path in paths]
    for index in _find_collisions(stems, reserved_stems):
        stems[index] += "_" + paths[index].suffix.removeprefix(".")
    if colliding_indices := _find_collisions(stems, reserved_stems):
        names = " and ".join(str(inputs[index].path) for index in colliding_indices[:2])
        raise InputError(f"{names} would be written to one file: rename one")
    return {input_file.path: stem for input_file, stem in zip(inputs, stems, strict=True)}


def _find_collisions(names: Sequence[str], reserved_names: Sequence[str]) -> list[int]:
    """Return the indices of the `names` that occur twice or are reserved."""
    # File systems on Windows and macOS ignore case, and those on macOS also Unicode normalization.
    keys = [unicodedata.normalize("NFC", name).casefold() for name in (*names, *reserved_names)]
    key_counts = Counter(keys)
    return [index for index in range(len(names)) if key_counts[keys[index]] > 1]


def _strip_common_ancestor(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` relative to their common ancestor, or to their drives if they have none."""
    components = [Path(os.path.abspath(path)).parts for path in paths]
    common_count = 0
    for directory_names in zip(*(parts[:-1] for parts in components), strict=False):
        if len(set(directory_names)) > 1:
            break
        common_count += 1
    return [Path(*parts[max(common_count, 1) :]) for parts in components]


def check_output_paths(
    output_paths: Iterable[Path],
    input_paths: Iterable[Path | None],
    overwrite: bool,
    *,
    defers_edited_files: bool = False,
) -> None:
    """Raise InputError if an output breaks this module's rule, or exists without `overwrite`.

    The outputs' directories must be writable too, so that no work is lost to them later.

    Args:
        input_paths: the files and run directories that the command was given. None is skipped.
            Labels, transcripts, corpus tables and EMA need not be listed.
        defers_edited_files: accept the outputs that a manifest lists, even if they were edited.
            The caller checks each again before writing it, so that it fails only its own result.
    """
    output_paths, inputs = list(output_paths), list(filter(None, input_paths))
    for directory in dict.fromkeys(path.parent for path in output_paths):
        check_writable(directory, is_directory=True)
    # Unlike Path.exists, os.path.exists accepts a name that is too long for the file system.
    existing_paths = [path for path in output_paths if os.path.exists(path)]
    input_ids = _collect_input_ids(inputs, existing_paths)
    for path in existing_paths:
        if _get_file_id(path) in input_ids:
            raise InputError(f"{path}: is an input, and is never replaced: choose another `out`")
        if path.is_dir():
            raise InputError(f"{path}: is a directory")
    for path in output_paths:
        _check_not_annotation(path, inputs)
    refusals = [
        refusal
        for path in existing_paths
        if not (defers_edited_files and find_recorded_digests(path))
        and (refusal := _explain_protection(path))
    ]
    if refusals:
        remainder = f" ({len(refusals) - 1} more files are protected)" if refusals[1:] else ""
        raise InputError(f"{refusals[0]}: move it, or choose another `out`{remainder}")
    if existing_paths and not overwrite:
        first_path, *other_paths = existing_paths
        remainder = f" (and {len(other_paths)} more)" if other_paths else ""
        raise InputError(f"{first_path}{remainder}: already exists: pass `overwrite` to replace it")


def write_output(path: Path, content: bytes, durable: bool = True) -> None:
    """Write a checked output, and record its digest if a command could read such a file."""
    write_atomically(path, content, durable)
    if path.suffix.lower() in (*_KINDS_BY_SUFFIX, *OUTPUT_TABLE_SUFFIXES):
        record_output(path)


def _collect_input_ids(inputs: list[Path], existing_outputs: list[Path]) -> set[tuple[int, int]]:
    """Return the file IDs of the inputs, with the checkpoints of each run directory among them."""
    if not existing_outputs:
        return set()
    paths = [*inputs, *SHIPPED_MODELS.values()]
    paths += [path / name for path in filter(os.path.isdir, inputs) for name in RUN_DIRECTORY_FILES]
    # Under another name than its own, an annotation is recognized only by its file ID.
    if not all(map(find_recorded_digests, existing_outputs)):
        paths += [path for path in _list_annotations(inputs) if not _is_own_file(path)]
    return {_get_file_id(path) for path in paths if os.path.exists(path)}


def _is_own_file(path: Path) -> bool:
    return os.path.isfile(path) and find_authorship(path) == "unchanged"


def _list_annotations(inputs: Iterable[Path]) -> set[Path]:
    """Return each path from which labels, text or speakers of the input recordings may be read."""
    recordings = (path for path in inputs if path.name and not os.path.isdir(path))
    return {path for recording in recordings for path in list_annotation_paths(recording)}


def _has_annotation_name(path: Path) -> bool:
    """A TextGrid does not count, because the user's labels outrank one that tubetalk wrote."""
    suffixes = (ANNOTATION_SUFFIXES | {".tsv"}) - {TEXTGRID_SUFFIX.lower()}
    return path.name.lower() in CORPUS_TABLE_NAMES or path.suffix.lower() in suffixes


def _check_not_annotation(path: Path, inputs: list[Path]) -> None:
    """Raise InputError if a file at `path` would be read as the annotation of some recording."""
    if not _has_annotation_name(path):
        return
    directories = [path.parent, *(path.parent / name for name in AUDIO_DIRECTORY_NAMES)]
    neighbors = [
        neighbor
        for directory in directories
        for neighbor in directory.glob("*")
        if neighbor.suffix.lower() in RECORDING_SUFFIXES and not _is_own_file(neighbor)
    ]
    annotations = _list_annotations([*inputs, *neighbors])
    candidates = (each for each in annotations if each.name.lower() == path.name.lower())
    if os.path.realpath(path.parent) in {os.path.realpath(each.parent) for each in candidates}:
        raise InputError(
            f"{path}: is an input path, from which commands read the labels or transcripts of "
            "recordings: choose another `out`"
        )


def _explain_protection(path: Path) -> str | None:
    """Return why the existing file at `path` is never replaced, or None if it may be."""
    target_path = Path(os.path.realpath(path))
    spellings = [path, target_path] if path.is_symlink() else [path]
    authorships = set(map(find_authorship, spellings))
    if "unchanged" in authorships:
        return None
    if (kind := next(filter(None, map(_find_input_kind, spellings)), None)) is None:
        return None
    if "edited" in authorships:
        return f"{path}: was edited after tubetalk wrote it, and is never replaced"
    return f"{path}: is an input that commands can read as {kind}, and is never replaced"


def _find_input_kind(path: Path) -> str | None:
    """Return what a command could read the existing file at `path` as, or None."""
    suffix = path.suffix.lower()
    if path.name.lower() in CORPUS_TABLE_NAMES:
        return "a corpus table"
    if suffix not in OUTPUT_TABLE_SUFFIXES:
        return _KINDS_BY_SUFFIX.get(suffix)
    try:
        header = set(read_header(path, set().union(*INPUT_TABLE_COLUMNS)))
        if any(columns <= header for columns in INPUT_TABLE_COLUMNS):
            return "a table"
        if suffix in EMA_SUFFIXES and is_measured_ema(path):
            return "EMA"
    except InputError:
        pass  # an unreadable table is protected only by its location
    return "EMA" if suffix in EMA_SUFFIXES and _is_beside_recording(path) else None


def _is_beside_recording(path: Path) -> bool:
    """Return whether a recording that tubetalk did not write has the stem of `path`."""
    suffixes = [cased for suffix in RECORDING_SUFFIXES for cased in (suffix, suffix.upper())]
    recordings = filter(os.path.isfile, map(path.with_suffix, suffixes))
    return not all(map(_is_own_file, recordings))


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode numbers, which are equal for all links to one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
