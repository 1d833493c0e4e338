"""Metric types, and the rows of metrics.jsonl."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from learner.simulation.replay_buffer import ReplayUpdate

# Synthesis counts as the bottleneck when trainers wait for more than this fraction of the time.
MAX_WAIT_FRACTION = 0.1

Metrics = dict[str, Any]  # one row of metrics.jsonl


def _add_by_key(*mappings: Mapping[str, float]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for mapping in mappings:
        totals.update(mapping)  # unlike `+`, this keeps non-positive values
    return dict(totals)


@dataclass(frozen=True)
class StepMetrics:
    """Sums over one or more optimizer steps."""

    losses: dict[str, float] = field(default_factory=dict)
    """Weighted losses by name, without the `_loss` suffix. Skipped steps contribute none."""
    counters: dict[str, float] = field(default_factory=dict)
    """`steps` that were applied, and `skipped_steps` whose gradient was not finite."""

    @property
    def step_count(self) -> float:
        return self.counters.get("steps", 0)

    def __add__(self, other: "StepMetrics") -> "StepMetrics":
        return StepMetrics(
            _add_by_key(self.losses, other.losses), _add_by_key(self.counters, other.counters)
        )

    def to_metrics(self) -> Metrics:
        """Return the counters, and each loss's mean per applied step as `NAME_loss`."""
        divisor = max(self.step_count, 1)
        mean_losses = {f"{name}_loss": total / divisor for name, total in self.losses.items()}
        return self.counters | mean_losses


def average_over_ranks(rank_metrics: Sequence[StepMetrics]) -> StepMetrics:
    total, world_size = sum(rank_metrics, StepMetrics()), len(rank_metrics)
    return StepMetrics(
        {name: value / world_size for name, value in total.losses.items()},
        {name: value / world_size for name, value in total.counters.items()},
    )


@dataclass
class IterationTotals:
    """Accumulates the rounds of one iteration."""

    steps: StepMetrics = field(default_factory=StepMetrics)
    training_seconds: float = 0.0
    waiting_seconds: float = 0.0
    synthesized_frame_count: int = 0
    skipped_request_count: int = 0
    replay_metrics: Metrics = field(default_factory=dict)

    def add_round(
        self,
        steps: StepMetrics,
        replay: ReplayUpdate,
        training_seconds: float,
        waiting_seconds: float,
    ) -> None:
        self.steps += steps
        self.training_seconds += training_seconds
        self.waiting_seconds += waiting_seconds
        self.synthesized_frame_count += replay.new_frame_count
        self.skipped_request_count += replay.skipped_count
        self.replay_metrics = replay.to_metrics()

    def to_metrics(self, frame_rate: float | None) -> Metrics:
        """Return the totals, the throughput, and the replay buffer's latest size.

        For a process without a `frame_rate`, the stored `spoken_*` keys count frames.
        """
        spoken_amount = self.synthesized_frame_count / (frame_rate or 1)
        elapsed_seconds = self.training_seconds + self.waiting_seconds
        return {
            **self.replay_metrics,
            **self.steps.to_metrics(),
            "spoken_seconds": spoken_amount,
            "skipped_pairs": self.skipped_request_count,
            "training_seconds": self.training_seconds,
            "waiting_seconds": self.waiting_seconds,
            "steps_per_second": self.steps.step_count / elapsed_seconds,
            "spoken_per_second": spoken_amount / elapsed_seconds,
        }
