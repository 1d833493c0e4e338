"""Reconstruction through a model of the recording, in the log-mel window and in a short one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio import recording_model
from learner.audio.mel import DECIBELS_PER_UNIT, LOG_SPAN, SILENCE_THRESHOLD
from learner.audio.short_window import compute_band_matrix
from learner.methods.base import Losses
from learner.methods.imitate.losses import ReconstructionLoss, compute_log_power_ratio, match_level
from learner.nn.features import mel_to_power, power_to_mel
from learner.nn.forward_model import SpectrogramPrediction
from learner.nn.layers import register_constant

# Of the reconstruction losses, so that the tube file alone stays close to the recording.
TUBE_ALONE_FRACTION = 0.5
SHORT_WINDOW_HUBER_DELTA_DB = 6  # a click or a burst that comes one frame early is an outlier
SHORT_WINDOW_SCALE_DB = 10


class RecordingLoss(nn.Module):
    """Fits an equalizer to each crop and adds its clip's noise floor, then compares spectra."""

    equalizer_smoothing: Tensor
    band_matrix: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.reconstruction_loss = ReconstructionLoss()
        register_constant(self, "equalizer_smoothing", recording_model.EQUALIZER_SMOOTHING)
        register_constant(self, "band_matrix", compute_band_matrix())

    def forward(
        self,
        prediction: SpectrogramPrediction,
        target_mel: Tensor,
        target_power: Tensor,
        target_levels: Tensor,
        noise_floor: Tensor,
    ) -> tuple[Losses, Tensor]:
        """Return the unweighted losses, and the imitation's log-mel after the recording model.

        Args:
            prediction: the forward model's output, with its `instantaneous_power`.
            target_mel: (batch, frames, bins).
            target_power: (batch, frames) mean square of the target waveform.
            target_levels: (batch, frames, bands) in the short window.
            noise_floor: (batch, 1, bins) log-mel.
        """
        assert prediction.instantaneous_power is not None
        log_power_ratio = compute_log_power_ratio(prediction, target_power)
        tube_mel = match_level(prediction.mel, log_power_ratio)
        audible_mask = (target_mel.amax(2, keepdim=True) > SILENCE_THRESHOLD).float()
        equalizer = self._fit_equalizer(tube_mel.detach(), target_mel, noise_floor)
        noise_power = mel_to_power(noise_floor) * audible_mask
        recorded_mel = power_to_mel(mel_to_power(tube_mel + equalizer) + noise_power)

        targets = prediction, target_mel, target_power
        tube_losses = self.reconstruction_loss(*targets)
        recorded_losses = self.reconstruction_loss(*targets, recorded_mel - tube_mel)
        losses = {
            name: torch.lerp(recorded_losses[name], loss, TUBE_ALONE_FRACTION)
            for name, loss in tube_losses.items()
        }
        gains = torch.exp(LOG_SPAN * equalizer - log_power_ratio[:, None, None])
        band_power = (prediction.instantaneous_power * gains + noise_power) @ self.band_matrix
        errors = power_to_mel(band_power) - target_levels
        losses["short_window"] = _compute_variation_loss(errors, audible_mask)
        return losses, recorded_mel

    def _fit_equalizer(self, tube_mel: Tensor, target_mel: Tensor, noise_floor: Tensor) -> Tensor:
        """Return each crop's (batch, 1, bins) equalizer, as `fit_recording_model` does."""
        weights = recording_model.compute_equalizer_weights(target_mel, noise_floor)
        errors = (target_mel - tube_mel) * weights
        mean_error = errors.sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        limit = recording_model.MAX_EQUALIZER_GAIN
        return mean_error.clamp(-limit, limit) @ self.equalizer_smoothing


def _compute_variation_loss(errors: Tensor, mask: Tensor) -> Tensor:
    """Return the Huber loss of (batch, frames, bands) `errors` about each band's mean."""
    mean = (errors * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
    errors_db = DECIBELS_PER_UNIT * (errors - mean) * mask
    zeros = torch.zeros_like(errors_db)
    distance = functional.huber_loss(errors_db, zeros, delta=SHORT_WINDOW_HUBER_DELTA_DB)
    return distance / SHORT_WINDOW_SCALE_DB
