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


class ManifestEntry:
    """The files of the result called `name`.

    `cache_key` is a JSON-serializable value of everything that determines the files' content.
    `stored_key` is that of the stored entry, or None.
    """

    def __init__(self, output_directory: Path, name: str, cache_key: object) -> None:
        self.output_directory = output_directory
        self.cache_key = json.loads(json.dumps(cache_key))  # tuples become lists, as when stored
        name_digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
        self.path = (
            output_directory / MANIFEST_DIRECTORY / f"{name_digest[:ENTRY_NAME_LENGTH]}.json"
        )
        record = read_manifest_entry(self.path)
        self.file_digests: dict[str, str] = record.get(FILE_DIGESTS_FIELD, {})
        self._earlier_digests = record.get(SUPERSEDED_DIGESTS_FIELD, {}) | self.file_digests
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
        self.file_digests = {
            path.relative_to(self.output_directory).as_posix(): digest
            for path, digest in digests.items()
        }
        self.summary = summary
        record = {
            CACHE_KEY_FIELD: self.cache_key,
            FILE_DIGESTS_FIELD: self.file_digests,
            SUPERSEDED_DIGESTS_FIELD: {
                name: digest
                for name, digest in self._earlier_digests.items()
                if name not in self.file_digests and os.path.isfile(self.output_directory / name)
            },
            "summary": summary,
        }
        write_atomically(self.path, json.dumps(record).encode(), durable=False)
