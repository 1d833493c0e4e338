"""Recognizing the audio that tubetalk wrote, so that it is not mistaken for a recording."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trm.errors import InputError

MANIFEST_DIRECTORY = ".tubetalk"  # in an output directory; holds one JSON entry per result
FILE_DIGESTS_FIELD = "files"  # of an entry: SHA-256 digests by relative path
SUPERSEDED_DIGESTS_FIELD = "superseded_files"  # the same, for what earlier commands left behind
PREVIEW_DIRECTORY = "listen"  # in a run directory
RUN_DIRECTORY_FILES = ("last.safetensors", "best.safetensors")


def hash_file(path: Path) -> str:
    """Return the SHA-256 digest of a file's content."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_manifest_entry(path: Path) -> dict[str, Any]:
    """Return the entry stored at `path`, or an empty one if it is missing or damaged."""
    try:
        entry = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return entry if isinstance(entry, dict) else {}


def find_generated_files(paths: Iterable[Path]) -> set[Path]:
    """Return the `paths` that are a run's previews, or unmodified outputs listed in a manifest."""
    absolute_paths = {path: Path(os.path.abspath(path)) for path in paths if path.suffix == ".wav"}
    parents = {path.parent for path in absolute_paths.values()}
    preview_directories = set(filter(_is_preview_directory, parents))
    outputs: set[tuple[Path, str]] = set()
    for directory in parents.union(*(parent.parents for parent in parents)):
        outputs |= _read_output_digests(directory)
    output_paths = {path for path, _ in outputs}
    return {
        path
        for path, absolute_path in absolute_paths.items()
        if absolute_path.parent in preview_directories
        or (absolute_path in output_paths and (absolute_path, hash_file(path)) in outputs)
    }


def _is_preview_directory(directory: Path) -> bool:
    return directory.name == PREVIEW_DIRECTORY and any(
        os.path.isfile(directory.parent / name) for name in RUN_DIRECTORY_FILES
    )


def _read_output_digests(directory: Path) -> set[tuple[Path, str]]:
    """Return each path and digest in the manifest of `directory`, which may have none."""
    if not os.path.isdir(directory / MANIFEST_DIRECTORY):
        return set()
    return {
        (directory / name, digest)
        for entry in map(read_manifest_entry, (directory / MANIFEST_DIRECTORY).glob("*.json"))
        for field in (FILE_DIGESTS_FIELD, SUPERSEDED_DIGESTS_FIELD)
        for name, digest in entry.get(field, {}).items()
    }
