import errno
import os

import pytest

from learner.storage import atomic
from learner.storage.atomic import write_atomically, write_unless_in_use
from trm import InputError


def test_a_failed_write_keeps_the_previous_content(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "new_directory" / "model"
    write_atomically(path, b"previous")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="model.*No space left"):
        write_atomically(path, b"next")
    assert path.read_bytes() == b"previous"
    assert list(path.parent.iterdir()) == [path]


def simulate_open_file(monkeypatch, failure_count):
    """Make the next `failure_count` calls of `os.replace` fail as on Windows."""
    original_replace = os.replace

    def replace_file(source_path, target_path):
        nonlocal failure_count
        failure_count -= 1
        if failure_count >= 0:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        original_replace(source_path, target_path)

    monkeypatch.setattr(os, "replace", replace_file)


def test_a_file_that_is_open_briefly_is_replaced(tmp_path, monkeypatch):
    simulate_open_file(monkeypatch, failure_count=2)
    write_atomically(tmp_path / "model", b"next")
    assert (tmp_path / "model").read_bytes() == b"next"


def test_a_file_that_stays_open_is_an_error_or_a_warning(tmp_path, monkeypatch, caplog):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(b"previous")
    simulate_open_file(monkeypatch, failure_count=1000)
    monkeypatch.setattr(atomic, "REPLACE_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(InputError, match="metrics.jsonl.*open in another program"):
        write_atomically(path, b"next")
    write_unless_in_use(path, b"next")
    assert "open in another program" in caplog.text
    assert path.read_bytes() == b"previous"
    assert list(tmp_path.iterdir()) == [path]
