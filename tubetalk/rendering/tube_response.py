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


class _Wave(NamedTuple):
    pressure: np.ndarray
    flow: np.ndarray


class TubeResponse:
    """The response at (frequencies,) or (frames, frequencies) `frequencies_hz`.

    Gains are the (frames, frequencies) natural logarithm of a magnitude.
    """

    def __init__(
        self, utterance: Utterance, frequencies_hz: np.ndarray, added_bandwidth_hz: float
    ) -> None:
        self._utterance = utterance
        tube_rate = utterance.tube_rate
        frequencies_hz = np.minimum(frequencies_hz, MAX_NYQUIST_FRACTION * tube_rate / 2)
        self._angles = 2 * np.pi / tube_rate * frequencies_hz.astype(float)
        self._unit_delay = np.exp(-np.pi * added_bandwidth_hz / tube_rate - 1j * self._angles)
        self._delay = self._unit_delay * (1 - utterance["loss"] / 100)
        region_areas = _compute_areas(utterance.controls[:, ControlColumn.ORAL_RADII].T)
        self._areas = [region_areas[region] for region in SECTION_REGIONS]
        mouth_areas = self._areas[PHARYNX_SECTION_COUNT:]
        self._mouth, self._lip_output = self._solve_branch(mouth_areas, "mouth_coefficient")
        nose_areas = _compute_areas(utterance.voice[VoiceColumn.NOSE_RADII])
        self._nose, self._nose_output = self._solve_branch(list(nose_areas), "nose_coefficient")
        glottis = _Wave(np.ones_like(self._delay), np.zeros_like(self._delay))
        self._pharynx = self._propagate_wave(glottis, self._areas[:PHARYNX_SECTION_COUNT])

    def compute_voicing_gains(self, velum_cm: np.ndarray | None = None) -> np.ndarray:
        """Return the gains from the glottis, with the (frames,) `velum_cm` if it is given."""
        utterance = self._utterance
        lip_gain, nose_gain = self._solve_velum(
            utterance["velum"] if velum_cm is None else velum_cm
        )
        delay = self._delay ** (len(self._areas) - 1) * self._unit_delay
        throat_gain = 2 * utterance["throat_cutoff"] / utterance.tube_rate
        throat_amplitude = 10 ** ((utterance["throat_volume"] - FULL_VOLUME_DB) / 20)
        throat = throat_amplitude * throat_gain / (1 - (1 - throat_gain) * self._unit_delay)
        return np.log(abs((lip_gain + nose_gain) * self._areas[0] * delay + throat) + MIN_MAGNITUDE)

    def compute_frication_gains(self) -> np.ndarray:
        """Return the gains from white noise, through the frication's bandpass, to the lips."""
        position = FIRST_FRICATION_SECTION + self._utterance["frication_position"][:, None]
        wave = _Wave(np.ones_like(self._delay), np.zeros_like(self._delay))
        total = np.zeros_like(self._mouth.flow)
        # By reciprocity, a source's gain is proportional to the glottis's wave at its position.
        for section, area in enumerate(self._areas):
            weight = np.maximum(1 - abs(position - section), 0)
            total = total * self._delay + weight * (wave.flow + wave.pressure * area)
            wave = self._propagate_wave(wave, [area])
        lip_gain, _ = self._solve_velum(self._utterance["velum"])
        return np.log(abs(total * lip_gain) * self._compute_bandpass_gain() + MIN_MAGNITUDE)

    def _solve_branch(
        self, areas: Sequence[np.ndarray], cutoff_name: str
    ) -> tuple[_Wave, np.ndarray]:
        """Return the wave at a branch's inner end, and the output that it causes at its opening."""
        pole = 1 - 2 * self._utterance[cutoff_name] / self._utterance.tube_rate
        aperture_area = self._utterance["aperture"] ** 2
        reflection = (areas[-1] - aperture_area) / (areas[-1] + aperture_area)
        incident, reflected = 1 - pole * self._unit_delay, (1 - abs(pole)) * reflection
        opening = _Wave(incident + reflected, areas[-1] * (incident - reflected))
        output = (1 + reflection) * pole * (1 - self._unit_delay)
        return self._propagate_wave(opening, areas[::-1]), output

    def _solve_velum(self, velum_cm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Join the three branches, and return the gains at the lips and at the nostrils."""
        mouth, pharynx = self._mouth, self._pharynx
        nose = self._propagate_wave(self._nose, [_compute_areas(velum_cm)])
        branch_flow = mouth.flow * nose.pressure + nose.flow * mouth.pressure
        resonance = 1 / (
            pharynx.flow * mouth.pressure * nose.pressure + pharynx.pressure * branch_flow
        )
        return (
            self._lip_output * nose.pressure * resonance,
            self._nose_output * mouth.pressure * resonance,
        )

    def _propagate_wave(self, wave: _Wave, areas: Sequence[np.ndarray]) -> _Wave:
        diagonal = (1 + self._delay * self._delay) / 2
        off_diagonal = 1 - diagonal
        pressure, flow = wave
        for area in areas:
            pressure, flow = (
                diagonal * pressure + off_diagonal * flow * (1 / area),
                diagonal * flow + off_diagonal * pressure * area,
            )
        return _Wave(pressure, flow)

    def _compute_bandpass_gain(self) -> np.ndarray:
        radians_per_hz = 2 * np.pi / self._utterance.tube_rate
        bandwidth, center = (
            self._utterance[name][:, None] * radians_per_hz
            for name in ("frication_bandwidth", "frication_centre")
        )
        width = np.tan(bandwidth / 2) * np.sin(self._angles)
        return width / (np.hypot(width, np.cos(self._angles) - np.cos(center)) + MIN_MAGNITUDE)


def _compute_areas(radii_cm: np.ndarray) -> np.ndarray:
    """Return the squared radii, with a last axis of length 1 for the frequencies."""
    return np.maximum(radii_cm, MIN_RADIUS_CM)[..., None] ** 2
