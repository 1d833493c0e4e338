"""Optimizers, the learning rate schedule, parameter updates and the running weight average."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from learner.optim.muon import Muon

MUON_WEIGHT_DECAY = 0.02
ADAM_BETAS = (0.9, 0.98)

TRAINED_WEIGHTS_KEY = "trained_weights"


def build_muon_and_adam(
    matrices: Sequence[Tensor], learning_rate: float, adam_groups: list[dict[str, Any]]
) -> list[Optimizer]:
    """Return Muon for `matrices`, and AdamW for groups that each have "params" and "lr"."""
    return [
        Muon(matrices, learning_rate, MUON_WEIGHT_DECAY),
        torch.optim.AdamW(
            adam_groups, adam_groups[0]["lr"], ADAM_BETAS, weight_decay=0, fused=True
        ),
    ]


def compute_lr_multiplier(
    warmup_progress: float, progress: float, decay_fraction: float, final_multiplier: float = 0
) -> float:
    """Return the factor of a trapezoidal schedule, which falls over the last `decay_fraction`.

    `warmup_progress` reaches 1 at the end of the warm-up, and `progress` at the end of training.
    """
    return min(warmup_progress, final_multiplier + (1 - progress) / decay_fraction, 1)


def apply_gradients(
    optimizers: Sequence[Optimizer],
    gradient_scaler: torch.amp.GradScaler,
    max_gradient_norm: float,
    lr_multiplier: float,
) -> Tensor:
    """Unscale and clip the gradients, and step at `lr_multiplier` times each "initial_lr".

    Each optimizer must be fused, or honor `found_inf` as Muon does.
    Returns a scalar that is 1 if the gradients were not finite and the step was skipped.
    """
    parameters = []
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * lr_multiplier
            parameters += group["params"]
        gradient_scaler.unscale_(optimizer)
    norm = torch.nn.utils.clip_grad_norm_(parameters, max_gradient_norm)
    is_skipped = norm.isfinite().logical_not().float()
    for optimizer in optimizers:
        # This is the protocol between torch's GradScaler and its fused optimizers.
        optimizer.found_inf = is_skipped  # type: ignore[attr-defined]
        optimizer.step()
    gradient_scaler.update()
    return is_skipped


@contextmanager
def use_trained_weights(
    optimizers: Sequence[torch.optim.Optimizer], update_fraction: float
) -> Iterator[None]:
    """Replace the averaged parameters of `optimizers` with the trained weights, to take steps.

    At a high learning rate the trained weights jitter around better ones, which their average
    finds long before the rate has decayed. Validation and checkpoints see the average.

    On exit, the parameters hold the average again, moved `update_fraction` of the way to the
    trained weights. Those are kept in the optimizers' state, so a checkpoint stores them. Without
    such state, they start from the parameters.
    """
    entries = [
        (optimizer, parameter, parameter.detach().clone())
        for optimizer in optimizers
        for group in optimizer.param_groups
        for parameter in group["params"]
    ]
    for optimizer, parameter, _ in entries:
        if TRAINED_WEIGHTS_KEY in optimizer.state.get(parameter, {}):
            parameter.data.copy_(optimizer.state[parameter][TRAINED_WEIGHTS_KEY])
    try:
        yield
    finally:
        for optimizer, parameter, average in entries:
            # An optimizer initializes its state in its first step, and only if that is empty.
            if state := optimizer.state.get(parameter):
                state[TRAINED_WEIGHTS_KEY] = parameter.detach().clone()
                parameter.data.lerp_(average, 1 - update_fraction)
