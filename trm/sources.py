"""The tube's sources in SIMD lanes: the glottal pulse, aspiration and frication.

Each function fills rows of the state for the samples `first` to `stop` of a block. The loops are
short, because a processor overlaps the iterations of a short loop and not those of a long one.
"""

import functools
import math
import operator

import numpy as np

from trm import kernel_state as rows
from trm.kernel_state import (
    PULSE_HISTORY,
    PULSE_TABLE_SIZE,
    get_clock,
    get_control,
    iterate_independent_samples,
    iterate_samples,
)
from trm.parameters import ControlColumn
from trm.simd import (
    Array,
    Value,
    evaluate_polynomial,
    floor,
    maximum,
    minimum,
    rint,
    select_if_greater,
    to_float32,
    trace_simd,
)

NOISE_SEED = 0.7892347
NOISE_MULTIPLIER = 377.0
SOURCE_GAIN = 0.125  # of voicing and aspiration at the glottis
SIGNIFICANT_TAP_COUNT = 18  # on each side of the center; the rest are below float32 precision
SINE_TERM_COUNT = 6  # of the Taylor series, for float32 precision within a quarter turn
SUM_COUNT = 3  # independent sums of the low-pass filter, which shorten its chain of additions


@trace_simd
def generate_pulses(
    state: Array, oscillator: Array, first: Value, stop: Value, stride: Value
) -> None:
    """Fill GLOTTAL_AMPLITUDE, TURNS and PULSE_HALVES."""
    for sample in iterate_samples(state, first, stop, stride):
        sample[rows.GLOTTAL_AMPLITUDE] = _advance_amplitude(
            state, ControlColumn.GLOTTAL_VOLUME, get_clock(state, sample)
        )
        phase, step = oscillator[rows.PHASE], oscillator[rows.PHASE_STEP]
        oscillator[rows.PHASE_STEP] = step * oscillator[rows.PHASE_GROWTH]
        phases = phase + step, phase + 2 * step
        oscillator[rows.PHASE] = phases[1]
        for turns_row, phase in zip(rows.TURNS, phases, strict=True):
            sample[turns_row] = to_float32(phase - floor(phase))

    rise = state[rows.RISE]
    inverse_rise = 1 / rise
    for sample in iterate_independent_samples(state, first, stop, stride):
        fall_change = rint(sample[rows.GLOTTAL_AMPLITUDE] * state[rows.FALL_CHANGE])
        inverse_fall = 1 / (state[rows.FALL] - fall_change)
        for turns_row, pulse_row in zip(rows.TURNS, rows.PULSE_HALVES, strict=True):
            position = sample[turns_row] * PULSE_TABLE_SIZE
            point = floor(position)
            before = _evaluate_pulse(point, rise, inverse_rise, inverse_fall)
            after = _evaluate_pulse(point + 1, rise, inverse_rise, inverse_fall)
            sample[pulse_row] = before + (after - before) * (position - point)


@trace_simd
def generate_sines(state: Array, first: Value, stop: Value, stride: Value) -> None:
    """Replace PULSE_HALVES in the lanes whose source is a sine."""
    for sample in iterate_independent_samples(state, first, stop, stride):
        for turns_row, pulse_row in zip(rows.TURNS, rows.PULSE_HALVES, strict=True):
            sine = _approximate_cosine(sample[turns_row] - 0.25)
            sample[pulse_row] = select_if_greater(state[rows.SINE], 0, sine, sample[pulse_row])


@trace_simd
def decimate_pulses(state: Array, first: Value, stop: Value, stride: Value) -> None:
    """Fill PULSE with the low-passed PULSE_HALVES."""

    def get_half(sample: Array, distance: int) -> Value:
        sample_offset, half = divmod(1 - PULSE_HISTORY + distance, 2)
        return sample.shift(sample_offset * stride)[rows.PULSE_HALVES[half]]

    for sample in iterate_independent_samples(state, first, stop, stride):
        center_tap, *taps = _design_pulse_lowpass()
        terms = [get_half(sample, 0) * center_tap]
        for distance, tap in enumerate(taps, 1):
            term = (get_half(sample, -distance) + get_half(sample, distance)) * tap
            terms.append(term if distance < SUM_COUNT else term + terms[distance - SUM_COUNT])
        sample[rows.PULSE] = functools.reduce(operator.add, terms[-SUM_COUNT:])


@trace_simd
def generate_excitation(
    state: Array, noise_state: Array, first: Value, stop: Value, stride: Value
) -> None:
    """Mix pulse and noise into GLOTTAL_INPUT, FRICATION_INPUT and THROAT_OUTPUT."""
    for sample in iterate_independent_samples(state, first, stop, stride):
        _design_bandpass(state, sample)
    for sample in iterate_samples(state, first, stop, stride):
        clock, noise = get_clock(state, sample), _generate_noise(noise_state)
        pulse, amplitude = sample[rows.PULSE], sample[rows.GLOTTAL_AMPLITUDE]
        voicing = amplitude * SOURCE_GAIN * pulse * (1 + state[rows.BREATHINESS] * (noise - 1))
        crossmix = minimum(amplitude * state[rows.CROSSMIX], 1)
        modulated = (1 + crossmix * (pulse - 1)) * noise
        aspiration = _advance_amplitude(state, ControlColumn.ASPIRATION_VOLUME, clock)
        sample[rows.GLOTTAL_INPUT] = voicing + aspiration * SOURCE_GAIN * modulated
        frication = _advance_amplitude(state, ControlColumn.FRICATION_VOLUME, clock)
        sample[rows.FRICATION_INPUT] = frication * _filter_noise(state, modulated, sample)
        throat = state[rows.THROAT]
        state[rows.THROAT] = throat = throat + state[rows.THROAT_RATE] * (voicing - throat)
        sample[rows.THROAT_OUTPUT] = throat * state[rows.THROAT_GAIN]


def _design_pulse_lowpass() -> list[float]:
    """Return the taps, from the center outward, of the filter that halves the pulse's rate."""
    x = np.sin(np.pi * np.arange(51) / 51) ** 2
    maximally_flat_response = (1 - x) ** 17 * sum(math.comb(16 + j, j) * x**j for j in range(9))
    return np.fft.ifft(maximally_flat_response).real[: SIGNIFICANT_TAP_COUNT + 1].tolist()


def _approximate_cosine(turns: Value) -> Value:
    """Return cos(2π turns), to float32 precision."""
    x = 0.25 - abs(turns - rint(turns))  # in turns; its sine is the result
    coefficients = [
        (-1) ** term * math.tau ** (2 * term + 1) / math.factorial(2 * term + 1)
        for term in range(SINE_TERM_COUNT)
    ]
    return x * evaluate_polynomial(x * x, coefficients)


def _approximate_tangent(x: Value) -> Value:
    """Return tan(x) for x within ±π/4, as a Padé approximant."""
    square = x * x
    return x * (945 + square * (square - 105)) / (945 + square * (15 * square - 420))


def _advance_amplitude(state: Array, control: int, clock: Value) -> Value:
    amplitude = state[rows.AMPLITUDE + control]
    state[rows.AMPLITUDE + control] = amplitude + amplitude * state[rows.GROWTH + control]
    return select_if_greater(get_control(state, control, clock), 0, minimum(amplitude, 1), 0)


def _evaluate_pulse(point: Value, rise: Value, inverse_rise: Value, inverse_fall: Value) -> Value:
    opening = minimum(point * inverse_rise, 1)
    closing = maximum(point - rise, 0) * inverse_fall
    return maximum(opening * opening * (3 - 2 * opening) - closing * closing, 0)


def _generate_noise(noise_state: Array) -> Value:
    """`noise_state` holds the generator's float64 state and its last white sample."""
    scaled, last_white = noise_state[0] * NOISE_MULTIPLIER, noise_state[1]
    noise_state[0] = fraction = scaled - floor(scaled)
    noise_state[1] = white = fraction - 0.5
    return to_float32(white + last_white)


def _design_bandpass(state: Array, sample: Array) -> None:
    clock, seconds = get_clock(state, sample), state[rows.SAMPLE_SECONDS]
    bandwidth = get_control(state, ControlColumn.FRICATION_BANDWIDTH, clock) * seconds
    center = get_control(state, ControlColumn.FRICATION_CENTRE, clock) * seconds
    sample[rows.BANDPASS_TANGENT] = _approximate_tangent(math.pi / 4 - math.pi * bandwidth)
    sample[rows.BANDPASS_COSINE] = _approximate_cosine(center)


def _filter_noise(state: Array, noise: Value, sample: Array) -> Value:
    tangent, cosine = sample[rows.BANDPASS_TANGENT], sample[rows.BANDPASS_COSINE]
    last_input, earlier_input, last, earlier = (state[rows.BANDPASS + row] for row in range(4))
    band = (0.5 - 0.5 * tangent) * (noise - earlier_input) - tangent * earlier
    band += (cosine + tangent * cosine) * last
    for row, value in enumerate((noise, last_input, band, last)):
        state[rows.BANDPASS + row] = value
    return band
