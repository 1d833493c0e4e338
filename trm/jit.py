"""Compiling functions with numba, and loading them quickly from its cache."""

import atexit
import contextlib
import functools
import hashlib
import logging
import os
import pickle
import shutil
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counting, a function compiles, loads and runs faster, but cannot allocate.
LOOP_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _VerifiedCacheFile(IndexDataCacheFile):
    """Treats a damaged or unreadable file as absent, so that its function is compiled again."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # unpickling raises errors of many types
            return {}

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        """Verify the entry first: damaged or mismatched machine code crashes the process."""
        with contextlib.suppress(Exception):
            checksum, content = super().load(key)
            if zlib.crc32(content) == checksum:
                stored_key, data = pickle.loads(content)
                return data if stored_key == key else None
        return None


class _Cache(FunctionCache):
    """A cache that is also invalidated by `dependencies`, and loads without the compiler."""

    def __init__(self, function: Any, dependencies: Sequence[ModuleType], allocates: bool) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(
            self._cache_path, self._impl.filename_base, source_stamp
        )
        self._allocates = allocates
        sources = b"".join(Path(str(module.__file__)).read_bytes() for module in dependencies)
        self._dependency_digest = hashlib.sha256(sources).hexdigest()

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(signature, codegen), self._dependency_digest

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class refreshes `context` first, which imports the whole compiler and
        # scipy.linalg. Machine code needs only the allocator, and a compilation refreshes it.
        if self._allocates:
            rtsys.initialize(context)
        overload = self._load_overload(signature, context)
        if overload is None:
            _log_compilation()
        return overload

    def save_overload(self, signature: Any, data: Any) -> None:
        try:
            self._save_overload(signature, data)
        except OSError as error:  # such as a full disk; the compiled function still runs
            logger.info("Compiled code cannot be cached in %s: %s", self._cache_path, error)


def compile_cached(
    dependencies: Sequence[ModuleType] = (), **options: Any
) -> Callable[[Function], Function]:
    """Return `numba.njit(cache=True, **options)`, which works on a read-only install too.

    `dependencies` are the other modules whose code or constants the function contains.
    """

    def compile_function(function: Function) -> Function:
        dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
        allocates = options.get("_nrt", True)
        try:
            dispatcher._cache = _Cache(function, dependencies, allocates)
        except RuntimeError:  # neither the package nor the user's cache directory is writable
            _use_temporary_cache()
            dispatcher._cache = _Cache(function, dependencies, allocates)
        return cast(Function, dispatcher)

    return compile_function


def compile_loop(
    dependencies: Sequence[ModuleType] = (), **options: Any
) -> Callable[[Function], Function]:
    """Return `compile_cached` for a function that writes only to the arrays it is given.

    Array expressions, slices and NumPy functions each add tenths of a second to a compilation,
    which the first command waits for, so these functions use scalar indices.
    """
    return compile_cached(dependencies, **LOOP_OPTIONS, **options)


def compile_inline(function: Function) -> Function:
    """Compile a helper into each compiled function that calls it."""
    return cast(Function, numba.njit(inline="always", **LOOP_OPTIONS)(function))


@functools.cache
def _log_compilation() -> None:
    """Log once per process."""
    logger.info("Compiling for this processor: it takes a few seconds, on first use only.")


def _use_temporary_cache() -> None:
    """Move numba's cache to a private directory, for other libraries and child processes too."""
    cache_directory = tempfile.mkdtemp(prefix="tubetalk-numba-")
    atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = cache_directory
    numba.core.config.reload_config()
