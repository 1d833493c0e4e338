"""One table of the tokens of many clips, in wide or long form, built in constant memory."""

import dataclasses
import itertools
import os
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from learner.audio.fit import MIN_TRUSTED_FIT
from learner.labels.intervals import Interval
from tubetalk.formats.tables import TIME_COLUMN, Columns, write_table
from tubetalk.token_tables.gestures import LANDMARK_COLUMNS, compute_constrictions, measure_gestures
from tubetalk.token_tables.outliers import (
    MAX_TUBE_RATIOS,
    PLAUSIBLE_RANGES_HZ,
    VowelDistributions,
    find_implausible,
)
from tubetalk.token_tables.tokens import (
    TIER_COLUMN_PREFIX,
    VOWEL_MANNER,
    Token,
    describe_context,
    describe_tokens,
)
from tubetalk.token_tables.variables import (
    SpeakerStatistics,
    Variable,
    average_track,
    sample_track,
)

if TYPE_CHECKING:
    from tubetalk.result import Result

POSITION_COLUMN = "position_percent"
POOR_FIT_FLAG = "poor_fit"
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
    """One speaker's tokens in one recording. Every array's first axis is the tokens.

    Attributes:
        columns, trailing_columns: those before and after the variables in a table.
        times, samples: (tokens, points).
        midpoints_hz: the tracks that are checked for outliers, at each vowel's midpoint. NaN for
            other tokens.
        is_implausible: for each of those tracks.
    """

    columns: Columns
    trailing_columns: Columns
    times: np.ndarray
    samples: dict[Variable, np.ndarray]
    midpoints_hz: Columns
    is_implausible: Columns

    def select_tokens(self, rows: np.ndarray) -> "ClipMeasurements":
        fields = {
            name: {key: array[rows] for key, array in arrays.items()}
            for name, arrays in vars(self).items()
            if name != "times"
        }
        return ClipMeasurements(times=self.times[rows], **fields)


def measure_clip(
    result: "Result",
    tokens: Sequence[Token],
    words: Sequence[Interval],
    label_source: str,
    config: TableConfig,
    other_tiers: Mapping[str, Sequence[Interval]] | None = None,
    removed_seconds: np.ndarray | None = None,
) -> ClipMeasurements:
    """Measure one speaker's `tokens`.

    Args:
        result: the inversion of the recording, or of the speaker's turns in it.
        removed_seconds: (tokens,) how much earlier each token is in `result` than in the recording.
    """
    offsets = np.zeros(len(tokens)) if removed_seconds is None else removed_seconds
    shifted_tokens = [
        token._replace(start=token.start - offset, end=token.end - offset)
        for token, offset in zip(tokens, offsets.tolist(), strict=True)
    ]
    columns = describe_tokens(tokens, words)
    columns["label_source"] = np.full(len(tokens), label_source, object)
    columns["fit"] = average_track(result["fit"], shifted_tokens)
    if config.has_gestures:
        columns |= measure_gestures(shifted_tokens, compute_constrictions(result))
        columns |= {name: columns[name] + offsets for name in LANDMARK_COLUMNS}
    fractions = np.array(config.points_percent) / 100
    times = columns["start_s"][:, None] + np.outer(columns["duration_s"], fractions)
    samples = {
        each: sample_track(result[each.name], times - offsets[:, None]) for each in config.variables
    }

    midpoints = columns["start_s"] + columns["duration_s"] / 2 - offsets
    is_vowel = columns["manner"] == VOWEL_MANNER
    midpoints_hz, is_implausible = {}, {}
    for name in (each.name for each in config.variables if each.name in PLAUSIBLE_RANGES_HZ):
        midpoints_hz[name] = np.where(is_vowel, sample_track(result[name], midpoints), np.nan)
        tube_hz = (
            sample_track(result[f"tube_{name}"], midpoints) if name in MAX_TUBE_RATIOS else None
        )
        is_implausible[name] = find_implausible(name, midpoints_hz[name], tube_hz)
    clip_fit = np.full(len(tokens), result["clip_fit"][0])
    return ClipMeasurements(
        columns=columns,
        trailing_columns={"clip_fit": clip_fit}
        | describe_context(tokens, words, other_tiers or {}),
        times=times,
        samples=samples,
        midpoints_hz=midpoints_hz,
        is_implausible=is_implausible,
    )


class TokenTable:
    """Keeps measurements in `spool_file` until all are known, as z-scores and outliers require.

    Attributes:
        outlier_count: of the tokens that `write` flagged.
        unstandardized_speakers: these get no z-scores, and their distributions flag no outlier.
    """

    def __init__(
        self,
        config: TableConfig,
        spool_file: IO[bytes],
        unstandardized_speakers: Collection[str] = (),
    ) -> None:
        self.config = config
        self.unstandardized_speakers = unstandardized_speakers
        self.token_count = 0
        self.outlier_count = 0
        self._spool_file = spool_file
        self._offsets: dict[int, int] = {}
        self._statistics: dict[str, SpeakerStatistics] = defaultdict(SpeakerStatistics)
        self._distributions = VowelDistributions()
        self._tier_columns: set[str] = set()

    def add_clip(
        self, index: int, clip: str, parts: Sequence[tuple[str, ClipMeasurements]]
    ) -> None:
        """Add each speaker's name and tokens in a clip. Clips are written in order of `index`."""
        if not parts:
            return
        self._offsets[index] = self._spool_file.seek(0, os.SEEK_END)
        pickle.dump((clip, parts), self._spool_file)
        for speaker, part in parts:
            self._statistics[speaker].update(part.samples)
            if speaker not in self.unstandardized_speakers:
                self._distributions.update(speaker, part.columns["phone"], part.midpoints_hz)
            self._tier_columns.update(
                name for name in part.trailing_columns if name.startswith(TIER_COLUMN_PREFIX)
            )
            self.token_count += len(part.times)

    def write(self, path: Path) -> None:
        write_table(path, self._iterate_chunks)

    def _iterate_chunks(self) -> Iterator[Columns]:
        rows_per_token = len(self.config.points_percent) if self.config.is_long else 1
        chunk_size = max(MAX_CHUNK_ROWS // rows_per_token, 1)
        preceding_token_count = self.outlier_count = 0
        for _, offset in sorted(self._offsets.items()):
            self._spool_file.seek(offset)
            clip, parts = pickle.load(self._spool_file)
            completed_parts = [self._complete_columns(clip, *part) for part in parts]
            columns, samples, trailing_columns = map(_concatenate_columns, zip(*completed_parts))
            times = np.concatenate([part.times for _, part in parts])
            # Several speakers' tokens are interleaved by onset.
            order = np.argsort(columns["start_s"], kind="stable")
            columns["token"][order] = preceding_token_count + 1 + np.arange(len(order))
            preceding_token_count += len(order)
            self.outlier_count += int(trailing_columns["outlier"].sum())
            for start in range(0, len(order), chunk_size):
                rows = order[start : start + chunk_size]
                yield self._arrange_columns(
                    {name: values[rows] for name, values in columns.items()},
                    times[rows],
                    {name: values[rows] for name, values in samples.items()},
                ) | {
                    name: np.repeat(values[rows], rows_per_token)
                    for name, values in trailing_columns.items()
                }

    def _complete_columns(
        self, clip: str, speaker: str, part: ClipMeasurements
    ) -> tuple[Columns, Columns, Columns]:
        """Return the leading columns, samples and trailing columns. `token` is left zero."""
        token_count = len(part.times)
        columns = {
            "speaker": np.full(token_count, speaker, object),
            "clip": np.full(token_count, clip, object),
            "token": np.zeros(token_count, int),
        } | part.columns
        samples = {variable.column_name: values for variable, values in part.samples.items()}
        if self.config.has_z_scores:
            for variable, values in part.samples.items():
                z_scores = self._statistics[speaker].standardize(variable, values)
                if speaker in self.unstandardized_speakers:
                    z_scores[:] = np.nan
                samples[variable.to_z_score().column_name] = z_scores
        context = {
            name: values
            for name, values in part.trailing_columns.items()
            if name not in self._tier_columns
        }
        tiers = {
            name: part.trailing_columns.get(name, np.full(token_count, "", object))
            for name in sorted(self._tier_columns)
        }
        return columns, samples, self._flag_tokens(speaker, part) | context | tiers

    def _flag_tokens(self, speaker: str, part: ClipMeasurements) -> Columns:
        """Return the columns `outlier`, and `flags`, which names each reason for distrust."""
        is_flagged = {
            name: part.is_implausible[name]
            | self._distributions.find_outliers(speaker, part.columns["phone"], name, values_hz)
            for name, values_hz in part.midpoints_hz.items()
        }
        is_outlier = np.any([np.zeros(len(part.times), bool), *is_flagged.values()], axis=0)
        is_flagged[POOR_FIT_FLAG] = part.trailing_columns["clip_fit"] < MIN_TRUSTED_FIT
        flags = [" ".join(itertools.compress(is_flagged, row)) for row in zip(*is_flagged.values())]
        return {"outlier": is_outlier.astype(int), "flags": np.array(flags, object)}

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


def _concatenate_columns(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
