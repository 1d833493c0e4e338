"""A content-addressed cache for results that are slow to compute."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from learner.audio.mel import FEATURE_CONFIG
from learner.storage.atomic import write_atomically
from learner.storage.cache_directory import get_cache_directory
from trm.errors import InputError

CACHE_VERSION = 5  # increment whenever a cached result would change
Arrays = dict[str, np.ndarray]


def hash_samples(samples: np.ndarray) -> str:
    """Return the SHA-256 of a contiguous array's bytes, in hexadecimal."""
    return hashlib.sha256(samples.data).hexdigest()


def _get_cache_path(cache_key: object) -> Path:
    full_key = json.dumps([CACHE_VERSION, dataclasses.asdict(FEATURE_CONFIG), cache_key])
    digest = hashlib.sha256(full_key.encode()).hexdigest()
    return get_cache_directory() / "features" / digest[:2] / digest


def read_cache(cache_key: object) -> Arrays:
    """Return the arrays stored under a JSON-serializable `cache_key`, or raise KeyError."""
    try:
        return safetensors.numpy.load(_get_cache_path(cache_key).read_bytes())
    except (OSError, SafetensorError):
        raise KeyError(cache_key) from None


def is_cached(cache_key: object) -> bool:
    """Return whether a complete entry exists, from its header and size."""
    try:
        with safetensors.safe_open(_get_cache_path(cache_key), "np"):
            return True
    except (OSError, SafetensorError):
        return False


def write_cache(cache_key: object, arrays: Arrays) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(_get_cache_path(cache_key), safetensors.numpy.save(contiguous), durable=False)


def load_or_compute(cache_key: object, compute: Callable[[], Arrays]) -> Arrays:
    """Return the arrays stored under `cache_key`, computing and storing them if absent."""
    try:
        return read_cache(cache_key)
    except KeyError:
        pass
    arrays = compute()
    with contextlib.suppress(InputError):  # the disk is full, or a subdirectory is read-only
        write_cache(cache_key, arrays)
    return arrays


def load_or_compute_json(cache_key: object, compute: Callable[[], Any]) -> Any:
    """Like `load_or_compute`, for a JSON-serializable result."""

    def compute_arrays() -> Arrays:
        return {"json": np.frombuffer(json.dumps(compute()).encode(), np.uint8)}

    return json.loads(load_or_compute(cache_key, compute_arrays)["json"].tobytes())
