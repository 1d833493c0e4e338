"""Atomic file writes and unique directory names."""

import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from trm.errors import InputError

logger = logging.getLogger(__name__)

# Windows cannot replace a file that another process has open.
FILE_IN_USE_WINERRORS = (5, 32)  # ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION
# Virus scanners and indexers close a file within this time.
REPLACE_TIMEOUT_SECONDS = 2.0
REPLACE_RETRY_SECONDS = 0.05


class FileInUseError(InputError):
    """Windows refused to replace a file, which is unchanged."""


@contextmanager
def open_atomically(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block completes.

    Readers see the old file or the new one, even on a full disk. `durable` flushes the content
    to the disk first, so that this also holds after a power loss.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    with _report_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            _replace_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Replace `path` with `content`, as `open_atomically` does."""
    with open_atomically(path, durable) as file:
        file.write(content)


def write_unless_in_use(path: Path, content: bytes) -> None:
    """Call `write_atomically`, but only warn if another program prevents replacing `path`.

    This is for files that users open during a run, and that a later write makes current.
    """
    try:
        write_atomically(path, content)
    except FileInUseError as error:
        logger.warning("%s. It keeps its previous content.", error)


def _replace_file(source_path: Path, target_path: Path) -> None:
    deadline = time.monotonic() + REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            os.replace(source_path, target_path)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in FILE_IN_USE_WINERRORS:
                raise
            if time.monotonic() >= deadline:
                raise FileInUseError(
                    f"{target_path}: cannot be written (read-only, or open in another program)"
                ) from None
        time.sleep(REPLACE_RETRY_SECONDS)


def check_writable(path: Path, is_directory: bool = False) -> None:
    """Raise InputError unless a file can be written at `path`, or in it if `is_directory`.

    Nothing is left on the disk.
    """
    absolute_path = Path(os.path.abspath(path))
    directory = absolute_path if is_directory else absolute_path.parent
    ancestor = next(filter(os.path.lexists, [directory, *directory.parents]), directory)
    with _report_write_errors(path):
        tempfile.TemporaryFile(dir=ancestor).close()
        for name in absolute_path.relative_to(ancestor).parts:
            with suppress(FileNotFoundError):
                (ancestor / name).lstat()  # fails if the file system cannot store the name


@contextmanager
def _report_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from None


def make_unique_path(parent: Path) -> Path:
    """Return an unused path under `parent`, named after the local time. Nothing is created."""
    timestamp = time.strftime("%Y-%m-%d-%H%M%S")
    existing_count = len(list(parent.glob(f"{timestamp}*")))
    return parent / (f"{timestamp}-{existing_count + 1}" if existing_count else timestamp)
