"""Running a table of requests through the forward process that the table names."""

import numpy as np
import pyarrow as pa

from learner.processes.tube import synthesize_requests
from learner.simulation.protocol import load_process
from learner.simulation.records import (
    SynthesisRequest,
    SynthesisResult,
    SynthesisShard,
    decode_requests,
    encode_results,
    get_process_name,
)
from trm.errors import InputError


def simulate_requests(requests: pa.Table) -> SynthesisShard:
    """Simulate each row. Rows whose output is not finite are skipped."""
    process_name = get_process_name(requests)
    if process_name is None:
        return synthesize_requests(requests)  # the tube synthesizes several rows at once
    results = []
    for request in decode_requests(requests):
        assert isinstance(request, SynthesisRequest)
        simulation = _simulate(process_name, request.controls, request.voice)
        if np.isfinite(simulation).all():
            results.append(SynthesisResult(request.voice, request.controls, 1.0, simulation))
    return SynthesisShard(
        results=encode_results(results, mel_dtype="f4"),
        skipped_count=len(requests) - len(results),
        duration_seconds=sum(len(result.mel) for result in results),  # one per frame
    )


def simulate_midpoint(process_name: str, frame_count: int) -> np.ndarray:
    """Return the (frames, columns) simulation with every parameter at the middle of its range."""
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
