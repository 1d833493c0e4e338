"""The manifest in an output directory, which records the inputs and files of each result."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from learner.storage.atomic import write_atomically
from learner.storage.generated_files import (
    FILE_DIGESTS_FIELD,
    MANIFEST_DIRECTORY,
    SUPERSEDED_DIGESTS_FIELD,
    hash_file,
    read_manifest_entry,
)

ENTRY_NAME_LENGTH = 32  # hexadecimal digits
CACHE_KEY_FIELD = "origin"  # the name of the cache key in stored entries
# Entries of `invert` are named by their output stems, which never start with a slash.
SUMMARY_ENTRY_NAME = "/summary"
STUDY_ENTRY_NAME = "/study"
SYNTHESIS_ENTRY_PREFIX = "/synth/"
SINGLE_FILE_ENTRY_PREFIX = "/file/"
SINGLE_FILE_DIGEST_FIELD = "digest"


class ManifestEntry:
    """The files of the result called `name`.

    `cache_key` is a JSON-serializable value of everything that determines the files' content.
    `stored_key` is that of the stored entry, or None.
    """

    def __init__(self, output_directory: Path, name: str, cache_key: object) -> None:
        self.output_directory = output_directory
        self.cache_key = json.loads(json.dumps(cache_key))  # tuples become lists, as when stored
        self.path = _get_entry_path(output_directory, name)
        record = read_manifest_entry(self.path)
        self.file_digests: dict[str, str] = record.get(FILE_DIGESTS_FIELD, {})
        self._superseded_digests: dict[str, str] = record.get(SUPERSEDED_DIGESTS_FIELD, {})
        self.stored_key: Any = record.get(CACHE_KEY_FIELD)
        self.summary: dict[str, Any] = record.get("summary", {})

    @property
    def is_current(self) -> bool:
        return self.stored_key == self.cache_key

    def find_unmodified_files(self) -> set[Path]:
        """Return the recorded files whose content is unchanged since they were written."""
        digests = {
            self.output_directory / name: digest for name, digest in self.file_digests.items()
        }
        return {
            path for path in digests if os.path.isfile(path) and hash_file(path) == digests[path]
        }

    def is_complete(self) -> bool:
        """Return whether the entry is current and all its files are unmodified."""
        return self.is_current and len(self.find_unmodified_files()) == len(self.file_digests)

    def write_files(self, files: Mapping[Path, bytes], summary: dict[str, Any]) -> None:
        """Write the entry, then `files`, so that an interrupted batch recognizes its own files."""
        digests = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
        self.write_entry(digests, summary)
        for path, content in files.items():
            write_atomically(path, content, durable=False)

    def write_entry(self, digests: Mapping[Path, str], summary: dict[str, Any]) -> None:
        """Store the entry, with the SHA-256 digest of each of its files."""
        file_digests = {
            path.relative_to(self.output_directory).as_posix(): digest
            for path, digest in digests.items()
        }
        # An earlier file stays on the disk if it is not written again, or if writing it fails.
        self._superseded_digests |= dict(self.file_digests.items() - file_digests.items())
        self.file_digests = file_digests
        self.summary = summary
        record = {
            CACHE_KEY_FIELD: self.cache_key,
            FILE_DIGESTS_FIELD: self.file_digests,
            SUPERSEDED_DIGESTS_FIELD: {
                name: digest
                for name, digest in self._superseded_digests.items()
                if os.path.isfile(self.output_directory / name)
            },
            "summary": summary,
        }
        write_atomically(self.path, json.dumps(record).encode(), durable=False)


def record_output(path: Path) -> None:
    """Store the digest of a file that was just written on its own, outside any batch.

    Unlike the audio of a batch, such a file is still found as a recording in its directory.
    """
    entry_path = _get_entry_path(path.parent, SINGLE_FILE_ENTRY_PREFIX + path.name)
    record = {SINGLE_FILE_DIGEST_FIELD: hash_file(path)}
    write_atomically(entry_path, json.dumps(record).encode(), durable=False)


def find_recorded_digests(path: Path) -> set[str]:
    """Return the digests with which tubetalk wrote `path`, from the manifests in and above it.

    Only the entries that could list the file are read, so the time is independent of their count.
    """
    path = Path(os.path.realpath(path.parent), path.name)
    entry = read_manifest_entry(_get_entry_path(path.parent, SINGLE_FILE_ENTRY_PREFIX + path.name))
    digests = {entry.get(SINGLE_FILE_DIGEST_FIELD)}
    for directory in path.parents:
        if not os.path.isdir(directory / MANIFEST_DIRECTORY):
            continue
        file_name = path.relative_to(directory).as_posix()
        stem = os.path.splitext(file_name)[0]
        short_stem = os.path.splitext(stem)[0]  # as of NAME.001.trm and NAME.intervals.csv
        names = {stem, short_stem, SYNTHESIS_ENTRY_PREFIX + stem}
        for name in (*names, SUMMARY_ENTRY_NAME, STUDY_ENTRY_NAME):
            entry = read_manifest_entry(_get_entry_path(directory, name))
            for field in (FILE_DIGESTS_FIELD, SUPERSEDED_DIGESTS_FIELD):
                digests.add(entry.get(field, {}).get(file_name))
    return set(filter(None, digests))


def _get_entry_path(output_directory: Path, name: str) -> Path:
    name_digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return output_directory / MANIFEST_DIRECTORY / f"{name_digest[:ENTRY_NAME_LENGTH]}.json"
