"""`WorkerGroup` on Ray.

Requests and results move between actors as object references, and never pass through the driver.
`submit_synthesis` does not block, so synthesis overlaps with training. Each rank has its own
shard of the replay buffer, in an actor on the rank's node.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import ray
from ray import ObjectRef
from ray.exceptions import ObjectLostError, RayError, RayTaskError

from actors.monitoring import MetricGauges
from actors.placement import Placement
from actors.ray_internals import get_ready_ref, make_node_affinity
from actors.resources import build_runtime_env, get_current_node_id
from actors.simulation_actors import ReplayActor
from actors.synthesis_pool import RaySynthesisPool, SynthesisTask
from actors.trainer_actor import TrainerActor
from learner.simulation.replay_buffer import ReplayUpdate, merge_replay_updates
from learner.training.errors import TrainingError, WorkerError
from learner.training.metrics import Metrics, StepMetrics, average_over_ranks
from trm.errors import InputError

if TYPE_CHECKING:
    from ray.actor import ActorProxy

    from learner.config import TrainingConfig
    from learner.corpus.examples import TrainingExample
    from learner.methods.base import Objective
    from learner.storage.array_cache import Arrays
    from learner.training.trainer import TrainerState

SCHEDULING_TIMEOUT_SECONDS = 45

RemoteTrainerActor = ray.remote(TrainerActor)
RemoteReplayActor = ray.remote(ReplayActor)
T = TypeVar("T")
TasksByRank = list[list[SynthesisTask]]


class RayWorkerGroup:
    """Trainer, replay and synthesis actors. `WorkerGroup` documents the public methods."""

    recoverable_errors: tuple[type[Exception], ...] = (RayError,)
    synthesis_pool: RaySynthesisPool

    def __init__(self, placement: Placement, dashboard_address: str | None) -> None:
        self.hardware = placement.hardware
        self.trainer_actors: list[ActorProxy[TrainerActor]] = []
        self.replay_actors: list[ActorProxy[ReplayActor]] = []
        self._shard_row_counts: tuple[int, ...] = ()
        self._placement = placement
        self._dashboard_address = dashboard_address
        self._gauges = MetricGauges()
        self._has_synthesis_pool = False
        self._round_index = 0

    def describe_workers(self) -> str:
        if self._dashboard_address is None:
            return self._placement.describe_ranks()
        return f"Dashboard: http://{self._dashboard_address}\n{self._placement.describe_ranks()}"

    def start_workers(
        self,
        config: TrainingConfig,
        model: Objective,
        training_examples: Sequence[TrainingExample],
        validation_examples: Sequence[TrainingExample],
        training_state: Arrays,
    ) -> None:
        previous_actors: list[Any] = [*self.trainer_actors, *self.replay_actors]
        for actor in previous_actors:
            ray.kill(actor)
        self._create_trainer_actors()
        self._wait_for_resources()
        locations = _get_results([actor.get_location.remote() for actor in self.trainer_actors])
        self._create_replay_actors(config, [location.node_id for location in locations])
        _get_results([actor.select_device.remote(locations) for actor in self.trainer_actors])
        # The pool starts after the trainers are scheduled, so that it cannot take their CPUs.
        # It is kept across restarts, because it holds no training state.
        if not self._has_synthesis_pool:
            self.synthesis_pool = RaySynthesisPool(
                config.simulator_name,
                config.runtime.synthesis_worker_count,
                self._placement.cpus_per_synthesis_actor,
            )
            self._has_synthesis_pool = True
        address_ref: ObjectRef[Any] | None = None
        if len(self.trainer_actors) > 1:
            address_ref = self.trainer_actors[0].open_rendezvous.remote()
        # One copy in the object store serves all ranks.
        arguments = (model, training_examples, validation_examples, training_state)
        refs: list[Any] = [ray.put(argument) for argument in arguments]
        _get_results(
            [
                actor.build_trainer.remote(address_ref, config, *refs)
                for actor in self.trainer_actors
            ]
        )

    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        examples_ref = ray.put(examples)
        _get_results(
            [actor.set_training_examples.remote(examples_ref) for actor in self.trainer_actors]
        )

    def submit_synthesis(self) -> TasksByRank:
        requests_refs = [actor.generate_requests.remote() for actor in self.trainer_actors]
        return self.synthesis_pool.submit_tables(requests_refs)

    def update_replay_buffer(self, pending: TasksByRank) -> ReplayUpdate:
        start_time = time.monotonic()
        self._round_index += 1
        consumers = [
            partial(actor.update.remote, self._round_index) for actor in self.replay_actors
        ]
        update = merge_replay_updates(self._consume_results(pending, consumers))
        self._shard_row_counts = update.shard_row_counts
        update = dataclasses.replace(update, pool_metrics=self.synthesis_pool.get_metrics())
        self.synthesis_pool.autoscale_workers(wait_seconds=time.monotonic() - start_time)
        self._gauges.set_values(update.to_metrics())
        return update

    def train_round(self, replay_size: int) -> StepMetrics:
        # A shard is empty if its rank had no valid request, as with fewer clips than ranks.
        largest_shard = self.replay_actors[np.argmax(self._shard_row_counts)]
        ranks = zip(self.trainer_actors, self.replay_actors, self._shard_row_counts, strict=True)
        metrics_refs = [
            actor.train_round.remote(replay_size, shard if row_count else largest_shard)
            for actor, shard, row_count in ranks
        ]
        return average_over_ranks(_get_results(metrics_refs))

    def validate(self) -> np.ndarray:
        requests_refs = [actor.invert_validation_set.remote() for actor in self.trainer_actors]
        tasks_by_rank = self.synthesis_pool.submit_tables(requests_refs)
        consumers = [actor.score_validation_set.remote for actor in self.trainer_actors]
        return np.concatenate(self._consume_results(tasks_by_rank, consumers))

    def get_state(self) -> TrainerState:
        return _get_results([self.trainer_actors[0].state_dict.remote()])[0]

    def publish_metrics(self, metrics: Metrics) -> None:
        self._gauges.set_values(metrics)
        status = f"iteration {metrics['iteration']}, score {metrics['valid_snr']:.2f}"
        for actor in self.trainer_actors:
            actor.set_status.remote(status)

    def _create_trainer_actors(self) -> None:
        """Create one actor for each rank, on the driver's node as far as they fit."""
        placement = self._placement
        node_affinity = make_node_affinity(get_current_node_id(), placement.cpus_per_rank)
        self.trainer_actors = []
        for rank in range(placement.world_size):
            name = f"learner-{rank}"
            actor_class = RemoteTrainerActor.options(
                name=name,
                num_cpus=placement.cpus_per_rank,
                num_gpus=placement.gpus_per_rank,
                runtime_env=build_runtime_env(placement.threads_per_rank),
                scheduling_strategy=node_affinity,
            )
            self.trainer_actors.append(actor_class.remote(name, rank, placement.world_size))

    def _create_replay_actors(self, config: TrainingConfig, node_ids: Sequence[str]) -> None:
        """Create one empty shard for each rank, on that rank's node."""
        self.replay_actors = []
        for rank, node_id in enumerate(node_ids):
            name = f"replay-{rank}"
            actor_class = RemoteReplayActor.options(
                name=name,
                num_cpus=0,
                scheduling_strategy=make_node_affinity(node_id, reserved_cpus=0),
            )
            self.replay_actors.append(
                actor_class.remote(name, config.replay, config.seed, rank, len(node_ids))
            )

    def _wait_for_resources(self) -> None:
        ready_refs = [get_ready_ref(actor) for actor in self.trainer_actors]
        _, unscheduled_refs = ray.wait(
            ready_refs, num_returns=len(ready_refs), timeout=SCHEDULING_TIMEOUT_SECONDS
        )
        if unscheduled_refs:
            resource = "GPU" if self.hardware.gpu_count else "CPU"
            raise WorkerError(
                f"no {resource} became free for {len(unscheduled_refs)} of {len(ready_refs)} ranks "
                f"within {SCHEDULING_TIMEOUT_SECONDS} s: another job may be using the cluster"
            )

    def _consume_results(
        self, tasks_by_rank: TasksByRank, consumers: Sequence[Callable[..., ObjectRef[T]]]
    ) -> list[T]:
        """Wait for the tasks, and call each rank's remote consumer on the rank's result references.

        The references are separate arguments, because Ray resolves only top-level references.
        Consumers must be idempotent: all are called again if one result is lost.
        """
        all_tasks = [task for tasks in tasks_by_rank for task in tasks]
        while True:
            self.synthesis_pool.wait_for_tasks(all_tasks)
            refs = [
                consumer(*(task.result_ref for task in tasks))
                for consumer, tasks in zip(consumers, tasks_by_rank, strict=True)
            ]
            try:
                return _get_results(refs)
            except ObjectLostError:
                # A node died with the only copy of a result. MAX_ATTEMPTS bounds this loop.
                self.synthesis_pool.dispatch_tasks(all_tasks)


def _get_results(refs: list[ObjectRef[T]]) -> list[T]:
    """Call `ray.get`, unwrapping the errors that restarting the workers cannot fix."""
    try:
        return ray.get(refs)
    except RayTaskError as error:
        if isinstance(error.cause, InputError | TrainingError):
            raise error.cause from None
        raise
