"""Small networks beside the inverse network: virtual sensors, tract length and phones."""

import torch
from torch import Tensor, nn

from learner.audio.mel import MEL_BIN_COUNT, MEL_CENTERS_HZ
from learner.model_config import SENSOR_CHANNELS, LengthEstimatorConfig, SensorConfig
from learner.nn.articulatory_model import map_to_geometric_range, smooth_tracks
from learner.nn.features import (
    build_dct_basis,
    mel_to_power,
    normalize_pitch,
    power_to_mel,
    split_speaker_statistics,
    standardize_spectrum,
)
from learner.nn.layers import ConvBlock, register_constant
from learner.nn.precision import autocast

LENGTH_INIT_STD = 0.004

CLASSIFIER_WIDTH = 96
CLASSIFIER_DEPTH = 3
CEPSTRAL_COEFFICIENT_COUNT = 20
CEPSTRUM_GAIN = 20


class SensorHead(nn.Module):
    """Maps the inverse network's (batch, frames, width) last hidden layer to sensor tracks."""

    mean_mm: Tensor
    std_mm: Tensor

    def __init__(self, width: int, config: SensorConfig) -> None:
        super().__init__()
        self.smoothing_passes = config.smoothing_passes
        self.linear = nn.Linear(width, len(SENSOR_CHANNELS))
        register_constant(self, "mean_mm", config.mean_mm)
        register_constant(self, "std_mm", config.std_mm)

    def forward(self, hidden: Tensor) -> Tensor:
        """Return (batch, frames, 12) z-scores, in the order of SENSOR_CHANNELS."""
        return smooth_tracks(self.linear(hidden), self.smoothing_passes)

    def convert_to_mm(self, z_scores: Tensor) -> Tensor:
        return torch.addcmul(self.mean_mm, self.std_mm, z_scores)


class LengthEstimator(nn.Module):
    """Maps a speaker's (..., bins) mean and std of the log-mel spectrum to a length in cm."""

    smoothing_matrix: Tensor

    def __init__(self, config: LengthEstimatorConfig) -> None:
        super().__init__()
        self.config = config
        if config.smoothing_hz > 0:
            distances_hz = torch.from_numpy(MEL_CENTERS_HZ[:, None] - MEL_CENTERS_HZ)
            weights = (-0.5 * (distances_hz / config.smoothing_hz) ** 2).softmax(0)
            register_constant(self, "smoothing_matrix", weights)
        self.layers = nn.Sequential(
            nn.Linear(2 * MEL_BIN_COUNT, config.width),
            nn.SiLU(),
            nn.Linear(config.width, config.width),
            nn.SiLU(),
        )
        self.head = nn.Linear(config.width, 1)
        nn.init.normal_(self.head.weight, std=LENGTH_INIT_STD)

    def forward(self, mel_mean: Tensor, mel_std: Tensor) -> Tensor:
        if self.config.smoothing_hz > 0:  # resolved harmonics would reveal the pitch
            mel_mean = power_to_mel(mel_to_power(mel_mean) @ self.smoothing_matrix)
            mel_std = mel_std @ self.smoothing_matrix
        output = self.head(self.layers(standardize_spectrum(mel_mean, mel_std)))[..., 0]
        return map_to_geometric_range(output.tanh(), self.config.range_cm)


class PhoneClassifier(nn.Module):
    """Classifies each frame from its low-order, mean-normalized cepstrum. Used only in training.

    The input is restricted on purpose. A network that can tell babble from human speech, as the
    inverse network can, transfers little of what it learns on the one to the other.
    """

    cepstral_basis: Tensor

    def __init__(self, phone_count: int) -> None:
        super().__init__()
        basis = CEPSTRUM_GAIN * build_dct_basis(CEPSTRAL_COEFFICIENT_COUNT)
        register_constant(self, "cepstral_basis", basis)
        self.layers = nn.Sequential(
            nn.Linear(CEPSTRAL_COEFFICIENT_COUNT + 1, CLASSIFIER_WIDTH),  # and the median pitch
            *(ConvBlock(CLASSIFIER_WIDTH) for _ in range(CLASSIFIER_DEPTH)),
            nn.LayerNorm(CLASSIFIER_WIDTH),
            nn.Linear(CLASSIFIER_WIDTH, phone_count),
        )

    def forward(self, mel: Tensor, speaker_statistics: Tensor) -> Tensor:
        """Map (batch, frames, bins) log-mel values to (batch, frames, phone_count) logits."""
        mel_mean, _, median_pitch = split_speaker_statistics(speaker_statistics[:, None])
        cepstrum = (mel - mel_mean) @ self.cepstral_basis
        pitch = normalize_pitch(median_pitch).expand(-1, mel.shape[1], -1)
        with autocast(mel.device):
            return self.layers(torch.cat([cepstrum, pitch], dim=2)).float()
