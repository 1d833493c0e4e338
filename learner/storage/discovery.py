"""Finding input files among the files and directories that a user names."""

import logging
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from learner.storage.generated_files import find_generated_files
from trm.errors import InputError

logger = logging.getLogger(__name__)

AUDIO_SUFFIXES = """
    .wav .wave .bwf .w64 .rf64 .flac .aif .aiff .aifc .caf .au .snd .sph .nist .voc .wv .ape .tta
    .mp3 .mp2 .mpga .ogg .oga .opus .spx .m4a .m4b .m4r .aac .ac3 .eac3 .wma .mka .weba
    .amr .awb .3ga .gsm .dss .qta
"""
VIDEO_SUFFIXES = """
    .mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .vob .mts .m2ts .3gp .3gpp .3g2 .ogv .wmv .asf .flv
    .mxf .dv
"""
TRANSPORT_STREAM_SUFFIX = ".ts"  # also that of TypeScript and of Qt's translations
TRANSPORT_PACKET_BYTES = 188
TRANSPORT_SYNC_BYTE = b"G"
RECORDING_SUFFIXES = frozenset(
    [*AUDIO_SUFFIXES.split(), *VIDEO_SUFFIXES.split(), TRANSPORT_STREAM_SUFFIX]
)


class InputFile(NamedTuple):
    """A file, and its path relative to the directory that the user named."""

    path: Path
    relative_path: Path


def find_recordings(
    paths: Iterable[Path],
    suffixes: Collection[str] = RECORDING_SUFFIXES,
    excluded_directory: Path | None = None,
    description: str = "recordings",
) -> list[InputFile]:
    """Return each file in `paths`, and each file with one of `suffixes` below them, once.

    Inside a directory, hidden entries and `excluded_directory` are skipped, and so is audio that
    tubetalk generated, unless the directory holds nothing else. `description` names the file
    type in the error for a directory that has none.
    """
    files_by_resolved_path: dict[str, InputFile] = {}
    for path in paths:
        if not os.path.lexists(path):  # a broken link fails later, as one file of its batch
            raise InputError(f"{path}: no such file or directory")
        if os.path.isdir(path):
            input_files = [
                InputFile(file_path, file_path.relative_to(path))
                for file_path in _find_input_paths(path, suffixes, excluded_directory)
            ]
        else:
            input_files = [InputFile(path, Path(path.name))]
        if not input_files:
            raise InputError(f"{path}: this directory has no {description}")
        for input_file in input_files:
            # Unlike Path.resolve, realpath accepts a loop of symbolic links.
            files_by_resolved_path.setdefault(os.path.realpath(input_file.path), input_file)
    return list(files_by_resolved_path.values())


def _find_input_paths(
    directory: Path, suffixes: Collection[str], excluded_directory: Path | None
) -> list[Path]:
    paths = [
        path
        for path in _walk_directory(directory, excluded_directory)
        if path.suffix.lower() in suffixes and not _is_source_code(path)
    ]
    generated_paths = find_generated_files(paths)
    if not 0 < len(generated_paths) < len(paths):
        return paths
    logger.info("%s: skipped %d file(s) that tubetalk wrote", directory, len(generated_paths))
    return [path for path in paths if path not in generated_paths]


def _is_source_code(path: Path) -> bool:
    """Return whether `path` is a `.ts` file that does not start with two transport packets."""
    if path.suffix.lower() != TRANSPORT_STREAM_SUFFIX or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        packets = file.read(2 * TRANSPORT_PACKET_BYTES)
    return packets[::TRANSPORT_PACKET_BYTES] != 2 * TRANSPORT_SYNC_BYTE


def _walk_directory(directory: Path, excluded_directory: Path | None) -> list[Path]:
    """Return the files below `directory` in sorted order, following each symbolic link once."""
    visited_directories = set()
    if excluded_directory is not None:
        visited_directories.add(os.path.realpath(excluded_directory))
        visited_directories.discard(os.path.realpath(directory))
    file_paths: list[Path] = []
    for root, directory_names, file_names in os.walk(
        directory, onerror=_report_unreadable_directory, followlinks=True
    ):
        resolved_root = os.path.realpath(root)
        if resolved_root in visited_directories:
            directory_names.clear()
            continue
        visited_directories.add(resolved_root)
        directory_names[:] = sorted(name for name in directory_names if not name.startswith("."))
        file_paths += [Path(root, name) for name in sorted(file_names) if not name.startswith(".")]
    return file_paths


def _report_unreadable_directory(error: OSError) -> None:
    logger.warning("%s: skipped (%s)", error.filename, error.strerror)
