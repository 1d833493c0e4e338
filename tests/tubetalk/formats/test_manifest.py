"""The manifest that `invert --resume` reads."""

import hashlib
import json

from tubetalk.formats.manifest import ManifestEntry


def test_entry_is_complete_until_its_key_or_a_file_changes(tmp_path):
    assert not ManifestEntry(tmp_path, "a", ("key", 1)).is_complete()
    ManifestEntry(tmp_path, "a", ("key", 1)).write_files({tmp_path / "a.csv": b"table"}, {})
    assert ManifestEntry(tmp_path, "a", ("key", 1)).is_complete()
    assert not ManifestEntry(tmp_path, "a", ("key", 2)).is_complete()
    (tmp_path / "a.csv").write_bytes(b"edited")
    assert not ManifestEntry(tmp_path, "a", ("key", 1)).is_complete()


def test_entry_in_the_released_layout_is_complete(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"table")
    files = {"a.csv": hashlib.sha256(b"table").hexdigest()}
    (tmp_path / ".tubetalk").mkdir()
    (tmp_path / ".tubetalk/ca978112ca1bbdcafac231b39a23dc4d.json").write_text(
        json.dumps({"origin": ["key"], "files": files, "summary": {"clip_fit": 0.5}})
    )
    entry = ManifestEntry(tmp_path, "a", ["key"])
    assert entry.is_complete()
    assert entry.summary == {"clip_fit": 0.5}
