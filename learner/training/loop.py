"""The sample-and-train loop. It is independent of the forward process and of the method."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from learner.config import TrainingConfig
from learner.methods.registry import METHODS
from learner.simulation.execution import load_batch_process
from learner.simulation.replay_buffer import ReplayUpdate
from learner.training.errors import TrainingError
from learner.training.metrics import IterationTotals, Metrics
from learner.training.workers import WorkerGroup


@dataclass(frozen=True)
class IterationResult:
    metrics: Metrics
    clip_snrs: np.ndarray
    """The SNR of each validation clip, in dB."""


def run_iterations(
    workers: WorkerGroup[Any], config: TrainingConfig, first_iteration: int = 0
) -> Iterator[IterationResult]:
    """Run `first_iteration` to `config.iteration_count`, inclusive. Iteration 0 only validates."""
    method = METHODS[config.method.name]
    frame_rate = load_batch_process(config.simulator_name).frame_rate
    if first_iteration == 0:
        yield _run_validation(workers, 0, {})
    if method.overlaps_synthesis:  # each round trains on earlier rounds' rows, so prefill
        replay = workers.update_replay_buffer(workers.submit_synthesis())

    for iteration in range(max(first_iteration, 1), config.iteration_count + 1):
        totals = IterationTotals()
        for _ in range(method.count_rounds(config)):
            round_start = time.monotonic()
            pending = workers.submit_synthesis()
            if not method.overlaps_synthesis:
                replay = workers.update_replay_buffer(pending)
            if replay.row_count == 0:
                raise TrainingError(_describe_empty_replay(replay, config))

            training_start = time.monotonic()
            step_metrics = workers.train_round(max(replay.shard_row_counts))
            training_seconds = time.monotonic() - training_start

            if method.overlaps_synthesis:
                replay = workers.update_replay_buffer(pending)
            waiting_seconds = time.monotonic() - round_start - training_seconds
            totals.add_round(step_metrics, replay, training_seconds, waiting_seconds)
        if totals.steps.step_count == 0:
            raise _make_divergence_error(iteration, "no step had a finite gradient")
        yield _run_validation(workers, iteration, totals.to_metrics(frame_rate))


def _run_validation(
    workers: WorkerGroup[Any], iteration: int, training_metrics: Metrics
) -> IterationResult:
    start_time = time.monotonic()
    clip_snrs = workers.validate()
    if not np.isfinite(clip_snrs).all():
        raise _make_divergence_error(iteration, "the validation SNR is not finite")
    metrics = {
        "iteration": iteration,
        "valid_snr": float(clip_snrs.mean()),
        "valid_snr_deviation": float(clip_snrs.std()),
        **training_metrics,
        "validating_seconds": time.monotonic() - start_time,
    }
    return IterationResult(metrics, clip_snrs)


def _make_divergence_error(iteration: int, cause: str) -> TrainingError:
    return TrainingError(
        f"training diverged in iteration {iteration}: {cause}; earlier checkpoints are kept"
    )


def _describe_empty_replay(replay: ReplayUpdate, config: TrainingConfig) -> str:
    if replay.new_frame_count > 0:
        return f"`replay_megabytes` {config.replay.max_megabytes} is too small for one result"
    count = replay.skipped_count
    return f"all {count} synthesis requests were invalid; earlier checkpoints are kept"
