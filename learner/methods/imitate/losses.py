"""Reconstruction losses, supervised losses and priors. docs/methods.md gives their formulas."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.mel import DECIBELS_PER_UNIT, LOG_SPAN, REFERENCE_RMS, SILENCE_THRESHOLD
from learner.config import LossWeights
from learner.labels.intervals import UNLABELED
from learner.methods.base import Losses
from learner.nn.articulatory_model import TractColumn, TubeParameters
from learner.nn.features import build_dct_basis
from learner.nn.forward_model import ForwardModel, SpectrogramPrediction
from learner.nn.heads import FrameLengthHead
from learner.nn.inverse import InverseOutput
from learner.nn.layers import register_constant
from trm.parameters import ControlColumn
from trm.postures import PAUSE_INDEX

SQUARED_ERROR_SCALE = DECIBELS_PER_UNIT**2 / 10  # from squared log-mel units to units of 10 dB²
ENVELOPE_COEFFICIENT_COUNT = 16
# Both are fractions of the reference power.
POWER_RATIO_FLOOR = 0.02
ENVELOPE_HALF_WEIGHT_POWER = 1e-3
EDGE_FRAMES = 3  # frames at each end of a synthesized crop that lack acoustic context

MAX_CLOSURE_TARGET_CM = 0.03
POSTURE_HUBER_DELTA_CM = 0.4
MIN_ACTIVE_VOLUME_DB = 5
VOLUME_SCALE_DB = 10
POOLED_LENGTH_PRECISION = 1 / 0.07**2  # of the log length

PAUSE_THRESHOLD_DB = -29  # relative to the reference level
MIN_PAUSE_FRAMES = 11  # longer than the closure of a stop
PAUSE_DILATION_FRAMES = 5
MIN_PAUSE_RADIUS_CM = 0.6


def apply_loss_weights(losses: Losses, weights: LossWeights) -> Losses:
    return {name: getattr(weights, name) * loss for name, loss in losses.items()}


def call_frozen(module: nn.Module, *inputs: Tensor | bool) -> Any:
    """Run `module` with a gradient for its inputs, but none for its own weights."""
    frozen_weights = {name: weight.detach() for name, weight in module.named_parameters()}
    return torch.func.functional_call(module, frozen_weights, inputs)


def predict_spectrogram(
    forward_model: ForwardModel, parameters: TubeParameters, includes_instantaneous: bool = False
) -> SpectrogramPrediction:
    """Run the forward model with a gradient for `parameters` only."""
    inputs = parameters.voices, parameters.controls, parameters.gains
    return call_frozen(forward_model, *inputs, includes_instantaneous)


def sample_spectrogram(prediction: SpectrogramPrediction) -> Tensor:
    """Add noise of the predicted variance to the predicted mean, as the tube's own noise would."""
    std = (prediction.variance.detach() / SQUARED_ERROR_SCALE).sqrt()
    return torch.addcmul(prediction.mel, std, torch.randn_like(std))


def compute_log_power_ratio(prediction: SpectrogramPrediction, target_power: Tensor) -> Tensor:
    """Return the (batch,) log ratio of the predicted power to (batch, frames) `target_power`."""
    floor = POWER_RATIO_FLOOR * REFERENCE_RMS**2
    return torch.log((prediction.frame_power.mean(1) + floor) / (target_power.mean(1) + floor))


def match_level(mel: Tensor, log_power_ratio: Tensor) -> Tensor:
    """Shift (batch, frames, bins) `mel` as scaling an imitation to the recording's RMS does."""
    return mel - (log_power_ratio / LOG_SPAN)[:, None, None]


class ReconstructionLoss(nn.Module):
    """Compares the predicted spectrogram of an imitation with that of the recording."""

    envelope_basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        basis_without_mean = build_dct_basis(ENVELOPE_COEFFICIENT_COUNT + 1)[:, 1:]
        register_constant(self, "envelope_basis", math.sqrt(2) * basis_without_mean)

    def forward(
        self,
        prediction: SpectrogramPrediction,
        target_mel: Tensor,
        target_power: Tensor,
        mel_correction: Tensor | float = 0,
    ) -> Losses:
        """Return the unweighted reconstruction losses.

        Args:
            prediction: the forward model's output for the imitation.
            target_mel: (batch, frames, bins).
            target_power: (batch, frames) mean square of the target waveform.
            mel_correction: added to `prediction.mel`, to cancel a known error of the forward model.
        """
        reference_power = REFERENCE_RMS**2
        log_power_ratio = compute_log_power_ratio(prediction, target_power)
        error = match_level(prediction.mel, log_power_ratio) + mel_correction - target_mel
        error = error * (target_mel.amax(2, keepdim=True) > SILENCE_THRESHOLD)
        frame_weights = target_power / (target_power + ENVELOPE_HALF_WEIGHT_POWER * reference_power)
        spectrogram_loss = SQUARED_ERROR_SCALE * error.square().mean()
        envelope_error = (error @ self.envelope_basis).square().sum(2)
        return {
            "spectrogram": spectrogram_loss,
            "envelope": SQUARED_ERROR_SCALE * (envelope_error * frame_weights).mean(),
            "expected_variance": prediction.variance.mean(),
            "power": log_power_ratio.square().mean(),
        }


def compute_forward_model_losses(prediction: SpectrogramPrediction, target_mel: Tensor) -> Losses:
    """Fit the forward model's spectrogram to the tube's, and its variance to its squared error."""
    interior = slice(EDGE_FRAMES, -EDGE_FRAMES)
    squared_error = SQUARED_ERROR_SCALE * (prediction.mel - target_mel)[:, interior].square()
    return {
        "forward_model": squared_error.mean(),
        # variance - error * log(variance), which is least at the mean of the squared error.
        "variance_calibration": functional.poisson_nll_loss(
            prediction.variance[:, interior], squared_error.detach(), log_input=False, eps=0
        ),
    }


def compute_posture_loss(radii: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Return the weighted mean smooth L1 distance between (batch, frames, 8) radii in cm.

    Where the target is a closure, a radius below the target is no error.
    """
    is_closure = targets <= MAX_CLOSURE_TARGET_CM
    error = torch.where(is_closure, (radii - targets).relu(), radii - targets)
    distance = functional.smooth_l1_loss(
        error, torch.zeros_like(error), reduction="none", beta=POSTURE_HUBER_DELTA_CM
    )
    return (weights * distance).mean()


def compute_closure_loss(radii: Tensor, closure_probabilities: Tensor) -> Tensor:
    """Return the mean opening of r2 to r8, weighted by the probability that each is closed."""
    return (closure_probabilities * radii[..., TractColumn.ORAL].relu()).mean()


def compute_length_loss(length_cm: Tensor, target_cm: Tensor) -> Tensor:
    """Return the mean squared log ratio."""
    return torch.log(length_cm / target_cm).square().mean()


def compute_frame_length_loss(
    head: FrameLengthHead, output: InverseOutput, target_cm: Tensor
) -> Tensor:
    """Return the error of each crop's pooled length, and of each frame's at its own precision.

    Both are negative log likelihoods. The first assumes the precision POOLED_LENGTH_PRECISION.
    """
    log_lengths, log_precisions = head(output.hidden)
    errors = log_lengths - target_cm.log()[:, None]
    frame_loss = (log_precisions.exp() * errors.square() - log_precisions).mean()
    pooled_loss = compute_length_loss(output.reference_length_cm, target_cm)
    return (frame_loss + POOLED_LENGTH_PRECISION * pooled_loss) / 2


def compute_frication_roughness_loss(controls: Tensor) -> Tensor:
    """Return the mean squared step of the frication's position, log center and log bandwidth."""
    position = controls[..., ControlColumn.FRICATION_POSITION, None]
    settings = torch.cat([position, controls[..., ControlColumn.FRICATION_BAND].log()], dim=2)
    return settings.diff(dim=1).square().mean()


def compute_frication_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the mean squared error of the frication columns of (batch, frames, 16) controls.

    Frames whose target volume is at most MIN_ACTIVE_VOLUME_DB contribute zero. Frequencies are
    compared on a log scale.
    """
    position, band = ControlColumn.FRICATION_POSITION, ControlColumn.FRICATION_BAND
    volume = ControlColumn.FRICATION_VOLUME
    position_error = (predicted[..., position] - target[..., position]).square()
    band_error = (predicted[..., band] / target[..., band]).log().square().sum(dim=-1)
    volume_error = ((predicted[..., volume] - target[..., volume]) / VOLUME_SCALE_DB).square()
    is_active = target[..., volume] > MIN_ACTIVE_VOLUME_DB
    return ((position_error + band_error + volume_error) * is_active).mean()


def compute_phone_loss(logits: Tensor, phones: Tensor) -> Tensor:
    """Return the cross-entropy of (batch, frames, phones) logits.

    Unlabeled frames count as zero in the mean, so that a frame has equal weight on every rank.
    """
    return functional.cross_entropy(
        logits.flatten(0, 1), phones.flatten(), ignore_index=UNLABELED, reduction="none"
    ).mean()


def compute_feature_loss(logits: Tensor, probabilities: Tensor, mask: Tensor | float = 1) -> Tensor:
    """Return the binary cross-entropy of (batch, frames, features) logits, summed over features."""
    losses = functional.binary_cross_entropy_with_logits(logits, probabilities, reduction="none")
    return (losses * mask).sum(2).mean()


def compute_distillation_loss(logits: Tensor, target_logits: Tensor) -> Tensor:
    """Return the mean KL(target || prediction) of (batch, frames, phones) logits."""
    divergence = functional.kl_div(
        logits.log_softmax(2), target_logits.log_softmax(2), reduction="none", log_target=True
    )
    return divergence.sum(2).mean()


def compute_jerk_loss(tract_radii: Tensor) -> Tensor:
    """Return the mean squared third difference along time."""
    return tract_radii.diff(n=3, dim=1).square().mean()


def compute_acceleration_loss(tract_radii: Tensor) -> Tensor:
    """Return the mean squared second difference along time."""
    return tract_radii.diff(n=2, dim=1).square().mean()


def compute_pause_closure_loss(tract_radii: Tensor, frame_power: Tensor, phones: Tensor) -> Tensor:
    """Penalize a narrow tract in pauses, which would be the easiest way to mute the tube's noise.

    `frame_power` (batch, frames) is that of the clean target, because noise hides pauses.
    `phones` (batch, frames) marks further pauses where there are labels.
    """
    is_faint = frame_power < REFERENCE_RMS**2 * 10 ** (PAUSE_THRESHOLD_DB / 10)
    quiet_mask = (is_faint | (phones == PAUSE_INDEX)).float()[:, None]
    eroded_mask = -_dilate_mask(-quiet_mask, MIN_PAUSE_FRAMES)
    pause_mask = _dilate_mask(eroded_mask, PAUSE_DILATION_FRAMES)[:, 0]
    narrowing = (MIN_PAUSE_RADIUS_CM - tract_radii[..., TractColumn.ORAL]).relu()
    return (pause_mask * narrowing.square().sum(2)).mean()


def _dilate_mask(mask: Tensor, window_frames: int) -> Tensor:
    return functional.max_pool1d(mask, window_frames, stride=1, padding=window_frames // 2)
