"""The tube's steady-state acoustics as a differentiable function of each frame's parameters.

A frame is a line spectrum on a fixed frequency grid: the harmonics of the glottal pulse and the
noise sources, filtered by that frame's tract. Transients, phase and the randomness of noise are
left to the learned part of the forward model.
"""

import math
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio import mel
from learner.nn.frequency_grid import HARMONIC_COUNT, FrequencyGrid
from learner.nn.layers import register_constant
from learner.nn.precision import get_full_range_dtype
from learner.nn.transfer_function import (
    TransferFunctions,
    VoiceTensors,
    compute_throat_power_gain,
    volume_to_amplitude,
)
from trm.parameters import VOICE_INDEX, ControlColumn
from trm.sources import SOURCE_GAIN
from trm.utterance import compute_ideal_tube_rate

PULSE_AMPLITUDE_COUNT = 4  # glottal amplitudes between which the pulse spectrum is interpolated
PULSE_SAMPLE_COUNT = 512
# The orders of flatness of the maximally flat lowpass that follows the oversampled pulse.
LOWPASS_STOPBAND_ORDER, LOWPASS_PASSBAND_ORDER = 17, 9
SUBFRAME_COUNT = 4  # volumes are interpolated at this many instants per frame
CONTEXT_FRAMES = 2  # frames that the analysis window covers on each side of its center
WINDOW_SUBFRAME_COUNT = 2 * CONTEXT_FRAMES * SUBFRAME_COUNT
ACOUSTIC_DELAY_FRAMES = 0.15  # the approximate lag of the output behind the controls
GATE_SOFTNESS_DB = 2


def _compute_subframe_weights() -> np.ndarray:
    """Return (subframes, frames): the window's weight of each subframe, split between frames."""
    times = (np.arange(WINDOW_SUBFRAME_COUNT) + 0.5) / SUBFRAME_COUNT - CONTEXT_FRAMES
    window_times = np.linspace(-CONTEXT_FRAMES, CONTEXT_FRAMES, mel.WINDOW_LENGTH)
    weights = np.interp(times + ACOUSTIC_DELAY_FRAMES, window_times, mel.WINDOW_FUNCTION**2)
    frame_times = np.arange(-CONTEXT_FRAMES, CONTEXT_FRAMES + 1)
    interpolation_weights = np.maximum(0, 1 - abs(times[:, None] - frame_times))
    return interpolation_weights * (weights / weights.sum())[:, None]


class SteadyStateAcoustics(nn.Module):
    """Computes the expected mel power of the tube's output. Has no trainable weights."""

    subframe_weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.frequency_grid = FrequencyGrid()
        self.transfer_functions = TransferFunctions()
        register_constant(self, "subframe_weights", _compute_subframe_weights())

    def forward(self, voices: Tensor, controls: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map (batch, 25) voices and (batch, frames, 16) controls at the frame rate to power.

        Returns the (batch, frames, bins) mel power of the harmonics, the same for the noise, and
        the (batch, frames) power of the DC offset.
        """
        grid = self.frequency_grid
        voice = dict(zip(VOICE_INDEX, voices[:, :, None, None].unbind(1), strict=True))
        tube_rate = _compute_tube_rate(voice)
        radians_per_hz = 2 * math.pi / tube_rate
        angles = grid.frequencies_hz * radians_per_hz
        voicing_gain, aspiration_gain, frication_gain = self.transfer_functions(
            voice, controls, tube_rate, angles
        )

        glottal_amplitude = volume_to_amplitude(controls[..., ControlColumn.GLOTTAL_VOLUME, None])
        pulse_spectrum, pulse_mean, pulse_power = _analyze_pulse(voice, glottal_amplitude)
        comb, harmonic_numbers = grid.compute_harmonic_comb(controls[..., ControlColumn.PITCH])
        harmonics = pulse_spectrum.gather(2, harmonic_numbers) * comb * voicing_gain
        bandpass_gain = _compute_bandpass_gain(controls, grid.edges_hz, radians_per_hz)
        modulation = _compute_modulation_power(voice, glottal_amplitude, pulse_mean, pulse_power)
        breathiness = voice["breathiness"] / 100

        # Factors that are equal in all frames, (batch, 1, grid).
        throat_gain = compute_throat_power_gain(voice, tube_rate, angles) * SOURCE_GAIN**2
        pulse_gain = (_compute_pulse_lowpass(angles) * (1 - breathiness)).square() * throat_gain
        # Uniform white noise through the tube's two-tap lowpass.
        noise_spectrum = (1 + torch.cos(angles)) * grid.spacing_hz / (3 * tube_rate)
        breath_spectrum = noise_spectrum * throat_gain * breathiness.square()

        glottal_weights, aspiration_weights, frication_weights = self._compute_source_weights(
            controls[..., ControlColumn.VOLUMES]
        )

        def analyze_source(line_power: Tensor, weights: Tensor) -> Tensor:
            return _WindowSum.apply(_project_to_mel(line_power, grid.mel_response), weights)

        harmonic_power = analyze_source(harmonics * pulse_gain, glottal_weights)
        breath_weights = glottal_weights * _unfold_context(pulse_power)
        modulation = _unfold_context(modulation)
        aspiration_weights = aspiration_weights * modulation * SOURCE_GAIN**2
        frication = frication_gain * bandpass_gain
        noise_power = (
            analyze_source(voicing_gain * breath_spectrum, breath_weights)
            + analyze_source(aspiration_gain * noise_spectrum, aspiration_weights)
            + analyze_source(frication * noise_spectrum, frication_weights * modulation)
        )
        throat_amplitude = volume_to_amplitude(voice["throat_volume"])
        dc_offset = throat_amplitude * glottal_amplitude * pulse_mean * SOURCE_GAIN
        return harmonic_power, noise_power, dc_offset.square()[..., 0]

    def _compute_source_weights(self, volumes_db: Tensor) -> Tensor:
        """Map (batch, frames, 3) volumes to (3, batch, frames, 5) weights for `_WindowSum`.

        A weight is a source's power within one analysis window that excites one frame's tract.
        """
        padding = (CONTEXT_FRAMES, CONTEXT_FRAMES)
        padded = functional.pad(volumes_db.permute(2, 0, 1), padding, mode="replicate")
        fractions = (torch.arange(SUBFRAME_COUNT, device=padded.device) + 0.5) / SUBFRAME_COUNT
        subframe_db = torch.lerp(padded[..., :-1, None], padded[..., 1:, None], fractions)
        subframe_db = subframe_db.flatten(2)
        # The tube mutes a source at 0 dB. The gate is exact, with a straight-through gradient.
        soft_gate = torch.sigmoid(subframe_db / GATE_SOFTNESS_DB)
        power = volume_to_amplitude(subframe_db).square()
        power = power * ((subframe_db > 0) + (soft_gate - soft_gate.detach()))
        return power.unfold(2, WINDOW_SUBFRAME_COUNT, SUBFRAME_COUNT) @ self.subframe_weights


def _compute_tube_rate(voice: VoiceTensors) -> Tensor:
    """Return the sample rate in Hz, rounded as the tube does, with a straight-through gradient."""
    length, temperature = cast(float, voice["length"]), cast(float, voice["temperature"])
    ideal_rate = cast(Tensor, compute_ideal_tube_rate(length, temperature))
    rounded_rate = torch.round(ideal_rate / voice["control_rate"]) * voice["control_rate"]
    return ideal_rate + (rounded_rate - ideal_rate).detach()


def _project_to_mel(line_power: Tensor, mel_response: Tensor) -> Tensor:
    """Map (batch, frames, grid) to (batch, frames, bins). No term is negative: 16 bits suffice."""
    dtype = get_full_range_dtype(line_power.device)
    return (line_power.to(dtype) @ mel_response.to(dtype)).float()


def _pad_context(tracks: Tensor) -> Tensor:
    """Repeat the first and last frame of (batch, frames, channels) CONTEXT_FRAMES times."""
    before, after = [tracks[:, :1]] * CONTEXT_FRAMES, [tracks[:, -1:]] * CONTEXT_FRAMES
    return torch.cat([*before, tracks, *after], dim=1)


def _unfold_context(track: Tensor) -> Tensor:
    """Map (batch, frames, 1) to the (batch, frames, 5) values within each frame's window."""
    padded = functional.pad(track.mT, (CONTEXT_FRAMES, CONTEXT_FRAMES), mode="replicate")
    return padded.squeeze(1).unfold(1, 2 * CONTEXT_FRAMES + 1, 1)


class _WindowSum(torch.autograd.Function):
    """Sums the (batch, frames, bins) spectra of adjacent frames by (batch, frames, 5) weights.

    Autograd would allocate a padded gradient for each of the five shifts.
    """

    @staticmethod
    def forward(ctx: Any, spectra: Tensor, weights: Tensor) -> Tensor:
        padded = _pad_context(spectra)
        ctx.save_for_backward(padded, weights)
        total = torch.zeros_like(spectra)
        for start, weight in enumerate(weights.split(1, dim=2)):
            total.addcmul_(padded.narrow(1, start, spectra.shape[1]), weight)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        padded, weights = ctx.saved_tensors
        frame_count = gradient.shape[1]
        padded_gradient, weight_gradients = torch.zeros_like(padded), []
        for start, weight in enumerate(weights.split(1, dim=2)):
            padded_gradient.narrow(1, start, frame_count).addcmul_(gradient, weight)
            weight_gradients.append((padded.narrow(1, start, frame_count) * gradient).sum(2))
        before, spectra_gradient, after = padded_gradient.split(
            [CONTEXT_FRAMES, frame_count, CONTEXT_FRAMES], dim=1
        )
        spectra_gradient[:, 0].add_(before.sum(1))
        spectra_gradient[:, -1].add_(after.sum(1))
        return spectra_gradient, torch.stack(weight_gradients, dim=2)


def _analyze_pulse(voice: VoiceTensors, amplitude: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the glottal pulse's power at harmonics 0 to HARMONIC_COUNT, mean and mean square.

    The pulse's shape depends on the (batch, frames, 1) glottal `amplitude`.
    """
    knots = torch.linspace(0, 1, PULSE_AMPLITUDE_COUNT, device=amplitude.device)
    percent = torch.arange(PULSE_SAMPLE_COUNT, device=amplitude.device) / (PULSE_SAMPLE_COUNT / 100)
    fall_percent = torch.lerp(voice["pulse_fall_max"], voice["pulse_fall_min"], knots[:, None])
    opening = (percent / voice["pulse_rise"]).clamp(max=1)
    closing = (percent - voice["pulse_rise"]).relu() / fall_percent
    pulses = (opening**2 * (3 - 2 * opening) - closing**2).relu()
    spectra = torch.view_as_real(torch.fft.rfft(pulses, norm="forward")[..., : HARMONIC_COUNT + 1])
    knot_weights = (1 - (amplitude - knots).abs() * (PULSE_AMPLITUDE_COUNT - 1)).relu()
    moments = torch.stack([pulses.mean(-1), pulses.square().mean(-1)], dim=-1)
    mean, mean_square = (knot_weights @ moments).split(1, dim=-1)
    return knot_weights @ (2 * spectra.square().sum(-1)), mean, mean_square


def _compute_modulation_power(
    voice: VoiceTensors, glottal_amplitude: Tensor, pulse_mean: Tensor, pulse_power: Tensor
) -> Tensor:
    """Return the mean square of the envelope by which the glottal pulse modulates the noise."""
    depth = (glottal_amplitude / volume_to_amplitude(voice["crossmix_offset"])).clamp(max=1)
    depth = depth * voice["noise_modulation"]
    return (1 - depth) ** 2 + 2 * depth * (1 - depth) * pulse_mean + depth**2 * pulse_power


def _compute_pulse_lowpass(angles: Tensor) -> Tensor:
    """Return the amplitude response of the lowpass, which runs at twice the tube's rate."""
    sine_squared = torch.sin(angles / 4) ** 2
    polynomial = torch.zeros_like(sine_squared)
    for power in reversed(range(LOWPASS_PASSBAND_ORDER)):
        coefficient = math.comb(LOWPASS_STOPBAND_ORDER - 1 + power, power)
        polynomial = polynomial * sine_squared + coefficient
    return (1 - sine_squared) ** LOWPASS_STOPBAND_ORDER * polynomial


def _compute_bandpass_gain(controls: Tensor, edges_hz: Tensor, radians_per_hz: Tensor) -> Tensor:
    """Return the frication filter's (batch, frames, grid) mean power gain between `edges_hz`.

    If the gain were sampled at points, a band narrower than the grid spacing would alias, and its
    gradient would dominate all others.
    """
    bandwidth_hz = controls[..., ControlColumn.FRICATION_BANDWIDTH, None]
    center_hz = controls[..., ControlColumn.FRICATION_CENTRE, None]
    inverse_width = torch.tan(bandwidth_hz * (radians_per_hz / 2)).reciprocal()
    # The detuning is (cos(edge) - cos(center)) / (sin(edge) * width), a sum of two products of a
    # frame's factor and an edge's. Half angles keep the difference accurate at low frequencies.
    center = torch.sin(center_hz * (radians_per_hz / 2)).square()
    frame_factors = torch.cat([center * inverse_width, inverse_width], dim=2)
    edge_angles = edges_hz * radians_per_hz
    edge_factors = torch.cat([2 / torch.sin(edge_angles), -torch.tan(edge_angles / 2)], dim=1)
    return _MeanLorentzian.apply(frame_factors @ edge_factors)


class _MeanLorentzian(torch.autograd.Function):
    """Computes the mean of 1 / (1 + x²) between each two adjacent values x on the last axis."""

    @staticmethod
    def forward(ctx: Any, edges: Tensor) -> Tensor:
        first, second = edges[..., :-1], edges[..., 1:]
        difference = first - second
        mean = torch.atan2(difference, (first * second).add_(1)).div_(difference)
        ctx.save_for_backward(edges, difference, mean)
        return mean

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        edges, difference, mean = ctx.saved_tensors
        values = (edges * edges).add_(1).reciprocal_()
        scaled_gradient = gradient / difference
        edge_gradient = torch.zeros_like(edges)
        edge_gradient[..., :-1].addcmul_(scaled_gradient, values[..., :-1] - mean)
        edge_gradient[..., 1:].addcmul_(scaled_gradient, mean - values[..., 1:])
        return edge_gradient
