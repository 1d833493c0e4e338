"""Naming output files, and checking that writing them loses none of the user's files."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from learner.storage.atomic import check_writable
from learner.storage.discovery import InputFile
from trm.errors import InputError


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
    output_paths: Iterable[Path], input_paths: Iterable[Path], overwrite: bool
) -> None:
    """Raise InputError if an output is an input or a directory, or exists without `overwrite`.

    The outputs' directories must be writable too, so that no work is lost to them later.
    """
    output_paths = list(output_paths)
    for directory in dict.fromkeys(path.parent for path in output_paths):
        check_writable(directory, is_directory=True)
    # Unlike Path.exists, os.path.exists accepts a name that is too long for the file system.
    input_ids = {_get_file_id(path) for path in input_paths if os.path.exists(path)}
    existing_paths = [path for path in output_paths if os.path.exists(path)]
    for path in existing_paths:
        if _get_file_id(path) in input_ids:
            raise InputError(f"{path}: is an input, and is never replaced: choose another `out`")
        if path.is_dir():
            raise InputError(f"{path}: is a directory")
    if existing_paths and not overwrite:
        first_path, *other_paths = existing_paths
        remainder = f" (and {len(other_paths)} more)" if other_paths else ""
        raise InputError(f"{first_path}{remainder}: already exists: pass `overwrite` to replace it")


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode numbers, which are equal for all links to one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
