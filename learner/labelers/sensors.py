"""The sensor labeler: the mean of a ridge regression and a small convolutional network.

The regression transfers better to other speakers, and the network follows single tokens better.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.labelers.regression import CropSchedule, Moments, fit_ridge, fit_to_crops
from learner.model_config import SENSOR_CHANNELS
from learner.nn.layers import ConvBlock, smooth_gaussian

RIDGE_PENALTY = 0.15
FEATURE_SMOOTHING_STD_FRAMES = 2
# The regression also sees the leading components this many frames earlier and later.
CONTEXT_OFFSET_FRAMES = 8
CONTEXT_COMPONENT_COUNT = 128
CONTEXT_SMOOTHING_STD_FRAMES = 3
OUTPUT_SMOOTHING_STD_FRAMES = 1.25

LOG_FORMANT_GAINS = (3, 5, 10)  # bring F1 to F3 to about unit variance
WIDTH, DEPTH, KERNEL_FRAMES = 96, 3, 11
INPUT_DROPOUT = 0.2
SCHEDULE = CropSchedule(
    epoch_count=6, batch_size=16, crop_frames=96, learning_rate=5e-3, weight_decay=0.2
)


class SensorInputs(NamedTuple):
    """One clip's inputs. Each is (frames, columns)."""

    features: Tensor
    components: Tensor
    formants_hz: Tensor
    """F1 to F3, NaN where unvoiced."""


class SensorLabeler(nn.Module):
    """Maps one clip to (frames, 12) z-scores."""

    def __init__(self, feature_count: int, component_count: int) -> None:
        super().__init__()
        output_size = len(SENSOR_CHANNELS)
        self.regression = nn.Linear(feature_count + 2 * CONTEXT_COMPONENT_COUNT, output_size)
        self.network = nn.Sequential(
            nn.Dropout(INPUT_DROPOUT),
            nn.Linear(component_count + len(LOG_FORMANT_GAINS) + 1, WIDTH),
            *(ConvBlock(WIDTH, KERNEL_FRAMES) for _ in range(DEPTH)),
            nn.LayerNorm(WIDTH),
            nn.Linear(WIDTH, output_size),
        )

    def forward(self, inputs: SensorInputs) -> Tensor:
        linear = self.regression(_build_regression_inputs(inputs))
        nonlinear = self.network(_build_network_inputs(inputs)[None])
        return smooth_gaussian((linear + nonlinear) / 2, OUTPUT_SMOOTHING_STD_FRAMES)[0]

    def fit(self, iterate_clips: Callable[[], Iterator[tuple[SensorInputs, Tensor]]]) -> None:
        """Fit to each clip's inputs and (frames, 12) z-scores, which are NaN where missing."""
        blocks = (
            torch.cat([_build_regression_inputs(inputs), sensors], dim=1)
            for inputs, sensors in iterate_clips()
        )
        moments = Moments(block[block.isfinite().all(1)] for block in blocks)
        fit_ridge(self.regression, moments, RIDGE_PENALTY)
        pairs = [(_build_network_inputs(inputs), sensors) for inputs, sensors in iterate_clips()]
        inputs, targets = map(torch.cat, zip(*pairs, strict=True))
        fit_to_crops(self.network, inputs, targets, _compute_loss, SCHEDULE)


def _compute_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    return functional.smooth_l1_loss(predictions * targets.isfinite(), targets.nan_to_num())


def _build_regression_inputs(inputs: SensorInputs) -> Tensor:
    leading = inputs.components[None, :, :CONTEXT_COMPONENT_COUNT]
    context = smooth_gaussian(leading, CONTEXT_SMOOTHING_STD_FRAMES)[0]
    frames = torch.arange(len(context), device=context.device)
    columns = [
        smooth_gaussian(inputs.features[None], FEATURE_SMOOTHING_STD_FRAMES)[0],
        context[(frames - CONTEXT_OFFSET_FRAMES).clamp(min=0)],
        context[(frames + CONTEXT_OFFSET_FRAMES).clamp(max=len(context) - 1)],
    ]
    return torch.cat(columns, dim=1)


def _build_network_inputs(inputs: SensorInputs) -> Tensor:
    """Append the log formants less their mean in the clip, and whether they were measured."""
    log_formants = inputs.formants_hz.log()
    deviations = (log_formants - log_formants.nanmean(0)).nan_to_num()
    is_measured = log_formants.isfinite().all(1, keepdim=True)
    gains = deviations.new_tensor(LOG_FORMANT_GAINS)
    return torch.cat([inputs.components, deviations * gains, is_measured.float()], dim=1)
