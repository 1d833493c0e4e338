"""Matching recordings to the clip identifiers of a table that covers many recordings."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS may store file names decomposed


def _fold_name(name: str) -> str:
    """Remove what retyping or a spreadsheet changes: letter case, and a number's leading zeros."""
    return name.lstrip("0") if name.isdecimal() else name.casefold()


class ClipIndex:
    """The identifiers in the table at `table_path`.

    An identifier is a file name, with or without its suffix and leading directories.
    """

    def __init__(self, table_path: Path, clip_ids: Iterable[str]) -> None:
        self.directory = table_path.parent
        self.entries_by_name: dict[str, list[tuple[str, PurePosixPath]]] = defaultdict(list)
        self.names_by_folded_name: dict[str, set[str]] = defaultdict(set)
        for clip_id in clip_ids:
            id_path = PurePosixPath(_normalize_name(clip_id).replace("\\", "/"))
            # The audio may have been converted since the table was written.
            has_file_suffix = id_path.suffix[1:2].isalpha()
            for name in {id_path.name, id_path.stem if has_file_suffix else id_path.name}:
                self.entries_by_name[name].append((clip_id, id_path))
                self.names_by_folded_name[_fold_name(name)].add(name)

    def find_clip_id(self, recording: Path) -> str | None:
        """Return the identifier that names `recording` most specifically, or None."""
        stem = self._find_listed_stem(recording)
        entries = self.entries_by_name.get(stem, [])
        parts = Path(_normalize_name(os.path.abspath(recording))).parent.parts
        ranked = []
        for clip_id, id_path in entries:
            id_parts = id_path.parent.parts
            if parts[len(parts) - len(id_parts) :] == id_parts:
                ranked.append((len(id_parts), id_path.name in (stem, recording.name), clip_id))
        if ranked:
            return max(ranked)[-1]
        # The recordings were moved out of the directory that the table names.
        if len(entries) == 1 and not os.path.isdir(self.directory / entries[0][1].parent):
            return entries[0][0]
        return None

    def _find_listed_stem(self, recording: Path) -> str:
        """Return the table's spelling of the recording's stem, unless another file has that."""
        stem = _normalize_name(recording.stem)
        names = self.names_by_folded_name.get(_fold_name(stem), set())
        if stem in names or len(names) != 1:
            return stem
        (name,) = names
        other_path = recording.parent / f"{name}{recording.suffix}"
        if os.path.exists(other_path) and not (
            recording.exists() and recording.samefile(other_path)
        ):
            return stem
        return name
