"""A fixed grid of frequencies on which spectra are represented as lines."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio import mel
from learner.nn.layers import register_constant
from trm.parameters import MIDDLE_C_HZ

GRID_SIZE = 192
MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ = 15, 7750
HARMONIC_COUNT = 128
SEMITONES_PER_OCTAVE = 12
# A pitch change over two frames widens each harmonic by this fraction of its frequency change.
GLIDE_WIDTH_FRACTION = 0.25


class FrequencyGrid(nn.Module):
    """GRID_SIZE mel-spaced frequencies, and the mel spectrum that a line at each one has."""

    frequencies_hz: Tensor  # (GRID_SIZE,)
    edges_hz: Tensor  # (GRID_SIZE + 1,)
    spacing_hz: Tensor  # (GRID_SIZE,)
    mel_response: Tensor  # (GRID_SIZE, bins)
    power_weights: Tensor  # (bins,)

    def __init__(self) -> None:
        super().__init__()
        frequencies = mel.get_mel_spaced_frequencies(MIN_FREQUENCY_HZ, MAX_FREQUENCY_HZ, GRID_SIZE)
        spacing = np.gradient(frequencies)
        edges = np.append(frequencies - spacing / 2, frequencies[-1] + spacing[-1] / 2)
        total_responses = mel.compute_sinusoid_response(mel.MEL_CENTERS_HZ).sum(axis=1)
        register_constant(self, "frequencies_hz", frequencies)
        register_constant(self, "edges_hz", edges)
        register_constant(self, "spacing_hz", spacing)
        register_constant(self, "mel_response", mel.compute_sinusoid_response(frequencies))
        register_constant(self, "power_weights", 1 / total_responses)

    def compute_harmonic_comb(self, pitch: Tensor) -> tuple[Tensor, Tensor]:
        """Spread harmonics of unit power over the grid, each as a triangle.

        `pitch` is (batch, frames) in semitones from middle C. Returns the power at each grid
        point and the number of its nearest harmonic, both (batch, frames, GRID_SIZE).
        """
        period_seconds = torch.exp2(pitch / -SEMITONES_PER_OCTAVE)[..., None] / MIDDLE_C_HZ
        # The derivative is written out, so that autograd saves one tensor instead of a dozen.
        with torch.no_grad():
            harmonic_number = self.frequencies_hz * period_seconds
            padded = functional.pad(pitch[:, None], (1, 1), mode="replicate")[:, 0, :, None]
            pitch_change = (padded[:, 2:] - padded[:, :-2]).abs()
            glide = pitch_change * (GLIDE_WIDTH_FRACTION * math.log(2) / SEMITONES_PER_OCTAVE)
            spacing = self.spacing_hz * period_seconds  # in harmonics, as are widths and offsets
            inverse_width = spacing.addcmul(glide, harmonic_number).clamp_(max=1).reciprocal_()
            nearest_number = harmonic_number.round().clamp_(min=1)
            offset = harmonic_number - nearest_number
            distance = offset.abs().mul_(inverse_width)  # in widths
            nearest_weight = (1 - distance).relu_()
            second_weight = distance.sub_(inverse_width).add_(1).relu_()
            # There is no harmonic 0. Float masks are several times faster than boolean ones.
            second_weight.mul_(harmonic_number.floor_().clamp_(max=1))
            height = spacing.mul_(inverse_width)
            comb = (nearest_weight + second_weight).mul_(height)
            if pitch.requires_grad:
                direction = second_weight.sign_().sub_(nearest_weight.sign_()).mul_(offset.sign_())
                slope = direction.mul_(inverse_width).mul_(height).mul_(self.frequencies_hz)
        if pitch.requires_grad:
            comb = comb.addcmul(slope, period_seconds - period_seconds.detach())
        return comb, nearest_number.long().clamp_(1, HARMONIC_COUNT)

    def compute_waveform_power(self, mel_power: Tensor) -> Tensor:
        """Estimate the waveform's mean square, (...), from (..., bins) mel power."""
        return mel_power @ self.power_weights
