"""The workers of the training loop: trainer ranks, a synthesis pool and a replay buffer."""

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, Protocol, TypeVar

import numpy as np
import torch

from learner.config import HardwareResources, TrainingConfig
from learner.corpus.examples import TrainingExample
from learner.methods.base import Objective
from learner.parallel.cores import count_available_cores
from learner.parallel.torch_threads import limit_torch_threads
from learner.simulation.pool import InlineSynthesisPool, ProcessSynthesisPool, SynthesisPool
from learner.simulation.records import SynthesisShard
from learner.simulation.replay_buffer import ReplayBuffer, ReplayUpdate
from learner.storage.array_cache import Arrays
from learner.training.device_check import select_device
from learner.training.metrics import Metrics, StepMetrics
from learner.training.trainer import Trainer, TrainerState

GPU_TRAINER_THREAD_COUNT = 2  # CPU threads of a trainer that computes on a GPU
MAX_SYNTHESIS_PROCESS_COUNT = 10  # the automatic limit beside a GPU

Pending = TypeVar("Pending")  # a group's handle on submitted synthesis


class WorkerGroup(Protocol[Pending]):
    """What the training loop needs from its workers. Only `submit_synthesis` does not block."""

    hardware: HardwareResources
    recoverable_errors: tuple[type[Exception], ...]
    """Errors after which `start_workers` may be called again, to resume from a checkpoint."""

    def describe_workers(self) -> str:
        """Return a summary of where the workers run, for display."""

    def start_workers(
        self,
        config: TrainingConfig,
        model: Objective,
        training_examples: Sequence[TrainingExample],
        validation_examples: Sequence[TrainingExample],
        training_state: Arrays,
    ) -> None:
        """Start trainers on copies of `model`, and an empty replay buffer, replacing any others.

        The sizes in `config` are resolved. `training_state` is empty before the first checkpoint.
        """

    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        """Replace the examples of every trainer."""

    def submit_synthesis(self) -> Pending:
        """Generate one round's requests on every trainer, and start synthesizing them."""

    def update_replay_buffer(self, pending: Pending) -> ReplayUpdate:
        """Wait for `pending`, and add its results to the replay buffer as a new round."""

    def train_round(self, replay_size: int) -> StepMetrics:
        """Run one round's steps, and return the mean over ranks.

        `replay_size` is the row count of the largest replay shard.
        """

    def validate(self) -> np.ndarray:
        """Return the SNR of each validation example, in dB, through the real forward process."""

    def get_state(self) -> TrainerState:
        """Return the state of rank 0."""

    def publish_metrics(self, metrics: Metrics) -> None:
        """Pass an iteration's metrics to the group's own monitoring."""


# Called with the config and the corpus's memory use in bytes, once the run directory is locked and
# the data is checked, so that invalid input fails before any worker starts.
WorkerGroupFactory = Callable[[TrainingConfig, int], AbstractContextManager[WorkerGroup[Any]]]


class LocalWorkerGroup:
    """A WorkerGroup with one trainer and the replay buffer in this process."""

    recoverable_errors: tuple[type[Exception], ...] = (BrokenProcessPool,)
    trainer: Trainer  # set by start_workers
    replay_buffer: ReplayBuffer  # set by start_workers

    def __init__(self, pool: SynthesisPool, hardware: HardwareResources) -> None:
        self.pool = pool
        self.hardware = hardware
        self.device = "cuda:0" if hardware.gpu_count else "cpu"
        self._round_index = 0

    def describe_workers(self) -> str:
        device_name = torch.cuda.get_device_name() if self.hardware.gpu_count else "the CPU"
        return f"Trainer: one rank, on {device_name}"

    def start_workers(
        self,
        config: TrainingConfig,
        model: Objective,
        training_examples: Sequence[TrainingExample],
        validation_examples: Sequence[TrainingExample],
        training_state: Arrays,
    ) -> None:
        self.pool.close()  # a broken pool accepts no work until it is restarted
        self.replay_buffer = ReplayBuffer(
            config.replay.drop_fraction, config.replay.max_bytes, config.seed
        )
        self.trainer = Trainer(
            copy.deepcopy(model),  # the caller's model stays at the last checkpoint
            training_examples,
            validation_examples,
            config,
            self.replay_buffer.sample_batch,
            self.device,
            training_state,
        )

    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        self.trainer.set_training_examples(examples)

    def submit_synthesis(self) -> list[Future[SynthesisShard]]:
        return self.pool.submit(self.trainer.generate_requests())

    def update_replay_buffer(self, pending: list[Future[SynthesisShard]]) -> ReplayUpdate:
        self._round_index += 1
        shards = [future.result() for future in pending]
        return self.replay_buffer.update(self._round_index, *shards)

    def train_round(self, replay_size: int) -> StepMetrics:
        return self.trainer.train_round(replay_size)

    def validate(self) -> np.ndarray:
        pending = self.pool.submit(self.trainer.invert_validation_set())
        shards = [future.result() for future in pending]
        return np.array(self.trainer.score_validation_set(*shards))

    def get_state(self) -> TrainerState:
        return self.trainer.state_dict()

    def publish_metrics(self, metrics: Metrics) -> None:
        """Do nothing: local workers have no dashboard."""


@contextmanager
def open_local_workers(config: TrainingConfig, corpus_bytes: int) -> Iterator[LocalWorkerGroup]:
    """Train on the first GPU, or else the CPU, while other processes synthesize."""
    core_count = count_available_cores()
    limit_torch_threads(core_count)
    gpu_count, process_count = 0, 1
    if select_device(config.method.name).type == "cuda":
        limit_torch_threads(GPU_TRAINER_THREAD_COUNT)
        free_core_count = max(core_count - GPU_TRAINER_THREAD_COUNT, 1)
        gpu_count, process_count = 1, min(free_core_count, MAX_SYNTHESIS_PROCESS_COUNT)
    pool = ProcessSynthesisPool(config.runtime.synthesis_worker_count or process_count)
    with closing(pool):
        yield LocalWorkerGroup(pool, HardwareResources(gpu_count, core_count))


@contextmanager
def open_inline_workers(config: TrainingConfig, corpus_bytes: int) -> Iterator[LocalWorkerGroup]:
    """Train and synthesize on the CPU in this process, with the sizes of a single core."""
    yield LocalWorkerGroup(InlineSynthesisPool(), HardwareResources())
