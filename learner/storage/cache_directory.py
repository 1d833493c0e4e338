"""The directory of everything that tubetalk caches for a user."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    return Path(os.environ.get("TUBETALK_CACHE") or platformdirs.user_cache_dir("tubetalk"))
