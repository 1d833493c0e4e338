"""A running average of the weights, which is what validation and checkpoints see.

At a high learning rate the trained weights jitter around better ones, which their average finds
long before the rate has decayed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

STATE_KEY = "trained_weights"


@contextmanager
def use_trained_weights(
    optimizers: Sequence[torch.optim.Optimizer], update_fraction: float
) -> Iterator[None]:
    """Replace the averaged parameters of `optimizers` with the trained weights, to take steps.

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
        if STATE_KEY in optimizer.state.get(parameter, {}):
            parameter.data.copy_(optimizer.state[parameter][STATE_KEY])
    try:
        yield
    finally:
        for optimizer, parameter, average in entries:
            # An optimizer initializes its state in its first step, and only if that is empty.
            if state := optimizer.state.get(parameter):
                state[STATE_KEY] = parameter.detach().clone()
                parameter.data.lerp_(average, 1 - update_fraction)
