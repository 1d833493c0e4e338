"""Small networks, their training loop and regression metrics."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

DEFAULT_LEARNING_RATE = 2e-3
DEFAULT_BATCH_SIZE = 256

Condition = TypeVar("Condition")


def build_mlp(*layer_sizes: int, activation: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """Return a multilayer perceptron with no activation after its last layer."""
    layers: list[nn.Module] = []
    for input_size, output_size in itertools.pairwise(layer_sizes):
        layers += [nn.Linear(input_size, output_size), activation()]
    return nn.Sequential(*layers[:-1])


def make_optimizer_step(
    parameters: Iterable[Tensor], step_count: int, learning_rate: float = DEFAULT_LEARNING_RATE
) -> Callable[[Tensor], None]:
    """Return a function that takes one Adam step on a loss.

    The learning rate decays linearly to zero over `step_count` steps.
    """
    optimizer = torch.optim.Adam(parameters, learning_rate, fused=True)
    scheduler = torch.optim.lr_scheduler.LinearLR(
        optimizer, start_factor=1, end_factor=0, total_iters=step_count
    )

    def run_optimizer_step(loss: Tensor) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()

    return run_optimizer_step


def train_network(
    network: nn.Module,
    compute_loss: Callable[[Tensor], Tensor],
    example_count: int,
    step_count: int,
    batch_size: int = DEFAULT_BATCH_SIZE,
) -> None:
    """Train `network`. `compute_loss` receives a batch of random indices below `example_count`."""
    run_optimizer_step = make_optimizer_step(network.parameters(), step_count)
    for _ in range(step_count):
        run_optimizer_step(compute_loss(torch.randint(example_count, (batch_size,))))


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
