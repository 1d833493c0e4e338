"""The roots of a sequence of similar polynomials, by Aberth's method in SIMD lanes."""

import numpy as np

from trm import simd
from trm.jit import compile_loop
from trm.simd import LANE_COUNT, Array, Value, iterate_range, make_variables, maximum, trace_simd

MAX_ITERATIONS = 200
SQUARED_STEP_TOLERANCE = 1e-9  # convergence is cubic, so the remaining error is far smaller
INITIAL_RADIUS = 0.9
ROTATION = np.exp(1e-3j)  # breaks the symmetry, so that a conjugate pair can become real


def find_polynomial_roots(coefficients: np.ndarray) -> np.ndarray:
    """Return the (polynomials, degree) roots of real (degree + 1, polynomials) `coefficients`.

    The highest power comes first. Each lane solves consecutive polynomials, starting from the
    previous one's roots, which is far faster than computing eigenvalues.
    """
    degree, polynomial_count = len(coefficients) - 1, coefficients.shape[1]
    step_count = -(-polynomial_count // LANE_COUNT)
    indices = np.arange(step_count)[:, None] + step_count * np.arange(LANE_COUNT)
    lane_coefficients = coefficients.take(indices, axis=1, mode="clip").swapaxes(0, 1)
    initial_roots = INITIAL_RADIUS * np.exp(2j * np.pi * np.arange(degree) / degree)
    estimates = simd.allocate_lanes(2 * degree + 1, np.float64)
    estimates[:-1] = initial_roots.view(np.float64)[:, None]
    roots = np.empty((LANE_COUNT, step_count, 2 * degree))
    _solve_polynomials(np.ascontiguousarray(lane_coefficients, np.float64), estimates, roots)
    return roots.view(np.complex128).reshape(-1, degree)[:polynomial_count]


@compile_loop([simd])
def _solve_polynomials(coefficients: np.ndarray, estimates: np.ndarray, roots: np.ndarray) -> None:
    """Fill (lanes, steps, 2 * degree) `roots` from (steps, degree + 1, lanes) `coefficients`.

    The rows of `estimates` are each root's real and imaginary part, then the last squared step.
    """
    degree = coefficients.shape[1] - 1
    for step in range(len(coefficients)):
        _rotate_estimates(estimates, degree)
        for _ in range(MAX_ITERATIONS):
            _improve_estimates(estimates, coefficients, step * (degree + 1), degree)
            has_converged = True
            for lane in range(LANE_COUNT):
                has_converged &= not estimates[2 * degree, lane] > SQUARED_STEP_TOLERANCE
            if has_converged:
                break
        for lane in range(LANE_COUNT):
            for row in range(2 * degree):
                roots[lane, step, row] = estimates[row, lane]


@trace_simd
def _rotate_estimates(estimates: Array, degree: Value) -> None:
    for root in iterate_range(0, degree):
        x, y = estimates[2 * root], estimates[2 * root + 1]
        estimates[2 * root] = x * ROTATION.real - y * ROTATION.imag
        estimates[2 * root + 1] = x * ROTATION.imag + y * ROTATION.real


@trace_simd
def _improve_estimates(
    estimates: Array, coefficients: Array, first_row: Value, degree: Value
) -> None:
    """Take one step for each root x + iy, of the polynomial that starts at `first_row`."""
    estimates[2 * degree] = 0
    for root in iterate_range(0, degree):
        x, y = estimates[2 * root], estimates[2 * root + 1]
        sums = make_variables(6, like=x)  # the value, the slope and the repulsion
        for index in iterate_range(0, degree):
            value_x, value_y, slope_x, slope_y, repulsion_x, repulsion_y = sums.load_items(6)
            # Horner's scheme and the repulsion share a loop, so that their latencies overlap.
            value_x += coefficients[first_row + index]
            gap_x, gap_y = x - estimates[2 * index], y - estimates[2 * index + 1]
            scale = 1 / (gap_x * gap_x + (gap_y * gap_y + 1e-30))
            sums.store_items(
                value_x * x - value_y * y,
                value_x * y + value_y * x,
                slope_x * x + (value_x - slope_y * y),
                slope_x * y + (value_y + slope_y * x),
                repulsion_x + gap_x * scale,
                repulsion_y - gap_y * scale,
            )
        value_x, value_y, slope_x, slope_y, repulsion_x, repulsion_y = sums.load_items(6)
        value_x += coefficients[first_row + degree]
        divisor_x = slope_x - value_x * repulsion_x + value_y * repulsion_y
        divisor_y = slope_y - value_x * repulsion_y - value_y * repulsion_x
        scale = 1 / (divisor_x * divisor_x + divisor_y * divisor_y + 1e-300)
        step_x = (value_x * divisor_x + value_y * divisor_y) * scale
        step_y = (value_y * divisor_x - value_x * divisor_y) * scale
        estimates[2 * root], estimates[2 * root + 1] = x - step_x, y - step_y
        estimates[2 * degree] = maximum(step_x * step_x + step_y * step_y, estimates[2 * degree])
