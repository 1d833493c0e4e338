"""The phone labeler: a small network from encoder components to phone states."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.labels.intervals import UNLABELED
from learner.nn.layers import ConvBlock
from learner.optim.fitting import fit_network
from trm.postures import PHONES

STATE_COUNT = 3  # per phone
INPUT_COMPONENT_COUNT = 256
WIDTH, DEPTH = 192, 3
INPUT_DROPOUT = 0.2
EPOCH_COUNT = 8
STEP_COUNT_RANGE = (50, 1500)
BATCH_SIZE, CROP_FRAMES = 32, 64
LEARNING_RATE, WEIGHT_DECAY = 3e-3, 0.05


def build_phone_labeler() -> nn.Module:
    """Return a network from (batch, frames, components) to (batch, frames, states) logits."""
    return nn.Sequential(
        nn.Dropout(INPUT_DROPOUT),
        nn.Linear(INPUT_COMPONENT_COUNT, WIDTH),
        *(ConvBlock(WIDTH) for _ in range(DEPTH)),
        nn.LayerNorm(WIDTH),
        nn.Linear(WIDTH, len(PHONES) * STATE_COUNT),
    )


def get_state_labels(phones: np.ndarray, phone_progress: np.ndarray) -> np.ndarray:
    """Return each frame's state index, or UNLABELED."""
    states = (phone_progress * STATE_COUNT).astype(np.int64).clip(max=STATE_COUNT - 1)
    return np.where(phones == UNLABELED, UNLABELED, phones.astype(np.int64) * STATE_COUNT + states)


def train_phone_labeler(network: nn.Module, components: Tensor, states: Tensor) -> None:
    """Fit `network` to the (frames, components) and (frames,) states of concatenated clips."""
    step_count = math.ceil(EPOCH_COUNT * len(states) / (BATCH_SIZE * CROP_FRAMES))
    step_count = int(np.clip(step_count, *STEP_COUNT_RANGE))
    offsets = torch.arange(CROP_FRAMES, device=states.device)

    def compute_loss() -> Tensor:
        starts = torch.randint(len(states), (BATCH_SIZE, 1), device=states.device)
        frames = (starts + offsets) % len(states)
        logits = network(components[frames]).flatten(0, 1)
        return functional.cross_entropy(
            logits, states[frames].flatten(), ignore_index=UNLABELED, reduction="none"
        ).mean()

    fit_network(network.train(), compute_loss, step_count, LEARNING_RATE, WEIGHT_DECAY, "one_cycle")
    network.eval()
