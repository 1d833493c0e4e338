"""The columns of a trajectory table, which has one row per frame and one column per track."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from learner.model_config import SENSOR_CHANNELS
from trm.errors import InputError, ParameterError
from trm.parameters import CONTROLS, VOICE
from trm.utterance import Utterance
from tubetalk.formats.ignored_edits import warn_of_ignored_edits
from tubetalk.formats.tables import TIME_COLUMN, format_column_name, read_header, read_numbers
from tubetalk.tracks import recording_columns
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, SensorStatistics

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
# The largest error in the time between rows, as a fraction of the frame period. It accepts
# times that a spreadsheet has rounded, and refuses missing or repeated rows.
TIME_STEP_TOLERANCE = 0.9
SEGMENT_COLUMN = "stretch"
TUBE_COLUMNS = {
    parameter.name: format_column_name(parameter.name, parameter.unit)
    for parameter in (*CONTROLS, *VOICE)
}
POSITION_COLUMNS = tuple(format_column_name(name, "mm") for name in SENSOR_CHANNELS)
# Only a calibrated model's tables have these. They relate its coordinates to the average speaker's.
STATISTICS_COLUMNS = tuple(
    format_column_name(f"{name}_{statistic}", "mm")
    for statistic in ("mean", "std")
    for name in SENSOR_CHANNELS
)


def read_table(
    path: Path, extra_columns: Sequence[str] = (), used_columns: Sequence[str] = ()
) -> tuple[list[Utterance], np.ndarray]:
    """Return a table's utterance for each segment, and its (frames, n) `extra_columns`.

    Rows may be in any order. Only the extra columns may have empty cells. A warning names any
    edited column that synthesis ignores, except for `used_columns`.
    """
    required_columns = [TIME_COLUMN, SEGMENT_COLUMN, *TUBE_COLUMNS.values()]
    values, row_numbers = read_numbers(path, [*required_columns, *extra_columns])
    if not len(values):
        raise InputError(f"{path}: there are no rows under the header")
    empty_cells = np.argwhere(np.isnan(values[:, : len(required_columns)]))
    if len(empty_cells):
        row, column = empty_cells[0]
        raise InputError(f"{path}, row {row_numbers[row]}: {required_columns[column]} has no value")

    order = np.argsort(values[:, required_columns.index(TIME_COLUMN)], kind="stable")
    values, row_numbers = values[order], row_numbers[order]
    times, segment_numbers, controls, voices, extra_values = np.split(
        values, np.cumsum([1, 1, len(CONTROLS), len(VOICE)]), axis=1
    )
    segment_starts = np.flatnonzero(np.diff(segment_numbers.ravel())) + 1
    utterances = [
        _build_utterance(path, row_numbers[start:stop], voices[start:stop], controls[start:stop])
        for start, stop in pairwise([0, *segment_starts, len(values)])
    ]
    _check_time_steps(path, row_numbers, times.ravel(), 1 / float(utterances[0]["control_rate"]))
    warn_of_ignored_edits(path, read_header(path, TUBE_COLUMNS.values()), utterances, used_columns)
    return utterances, extra_values


def find_table_columns(path: Path, column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` that a table has. Names are case-insensitive."""
    header = read_header(path, TUBE_COLUMNS.values())
    return [name for name in column_names if name.lower() in header]


def get_statistics_columns(statistics: SensorStatistics, frame_count: int) -> dict[str, np.ndarray]:
    """Return the constant STATISTICS_COLUMNS, or no columns for the average speaker."""
    if statistics.is_average:
        return {}
    values = np.concatenate(statistics)
    return {name: np.full(frame_count, value) for name, value in zip(STATISTICS_COLUMNS, values)}


def parse_sensor_columns(
    path: Path, columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray | None, SensorStatistics]:
    """Return the (frames, 12) positions, or None, and their speaker. `path` is for errors."""
    positions = _stack_column_group(path, columns, POSITION_COLUMNS)
    statistics = _stack_column_group(path, columns, STATISTICS_COLUMNS)
    if positions is None or statistics is None:
        return positions, AVERAGE_SPEAKER
    mean_mm, std_mm = np.split(statistics[0], 2)
    if (std_mm <= 0).any():
        raise InputError(f"{path}: every *_std_mm column must be positive")
    return positions, SensorStatistics(mean_mm, std_mm)


def get_recording_columns(
    recording_models: np.ndarray | None, utterances: Sequence[Utterance]
) -> dict[str, np.ndarray]:
    """Return the (segments, columns) `recording_models` by column name, or no columns for None."""
    if recording_models is None:
        return {}
    values = np.repeat(recording_models, [len(each.controls) for each in utterances], axis=0)
    return dict(zip(recording_columns.COLUMNS, values.T, strict=True))


def parse_recording_columns(
    path: Path, columns: Mapping[str, np.ndarray], utterances: Sequence[Utterance]
) -> np.ndarray | None:
    """Return the (segments, recording columns) values, or None. `path` is for errors."""
    values = _stack_column_group(path, columns, recording_columns.COLUMNS)
    if values is None:
        return None
    segments = np.split(values, np.cumsum([len(each.controls) for each in utterances])[:-1])
    limit_db = recording_columns.MAX_LEVEL_DB
    for segment in segments:
        if (is_invalid := ((segment != segment[0]) | (abs(segment) > limit_db)).any(axis=0)).any():
            raise InputError(
                f"{path}: {recording_columns.COLUMNS[is_invalid.argmax()]} must be the same "
                f"throughout a stretch, and from {-limit_db} to {limit_db}"
            )
    return np.array([segment[0] for segment in segments])


def _stack_column_group(
    path: Path, columns: Mapping[str, np.ndarray], names: tuple[str, ...]
) -> np.ndarray | None:
    """Return the (frames, len(names)) values, or None if all of `names` are absent or empty."""
    if all(np.isnan(columns[name]).all() for name in names if name in columns):
        return None
    for name in names:
        if name not in columns or not np.isfinite(columns[name]).all():
            raise InputError(
                f"{path}: {name} needs a number in every row, unless all the columns from "
                f"{names[0]} to {names[-1]} are absent or empty"
            )
    return np.column_stack([columns[name] for name in names])


def _build_utterance(
    path: Path, row_numbers: np.ndarray, voices: np.ndarray, controls: np.ndarray
) -> Utterance:
    """Validate one segment's rows. `voices` repeats the segment's voice in every row."""
    utterance = Utterance(voices[0], controls)
    try:
        utterance.validate()
    except ParameterError as error:
        location = f"{path}, row {row_numbers[error.frame or 0]}"
        raise InputError(f"{location}: {TUBE_COLUMNS[error.name]} {error.problem}") from None
    changed_cells = np.argwhere(voices != voices[0])
    if len(changed_cells):
        row, column = changed_cells[0]
        raise InputError(
            f"{path}, row {row_numbers[row]}: {TUBE_COLUMNS[VOICE[column].name]} must be the "
            "same throughout a stretch"
        )
    return utterance


def _check_time_steps(
    path: Path, row_numbers: np.ndarray, times: np.ndarray, step_seconds: float
) -> None:
    is_irregular = abs(np.diff(times) - step_seconds) > TIME_STEP_TOLERANCE * step_seconds
    if is_irregular.any():
        row_number = row_numbers[is_irregular.argmax() + 1]
        raise InputError(
            f"{path}, row {row_number}: {TIME_COLUMN} must rise by {step_seconds:g} from row to row"
        )
