"""The Muon optimizer (Jordan et al., 2024).

torch's implementation always orthogonalizes in bfloat16, which V100s and most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import cast

import torch
from torch import Tensor, distributed

from learner.nn.precision import get_full_range_dtype

MOMENTUM = 0.92
UPDATE_RMS = 0.2  # typical of Adam, so that Adam's learning rates carry over
NEWTON_SCHULZ_STEPS = 4
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of the first, third and fifth powers
NORM_EPSILON = 1e-12


class Muon(torch.optim.Optimizer):
    """Nesterov momentum for matrices, with the update's singular values brought close to 1."""

    # torch's protocol for skipping a step without reading the device: the caller sets `found_inf`
    # to a scalar tensor, which is 1 if the gradients are not finite.
    found_inf: Tensor | float = 0.0

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        is_applied = 1 - self.found_inf
        for group in self.param_groups:
            decay = 1 - group["lr"] * group["weight_decay"] * is_applied
            torch._foreach_mul_(group["params"], decay)
            for members in self._group_by_shape(group["params"]):
                matrices, gradients, momenta = zip(*members)
                gradient = torch.stack(gradients).nan_to_num_(0, 0, 0)
                momentum = torch.stack(momenta).lerp_(gradient, (1 - MOMENTUM) * is_applied)
                torch._foreach_copy_(momenta, momentum.unbind())
                updates = _orthogonalize_sharded(gradient.lerp_(momentum, MOMENTUM))
                step_size = UPDATE_RMS * group["lr"] * updates.shape[2] ** 0.5
                torch._foreach_sub_(matrices, updates.mul_(step_size * is_applied).unbind())

    def _group_by_shape(self, matrices: list[Tensor]) -> Iterable[list[list[Tensor]]]:
        """Group (matrix, gradient, momentum) views by shape, with tall matrices transposed.

        A group is updated as one stack, which takes far fewer kernel launches.
        """
        groups = defaultdict(list)
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
            views = [matrix, cast(Tensor, matrix.grad), self.state[matrix]["momentum"]]
            if matrix.shape[0] > matrix.shape[1]:
                views = [view.T for view in views]
            groups[views[0].shape].append(views)
        return groups.values()


def _orthogonalize_sharded(stack: Tensor) -> Tensor:
    """Orthogonalize one shard of `stack` on each rank. All ranks hold the same gradients."""
    if not distributed.is_initialized() or len(stack) < distributed.get_world_size():
        return _orthogonalize(stack)
    shard = slice(distributed.get_rank(), None, distributed.get_world_size())
    updates = torch.zeros_like(stack)
    updates[shard] = _orthogonalize(stack[shard])
    distributed.all_reduce(updates)
    return updates


def _orthogonalize(stack: Tensor) -> Tensor:
    """Apply Newton-Schulz iterations to (count, rows, columns) matrices with rows <= columns."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    norms = stack.norm(dim=(1, 2), keepdim=True) + NORM_EPSILON
    estimate = (stack / norms).to(get_full_range_dtype(stack.device))
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = estimate @ estimate.mT
        polynomial = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
        estimate = estimate.baddbmm(polynomial, estimate, beta=linear)
    return estimate.float()
