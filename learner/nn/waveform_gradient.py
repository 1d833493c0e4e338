"""Gradients from the NumPy front end's log-mel spectrogram back to the waveform."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.mel import HOP_LENGTH, MEL_FILTERS, WINDOW_LENGTH, compute_spectrum
from learner.nn.features import power_to_mel
from learner.nn.layers import register_constant
from learner.nn.precision import autocast


class WaveformGradient(nn.Module):
    """Returns zeros that have the spectrogram's gradient, to be added to the front end's values.

    `compute_spectrum` is linear, so its response to an identity matrix is its matrix, and the
    analysis is defined in one place.
    """

    spectrum_basis: Tensor  # (WINDOW_LENGTH, 2 * FFT bins), real and imaginary parts interleaved
    mel_filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        basis = compute_spectrum(np.eye(WINDOW_LENGTH, dtype=np.float32)).view(np.float32)
        register_constant(self, "spectrum_basis", basis)
        register_constant(self, "mel_filters", MEL_FILTERS.repeat(2, axis=0))

    def forward(
        self, waveforms: Tensor, sample_counts: Sequence[int], gains: Sequence[float]
    ) -> Tensor:
        """Return (batch, frames, bins) zeros. `gains` bring each row to the reference level."""
        mel = self.compute_log_mel(waveforms, sample_counts, gains)
        return mel - mel.detach()

    def compute_log_mel(
        self, waveforms: Tensor, sample_counts: Sequence[int], gains: Sequence[float]
    ) -> Tensor:
        """Return each row's spectrogram without its DC offset, padded with zeros."""
        mels = []
        with autocast(waveforms.device, enabled=False):
            for waveform, sample_count, gain in zip(waveforms, sample_counts, gains, strict=True):
                samples = waveform[:sample_count].float()
                padded = functional.pad((samples - samples.mean()) * gain, [WINDOW_LENGTH // 2] * 2)
                spectrum = padded.unfold(0, WINDOW_LENGTH, HOP_LENGTH) @ self.spectrum_basis
                mels.append(power_to_mel(torch.square(spectrum) @ self.mel_filters))
        return nn.utils.rnn.pad_sequence(mels, batch_first=True)
