"""Synthesis requests and results, and their encoding as Arrow tables.

Tables are what crosses process boundaries and what the replay buffer stores. Arrays are rounded
to the column's type on encoding, and decoded as read-only views of the table's memory.

For a forward process other than the tube, `voice` holds its constants and `mel` its observation.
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


Level = FixedGain | TargetRms | TargetPeak
_LEVEL_TYPES = (FixedGain, TargetRms, TargetPeak)  # indexed by the `level_type` column


@dataclass(frozen=True)
class SynthesisRequest:
    """Synthesize `controls` (frames, control count) with the per-utterance parameters `voice`."""

    voice: np.ndarray
    controls: np.ndarray
    level: Level


@dataclass(frozen=True)
class BabbleRequest:
    """Generate `frame_count` frames of babble from `seed`, and synthesize them."""

    seed: int
    frame_count: int
    level: Level


Request = SynthesisRequest | BabbleRequest


@dataclass(frozen=True)
class SynthesisResult:
    """Parameters and the spectrogram (frames, bins) that they produce when scaled by `gain`."""

    voice: np.ndarray
    controls: np.ndarray
    gain: float
    mel: np.ndarray
    phones: np.ndarray | None = None
    """For babble, the phone index of each frame."""

    @property
    def is_babble(self) -> bool:
        return self.phones is not None


@dataclass(frozen=True)
class SynthesisShard:
    """The output of one synthesis call."""

    results: pa.Table
    skipped_count: int
    """Requests that were invalid, and so have no row in `results`."""
    duration_seconds: float
    """The total duration of the synthesized audio."""


def encode_requests(requests: Sequence[Request], process_name: str | None = None) -> pa.Table:
    """Return one row per request. Columns that a request's type lacks are null.

    The table names the forward process that is to simulate it. None is the tube.
    """
    explicit = [item if isinstance(item, SynthesisRequest) else None for item in requests]
    babble = [item if isinstance(item, BabbleRequest) else None for item in requests]
    level_types = [_LEVEL_TYPES.index(type(item.level)) for item in requests]
    return pa.table(
        {
            "voice": _encode_vectors([item.voice if item else None for item in explicit], "f4"),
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
        metadata=process_name and {PROCESS_METADATA_KEY: process_name},
    )


def get_process_name(requests: pa.Table) -> str | None:
    return (requests.schema.metadata or {}).get(PROCESS_METADATA_KEY, b"").decode() or None


def decode_requests(table: pa.Table) -> list[Request]:
    scalar_rows = table.select(["seed", "frame_count", "level_type", "level"]).to_pylist()
    voices, control_tracks = _decode_vectors(table["voice"]), _decode_matrices(table, "controls")
    requests: list[Request] = []
    for row, voice, controls in zip(scalar_rows, voices, control_tracks, strict=True):
        level = _LEVEL_TYPES[row["level_type"]](row["level"])
        if row["seed"] is None:
            requests.append(SynthesisRequest(voice, controls, level))
        else:
            requests.append(BabbleRequest(row["seed"], row["frame_count"], level))
    return requests


def encode_results(results: Sequence[SynthesisResult], mel_dtype: DTypeLike = "f2") -> pa.Table:
    return pa.table(
        {
            "voice": _encode_vectors([result.voice for result in results], "f4"),
            **_encode_matrices("controls", [result.controls for result in results], "f4"),
            "gain": pa.array([result.gain for result in results], pa.float32()),
            **_encode_matrices("mel", [result.mel for result in results], mel_dtype),
            "phones": _encode_vectors([result.phones for result in results], "i1"),
        }
    )


def decode_results(table: pa.Table) -> list[SynthesisResult]:
    rows = zip(
        _decode_vectors(table["voice"]),
        _decode_matrices(table, "controls"),
        table["gain"].to_pylist(),
        _decode_matrices(table, "mel"),
        _decode_vectors(table["phones"]),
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
