"""The phone labeler: a small network from encoder components to phone states."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from learner.labelers.regression import CropSchedule, fit_to_crops
from learner.labels.intervals import UNLABELED
from learner.nn.layers import ConvBlock
from trm.postures import PHONES

STATE_COUNT = 3  # per phone
INPUT_COMPONENT_COUNT = 256
WIDTH, DEPTH = 192, 3
INPUT_DROPOUT = 0.2
SCHEDULE = CropSchedule(
    epoch_count=8, batch_size=32, crop_frames=64, learning_rate=3e-3, weight_decay=0.05
)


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
    fit_to_crops(network, components, states, _compute_loss, SCHEDULE)


def _compute_loss(logits: Tensor, states: Tensor) -> Tensor:
    return functional.cross_entropy(
        logits.flatten(0, 1), states.flatten(), ignore_index=UNLABELED, reduction="none"
    ).mean()
