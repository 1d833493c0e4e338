"""Trajectory tables: one row per frame, and one column per track, named with its unit."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import orjson

from learner.storage.delimited import find_header, read_numeric_columns
from trm.errors import InputError, ParameterError
from trm.parameters import CONTROLS, VOICE
from trm.utterance import Utterance

DECIMALS = 4
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
CSV_CHUNK_SIZE = 4096  # rows
# The largest error in the time between rows, as a fraction of the frame period. It accepts
# times that a spreadsheet has rounded, and refuses missing or repeated rows.
TIME_STEP_TOLERANCE = 0.9
UNIT_SPELLINGS = {"%": "percent", "°C": "celsius"}
FORMULA_PREFIXES = ("=", "+", "-", "@")

Columns = Mapping[str, np.ndarray]


def format_column_name(name: str, unit: str) -> str:
    """Return a track's column name, such as `lip_opening_cm`."""
    return f"{name}_{UNIT_SPELLINGS.get(unit, unit)}" if unit else name


TIME_COLUMN = format_column_name("time", "s")
SEGMENT_COLUMN = "stretch"
TUBE_COLUMNS = {
    parameter.name: format_column_name(parameter.name, parameter.unit)
    for parameter in (*CONTROLS, *VOICE)
}


def encode_csv(columns: Columns) -> bytes:
    """Encode numeric (frames,) columns as CSV. NaN becomes an empty cell."""
    chunks = [",".join(columns).encode() + b"\n"]
    for start in range(0, len(columns[TIME_COLUMN]), CSV_CHUNK_SIZE):
        rows = np.column_stack(
            [track[start : start + CSV_CHUNK_SIZE] for track in columns.values()]
        )
        chunks.append(_encode_csv_rows(rows))
    return b"".join(chunks)


def _encode_csv_rows(rows: np.ndarray) -> bytes:
    rows = rows.round(DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
    # A JSON encoder formats numbers several times faster than Python does.
    text = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = text[2:-2].replace(b"],[", b"\n") + b"\n"
    lines = lines.translate(None, b"nul")  # NaN is encoded as null
    return lines.replace(b".0,", b",").replace(b".0\n", b"\n")


def encode_parquet(columns: Columns) -> bytes:
    import pyarrow.parquet

    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(dict(columns)), content)
    return content.getvalue()


def encode_records(records: Sequence[Mapping[str, object]]) -> bytes:
    """Encode rows that contain text as CSV, escaped so that no spreadsheet evaluates them."""
    column_names = dict.fromkeys(name for record in records for name in record)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(column_names))
    writer.writeheader()
    for record in records:
        writer.writerow({name: _format_cell(value) for name, value in record.items()})
    return text.getvalue().encode("utf-8-sig", "replace")


def read_records(path: Path) -> list[dict[str, object]]:
    """Read a file that `encode_records` wrote, as rows that encode to the same cells."""

    def parse_cell(cell: str) -> object:
        if cell.startswith("'") and cell[1:].lstrip().startswith(FORMULA_PREFIXES):
            return cell[1:]
        # Only a negative number needs parsing, since `encode_records` would escape it as text.
        return float(cell) if cell.startswith("-") else cell

    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        return [{name: parse_cell(cell) for name, cell in row.items()} for row in rows]


def _format_cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES):
        return "'" + value
    if isinstance(value, float):
        return round(value, DECIMALS) if np.isfinite(value) else None
    return value


def read_table(path: Path, extra_columns: Sequence[str] = ()) -> tuple[list[Utterance], np.ndarray]:
    """Return a table's utterance for each segment, and its (frames, n) `extra_columns`.

    Rows may be in any order. Only the extra columns may have empty cells.
    """
    required_columns = [TIME_COLUMN, SEGMENT_COLUMN, *TUBE_COLUMNS.values()]
    is_parquet = path.suffix.lower() == ".parquet"
    read_columns = _read_parquet_columns if is_parquet else read_numeric_columns
    values, row_numbers = read_columns(path, [*required_columns, *extra_columns])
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
    return utterances, extra_values


def find_table_columns(path: Path, column_names: Sequence[str]) -> list[str]:
    """Return those of `column_names` that a table has. Names are case-insensitive."""
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        try:
            header = [name.lower() for name in pyarrow.parquet.read_schema(path).names]
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: {error}") from None
    else:
        tube_columns = {name.lower() for name in TUBE_COLUMNS.values()}
        header = find_header(path, tube_columns.__contains__)
    return [name for name in column_names if name.lower() in header]


def _read_parquet_columns(path: Path, column_names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns) values and the row numbers. Names are case-insensitive."""
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(path)
        table = table.rename_columns([name.lower() for name in table.column_names])
        columns = [table[name.lower()].to_numpy().astype(float) for name in column_names]
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    return np.column_stack(columns), np.arange(1, len(table) + 1)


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
