"""The distance between the oral tract's resonances and measured formants."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from learner.nn.articulatory_model import TubeParameters
from trm.parameters import SECTION_REGIONS, ControlColumn, VoiceColumn
from trm.utterance import compute_ideal_tube_rate

MIN_RADIUS_CM = 0.15  # a closure would make the phase discontinuous
PLACEHOLDER_HZ = 1000  # keeps unmeasured frames finite
HUBER_DELTA = 0.05


def compute_phase_errors(voices: Tensor, controls: Tensor, formants_hz: Tensor) -> Tensor:
    """Return how far each of (batch, frames, n) frequencies is above the tract's nth resonance.

    In a lossless tube, the phase lag of a round trip from the glottis grows with frequency, and
    is n cycles at the nth resonance. The result is the excess lag, scaled so that it equals the
    relative frequency error in a uniform tube. It needs no search for poles.
    """
    voice = voices[:, None, None]
    length_cm, temperature = voice[..., VoiceColumn.LENGTH], voice[..., VoiceColumn.TEMPERATURE]
    rate = compute_ideal_tube_rate(length_cm, temperature)  # type: ignore[arg-type]
    angle = 2 * math.pi * formants_hz / rate
    areas = controls[..., ControlColumn.ORAL_RADII].clamp(min=MIN_RADIUS_CM).square()
    scattering = (areas[..., :-1] - areas[..., 1:]) / (areas[..., :-1] + areas[..., 1:])

    # The open lips invert the wave, and their one-pole reflection filter delays it.
    pole = 1 - 2 * voice[..., VoiceColumn.MOUTH_COEFFICIENT] / rate
    lag = math.pi + torch.atan2(pole * angle.sin(), 1 - pole * angle.cos())
    for region in reversed(range(areas.shape[-1])):
        lag = lag + 2 * SECTION_REGIONS.count(region) * angle
        if region > 0:
            k = scattering[..., region - 1, None]
            lag = lag - 2 * torch.atan2(k * lag.sin(), 1 + k * lag.cos())
    order = torch.arange(1, formants_hz.shape[-1] + 1, device=lag.device)
    return (lag / (2 * math.pi) - order) / (order - 0.5)


def compute_formant_loss(imitation: TubeParameters, formants_hz: Tensor, mask: Tensor) -> Tensor:
    """Return the mean smooth L1 phase error. Frames with NaN formants or `mask` 0 count as zero."""
    errors = compute_phase_errors(
        imitation.voices, imitation.controls, formants_hz.nan_to_num(PLACEHOLDER_HZ)
    )
    distances = functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=HUBER_DELTA
    )
    return (distances * mask * formants_hz.isfinite()).mean()
