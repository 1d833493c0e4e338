"""The entry point of this package: opens a worker group on Ray. Importing it loads no Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from actors.session import ray_session
from learner.config import TrainingConfig

if TYPE_CHECKING:
    from actors.worker_group import RayWorkerGroup


@contextmanager
def open_ray_workers(config: TrainingConfig, corpus_bytes: int) -> Iterator["RayWorkerGroup"]:
    """Start or join Ray, and yield a worker group. This is a `WorkerGroupFactory`."""
    with ray_session(corpus_bytes, force_local=config.runtime.local) as dashboard_address:
        # These modules import Ray, which must follow the session's environment set-up.
        from actors.placement import plan_placement
        from actors.worker_group import RayWorkerGroup

        yield RayWorkerGroup(plan_placement(config.runtime), dashboard_address)
