"""Small networks, their trials and regression metrics."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

DEFAULT_BATCH_SIZE = 256

Condition = TypeVar("Condition")


def build_mlp(*layer_sizes: int, activation: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """Return a multilayer perceptron with no activation after its last layer."""
    layers: list[nn.Module] = []
    for input_size, output_size in itertools.pairwise(layer_sizes):
        layers += [nn.Linear(input_size, output_size), activation()]
    return nn.Sequential(*layers[:-1])


def iterate_trials(
    seed_count: int, conditions: Iterable[Condition]
) -> Iterator[tuple[int, Condition]]:
    """Yield each (seed, condition), after seeding torch so that conditions are paired by seed."""
    trials = list(itertools.product(range(seed_count), conditions))
    for seed, condition in tqdm(trials, unit="model", leave=False, disable=None):
        torch.manual_seed(seed)
        yield seed, condition


def compute_explained_variance(predicted: Tensor, target: Tensor) -> float:
    """Return R² over all the columns of two (examples, features) tensors."""
    squared_error = (predicted - target).square().sum()
    return 1 - float(squared_error / (target - target.mean(dim=0)).square().sum())


def compute_rms_error(predicted: Tensor, target: Tensor) -> float:
    return float((predicted - target).square().mean().sqrt())
