"""The training loop of small auxiliary networks: AdamW under a learning rate schedule."""

from collections.abc import Callable, Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler

Schedule = Literal["linear", "cosine", "one_cycle"]

DEFAULT_LEARNING_RATE = 2e-3


def make_optimizer_step(
    parameters: Iterable[Tensor],
    step_count: int,
    learning_rate: float = DEFAULT_LEARNING_RATE,
    weight_decay: float = 0,
    schedule: Schedule = "linear",
) -> Callable[[Tensor], None]:
    """Return a function that takes one step on a loss. The rate is 0 after `step_count` steps."""
    optimizer = torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=True)
    scheduler = {
        "linear": lambda: lr_scheduler.LinearLR(optimizer, 1, 0, step_count),
        "cosine": lambda: lr_scheduler.CosineAnnealingLR(optimizer, step_count),
        "one_cycle": lambda: lr_scheduler.OneCycleLR(optimizer, learning_rate, step_count),
    }[schedule]()

    def run_optimizer_step(loss: Tensor) -> None:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()

    optimizer.zero_grad()
    return run_optimizer_step


def fit_network(
    network: nn.Module,
    compute_loss: Callable[[], Tensor],
    step_count: int,
    learning_rate: float = DEFAULT_LEARNING_RATE,
    weight_decay: float = 0,
    schedule: Schedule = "linear",
) -> None:
    """Take `step_count` steps. Each call of `compute_loss` draws a new batch."""
    run_optimizer_step = make_optimizer_step(
        network.parameters(), step_count, learning_rate, weight_decay, schedule
    )
    for _ in range(step_count):
        run_optimizer_step(compute_loss())
