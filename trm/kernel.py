"""Running the Tube Resonance Model block by block, for one utterance per SIMD lane.

Each lane has its own tract length and frame clock, and the lanes run together until the next one
reaches a frame boundary.
"""

from collections.abc import Sequence

import numpy as np

from trm import kernel_state as rows
from trm import parameters, ramps, simd, sources, waveguide
from trm.jit import compile_loop
from trm.kernel_state import BLOCK_SIZE
from trm.parameters import CONTROLS, VoiceColumn
from trm.simd import (
    LANE_COUNT,
    Array,
    Value,
    floor,
    maximum,
    minimum,
    select_if_greater,
    trace_simd,
)
from trm.utterance import Utterance

MAX_SIGNAL = 1e9
MIN_SIGNAL = 1e-20
ROWS_PER_BLOCK = BLOCK_SIZE // LANE_COUNT  # of one lane's consecutive samples

_LANE_DTYPE = np.dtype(
    [
        ("tube_rate", np.float64),  # Hz
        ("samples_per_frame", np.int64),
        ("sample_count", np.int64),
        ("output_row", np.int64),
        ("frame", np.int64),  # the row of the controls that starts the next frame
        ("last_frame", np.int64),
        ("frame_end", np.int64),  # the sample at which the next frame starts
    ]
)


def run_kernel(utterances: Sequence[Utterance]) -> list[np.ndarray]:
    """Return the raw float32 output of at most LANE_COUNT valid utterances."""
    voices = np.array([utterance.voice for utterance in utterances], np.float64)
    controls = np.empty((sum(len(each.controls) for each in utterances), len(CONTROLS)))
    np.concatenate([utterance.controls for utterance in utterances], out=controls)
    frame_counts = np.array([len(utterance.controls) for utterance in utterances])

    lanes = np.zeros(len(utterances), _LANE_DTYPE)
    lanes["tube_rate"] = [utterance.tube_rate for utterance in utterances]
    lanes["samples_per_frame"] = [utterance.samples_per_frame for utterance in utterances]
    lanes["sample_count"] = sample_counts = lanes["samples_per_frame"] * frame_counts
    row_counts = -(-sample_counts // BLOCK_SIZE) * ROWS_PER_BLOCK  # whole blocks
    lanes["output_row"] = row_counts.cumsum() - row_counts
    lanes["frame"] = frame_counts.cumsum() - frame_counts
    lanes["last_frame"] = frame_counts.cumsum() - 1

    stride = 1 if len(utterances) == 1 else LANE_COUNT
    output = np.empty((row_counts.sum(), LANE_COUNT), np.float32)
    _run_blocks(
        rows.make_state(voices, lanes["tube_rate"], stride),
        simd.allocate_lanes(rows.OSCILLATOR_ROW_COUNT, np.float64),
        np.array([sources.NOISE_SEED, 0]),
        lanes,
        controls,
        int(sample_counts.max()),
        stride,
        bool(voices[:, VoiceColumn.SOURCE].any()),
        output,
    )
    return [output[row:].ravel()[:count] for row, count in zip(lanes["output_row"], sample_counts)]


@compile_loop([parameters, ramps, rows, simd, sources, waveguide])
def _run_blocks(
    state: np.ndarray,
    oscillator: np.ndarray,
    noise_state: np.ndarray,
    lanes: np.ndarray,
    controls: np.ndarray,
    sample_count: int,
    stride: int,
    has_sine_source: bool,
    output: np.ndarray,
) -> None:
    for block_start in range(0, sample_count, BLOCK_SIZE):
        first = 0
        while first < BLOCK_SIZE:
            stop = BLOCK_SIZE
            for index in range(len(lanes)):
                lane = lanes[index]
                if block_start + first < lane.sample_count:
                    if lane.frame_end == block_start + first:
                        state[rows.CLOCK, index] = -first
                        frame, step = lane.frame, 1 / lane.samples_per_frame
                        lane.frame += frame < lane.last_frame
                        lane.frame_end += lane.samples_per_frame
                        ramps.start_frame(
                            state,
                            oscillator,
                            index,
                            controls,
                            frame,
                            lane.frame,
                            step,
                            lane.tube_rate,
                        )
                    if lane.frame_end - block_start < stop:
                        stop = lane.frame_end - block_start
            if stride == 1:
                ramps.broadcast_bandpass_ramps(state)
            sources.generate_pulses(state, oscillator, first, stop, stride)
            if has_sine_source:
                sources.generate_sines(state, first, stop, stride)
            if stride == 1:  # a constant stride gives the filter's taps constant addresses
                sources.decimate_pulses(state, first, stop, 1)
            else:
                sources.decimate_pulses(state, first, stop, LANE_COUNT)
            sources.generate_excitation(state, noise_state, first, stop, stride)
            waveguide.propagate_waves(state, first, stop, stride)
            first = stop
        source_row = rows.OUTPUT
        if stride > 1:
            _transpose_output(state)
            source_row = rows.TRANSPOSED_OUTPUT
        for index in range(len(lanes)):
            if block_start < lanes[index].sample_count:
                output_row = lanes[index].output_row + block_start // LANE_COUNT
                _copy_block(state, source_row + index * ROWS_PER_BLOCK, output, output_row)
        _end_block(state, oscillator, stride)


@trace_simd
def _transpose_output(state: Array) -> None:
    for tile in range(ROWS_PER_BLOCK):
        samples = [state[rows.OUTPUT + tile * LANE_COUNT + row] for row in range(LANE_COUNT)]
        for lane, lane_samples in enumerate(simd.transpose(samples)):
            state[rows.TRANSPOSED_OUTPUT + lane * ROWS_PER_BLOCK + tile] = lane_samples


@trace_simd
def _copy_block(state: Array, source_row: Value, output: Array, output_row: Value) -> None:
    for row in range(ROWS_PER_BLOCK):
        output[output_row + row] = state[source_row + row]


@trace_simd
def _end_block(state: Array, oscillator: Array, stride: Value) -> None:
    state[rows.CLOCK] += BLOCK_SIZE
    for sample in rows.iterate_independent_samples(state, -rows.PULSE_HISTORY, 0, stride):
        for row in rows.PULSE_HALVES:
            sample[row] = sample.shift(BLOCK_SIZE * stride)[row]
    oscillator[rows.PHASE] -= floor(oscillator[rows.PHASE])
    # Flush decaying signals before they become denormals, which are slow. Clamp large ones:
    # fast changes of area can add energy to a lossless tube.
    for row in range(rows.SIGNAL_ROW_COUNT):
        signal = minimum(maximum(state[row], -MAX_SIGNAL), MAX_SIGNAL)
        state[row] = select_if_greater(abs(signal), MIN_SIGNAL, signal, 0)
