"""`run_training`: the one entry point to training, with worker restarts and callbacks."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from learner.config import TrainingConfig
from learner.corpus.dataset import load_dataset
from learner.corpus.observations import AnyDataset, load_observations
from learner.labelers.labeling import attach_labelers
from learner.simulation.execution import check_process
from learner.training.checkpoints import TrainingRun, lock_run_directory
from learner.training.device_check import select_device
from learner.training.errors import WorkerError
from learner.training.loop import run_iterations
from learner.training.metrics import Metrics
from learner.training.workers import WorkerGroup, WorkerGroupFactory
from trm.errors import summarize_exception

logger = logging.getLogger(__name__)

MAX_RESTARTS_PER_ITERATION = 4


class TrainingCallback:
    """Hooks into `run_training`, listed in call order. Each defaults to a no-op."""

    def on_dataset_loaded(self, dataset: AnyDataset) -> None:
        """Called before any worker starts."""

    def on_training_start(self, run: TrainingRun, workers: WorkerGroup[Any]) -> None:
        """Called once the sizes are resolved. A resumed run already has its history."""

    def on_iteration_end(self, run: TrainingRun, metrics: Metrics) -> None:
        """Called after the iteration's checkpoint is saved."""

    def on_training_end(self, run: TrainingRun) -> None:
        """Called after the last iteration, unless training failed."""

    def close(self) -> None:
        """Release resources. Always called, even if no other hook was."""


def run_training(
    config: TrainingConfig,
    workers: WorkerGroupFactory,
    callbacks: Sequence[TrainingCallback] = (),
    start_time: float | None = None,
) -> TrainingRun:
    """Train up to `config.iteration_count`, saving a checkpoint after each iteration.

    Args:
        config: Its automatic sizes are resolved in the returned run's `config`.
        workers: Opens the worker group, as `open_local_workers` does.
        callbacks: Notified in order.
        start_time: The `time.monotonic()` from which the `seconds` metric counts. Default: now.

    Raises:
        InputError: The data or run directory is unusable, or does not match the resumed run.
        TrainingError: Training diverged, or workers failed repeatedly. Checkpoints are kept.
    """
    if start_time is None:
        start_time = time.monotonic()
    with ExitStack() as stack:
        for callback in callbacks:
            stack.callback(callback.close)
        directory = stack.enter_context(lock_run_directory(config))
        dataset = _load_checked_dataset(config)
        for callback in callbacks:
            callback.on_dataset_loaded(dataset)
        if dataset.has_audio and config.data.supervision.uses_labelers:
            dataset = attach_labelers(dataset, select_device())

        corpus_bytes = dataset.estimate_memory_bytes(config.data.corpus_megabytes)
        worker_group = stack.enter_context(workers(config, corpus_bytes))
        run = TrainingRun(directory, config, dataset, worker_group.hardware, start_time)
        for callback in callbacks:
            callback.on_training_start(run, worker_group)
        for metrics in _train_with_restarts(run, worker_group):
            for callback in callbacks:
                callback.on_iteration_end(run, metrics)
        for callback in callbacks:
            callback.on_training_end(run)
    return run


def _load_checked_dataset(config: TrainingConfig) -> AnyDataset:
    if config.process_name is None:
        return load_dataset(config.data, config.seed)
    dataset = load_observations(config.data, config.seed)
    check_process(config.process_name, dataset.training_clips[0].values)
    return dataset


def _train_with_restarts(run: TrainingRun, workers: WorkerGroup[Any]) -> Iterator[Metrics]:
    restart_counts: Counter[int] = Counter()  # by iteration
    while run.next_iteration <= run.config.iteration_count:
        try:
            yield from _train_from_checkpoint(run, workers)
        except workers.recoverable_errors as error:
            # Ray wraps a remote exception as `error.cause`.
            cause = summarize_exception(getattr(error, "cause", None) or error)
            restart_counts[run.next_iteration] += 1
            if restart_counts[run.next_iteration] > MAX_RESTARTS_PER_ITERATION:
                raise WorkerError(
                    f"workers failed {restart_counts[run.next_iteration]} times in iteration "
                    f"{run.next_iteration}: {cause}"
                ) from error
            logger.warning("A worker failed (%s). Restarting from the last checkpoint.", cause)


def _train_from_checkpoint(run: TrainingRun, workers: WorkerGroup[Any]) -> Iterator[Metrics]:
    """Start new workers and run the remaining iterations, yielding metrics once they are saved."""
    workers.start_workers(
        run.config,
        run.model,
        run.load_training_examples(),
        run.load_validation_examples(),
        run.training_state,
    )
    for result in run_iterations(workers, run.config, run.next_iteration):
        metrics = run.save_iteration(result, workers.get_state())
        workers.publish_metrics(metrics)
        yield metrics
        is_finished = run.next_iteration > run.config.iteration_count
        if not is_finished and not run.dataset.fits_in_memory(run.config.data.corpus_megabytes):
            workers.set_training_examples(run.load_training_examples())
