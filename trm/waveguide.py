"""The oral and nasal tracts in SIMD lanes. The equations are in docs/tube.md."""

from trm import kernel_state as rows
from trm.kernel_state import (
    BACKWARD,
    FORWARD,
    NASAL,
    SECTION_COUNT,
    compute_scattering,
    get_clock,
    get_control,
    iterate_samples,
)
from trm.parameters import SECTION_REGIONS, ControlColumn
from trm.simd import Array, Value, minimum, trace_simd

VELUM_SECTION = 3  # the nasal tract branches off between this section and the next
FIRST_FRICATION_SECTION = 2  # at a frication position of 0
LIPS = NASAL - 1
NOSTRILS = SECTION_COUNT - 1


@trace_simd
def propagate_waves(state: Array, first: Value, stop: Value, stride: Value) -> None:
    """Step the samples `first` to `stop` of a block, and write the radiated sound to OUTPUT."""
    for sample in iterate_samples(state, first, stop, stride):
        clock, damping = get_clock(state, sample), state[rows.DAMPING]
        velum_area = _get_area(state, ControlColumn.VELUM, clock)
        oral_output, nasal_input = _step_oral_tract(state, sample, clock, velum_area, damping)
        nasal_output = _step_nasal_tract(state, nasal_input, velum_area, damping)
        sample[rows.OUTPUT] = sample[rows.THROAT_OUTPUT] + oral_output + nasal_output


def _step_oral_tract(
    state: Array, sample: Array, clock: Value, velum_area: Value, damping: Value
) -> tuple[Value, Value]:
    """Return the wave that the lips radiate, and the one that enters the nasal tract."""
    frication = sample[rows.FRICATION_INPUT]
    position = get_control(state, ControlColumn.FRICATION_POSITION, clock)
    wave = damping * state[BACKWARD] + sample[rows.GLOTTAL_INPUT]
    area = _get_area(state, ControlColumn.R1, clock)
    for section, region in enumerate(SECTION_REGIONS):
        if section >= FIRST_FRICATION_SECTION:
            distance = abs(position - (section - FIRST_FRICATION_SECTION))
            wave += frication - frication * minimum(distance, 1)
        wave = _advance_wave(state, section, wave)
        if section == VELUM_SECTION:
            wave, nasal_input = _scatter_at_velum(state, wave, area, velum_area, damping)
        elif section == LIPS:
            scattering = compute_scattering(area, state[rows.APERTURE_AREA])
            pole = state[rows.MOUTH_POLE]
            wave = _radiate_wave(state, rows.LIP_FILTER, LIPS, wave, scattering, pole, damping)
        elif SECTION_REGIONS[section + 1] == region:  # equal areas do not scatter
            state[BACKWARD + section] = damping * state[BACKWARD + section + 1]
            wave *= damping
        else:
            next_area = _get_area(state, ControlColumn.R1 + region + 1, clock)
            scattering = compute_scattering(area, next_area)
            wave, area = _scatter_waves(state, section, wave, scattering, damping), next_area
    return wave, nasal_input


def _step_nasal_tract(state: Array, wave: Value, velum_area: Value, damping: Value) -> Value:
    """Return the wave that the nostrils radiate."""
    scattering = compute_scattering(velum_area, state[rows.NOSE_AREA])
    for section in range(NASAL, NOSTRILS):
        wave = _advance_wave(state, section, wave)
        wave = _scatter_waves(state, section, wave, scattering, damping)
        scattering = state[rows.NOSE_SCATTER + section - NASAL]
    wave, pole = _advance_wave(state, NOSTRILS, wave), state[rows.NOSE_POLE]
    return _radiate_wave(state, rows.NOSTRIL_FILTER, NOSTRILS, wave, scattering, pole, damping)


def _get_area(state: Array, control: int, clock: Value) -> Value:
    radius = get_control(state, control, clock)
    return radius * radius


def _advance_wave(state: Array, section: int, entering: Value) -> Value:
    """Put a forward wave into `section`; return the one that leaves it."""
    leaving = state[FORWARD + section]
    state[FORWARD + section] = entering
    return leaving


def _scatter_waves(
    state: Array, section: int, forward: Value, scattering: Value, damping: Value
) -> Value:
    """Scatter between `section` and the next; return the wave that enters the next."""
    backward = state[BACKWARD + section + 1]
    scattered = damping * (forward - backward) * scattering
    state[BACKWARD + section] = damping * backward + scattered
    return damping * forward + scattered


def _scatter_at_velum(
    state: Array, from_pharynx: Value, area: Value, velum_area: Value, damping: Value
) -> tuple[Value, Value]:
    """Return the waves that enter the mouth and the nose."""
    from_mouth, from_nose = state[BACKWARD + VELUM_SECTION + 1], state[BACKWARD + NASAL]
    flow = area * (from_pharynx + from_mouth) + velum_area * from_nose
    pressure = flow / (area + 0.5 * velum_area)
    state[BACKWARD + VELUM_SECTION] = damping * (pressure - from_pharynx)
    return damping * (pressure - from_mouth), damping * (pressure - from_nose)


def _radiate_wave(
    state: Array,
    filter_row: int,
    section: int,
    forward: Value,
    scattering: Value,
    pole: Value,
    damping: Value,
) -> Value:
    """Reflect into `section`; return the radiated wave."""
    scattered = scattering * forward
    reflected = (1 - abs(pole)) * scattered + pole * state[filter_row]
    transmitted = forward + scattered
    radiated = pole * (transmitted - state[filter_row + 1] + state[filter_row + 2])
    state[BACKWARD + section] = damping * reflected
    for row, value in enumerate((reflected, transmitted, radiated)):
        state[filter_row + row] = value
    return radiated
