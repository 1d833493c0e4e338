"""Starting Ray on this machine, or joining the cluster that this machine is part of."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from actors import ray_internals
from learner.parallel.cores import count_available_cores
from learner.training.errors import WorkerError
from trm.errors import InputError, summarize_exception

CONNECT_TIMEOUT_SECONDS = 2
# A local object store holds this multiple of the training corpus, plus a fixed margin.
OBJECT_STORE_CORPUS_COPIES = 3
OBJECT_STORE_MARGIN_BYTES = 500 * 10**6
MAX_OBJECT_STORE_MEMORY_FRACTION = 0.5  # Objects that do not fit are kept on disk.
FALLBACK_TEMPORARY_DIRECTORY = "/tmp"
# Ray has no option that disables its requests to cloud metadata addresses, but they obey the
# proxy variables. Port 1 on loopback is closed, so the requests never leave this machine.
METADATA_BLOCKING_PROXY = {
    "http_proxy": "http://127.0.0.1:1",
    "no_proxy": "127.0.0.1,localhost,::1",
}


def find_cluster_address() -> str | None:
    """Return `RAY_ADDRESS`, or the address of this user's live `ray start` cluster, or None."""
    if address := os.environ.get("RAY_ADDRESS"):
        return None if address == "local" else address
    address_path = ray_internals.get_cluster_address_path()
    try:
        if sys.platform != "win32" and address_path.stat().st_uid != os.getuid():
            return None
        address = address_path.read_text().strip()
        host, _, port = address.rpartition(":")
        socket.create_connection((host, int(port)), timeout=CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError):
        return None
    return address


@contextmanager
def ray_session(corpus_bytes: int, force_local: bool = False) -> Iterator[str | None]:
    """Join the running cluster or start a local Ray, and yield the dashboard's `host:port`.

    Ray reads its environment variables on import, so import Ray, and the modules that import it,
    only inside this context. `corpus_bytes` sizes the object store of a local Ray.
    `force_local` ignores any running cluster.
    """
    cluster_address = None if force_local else find_cluster_address()
    configure_ray_environment(is_local=cluster_address is None)
    import ray

    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        if cluster_address is None:
            dashboard_address = _start_local_ray(corpus_bytes)
        else:
            dashboard_address = ray.init(cluster_address, logging_level=logging.ERROR).dashboard_url
        if threading.current_thread() is threading.main_thread():
            # `ray.init` installs a SIGTERM handler that aborts, which would skip the clean stop.
            signal.signal(signal.SIGTERM, sigterm_handler)
        # Within the session, `find_cluster_address` returns the choice that was made here.
        with _override_environment({"RAY_ADDRESS": cluster_address or "local"}):
            yield dashboard_address or None
    finally:
        ray.shutdown()


def _start_local_ray(corpus_bytes: int) -> str | None:
    """Return the dashboard's address, or None if only the dashboard failed to start."""
    import ray

    # The dashboard's fork server creates a Unix socket in TMPDIR, so that must be short too.
    variables = METADATA_BLOCKING_PROXY | {"TMPDIR": ray_internals.get_temporary_directory()}
    try:
        with _override_environment(variables):
            context = ray.init(
                "local",
                logging_level=logging.ERROR,
                include_dashboard=None,  # With True, a dashboard failure would stop the run.
                dashboard_host="127.0.0.1",
                num_cpus=count_available_cores(),
                object_store_memory=compute_object_store_bytes(corpus_bytes),
            )
    except Exception as error:  # Ray raises plain `Exception` for its start-up timeouts.
        raise WorkerError(
            f"Ray failed to start ({summarize_exception(error)}): try again, or pass `without_ray`"
        ) from error
    return context.dashboard_url


def compute_object_store_bytes(corpus_bytes: int) -> int:
    """Return the size of a local Ray's object store."""
    max_bytes = int(MAX_OBJECT_STORE_MEMORY_FRACTION * ray_internals.get_system_memory_bytes())
    return min(OBJECT_STORE_CORPUS_COPIES * corpus_bytes + OBJECT_STORE_MARGIN_BYTES, max_bytes)


def select_temporary_directory() -> str:
    """Return Ray's temporary directory, or /tmp if `TMPDIR` is too long for Unix socket paths."""
    directory = ray_internals.get_temporary_directory()
    max_bytes = ray_internals.MAX_TEMPORARY_DIRECTORY_BYTES
    if sys.platform == "win32" or len(os.fsencode(directory)) <= max_bytes:
        return directory
    if "RAY_TMPDIR" in os.environ:
        raise InputError(
            f"RAY_TMPDIR={directory} is too long for Ray's socket paths: "
            f"the limit is {max_bytes} bytes"
        )
    return FALLBACK_TEMPORARY_DIRECTORY


def configure_ray_environment(is_local: bool) -> None:
    """Set the environment variables that Ray reads on import or in `ray.init`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    # One dead actor fails many pending calls. The driver logs the failure once.
    os.environ["RAY_IGNORE_UNHANDLED_ERRORS"] = "1"
    if is_local:
        # Despite its name, this binds every listener to loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # At Ray's default low priority, any busy process on a laptop would stall training.
        os.environ.setdefault("RAY_worker_niceness", "0")
        # The dashboard starts nine Python processes, which can exceed Ray's 30 s on a busy machine.
        os.environ.setdefault("RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT", "150")
        os.environ.setdefault("RAY_DASHBOARD_STARTUP_TIMEOUT_S", "180")
        os.environ["RAY_TMPDIR"] = select_temporary_directory()
        # Without this, Ray refuses an object store above 2 GiB on macOS: 9.5 hours of speech.
        os.environ["RAY_ENABLE_MAC_LARGE_OBJECT_STORE"] = "1"


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and restore their previous state on exit."""
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
