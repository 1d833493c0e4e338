"""The forward model: a differentiable surrogate of the tube."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from learner.audio.mel import MEL_BIN_COUNT
from learner.nn.acoustics import SteadyStateAcoustics
from learner.nn.features import normalize_pitch, power_to_mel
from learner.nn.layers import ConvBlock
from learner.nn.precision import autocast
from trm.parameters import CONTROLS, VOICE, ControlColumn

WIDTH = 96
SOURCE_COUNT = 2  # the harmonic and the noise spectrum are corrected separately
MAX_LOG_CORRECTION = 3
INITIAL_VARIANCE = 0.6  # in units of 10 dB²
MAX_LOG_VARIANCE_OFFSET = 4

# Input standardization. It is part of the architecture: trained weights depend on it.
MEL_CENTER, MEL_GAIN = 0.45, 5
VOLUME_SCALE_DB = 20
POSITION_SCALE = 3
LOG_FREQUENCY_SCALE, LOG_FREQUENCY_OFFSET = 2, 3.5
RADIUS_FLOOR_CM = 0.05
VOICE_SCALE, LOG_VOICE_SCALE = 10, 4


@dataclass(frozen=True)
class SpectrogramPrediction:
    mel: Tensor
    """(batch, frames, bins) log-mel spectrograms."""
    frame_power: Tensor
    """(batch, frames) mean square of the waveform."""
    variance: Tensor
    """(batch, frames, bins) expected squared error in 10 dB², mostly from the noise sources."""
    instantaneous_power: Tensor | None = None
    """(batch, frames, bins) the mel power of each frame alone, before the window averages it."""


class ForwardModel(nn.Module):
    """Predicts the tube's spectrogram as its steady-state acoustics times a learned correction."""

    def __init__(self) -> None:
        super().__init__()
        self.acoustics = SteadyStateAcoustics()
        self.embed = nn.Linear(SOURCE_COUNT * MEL_BIN_COUNT + len(CONTROLS) + len(VOICE), WIDTH)
        self.block = ConvBlock(WIDTH)
        self.head = nn.Linear(WIDTH, (SOURCE_COUNT + 1) * MEL_BIN_COUNT)  # and the variance
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, voices: Tensor, controls: Tensor, gains: Tensor, includes_instantaneous: bool = False
    ) -> SpectrogramPrediction:
        """`voices` is (batch, 25), `controls` (batch, frames, 16) and `gains` (batch,)."""
        windowed, instantaneous, dc_power = self.acoustics(voices, controls, includes_instantaneous)
        power_gains = gains[:, None, None].square()
        source_power = windowed * power_gains
        inputs = _standardize_inputs(source_power, voices, controls)
        with autocast(controls.device):
            outputs = self.head(self.block(self.embed(inputs)))
        bounded_outputs = torch.tanh(outputs.float() / MAX_LOG_CORRECTION)
        correction, variance_offset = bounded_outputs.split(SOURCE_COUNT * MEL_BIN_COUNT, dim=2)

        factors = torch.exp(MAX_LOG_CORRECTION * correction)
        mel_power = _sum_sources(source_power * factors)
        if instantaneous is not None:
            instantaneous = _sum_sources(instantaneous * factors) * power_gains
        ac_power = self.acoustics.frequency_grid.compute_waveform_power(mel_power)
        return SpectrogramPrediction(
            frame_power=ac_power + dc_power * power_gains[..., 0],
            mel=power_to_mel(mel_power),
            variance=INITIAL_VARIANCE * torch.exp(MAX_LOG_VARIANCE_OFFSET * variance_offset),
            instantaneous_power=instantaneous,
        )


def _sum_sources(power: Tensor) -> Tensor:
    return power.unflatten(2, (SOURCE_COUNT, MEL_BIN_COUNT)).sum(2)


def _standardize_inputs(source_power: Tensor, voices: Tensor, controls: Tensor) -> Tensor:
    """Return the correction network's (batch, frames, features) input."""
    band_hz = controls[..., ControlColumn.FRICATION_BAND]
    log_voices = torch.log1p(voices / VOICE_SCALE)[:, None].expand(-1, controls.shape[1], -1)
    inputs = [
        (power_to_mel(source_power) - MEL_CENTER) * MEL_GAIN,
        normalize_pitch(controls[..., ControlColumn.PITCH, None]),
        controls[..., ControlColumn.VOLUMES] / VOLUME_SCALE_DB - 1,
        controls[..., ControlColumn.FRICATION_POSITION, None] / POSITION_SCALE - 1,
        band_hz.log() / LOG_FREQUENCY_SCALE - LOG_FREQUENCY_OFFSET,
        (controls[..., ControlColumn.R1 :] + RADIUS_FLOOR_CM).log(),
        log_voices / LOG_VOICE_SCALE,
    ]
    return torch.cat(inputs, dim=2)
