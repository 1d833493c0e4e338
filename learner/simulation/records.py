"""Synthesis requests and results, and their encoding as Arrow tables.

Tables are what crosses process boundaries and what the replay buffer stores. Arrays are rounded
to the column's type on encoding, and decoded as read-only views of the table's memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

PROCESS_METADATA_KEY = b"process"


@dataclass(frozen=True)
class FixedGain:
    """Multiply the output by `value`."""

    value: float


@dataclass(frozen=True)
class TargetRms:
    """Scale the output to an RMS of `value`."""

    value: float


@dataclass(frozen=True)
class TargetPeak:
    """Scale the output to a peak amplitude of `value`."""

    value: float


Level = FixedGain | TargetRms | TargetPeak  # only a process that outputs a waveform applies it
_LEVEL_TYPES = (FixedGain, TargetRms, TargetPeak)  # indexed by the `level_type` column


@dataclass(frozen=True)
class SynthesisRequest:
    """Simulate (frames, controls) `controls`, with (constants,) values for all of the frames."""

    constants: np.ndarray
    controls: np.ndarray
    level: Level = FixedGain(1)


@dataclass(frozen=True)
class BabbleRequest:
    """Let the process draw `frame_count` frames of its own parameters from `seed`."""

    seed: int
    frame_count: int
    level: Level


Request = SynthesisRequest | BabbleRequest


@dataclass(frozen=True)
class SynthesisResult:
    """Parameters and the (frames, columns) observation that they produce at `gain`."""

    constants: np.ndarray
    controls: np.ndarray
    gain: float
    observation: np.ndarray
    labels: np.ndarray | None = None
    """For babble, the (frames,) class index of each frame."""

    @property
    def is_babble(self) -> bool:
        return self.labels is not None


@dataclass(frozen=True)
class SynthesisShard:
    """The output of one synthesis call."""

    results: pa.Table
    skipped_count: int
    """Requests that were invalid, and so have no row in `results`."""
    frame_count: int
    """The total over `results`."""


def encode_requests(requests: Sequence[Request], process_name: str) -> pa.Table:
    """Return one row per request. Columns that a request's type lacks are null.

    The table names the `module:Class` of the forward process that is to simulate it.
    """
    explicit = [item if isinstance(item, SynthesisRequest) else None for item in requests]
    babble = [item if isinstance(item, BabbleRequest) else None for item in requests]
    level_types = [_LEVEL_TYPES.index(type(item.level)) for item in requests]
    return pa.table(
        {
            "constants": _encode_vectors(
                [item.constants if item else None for item in explicit], "f4"
            ),
            **_encode_matrices(
                "controls", [item.controls if item else None for item in explicit], "f4"
            ),
            "seed": pa.array([item.seed if item else None for item in babble], pa.int64()),
            "frame_count": pa.array(
                [item.frame_count if item else None for item in babble], pa.int32()
            ),
            "level_type": pa.array(level_types, pa.int8()),
            "level": pa.array([item.level.value for item in requests], pa.float32()),
        },
        metadata={PROCESS_METADATA_KEY: process_name},
    )


def get_process_name(requests: pa.Table) -> str:
    return requests.schema.metadata[PROCESS_METADATA_KEY].decode()


def decode_requests(table: pa.Table) -> list[Request]:
    scalar_rows = table.select(["seed", "frame_count", "level_type", "level"]).to_pylist()
    parameters = zip(_decode_vectors(table["constants"]), _decode_matrices(table, "controls"))
    requests: list[Request] = []
    for row, (constants, controls) in zip(scalar_rows, parameters, strict=True):
        level = _LEVEL_TYPES[row["level_type"]](row["level"])
        if row["seed"] is None:
            requests.append(SynthesisRequest(constants, controls, level))
        else:
            requests.append(BabbleRequest(row["seed"], row["frame_count"], level))
    return requests


def encode_results(results: Sequence[SynthesisResult], dtype: DTypeLike) -> pa.Table:
    """Return one row per result, with its observation rounded to `dtype`."""
    return pa.table(
        {
            "constants": _encode_vectors([result.constants for result in results], "f4"),
            **_encode_matrices("controls", [result.controls for result in results], "f4"),
            "gain": pa.array([result.gain for result in results], pa.float32()),
            **_encode_matrices("observation", [result.observation for result in results], dtype),
            "labels": _encode_vectors([result.labels for result in results], "i1"),
        }
    )


def decode_results(table: pa.Table) -> list[SynthesisResult]:
    rows = zip(
        _decode_vectors(table["constants"]),
        _decode_matrices(table, "controls"),
        table["gain"].to_pylist(),
        _decode_matrices(table, "observation"),
        _decode_vectors(table["labels"]),
        strict=True,
    )
    return [SynthesisResult(*row) for row in rows]


def select_shard(table: pa.Table, shard_index: int, shard_count: int) -> pa.Table:
    """Return one of `shard_count` contiguous row ranges, whose sizes differ by at most one."""
    row_indices = np.array_split(np.arange(len(table)), shard_count)[shard_index]
    # `take` copies. A slice would be pickled together with the whole table's buffers.
    return table.take(row_indices)


def _encode_vectors(arrays: Sequence[np.ndarray | None], dtype: DTypeLike) -> pa.Array:
    """Return a list column of the flattened arrays, with null for None."""
    vectors = [np.empty(0) if array is None else array.ravel() for array in arrays]
    offsets = np.cumsum([0, *map(len, vectors)])
    values = np.concatenate(vectors or [np.empty(0)], dtype=dtype, casting="unsafe")
    is_null = pa.array([array is None for array in arrays], pa.bool_())
    return pa.LargeListArray.from_arrays(offsets, values, mask=is_null)


def _decode_vectors(column: pa.ChunkedArray) -> list[Any]:
    """Return an array, or None for a null, per row."""
    vectors = []
    for chunk in column.chunks:
        values = chunk.values.to_numpy()
        bounds = pairwise(chunk.offsets.to_pylist())
        for (start, end), is_valid in zip(bounds, chunk.is_valid().to_pylist(), strict=True):
            vectors.append(values[start:end] if is_valid else None)
    return vectors


def _encode_matrices(
    name: str, matrices: Sequence[np.ndarray | None], dtype: DTypeLike
) -> dict[str, pa.Array]:
    """Return the column `name` of flattened matrices, and `{name}_width` of their widths."""
    widths = [None if matrix is None else matrix.shape[1] for matrix in matrices]
    return {name: _encode_vectors(matrices, dtype), f"{name}_width": pa.array(widths, pa.int32())}


def _decode_matrices(table: pa.Table, name: str) -> list[Any]:
    rows = zip(_decode_vectors(table[name]), table[f"{name}_width"].to_pylist(), strict=True)
    return [None if vector is None else vector.reshape(-1, width) for vector, width in rows]
