"""The differentiable transfer functions of the tube's oral and nasal tracts.

With z the delay of one section, its chain matrix maps pressure p and flow u to
(d p + o u / area, d u + o p area), where d = (1 + z²) / 2 and o = (1 - z²) / 2. After n sections,
p and u are therefore sums of the *chain terms* d^(n - k) o^k, for k from 0 to n. The terms depend
only on the voice, and their real coefficients only on each frame's areas.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Polynomial
from torch import Tensor, nn
from torch.nn import functional

from learner.nn.layers import register_constant
from trm.parameters import FULL_VOLUME_DB, SECTION_REGIONS, ControlColumn
from trm.waveguide import FIRST_FRICATION_SECTION, VELUM_SECTION

# Voice parameters by name, each of shape (batch, 1, 1).
VoiceTensors = dict[str, Tensor]

# Every transfer function is a ratio of polynomials in 1/z with at most this many coefficients. It
# is solved at the 19 non-negative DFT frequencies and interpolated exactly from those.
COEFFICIENT_COUNT = 36
DFT_FREQUENCY_COUNT = COEFFICIENT_COUNT // 2 + 1
SECTION_COUNT = len(SECTION_REGIONS)  # of the oral tract
PHARYNX_SECTION_COUNT = VELUM_SECTION + 1  # the sections before the nasal branch
BRANCH_SECTION_COUNT = SECTION_COUNT - PHARYNX_SECTION_COUNT  # of the mouth, and of the nose
MAX_SECTION_DELAYS = 2 * (SECTION_COUNT - 1)  # the highest power of z in a chain term
NOSE_RADIUS_NAMES = ("nose_r1", "nose_r2", "nose_r3", "nose_r4", "nose_r5")
MIN_AREA_CM2 = 1e-6
DENOMINATOR_EPSILON = 1e-20


def volume_to_amplitude(volume_db: Tensor) -> Tensor:
    """Convert a tube volume to a linear amplitude, which is 1 from FULL_VOLUME_DB up."""
    return torch.exp((volume_db.clamp(max=FULL_VOLUME_DB) - FULL_VOLUME_DB) * (math.log(10) / 20))


def compute_throat_power_gain(voice: VoiceTensors, tube_rate: Tensor, angles: Tensor) -> Tensor:
    """Return the factor of the voicing's power gain that is equal in all frames: a single pole."""
    pole = 1 - 2 * voice["throat_cutoff"] / tube_rate
    return (1 + pole.square() - 2 * pole * torch.cos(angles)).reciprocal()


def _expand_chain_terms(section_count: int, term_count: int, delay: int = 0) -> np.ndarray:
    """Return each chain term times z^`delay`, as (term_count, powers of z) coefficients."""
    diagonal, off_diagonal = Polynomial([0.5, 0, 0.5]), Polynomial([0.5, 0, -0.5])
    table = np.zeros((term_count, MAX_SECTION_DELAYS + 1))
    for index in range(section_count + 1):
        coefficients = (diagonal ** (section_count - index) * off_diagonal**index).coef
        table[index, delay : delay + len(coefficients)] = coefficients
    return table


class TransferFunctions(nn.Module):
    """Computes the power gain from each source to the output. Has no trainable weights."""

    delay_counts: Tensor  # (COEFFICIENT_COUNT, 1): 0, 1, 2, ...
    delay_responses: Tensor  # (powers of z, 38) at the DFT frequencies, real and imaginary parts
    inverse_dft: Tensor  # (38, COEFFICIENT_COUNT)
    branch_terms: Tensor  # each table of terms is (terms, powers of z)
    pharynx_terms: Tensor
    frication_terms: Tensor
    frication_positions: Tensor  # (sections that frication can enter, 1)

    def __init__(self) -> None:
        super().__init__()
        delay_responses = np.fft.rfft(np.eye(MAX_SECTION_DELAYS + 1, COEFFICIENT_COUNT))
        unit_spectra = np.eye(2 * DFT_FREQUENCY_COUNT).view(np.complex128)
        frication_sections = range(FIRST_FRICATION_SECTION, SECTION_COUNT)
        frication_terms = [
            _expand_chain_terms(section, SECTION_COUNT, delay=SECTION_COUNT - 1 - section)
            for section in frication_sections
        ]
        constants = {
            "delay_counts": np.arange(COEFFICIENT_COUNT)[:, None],
            "delay_responses": np.ascontiguousarray(delay_responses).view(np.float64),
            "inverse_dft": np.fft.irfft(unit_spectra),
            "branch_terms": _expand_chain_terms(BRANCH_SECTION_COUNT, BRANCH_SECTION_COUNT + 1),
            "pharynx_terms": _expand_chain_terms(PHARYNX_SECTION_COUNT, SECTION_COUNT),
            "frication_terms": np.concatenate(frication_terms),
            "frication_positions": np.arange(len(frication_sections))[:, None],
        }
        for name, values in constants.items():
            register_constant(self, name, values)

    def forward(
        self, voice: VoiceTensors, controls: Tensor, tube_rate: Tensor, angles: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the (batch, frames, frequencies) gains of voicing, aspiration and frication.

        `controls` is (batch, frames, 16), `tube_rate` is (batch, 1, 1) in Hz, and `angles` is
        (batch, 1, frequencies) in radians per sample. The voicing's gain lacks the factor
        `compute_throat_power_gain`.
        """
        polynomials = self._solve_tract(voice, controls.mT, tube_rate)
        phases = self.delay_counts * angles
        interpolation = self.inverse_dft @ torch.cat([phases.cos(), phases.sin()], dim=2)
        return _PowerRatios.apply(
            *(torch.view_as_real(values).flatten(2).bmm(interpolation) for values in polynomials)
        )

    def _solve_tract(
        self, voice: VoiceTensors, controls: Tensor, tube_rate: Tensor
    ) -> list[Tensor]:
        """Return the common denominator, and the voicing, aspiration and frication numerators.

        `controls` is (batch, 16, frames), and each result is complex (batch, frames, 19). Pressure
        and flow are propagated from the glottis, the lips and the nostrils to the velum. Frication
        is modeled as radiating from the lips only.
        """
        attenuations = (1 - voice["loss"] / 100) ** self.delay_counts[: MAX_SECTION_DELAYS + 1]
        section_delays = attenuations * self.delay_responses
        unit_delay = _view_as_complex(self.delay_responses[1])
        areas = controls[:, ControlColumn.R1 :].contiguous().square() + MIN_AREA_CM2
        *region_areas, velum_area = areas.split(1, dim=1)
        oral_areas = [region_areas[region] for region in SECTION_REGIONS]
        nose_areas = torch.cat([voice[name] for name in NOSE_RADIUS_NAMES], dim=1).square()
        branch_areas = torch.cat(
            [
                *oral_areas[PHARYNX_SECTION_COUNT:],
                velum_area,
                nose_areas.expand(-1, -1, areas.shape[2]),
            ],
            1,
        ).unflatten(1, (2, BRANCH_SECTION_COUNT))

        states, outputs = self._solve_branches(voice, branch_areas, tube_rate, section_delays)
        oral_pressure, oral_flow, nasal_pressure, nasal_flow = states.flatten(1, 2).unbind(1)
        oral_output, nasal_output = outputs.unbind(1)
        pharynx_pressure, pharynx_flow, frication = self._solve_from_glottis(
            torch.cat(oral_areas, dim=1),
            controls[:, ControlColumn.FRICATION_POSITION, None],
            section_delays,
        )

        branch_flow = oral_flow * nasal_pressure + nasal_flow * oral_pressure
        denominator = pharynx_flow * oral_pressure * nasal_pressure + pharynx_pressure * branch_flow
        lip_output = oral_output * nasal_pressure
        aspiration = (lip_output + nasal_output * oral_pressure) * oral_areas[0].mT
        # Voicing also radiates through the throat wall, a one-pole lowpass parallel to the tract.
        throat_gain = 2 * voice["throat_cutoff"] / tube_rate
        tract_delay = _view_as_complex(section_delays[:, SECTION_COUNT - 1, None]) * unit_delay
        aspiration = aspiration * tract_delay
        voicing = aspiration * (1 - (1 - throat_gain) * unit_delay)
        voicing = voicing + volume_to_amplitude(voice["throat_volume"]) * throat_gain * denominator
        return [denominator, voicing, aspiration, frication * lip_output]

    def _solve_branches(
        self, voice: VoiceTensors, areas: Tensor, tube_rate: Tensor, section_delays: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Solve the mouth and the nose, whose `areas` are (batch, 2, sections, frames).

        Returns each branch's pressure and flow at the velum, (batch, 2, 2, frames, 19), and the
        output at its opening, (batch, 2, frames, 19).
        """
        unit_delay = _view_as_complex(self.delay_responses[1])
        cutoffs_hz = torch.cat([voice["mouth_coefficient"], voice["nose_coefficient"]], dim=1)
        pole = (1 - 2 * cutoffs_hz / tube_rate)[..., None]
        opening_area, aperture_area = areas[:, :, -1:], voice["aperture"][..., None].square()
        reflection = (opening_area - aperture_area) / (opening_area + aperture_area)
        # The incident wave depends on the frequency and the reflected wave on the frame, so each
        # has its own coefficients: (batch, branch, wave, pressure or flow, frames).
        reflected = (1 - pole.abs()) * reflection
        at_opening = [
            torch.ones_like(reflected),
            opening_area,
            reflected,
            -opening_area * reflected,
        ]
        initial = torch.cat(at_opening, dim=2).unflatten(2, (2, 2))
        coefficients = _propagate_sections(initial, areas.flip(2)[:, :, None])[-1]

        terms = _view_as_complex(self.branch_terms @ section_delays)[:, None]
        incident_terms = terms * (1 - pole * unit_delay)
        wave_terms = torch.cat([incident_terms, terms.expand_as(incident_terms)], dim=2)
        rows = coefficients.transpose(2, 3).flatten(3, 4).mT
        states = _view_as_complex(rows @ torch.view_as_real(wave_terms).flatten(3)[:, :, None])
        return states, (1 + reflection).mT * (pole * (1 - unit_delay))

    def _solve_from_glottis(
        self, areas: Tensor, frication_position: Tensor, section_delays: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the pressure and flow at the velum, and the frication's gain up to the lips.

        `areas` is (batch, sections, frames). By reciprocity, a source's gain is proportional to
        the wave from the glottis at its position.
        """
        at_glottis = functional.pad(torch.ones_like(frication_position), (0, 0, 0, 1))
        coefficients = _propagate_sections(at_glottis, areas[:, :-1])
        pharynx_terms = self.pharynx_terms @ section_delays
        pharynx = _view_as_complex(coefficients[PHARYNX_SECTION_COUNT].mT @ pharynx_terms[:, None])

        pressures, flows = torch.stack(coefficients[FIRST_FRICATION_SECTION:], dim=2).unbind(1)
        waves = torch.addcmul(flows, pressures, areas[:, FIRST_FRICATION_SECTION:, None])
        weights = (1 - (frication_position - self.frication_positions).abs()).relu()
        weighted_waves = (waves * weights[:, :, None]).flatten(1, 2)
        frication = weighted_waves.mT @ (self.frication_terms @ section_delays)
        pharynx_pressure, pharynx_flow = pharynx.unbind(1)
        return pharynx_pressure, pharynx_flow, _view_as_complex(frication)


def _view_as_complex(interleaved: Tensor) -> Tensor:
    return torch.view_as_complex(interleaved.unflatten(-1, (-1, 2)))


def _propagate_sections(initial: Tensor, areas: Tensor) -> list[Tensor]:
    """Return the chain terms' coefficients after 0, 1, 2, ... sections.

    `initial` is the (..., 2, frames) pressure and flow, and `areas` is (..., sections, frames).
    Each result is (..., 2, sections + 1, frames).
    """
    couplings = torch.stack([areas.reciprocal(), areas], dim=-3)
    states = [functional.pad(initial[..., None, :], (0, 0, 0, areas.shape[-2]))]
    for coupling in couplings.split(1, dim=-2):
        # The last coefficient is still 0, so `roll` multiplies by the off-diagonal entry.
        states.append(torch.addcmul(states[-1], states[-1].flip(-3).roll(1, -2), coupling))
    return states


class _PowerRatios(torch.autograd.Function):
    """Computes |numerator / denominator|² for each numerator, in a third of autograd's passes.

    An input's last axis holds the real parts, and then the imaginary parts.
    """

    @staticmethod
    def forward(ctx: Any, denominator: Tensor, *numerators: Tensor) -> tuple[Tensor, ...]:
        def compute_power(values: Tensor) -> Tensor:
            real, imaginary = values.chunk(2, dim=-1)
            return (real * real).addcmul_(imaginary, imaginary)

        resonance = compute_power(denominator).add_(DENOMINATOR_EPSILON).reciprocal_()
        ratios = tuple(compute_power(numerator).mul_(resonance) for numerator in numerators)
        ctx.save_for_backward(resonance, denominator, *numerators, *ratios)
        return ratios

    @staticmethod
    def backward(ctx: Any, *ratio_gradients: Tensor) -> tuple[Tensor, ...]:
        def scale_parts(values: Tensor, factor: Tensor) -> Tensor:
            return (values.unflatten(-1, (2, -1)) * factor[..., None, :]).flatten(-2)

        resonance, denominator, *saved = ctx.saved_tensors
        numerators, ratios = saved[: len(ratio_gradients)], saved[len(ratio_gradients) :]
        doubled_resonance = resonance + resonance
        denominator_factor = torch.zeros_like(resonance)
        numerator_gradients = []
        for gradient, numerator, ratio in zip(ratio_gradients, numerators, ratios, strict=True):
            factor = gradient * doubled_resonance
            denominator_factor.addcmul_(factor, ratio, value=-1)
            numerator_gradients.append(scale_parts(numerator, factor))
        return scale_parts(denominator, denominator_factor), *numerator_gradients
