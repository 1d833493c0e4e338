"""The phone labeler: a small network from encoder components to phone states."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.numerics import compute_running_maximum
from learner.labelers.regression import CropSchedule, fit_to_crops
from learner.labels.intervals import UNLABELED, Interval, label_frames
from learner.nn.layers import ConvBlock
from trm.phone_features import PAUSE
from trm.postures import PAUSE_INDEX, PHONES, VOWELS

STATE_COUNT = 3  # per phone
MAX_CONSONANT_SECONDS = 0.3
SPEECH_MARGIN_FRAMES = 10  # a weak fricative may lie this far outside the detected speech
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


def get_state_labels(intervals: Sequence[Interval], is_speech: np.ndarray) -> np.ndarray:
    """Return each frame's state index, or UNLABELED. `is_speech` is (frames,) voice activity.

    Forced alignments stretch a weak consonant such as /h/ over the silence beside it, and some
    label no pauses, so both are corrected here.
    """
    plausible_intervals = [
        interval
        for interval in intervals
        if interval.phone in (PAUSE, *VOWELS)
        or interval.end - interval.start <= MAX_CONSONANT_SECONDS
    ]
    phones, phone_progress = label_frames(plausible_intervals, len(is_speech))
    is_silent = ~compute_running_maximum(is_speech, SPEECH_MARGIN_FRAMES)
    phones[is_silent], phone_progress[is_silent] = PAUSE_INDEX, 0.5
    states = (phone_progress * STATE_COUNT).astype(np.int64).clip(max=STATE_COUNT - 1)
    return np.where(phones == UNLABELED, UNLABELED, phones.astype(np.int64) * STATE_COUNT + states)


def train_phone_labeler(network: nn.Module, components: Tensor, states: Tensor) -> None:
    """Fit `network` to the (frames, components) and (frames,) states of concatenated clips."""
    fit_to_crops(network, components, states, _compute_loss, SCHEDULE)


def _compute_loss(logits: Tensor, states: Tensor) -> Tensor:
    return functional.cross_entropy(
        logits.flatten(0, 1), states.flatten(), ignore_index=UNLABELED, reduction="none"
    ).mean()
