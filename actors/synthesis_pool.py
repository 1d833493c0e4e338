"""The pool of synthesis actors: sharding, autoscaling, timeouts and retries.

`ray.util.ActorPool` is not used, because it neither detects hung actors nor replaces dead ones.
"""

import itertools
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import ray
from ray import ObjectRef
from ray.exceptions import RayActorError, RayTaskError

from actors.ray_internals import make_node_affinity
from actors.resources import (
    build_runtime_env,
    get_cpu_node_ids,
    get_current_node_id,
    get_max_resource,
)
from actors.simulation_actors import SynthesisActor
from learner.simulation.records import SynthesisShard
from learner.training.errors import WorkerError
from learner.training.metrics import MAX_WAIT_FRACTION

logger = logging.getLogger(__name__)

STARTUP_TIMEOUT_SECONDS = 180
STARTUP_POLL_SECONDS = 1
# Busy actors count as hung if none returns a result within the task timeout, which is the larger
# of MIN_TASK_TIMEOUT_SECONDS and TIMEOUT_SAFETY_FACTOR times the longest wait so far.
MIN_TASK_TIMEOUT_SECONDS = 20
TIMEOUT_SAFETY_FACTOR = 4
TIMEOUT_BACKOFF_FACTOR = 2
MAX_ATTEMPTS = 6
AUTOSCALE_INTERVAL_SECONDS = 5

RemoteSynthesisActor = ray.remote(SynthesisActor)


@dataclass(eq=False)
class SynthesisWorker:
    name: str
    actor: Any
    reserved_cpus: float


@dataclass(eq=False)
class SynthesisTask:
    """One shard of a request table. The last three fields are set on every attempt."""

    requests_ref: "ObjectRef[pa.Table]"
    shard_index: int
    shard_count: int
    attempt_count: int = 0
    worker: SynthesisWorker = field(init=False)
    result_ref: "ObjectRef[SynthesisShard]" = field(init=False)
    completion_ref: "ObjectRef[None]" = field(init=False)


class RaySynthesisPool:
    """Runs `worker_count` actors or, if it is None, as many as keep the trainers from waiting.

    Only actors that have finished starting receive tasks, so training continues while the
    autoscaler adds nodes. The first actor reserves no CPU and runs on the driver's node.
    """

    def __init__(self, process_name: str, worker_count: int | None, cpus_per_worker: float) -> None:
        self._process_name = process_name
        self._is_autoscaling = worker_count is None
        self._cpus_per_worker = cpus_per_worker
        self._ready_workers: list[SynthesisWorker] = []
        # Keyed by the reference of each worker's `warm_up` call.
        self._starting_workers: dict[ObjectRef[str], SynthesisWorker] = {}
        self._used_node_ids = {get_current_node_id()}
        self._worker_indices = itertools.count()
        self._dispatch_indices = itertools.count()
        self._timeout_seconds: float = MIN_TASK_TIMEOUT_SECONDS
        self._max_wait_seconds = 0.0
        self._interval_start_time = time.monotonic()
        self._interval_wait_seconds = 0.0
        self._replacement_count = 0
        self._queue_depth = 0

        self._start_worker(reserved_cpus=0, node_id=get_current_node_id())
        for _ in range((worker_count or 1) - 1):
            self._start_worker(cpus_per_worker)

    def submit_tables(
        self, requests_refs: Sequence["ObjectRef[pa.Table]"]
    ) -> list[list[SynthesisTask]]:
        """Shard request tables over the ready workers, and return the tasks of each table."""
        self._register_ready_workers()
        shard_count = math.ceil(len(self._ready_workers) / len(requests_refs))
        tasks_by_table = []
        for requests_ref in requests_refs:
            tasks = [
                SynthesisTask(requests_ref, index, shard_count) for index in range(shard_count)
            ]
            self.dispatch_tasks(tasks)
            tasks_by_table.append(tasks)
        return tasks_by_table

    def dispatch_tasks(self, tasks: Sequence[SynthesisTask]) -> None:
        """Start a new attempt of each task, assigning the ready workers round-robin."""
        for task in tasks:
            if task.attempt_count >= MAX_ATTEMPTS:
                raise WorkerError(
                    f"synthesis shard {task.shard_index} failed {task.attempt_count} times "
                    f"(MAX_ATTEMPTS={MAX_ATTEMPTS}); last worker: {task.worker.name}"
                )
            self._register_ready_workers()
            worker_index = next(self._dispatch_indices) % len(self._ready_workers)
            task.worker = self._ready_workers[worker_index]
            task.attempt_count += 1
            task.result_ref, task.completion_ref = task.worker.actor.synthesize.remote(
                task.requests_ref, task.shard_index, task.shard_count
            )

    def wait_for_tasks(self, tasks: Sequence[SynthesisTask]) -> None:
        """Block until every task has a result, retrying the tasks of dead or hung workers."""
        # The time that the trainers take to generate requests must not count toward the timeout.
        requests_refs = list({task.requests_ref for task in tasks})
        ray.wait(requests_refs, num_returns=len(requests_refs), fetch_local=False)
        completion_refs = [task.completion_ref for task in tasks]
        _, unfinished_refs = ray.wait(completion_refs, num_returns=len(tasks), timeout=0)
        self._queue_depth = len(unfinished_refs)

        pending_tasks = list(tasks)
        while pending_tasks:
            task = self._wait_for_next_task(pending_tasks)
            if task is None:
                reason = f"returned no result within {self._timeout_seconds:.0f} s"
                # A slow task is indistinguishable from a hung worker, so back off before retrying.
                self._timeout_seconds *= TIMEOUT_BACKOFF_FACTOR
                self._retry_tasks(pending_tasks, reason)
                continue
            try:
                ray.get(task.completion_ref)
            except RayTaskError:
                # A trainer that died before returning its requests causes an error that is also a
                # RayActorError. The synthesis worker is healthy, so it must not be replaced.
                raise
            except RayActorError:
                lost_tasks = [other for other in pending_tasks if other.worker is task.worker]
                self._retry_tasks(lost_tasks, "died")
            else:
                pending_tasks.remove(task)
        self._timeout_seconds = max(
            MIN_TASK_TIMEOUT_SECONDS, TIMEOUT_SAFETY_FACTOR * self._max_wait_seconds
        )

    def autoscale_workers(self, wait_seconds: float) -> None:
        """Record time spent waiting for synthesis, and periodically decide whether to scale up."""
        self._interval_wait_seconds += wait_seconds
        interval_seconds = time.monotonic() - self._interval_start_time
        if interval_seconds < AUTOSCALE_INTERVAL_SECONDS:
            return
        if self._is_autoscaling and not self._starting_workers:
            self._scale_up(wait_fraction=self._interval_wait_seconds / interval_seconds)
        self._interval_wait_seconds = 0.0
        self._interval_start_time = time.monotonic()

    def get_metrics(self) -> dict[str, float]:
        """`queue_depth` is the number of tasks that were unfinished when last waited for."""
        return {
            "synth_actors": len(self._ready_workers),
            "synth_actors_pending": len(self._starting_workers),
            "synth_actors_replaced": self._replacement_count,
            "queue_depth": self._queue_depth,
        }

    def _scale_up(self, wait_fraction: float) -> None:
        """Start a worker on each new node or, if there is none, double a pool that is too slow."""
        new_node_ids = get_cpu_node_ids() - self._used_node_ids
        self._used_node_ids |= new_node_ids
        for node_id in new_node_ids:
            self._start_worker(self._cpus_per_worker, node_id)
        if not new_node_ids and wait_fraction > MAX_WAIT_FRACTION:
            worker_count = len(self._ready_workers)
            target_count = min(2 * worker_count, int(get_max_resource("CPU")))
            for _ in range(target_count - worker_count):
                self._start_worker(self._cpus_per_worker)

    def _start_worker(self, reserved_cpus: float, node_id: str | None = None) -> None:
        name = f"synth-{next(self._worker_indices)}"
        actor = RemoteSynthesisActor.options(
            name=name,
            num_cpus=reserved_cpus,
            runtime_env=build_runtime_env(thread_count=1),
            scheduling_strategy=make_node_affinity(node_id, reserved_cpus) if node_id else "SPREAD",
        ).remote(name)
        warm_up_ref = actor.warm_up.remote(self._process_name)
        self._starting_workers[warm_up_ref] = SynthesisWorker(name, actor, reserved_cpus)

    def _register_ready_workers(self) -> None:
        """Mark the workers that have started as ready. Blocks only while none is ready."""
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while self._starting_workers:
            poll_seconds = 0 if self._ready_workers else STARTUP_POLL_SECONDS
            warm_up_refs, _ = ray.wait(list(self._starting_workers), timeout=poll_seconds)
            for warm_up_ref in warm_up_refs:
                worker = self._starting_workers.pop(warm_up_ref)
                try:
                    self._used_node_ids.add(ray.get(warm_up_ref))
                except RayActorError:
                    self._replace_worker(worker, "died")
                else:
                    self._ready_workers.append(worker)
            if self._ready_workers and not warm_up_refs:
                return
            if not self._ready_workers and time.monotonic() > deadline:
                raise WorkerError(f"no synthesis actor started within {STARTUP_TIMEOUT_SECONDS} s")

    def _wait_for_next_task(self, tasks: Sequence[SynthesisTask]) -> SynthesisTask | None:
        """Return a task that has succeeded or failed, or None on timeout."""
        tasks_by_ref = {task.completion_ref: task for task in tasks}
        start_time = time.monotonic()
        completed_refs, _ = ray.wait(list(tasks_by_ref), timeout=self._timeout_seconds)
        if not completed_refs:
            return None
        self._max_wait_seconds = max(self._max_wait_seconds, time.monotonic() - start_time)
        return tasks_by_ref[completed_refs[0]]

    def _retry_tasks(self, tasks: Sequence[SynthesisTask], reason: str) -> None:
        """Replace the workers of `tasks`, unless already replaced, and dispatch the tasks again."""
        for worker in {task.worker for task in tasks}.intersection(self._ready_workers):
            self._ready_workers.remove(worker)
            self._replace_worker(worker, reason)
        self.dispatch_tasks(tasks)

    def _replace_worker(self, worker: SynthesisWorker, reason: str) -> None:
        logger.warning("Synthesis actor %s %s. Starting a replacement.", worker.name, reason)
        self._replacement_count += 1
        ray.kill(worker.actor)
        is_first_worker = worker.reserved_cpus == 0
        self._start_worker(worker.reserved_cpus, get_current_node_id() if is_first_worker else None)
