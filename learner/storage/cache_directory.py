"""The directory of everything that tubetalk caches for a user."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "TUBETALK_CACHE"


def get_cache_directory() -> Path:
    """Return the user's cache directory, or a temporary one if that cannot be written."""
    directory = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_dir("tubetalk"))
    ancestor = next(filter(os.path.lexists, [directory, *directory.parents]), directory)
    if os.path.isdir(ancestor) and os.access(ancestor, os.W_OK | os.X_OK):
        return directory
    # Child processes inherit it, since they read what this one caches.
    os.environ[CACHE_VARIABLE] = _make_temporary_directory()
    return Path(os.environ[CACHE_VARIABLE])


@functools.cache
def _make_temporary_directory() -> str:
    directory = tempfile.mkdtemp(prefix="tubetalk-cache-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory
