"""Linear fits over more frames than fit in memory at once, and fits of networks to crops."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from learner.optim.fitting import fit_network

STEP_COUNT_RANGE = (50, 1500)


class Moments:
    """The mean and covariance of the rows of several (frames, columns) tensors."""

    def __init__(self, blocks: Iterable[Tensor]) -> None:
        row_count, total, products = 0, torch.tensor(0.0).double(), torch.tensor(0.0).double()
        for block in blocks:
            row_count += len(block)
            total = total + block.sum(0).double()
            products = products + (block.T @ block).double()
        self.mean = total / row_count
        self.covariance = products / row_count - self.mean.outer(self.mean)
        self.std = self.covariance.diagonal().clamp(min=torch.finfo().eps).sqrt()


@torch.no_grad()
def fit_ridge(layer: nn.Linear, moments: Moments, penalty: float) -> None:
    """Set `layer` to predict the last columns of `moments` from its first columns.

    `penalty` is per frame, and applies to standardized inputs.
    """
    inputs, outputs = slice(layer.in_features), slice(layer.in_features, None)
    regularized = moments.covariance[inputs, inputs] + (penalty * moments.std[inputs] ** 2).diag()
    weight = torch.linalg.solve(regularized, moments.covariance[inputs, outputs]).T
    layer.weight.copy_(weight)
    layer.bias.copy_(moments.mean[outputs] - weight @ moments.mean[inputs])


@torch.no_grad()
def fit_principal_components(layer: nn.Linear, moments: Moments) -> None:
    """Set `layer` to project standardized inputs on their leading principal axes.

    A component's variance becomes proportional to the square root of its eigenvalue, with a mean
    of 1, so that the first few do not dominate a squared error.
    """
    correlation = moments.covariance / moments.std.outer(moments.std)
    eigenvalues, eigenvectors = torch.linalg.eigh(correlation)
    eigenvalues = eigenvalues.flip(0)[: layer.out_features].clamp(min=torch.finfo().eps)
    axes = eigenvectors.flip(1)[:, : layer.out_features]
    scales = (eigenvalues.sqrt() * eigenvalues.sqrt().mean()).rsqrt()
    weight = (axes * scales).T / moments.std
    layer.weight.copy_(weight)
    layer.bias.copy_(-weight @ moments.mean)


class CropSchedule(NamedTuple):
    epoch_count: int
    batch_size: int
    crop_frames: int
    learning_rate: float
    weight_decay: float


def fit_to_crops(
    network: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    compute_error: Callable[[Tensor, Tensor], Tensor],
    schedule: CropSchedule,
) -> None:
    """Fit `network` to random crops of the (frames, ...) tracks of concatenated clips."""
    epoch_count, batch_size, crop_frames, learning_rate, weight_decay = schedule
    step_count = math.ceil(epoch_count * len(inputs) / (batch_size * crop_frames))
    step_count = int(np.clip(step_count, *STEP_COUNT_RANGE))
    offsets = torch.arange(crop_frames, device=inputs.device)

    def compute_loss() -> Tensor:
        starts = torch.randint(len(inputs), (batch_size, 1), device=inputs.device)
        frames = (starts + offsets) % len(inputs)
        return compute_error(network(inputs[frames]), targets[frames])

    fit_network(network.train(), compute_loss, step_count, learning_rate, weight_decay, "one_cycle")
    network.eval()
