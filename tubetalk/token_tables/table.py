"""One table of the tokens of many clips, in wide or long form, built in constant memory."""

import dataclasses
import os
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from learner.labels.intervals import Interval
from tubetalk.formats.tables import TIME_COLUMN, Columns, write_table
from tubetalk.token_tables.gestures import compute_constrictions, measure_gestures
from tubetalk.token_tables.tokens import Token, describe_tokens
from tubetalk.token_tables.variables import (
    SpeakerStatistics,
    Variable,
    average_track,
    sample_track,
)

if TYPE_CHECKING:
    from tubetalk.result import Result

POSITION_COLUMN = "position_percent"
MAX_CHUNK_ROWS = 20_000  # bounds the memory that a long recording's rows take


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableConfig:
    """What a token table holds.

    Attributes:
        points_percent: the positions within each token at which `variables` are sampled.
        is_long: a row per token and point, instead of a column per variable and point.
    """

    variables: Sequence[Variable]
    points_percent: Sequence[int]
    is_long: bool = False
    has_z_scores: bool = False
    has_gestures: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClipMeasurements:
    """`columns` are (tokens,). `times` and each of `samples` are (tokens, points)."""

    columns: Columns
    times: np.ndarray
    samples: dict[Variable, np.ndarray]


def measure_clip(
    result: "Result",
    tokens: Sequence[Token],
    words: Sequence[Interval],
    label_source: str,
    config: TableConfig,
) -> ClipMeasurements:
    """Measure the `tokens` of one inverted recording."""
    columns = describe_tokens(tokens, words)
    columns["label_source"] = np.full(len(tokens), label_source, object)
    columns["fit"] = average_track(result["fit"], tokens)
    if config.has_gestures:
        columns |= measure_gestures(tokens, compute_constrictions(result))
    fractions = np.array(config.points_percent) / 100
    times = columns["start_s"][:, None] + np.outer(columns["duration_s"], fractions)
    samples = {each: sample_track(result[each.name], times) for each in config.variables}
    return ClipMeasurements(columns=columns, times=times, samples=samples)


class TokenTable:
    """Keeps measurements in `spool_file` until all are known, as z-scores require."""

    def __init__(self, config: TableConfig, spool_file: IO[bytes]) -> None:
        self.config = config
        self.token_count = 0
        self._spool_file = spool_file
        self._offsets: dict[int, int] = {}
        self._statistics: dict[str, SpeakerStatistics] = defaultdict(SpeakerStatistics)

    def add_clip(self, index: int, speaker: str, clip: str, measurements: ClipMeasurements) -> None:
        """Add a clip. Clips are written in the order of `index`."""
        self._offsets[index] = self._spool_file.seek(0, os.SEEK_END)
        pickle.dump((speaker, clip, measurements), self._spool_file)
        self._statistics[speaker].update(measurements.samples)
        self.token_count += len(measurements.times)

    def write(self, path: Path) -> None:
        write_table(path, self._iterate_chunks)

    def _iterate_chunks(self) -> Iterator[Columns]:
        rows_per_token = len(self.config.points_percent) if self.config.is_long else 1
        chunk_size = max(MAX_CHUNK_ROWS // rows_per_token, 1)
        preceding_token_count = 0
        for _, offset in sorted(self._offsets.items()):
            self._spool_file.seek(offset)
            speaker, clip, measurements = pickle.load(self._spool_file)
            token_count = len(measurements.times)
            columns = {
                "speaker": np.full(token_count, speaker, object),
                "clip": np.full(token_count, clip, object),
                "token": preceding_token_count + 1 + np.arange(token_count),
            } | measurements.columns
            preceding_token_count += token_count
            samples = dict(measurements.samples)
            if self.config.has_z_scores:
                for variable, values in measurements.samples.items():
                    z_scores = self._statistics[speaker].standardize(variable, values)
                    samples[variable.to_z_score()] = z_scores
            for start in range(0, token_count, chunk_size):
                rows = slice(start, start + chunk_size)
                yield self._arrange_columns(
                    {name: values[rows] for name, values in columns.items()},
                    measurements.times[rows],
                    {each.column_name: values[rows] for each, values in samples.items()},
                )

    def _arrange_columns(self, columns: Columns, times: np.ndarray, samples: Columns) -> Columns:
        points = self.config.points_percent
        if not self.config.is_long:
            return columns | {
                f"{name}_{point}": point_values
                for name, values in samples.items()
                for point, point_values in zip(points, values.T)
            }
        return (
            {name: np.repeat(values, len(points)) for name, values in columns.items()}
            | {POSITION_COLUMN: np.tile(points, len(times)), TIME_COLUMN: times.ravel()}
            | {name: values.ravel() for name, values in samples.items()}
        )
