"""Differentiable operations on the networks' input features."""

import torch
from torch import Tensor

from learner.audio.mel import LOG_OFFSET, LOG_SPAN, MEL_BIN_COUNT, POWER_FLOOR

PITCH_SCALE_SEMITONES = 6
NORMALIZED_MIDDLE_C = 1.5
MEL_MEAN_CENTER, MEL_MEAN_GAIN = 0.6, 8
MEL_STD_CENTER, MEL_STD_GAIN = 0.08, 15


def mel_to_power(mel: Tensor) -> Tensor:
    """Convert scaled log-mel values to mel power."""
    return torch.exp(mel * LOG_SPAN - LOG_OFFSET)


def power_to_mel(power: Tensor) -> Tensor:
    """Convert mel power to scaled log-mel values, with a smooth floor."""
    return (torch.log(power + POWER_FLOOR) + LOG_OFFSET) / LOG_SPAN


def normalize_pitch(pitch: Tensor) -> Tensor:
    """Scale semitones from middle C so that adult voices lie roughly between -1 and 1."""
    return pitch / PITCH_SCALE_SEMITONES + NORMALIZED_MIDDLE_C


def split_speaker_statistics(statistics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Split (..., 2 * bins + 1) into the mel mean, the mel std and the (..., 1) median pitch."""
    mel_mean, mel_std, median_pitch = statistics.split(MEL_BIN_COUNT, dim=-1)
    return mel_mean, mel_std, median_pitch


def standardize_spectrum(mel_mean: Tensor, mel_std: Tensor) -> Tensor:
    """Join a speaker's (..., bins) mean and std of the spectrum, scaled to about unit variance."""
    scaled_mean = (mel_mean - MEL_MEAN_CENTER) * MEL_MEAN_GAIN
    return torch.cat([scaled_mean, (mel_std - MEL_STD_CENTER) * MEL_STD_GAIN], dim=-1)


def build_dct_basis(coefficient_count: int) -> Tensor:
    """Return a (bins, coefficient_count) DCT-II basis whose first coefficient is the mean."""
    half_cycles = (torch.arange(MEL_BIN_COUNT)[:, None] + 0.5) * torch.arange(coefficient_count)
    return torch.cos(torch.pi * half_cycles / MEL_BIN_COUNT) / MEL_BIN_COUNT
