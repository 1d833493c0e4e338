"""Selective linear prediction (Makhoul, 1975): an all-pole model of a spectrum below a ceiling.

It takes the place of resampling to twice the ceiling, so one FFT serves every ceiling.
"""

import numpy as np

from learner.audio.mel import SAMPLE_RATE
from trm.jit import compile_loop
from trm.roots import find_polynomial_roots

EDGE_MARGIN_HZ = 150  # a pole this close to 0 or to the ceiling models the spectral slope
NOISE_FLOOR_RATIO = 1e-7  # keeps the autocorrelation matrix positive definite


def find_poles(power: np.ndarray, ceiling_hz: float, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies and bandwidths in Hz of the poles of (frames, FFT bins) `power`.

    Both are (order // 2, frames), in ascending frequency and padded with NaN.
    """
    frequencies_hz, bin_width_hz = np.linspace(0, SAMPLE_RATE / 2, power.shape[1], retstep=True)
    bin_weights = np.clip((ceiling_hz - frequencies_hz) / bin_width_hz + 0.5, 0, 1)
    angles = np.outer(np.pi * frequencies_hz / ceiling_hz, np.arange(order + 1))
    autocorrelations = power @ (bin_weights[:, None] * np.cos(angles))
    polynomials = np.zeros_like(autocorrelations)
    _solve_levinson(autocorrelations, polynomials)
    roots = find_polynomial_roots(polynomials.T)
    is_upper = roots.imag > 0
    poles_hz = np.full(roots.shape, np.inf)
    poles_hz[is_upper] = np.angle(roots[is_upper]) * ceiling_hz / np.pi
    poles_hz[(poles_hz <= EDGE_MARGIN_HZ) | (poles_hz >= ceiling_hz - EDGE_MARGIN_HZ)] = np.inf
    indices = np.arange(len(roots)), poles_hz.argsort(axis=1)[:, : order // 2].T
    poles_hz = poles_hz[indices]
    is_absent = np.isinf(poles_hz)
    poles_hz[is_absent] = np.nan
    magnitudes = np.where(is_absent, np.nan, abs(roots[indices]))
    return poles_hz, -np.log(magnitudes) * 2 * ceiling_hz / np.pi


@compile_loop()
def _solve_levinson(autocorrelations: np.ndarray, polynomials: np.ndarray) -> None:
    """Write each row's prediction polynomial to zeroed `polynomials`, by Levinson-Durbin."""
    for frame in range(len(polynomials)):
        polynomials[frame, 0] = 1
        error = autocorrelations[frame, 0] * (1 + NOISE_FLOOR_RATIO) + 1e-300
        for order in range(1, polynomials.shape[1]):
            residual = 0.0
            for lag in range(order):
                residual += polynomials[frame, lag] * autocorrelations[frame, order - lag]
            reflection = -residual / error
            for lag in range(order // 2 + 1):
                low, high = polynomials[frame, lag], polynomials[frame, order - lag]
                polynomials[frame, lag] = low + reflection * high
                polynomials[frame, order - lag] = high + reflection * low
            error += reflection * residual
