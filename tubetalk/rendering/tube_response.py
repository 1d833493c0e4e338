"""The tube's exact frequency response in each frame, without torch.

It solves the equations of docs/tube.md with chain matrices, as `learner.nn.transfer_function` does
for training. Responses are evaluated outside the unit circle, which widens every resonance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trm.parameters import (
    FULL_VOLUME_DB,
    MIN_RADIUS_CM,
    SECTION_REGIONS,
    ControlColumn,
    VoiceColumn,
)
from trm.utterance import Utterance
from trm.waveguide import FIRST_FRICATION_SECTION, VELUM_SECTION

PHARYNX_SECTION_COUNT = VELUM_SECTION + 1
MAX_NYQUIST_FRACTION = 0.9  # above it, the response is held constant
MIN_MAGNITUDE = 1e-12


class TubeResponse(NamedTuple):
    """Each is the (frames, frequencies) natural logarithm of a magnitude."""

    voicing: np.ndarray
    """From the glottis to the lips, the nostrils and the throat wall."""
    frication: np.ndarray
    """From white noise to the lips, through the frication's bandpass."""


class _Wave(NamedTuple):
    pressure: np.ndarray
    flow: np.ndarray


def compute_tube_response(
    utterance: Utterance, frequencies_hz: np.ndarray, added_bandwidth_hz: float
) -> TubeResponse:
    """Return the responses at (frequencies,) or (frames, frequencies) `frequencies_hz`."""
    tube_rate = utterance.tube_rate
    frequencies_hz = np.minimum(frequencies_hz, MAX_NYQUIST_FRACTION * tube_rate / 2)
    unit_delay = np.exp(-np.pi * (added_bandwidth_hz + 2j * frequencies_hz) / tube_rate)
    delay = unit_delay * (1 - utterance["loss"] / 100)
    radii = np.maximum(utterance.controls[:, ControlColumn.R1 :], MIN_RADIUS_CM)
    *region_areas, velum_area = radii.T[:, :, None] ** 2
    oral_areas = [region_areas[region] for region in SECTION_REGIONS]
    nose_radii = np.maximum(utterance.voice[VoiceColumn.NOSE_RADII], MIN_RADIUS_CM)

    def solve_branch(areas: Sequence[np.ndarray], cutoff_name: str) -> tuple[_Wave, np.ndarray]:
        """Return the wave at the velum, and the output that it causes at the branch's opening."""
        pole = 1 - 2 * utterance[cutoff_name] / tube_rate
        aperture_area = utterance["aperture"] ** 2
        reflection = (areas[-1] - aperture_area) / (areas[-1] + aperture_area)
        incident, reflected = 1 - pole * unit_delay, (1 - abs(pole)) * reflection
        opening = _Wave(incident + reflected, areas[-1] * (incident - reflected))
        output = (1 + reflection) * pole * (1 - unit_delay)
        return _propagate_wave(opening, areas[::-1], delay)[-1], output

    mouth, lip_output = solve_branch(oral_areas[PHARYNX_SECTION_COUNT:], "mouth_coefficient")
    nose, nose_output = solve_branch([velum_area, *nose_radii**2], "nose_coefficient")
    glottis = _Wave(np.ones_like(mouth.pressure), np.zeros_like(mouth.flow))
    waves = _propagate_wave(glottis, oral_areas[:-1], delay)
    pharynx = waves[PHARYNX_SECTION_COUNT]
    branch_flow = mouth.flow * nose.pressure + nose.flow * mouth.pressure
    denominator = pharynx.flow * mouth.pressure * nose.pressure + pharynx.pressure * branch_flow
    lip_gain = lip_output * nose.pressure / denominator
    nose_gain = nose_output * mouth.pressure / denominator

    last_section = len(oral_areas) - 1
    tract_gain = (lip_gain + nose_gain) * oral_areas[0] * delay**last_section * unit_delay
    throat_gain = 2 * utterance["throat_cutoff"] / tube_rate
    throat_amplitude = 10 ** ((utterance["throat_volume"] - FULL_VOLUME_DB) / 20)
    voicing = tract_gain + throat_amplitude * throat_gain / (1 - (1 - throat_gain) * unit_delay)

    # By reciprocity, a source's gain is proportional to the wave from the glottis at its position.
    position = FIRST_FRICATION_SECTION + utterance["frication_position"][:, None]
    frication = sum(
        np.maximum(1 - abs(position - section), 0)
        * (waves[section].flow + waves[section].pressure * oral_areas[section])
        * delay ** (last_section - section)
        for section in range(FIRST_FRICATION_SECTION, len(oral_areas))
    )
    frication = frication * lip_gain * _compute_bandpass_gain(utterance, frequencies_hz)
    return TubeResponse(*(np.log(abs(gain) + MIN_MAGNITUDE) for gain in (voicing, frication)))


def _propagate_wave(wave: _Wave, areas: Sequence[np.ndarray], delay: np.ndarray) -> list[_Wave]:
    """Return the wave after 0, 1, 2, ... sections."""
    diagonal, off_diagonal = (1 + delay**2) / 2, (1 - delay**2) / 2
    waves = [wave]
    for area in areas:
        pressure, flow = waves[-1]
        waves.append(
            _Wave(
                diagonal * pressure + off_diagonal * flow / area,
                diagonal * flow + off_diagonal * pressure * area,
            )
        )
    return waves


def _compute_bandpass_gain(utterance: Utterance, frequencies_hz: np.ndarray) -> np.ndarray:
    radians_per_hz = 2 * np.pi / utterance.tube_rate
    angles = frequencies_hz * radians_per_hz
    width = np.tan(utterance["frication_bandwidth"][:, None] * radians_per_hz / 2) * np.sin(angles)
    detuning = np.cos(angles) - np.cos(utterance["frication_centre"][:, None] * radians_per_hz)
    return width / (np.hypot(width, detuning) + MIN_MAGNITUDE)
