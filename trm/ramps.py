"""The ramps along which each lane's controls move from one frame to the next."""

import math

import numpy as np

from trm import kernel_state as rows
from trm.parameters import CONTROLS, FULL_VOLUME_DB, MIDDLE_C_HZ, MIN_RADIUS_CM, ControlColumn
from trm.simd import (
    LANE_COUNT,
    Array,
    Value,
    evaluate_polynomial,
    get_lane,
    maximum,
    to_float32,
    trace_simd,
)

VECTORS_PER_FRAME = len(CONTROLS) // LANE_COUNT
EXP_SQUARING_COUNT = 8
EXP_TERM_COUNT = 9

_LOWER_BOUNDS = np.full(len(CONTROLS), -np.inf)
_LOWER_BOUNDS[ControlColumn.ORAL_RADII] = MIN_RADIUS_CM
# Pitch and volumes are logarithms: exp(scale * control + offset) is in Hz, or an amplitude.
_LOG_SCALES, _LOG_OFFSETS = np.zeros((2, LANE_COUNT))
_LOG_SCALES[ControlColumn.PITCH] = math.log(2) / 12
_LOG_OFFSETS[ControlColumn.PITCH] = math.log(MIDDLE_C_HZ)
_LOG_SCALES[ControlColumn.VOLUMES] = math.log(10) / 20
_LOG_OFFSETS[ControlColumn.VOLUMES] = -FULL_VOLUME_DB * math.log(10) / 20


@trace_simd
def start_frame(
    state: Array,
    oscillator: Array,
    lane: Value,
    controls: Array,
    frame: Value,
    next_frame: Value,
    frames_per_sample: Value,
    tube_rate: Value,
) -> None:
    """Set the ramps of one `lane`. Here a vector holds adjacent columns of `controls`."""
    for index, lower_bounds in enumerate(np.split(_LOWER_BOUNDS, VECTORS_PER_FRAME)):
        # These sums round a volume such as 5e-32 dB, which real files hold, to 0 dB: silence.
        start, end = (
            maximum(controls[row] - FULL_VOLUME_DB + FULL_VOLUME_DB, lower_bounds)
            for row in (frame * VECTORS_PER_FRAME + index, next_frame * VECTORS_PER_FRAME + index)
        )
        slope = (end - start) * frames_per_sample
        for first_row, values in ((rows.RAMP_START, start), (rows.RAMP_SLOPE, slope)):
            for column in range(LANE_COUNT):
                row = first_row + index * LANE_COUNT + column
                state.store_lane(row, lane, get_lane(to_float32(values), column))
        if index == 0:
            _start_geometric_ramps(state, oscillator, lane, start, slope, tube_rate)


@trace_simd
def broadcast_bandpass_ramps(state: Array) -> None:
    """Copy a single utterance's clock and ramps to all lanes, which design one filter each."""
    state[rows.CLOCK] = get_lane(state[rows.CLOCK], 0)
    for control in range(len(CONTROLS))[ControlColumn.FRICATION_BAND]:
        for row in (rows.RAMP_START + control, rows.RAMP_SLOPE + control):
            state[row] = get_lane(state[row], 0)


def _start_geometric_ramps(
    state: Array, oscillator: Array, lane: Value, start: Value, slope: Value, tube_rate: Value
) -> None:
    values = _approximate_exp(start * _LOG_SCALES + _LOG_OFFSETS)
    ratios = _approximate_exp(slope * _LOG_SCALES)
    turns_per_half_sample = get_lane(values, ControlColumn.PITCH) / (2 * tube_rate)
    oscillator.store_lane(rows.PHASE_STEP, lane, turns_per_half_sample)
    oscillator.store_lane(rows.PHASE_GROWTH, lane, get_lane(ratios, ControlColumn.PITCH))
    for control in range(len(CONTROLS))[ControlColumn.VOLUMES]:
        state.store_lane(rows.AMPLITUDE + control, lane, get_lane(to_float32(values), control))
        state.store_lane(rows.GROWTH + control, lane, get_lane(to_float32(ratios - 1), control))


def _approximate_exp(x: Value) -> Value:
    """Return exp(x) for float64 x within ±17, to a relative error of 1e-13."""
    coefficients = [
        2.0 ** (-EXP_SQUARING_COUNT * term) / math.factorial(term) for term in range(EXP_TERM_COUNT)
    ]
    result = evaluate_polynomial(x, coefficients)
    for _ in range(EXP_SQUARING_COUNT):
        result *= result
    return result
