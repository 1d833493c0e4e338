"""The resonances of the oral tract."""

import numpy as np

from trm.kernel_state import compute_scattering
from trm.parameters import MIN_RADIUS_CM, SECTION_REGIONS, ControlColumn
from trm.roots import find_polynomial_roots
from trm.utterance import Utterance

MAX_BANDWIDTH_HZ = 1500  # the lip filter adds a pole broader than any formant
FRAME_CHUNK_SIZE = 4096
# Two delays per section, one for the lip filter, and the constant term.
COEFFICIENT_COUNT = 2 * len(SECTION_REGIONS) + 2


def compute_formants(utterance: Utterance, count: int = 3) -> np.ndarray:
    """Return (frames, count) Hz: the lowest poles of the oral tract with the velum closed."""
    radii = np.maximum(utterance.controls[:, ControlColumn.ORAL_RADII], MIN_RADIUS_CM)
    areas = radii[:, SECTION_REGIONS].astype(np.float64) ** 2
    chunks = np.split(areas, range(FRAME_CHUNK_SIZE, len(areas), FRAME_CHUNK_SIZE))
    return np.concatenate([_compute_resonances(utterance, chunk)[:, :count] for chunk in chunks])


def _compute_resonances(utterance: Utterance, areas: np.ndarray) -> np.ndarray:
    """Return each frame's resonances in Hz, ascending and padded with NaN."""
    tube_rate = utterance.tube_rate
    round_trip_gain = (1 - utterance["loss"] / 100) ** 2
    lip_pole = 1 - 2 * utterance["mouth_coefficient"] / tube_rate
    next_areas = np.column_stack([areas[:, 1:], np.full(len(areas), utterance["aperture"] ** 2)])
    scattering = compute_scattering(areas, next_areas).T
    # The waves as polynomials in 1/z, propagated from the lips back to the closed glottis.
    forward, backward = np.zeros((2, COEFFICIENT_COUNT, len(areas)))
    forward[0], forward[1] = 1, -lip_pole
    backward[0] = (1 - abs(lip_pole)) * scattering[-1]
    for section_count, k in enumerate([*scattering[-2::-1], -1], 1):
        delayed = slice(2, 2 * section_count + 2)
        backward[delayed] = round_trip_gain * backward[: 2 * section_count]
        backward[:2] = 0
        terms = slice(delayed.stop)
        reflected = k * forward[terms]
        forward[terms] += k * backward[terms]
        backward[terms] += reflected
    poles = find_polynomial_roots(forward)
    min_magnitude = np.exp(-np.pi * MAX_BANDWIDTH_HZ / tube_rate) * round_trip_gain**0.5
    is_resonance = (abs(poles) > min_magnitude) & (poles.imag > 1e-6)
    frequencies_hz = np.full(poles.shape, np.nan)
    frequencies_hz[is_resonance] = np.angle(poles[is_resonance]) * tube_rate / (2 * np.pi)
    return np.sort(frequencies_hz, axis=1)
