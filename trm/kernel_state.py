"""The rows of the kernel's float32 state, which has one column per utterance.

A block's buffers hold one sample every `stride` numbers. For a batch, that is one row per sample.
For a single utterance the stride is 1, so a vector holds consecutive samples: loops whose samples
are independent then take LANE_COUNT at a time, and the others use only the first lane.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from trm.parameters import (
    CONTROLS,
    FULL_VOLUME_DB,
    MIN_RADIUS_CM,
    SECTION_REGIONS,
    ControlColumn,
    VoiceColumn,
)
from trm.simd import LANE_COUNT, Array, Value, allocate_lanes, iterate_range

BLOCK_SIZE = 64  # samples
PULSE_TABLE_SIZE = 512  # points in one glottal period
PULSE_HISTORY = 24  # samples, which the pulse's low-pass filter spans
NASAL = len(SECTION_REGIONS)  # index of the first nasal section
NOSE_RADIUS_COUNT = 5  # the velum sets the radius of the first nasal section
SECTION_COUNT = NASAL + 1 + NOSE_RADIUS_COUNT

_row_counts: list[int] = []


def _allocate_rows(row_count: int) -> int:
    """Reserve `row_count` rows, and return the index of the first."""
    first_row = sum(_row_counts)
    _row_counts.append(row_count)
    return first_row


# Signal memories.
FORWARD = _allocate_rows(SECTION_COUNT)  # forward wave in each section
BACKWARD = _allocate_rows(SECTION_COUNT)  # backward wave in each section
LIP_FILTER = _allocate_rows(3)  # last reflected, transmitted and radiated samples
NOSTRIL_FILTER = _allocate_rows(3)
THROAT = _allocate_rows(1)
BANDPASS = _allocate_rows(4)  # last two inputs, last two outputs
SIGNAL_ROW_COUNT = sum(_row_counts)
# Control ramps of the current frame.
RAMP_START = _allocate_rows(len(CONTROLS))  # each control at the start of the frame
RAMP_SLOPE = _allocate_rows(len(CONTROLS))  # its change per sample
CLOCK = _allocate_rows(1)  # samples from the start of the frame to the start of the block
AMPLITUDE = _allocate_rows(ControlColumn.VOLUMES.stop)  # indexed by a volume's control column
GROWTH = _allocate_rows(ControlColumn.VOLUMES.stop)  # relative change of AMPLITUDE per sample
# Constants of the voice.
SINE = _allocate_rows(1)
RISE = _allocate_rows(1)
FALL = _allocate_rows(1)
FALL_CHANGE = _allocate_rows(1)
BREATHINESS = _allocate_rows(1)
CROSSMIX = _allocate_rows(1)
SAMPLE_SECONDS = _allocate_rows(1)
DAMPING = _allocate_rows(1)
APERTURE_AREA = _allocate_rows(1)
MOUTH_POLE = _allocate_rows(1)
NOSE_POLE = _allocate_rows(1)
NOSE_AREA = _allocate_rows(1)
NOSE_SCATTER = _allocate_rows(NOSE_RADIUS_COUNT)
THROAT_RATE = _allocate_rows(1)
THROAT_GAIN = _allocate_rows(1)
# Buffers of one block. A pair holds the two halves of each sample, at twice the tube's rate.
SAMPLE_INDEX = _allocate_rows(BLOCK_SIZE)
TURNS = tuple(_allocate_rows(BLOCK_SIZE) for _ in range(2))  # the glottal phase, from 0 to 1
PULSE_HALVES = tuple(_allocate_rows(PULSE_HISTORY + BLOCK_SIZE) + PULSE_HISTORY for _ in range(2))
PULSE = _allocate_rows(BLOCK_SIZE)
GLOTTAL_AMPLITUDE = _allocate_rows(BLOCK_SIZE)
BANDPASS_TANGENT = _allocate_rows(BLOCK_SIZE)
BANDPASS_COSINE = _allocate_rows(BLOCK_SIZE)
THROAT_OUTPUT = _allocate_rows(BLOCK_SIZE)
OUTPUT = _allocate_rows(BLOCK_SIZE)
# Buffers are reused, so that the state fits in the first-level cache.
GLOTTAL_INPUT, FRICATION_INPUT = TURNS
TRANSPOSED_OUTPUT = PULSE  # BLOCK_SIZE consecutive numbers per lane
ROW_COUNT = sum(_row_counts)

# Rows of the float64 oscillator.
OSCILLATOR_ROW_COUNT = 3
PHASE, PHASE_STEP, PHASE_GROWTH = range(OSCILLATOR_ROW_COUNT)


def make_state(voices: np.ndarray, tube_rates: np.ndarray, stride: int) -> np.ndarray:
    """Return the (ROW_COUNT, LANE_COUNT) state of silent tubes, for (n, 25) voices at (n,) Hz."""
    state = allocate_lanes(ROW_COUNT, np.float32)
    state[SAMPLE_INDEX:].ravel()[: BLOCK_SIZE * stride] = np.arange(BLOCK_SIZE).repeat(stride)
    lanes = state if len(voices) == 1 else state[:, : len(voices)]
    voice = voices.T
    points_per_percent = PULSE_TABLE_SIZE / 100
    rise, max_fall = voice[VoiceColumn.PULSE_RISE], voice[VoiceColumn.PULSE_FALL_MAX]
    min_fall = voice[VoiceColumn.PULSE_FALL_MIN]
    lanes[SINE] = voice[VoiceColumn.SOURCE]
    lanes[RISE] = np.rint(points_per_percent * rise)
    lanes[FALL] = np.rint(points_per_percent * (rise + max_fall)) - lanes[RISE]
    lanes[FALL_CHANGE] = np.rint(points_per_percent * (max_fall - min_fall))
    lanes[BREATHINESS] = voice[VoiceColumn.BREATHINESS] / 100
    crossmix_amplitude = _decibels_to_amplitude(voice[VoiceColumn.CROSSMIX_OFFSET])
    lanes[CROSSMIX] = voice[VoiceColumn.NOISE_MODULATION] / crossmix_amplitude
    lanes[SAMPLE_SECONDS] = 1 / tube_rates
    lanes[DAMPING] = 1 - voice[VoiceColumn.LOSS] / 100
    lanes[MOUTH_POLE] = 1 - 2 * voice[VoiceColumn.MOUTH_COEFFICIENT] / tube_rates
    lanes[NOSE_POLE] = 1 - 2 * voice[VoiceColumn.NOSE_COEFFICIENT] / tube_rates
    lanes[THROAT_RATE] = 2 * voice[VoiceColumn.THROAT_CUTOFF] / tube_rates
    lanes[THROAT_GAIN] = _decibels_to_amplitude(voice[VoiceColumn.THROAT_VOLUME])
    nose_radii = np.maximum(voice[VoiceColumn.NOSE_RADII], MIN_RADIUS_CM)
    areas = np.vstack([nose_radii, voice[VoiceColumn.APERTURE]]) ** 2
    lanes[NOSE_AREA], lanes[APERTURE_AREA] = areas[0], areas[-1]
    lanes[NOSE_SCATTER:][:NOSE_RADIUS_COUNT] = compute_scattering(areas[:-1], areas[1:])
    return state


def compute_scattering(area: Any, next_area: Any) -> Any:
    """Return the scattering coefficient of a junction, for arrays or SIMD values."""
    return (area - next_area) / (area + next_area)


def iterate_samples(state: Array, first: Value, stop: Value, stride: Value) -> Iterator[Array]:
    """Loop over the samples `first` to `stop` of a block, yielding the buffers at each."""
    return map(state.shift, iterate_range(first * stride, stop * stride, stride))


def iterate_independent_samples(
    state: Array, first: Value | int, stop: Value | int, stride: Value
) -> Iterator[Array]:
    """Loop as `iterate_samples` does, but using all lanes, and possibly beyond `stop`."""
    return map(state.shift, iterate_range(first * stride, stop * stride, LANE_COUNT))


def get_clock(state: Array, sample: Array) -> Value:
    """Return each lane's count of samples from the start of its frame to `sample`."""
    return state[CLOCK] + sample[SAMPLE_INDEX]


def get_control(state: Array, control: int, clock: Value) -> Value:
    return state[RAMP_START + control] + state[RAMP_SLOPE + control] * clock


def _decibels_to_amplitude(decibels: np.ndarray) -> np.ndarray:
    gain_db = decibels - FULL_VOLUME_DB
    return 10 ** (gain_db / 20) * (gain_db > -FULL_VOLUME_DB)
