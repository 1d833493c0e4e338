"""Running a table of requests through the forward process that the table names."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from learner.simulation.protocol import load_process
from learner.simulation.records import (
    BabbleRequest,
    Request,
    SynthesisResult,
    SynthesisShard,
    decode_requests,
    encode_results,
    get_process_name,
)
from trm.errors import InputError

PROBE_FRAME_COUNT = 32


@runtime_checkable
class BatchProcess(Protocol):
    """The optional members with which a `ForwardProcess` simulates many requests in one call."""

    frame_rate: float | None
    """Frames per second, or None if frames have no duration."""
    observation_dtype: DTypeLike
    """The precision in which the replay buffer stores observations."""

    def simulate_batch(self, requests: Sequence[Request]) -> list[SynthesisResult]:
        """Return the results in order, without those that are invalid or not finite."""


class _SerialBatchProcess:
    """The `BatchProcess` of a process that has only `simulate`."""

    frame_rate: float | None = None
    observation_dtype: DTypeLike = np.float32

    def __init__(self, process_name: str) -> None:
        self._process_name = process_name

    def simulate_batch(self, requests: Sequence[Request]) -> list[SynthesisResult]:
        results = []
        for request in requests:
            assert not isinstance(request, BabbleRequest)
            simulation = _simulate(self._process_name, request.controls, request.constants)
            if np.isfinite(simulation).all():
                results.append(SynthesisResult(request.constants, request.controls, 1, simulation))
        return results


def load_batch_process(process_name: str) -> BatchProcess:
    process = load_process(process_name)
    return process if isinstance(process, BatchProcess) else _SerialBatchProcess(process_name)


def simulate_requests(requests: pa.Table) -> SynthesisShard:
    """Simulate each row. Rows that are invalid, or whose output is not finite, are skipped."""
    process = load_batch_process(get_process_name(requests))
    results = process.simulate_batch(decode_requests(requests))
    return SynthesisShard(
        results=encode_results(results, process.observation_dtype),
        skipped_count=len(requests) - len(results),
        frame_count=sum(len(result.observation) for result in results),
    )


def simulate_midpoint(process_name: str, frame_count: int = PROBE_FRAME_COUNT) -> np.ndarray:
    """Return the (frames, columns) simulation with every parameter at the middle of its range.

    This also compiles any just-in-time code of the process.
    """
    spec = load_process(process_name).parameter_spec
    controls, constants = (
        np.array([(low + high) / 2 for low, high in ranges.values()])
        for ranges in (spec.controls, spec.constants)
    )
    return _simulate(process_name, np.tile(controls, (frame_count, 1)), constants)


def check_process(process_name: str, observation: np.ndarray) -> None:
    """Raise InputError unless the process simulates and scores the shape of `observation`."""
    simulation = simulate_midpoint(process_name, len(observation))
    if simulation.shape != observation.shape:
        raise InputError(
            f"`process` {process_name} simulates {simulation.shape[1]} columns, "
            f"but the observations have {observation.shape[1]}"
        )
    try:
        float(load_process(process_name).score(observation, simulation))
    except Exception as error:
        raise InputError(f"`process` {process_name}: score raised {error!r}") from error


def _simulate(process_name: str, controls: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """Call `simulate` on float64 copies, which it may modify, and check its output's shape."""
    process = load_process(process_name)
    try:
        output = process.simulate(controls.astype(np.float64), constants.astype(np.float64))
        simulation = np.array(output, np.float32)
    except Exception as error:
        raise InputError(f"`process` {process_name}: simulate raised {error!r}") from error
    if simulation.ndim != 2 or len(simulation) != len(controls):
        raise InputError(
            f"`process` {process_name}: simulate returned the shape {simulation.shape}, "
            f"expected ({len(controls)}, columns)"
        )
    return simulation
