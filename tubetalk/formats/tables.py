"""Writing and reading tables, as CSV or Parquet.

CSV has no types, so text that a spreadsheet would evaluate as a formula gets a leading apostrophe.
`write_table`, whose cells are labels, also escapes literals: text that a spreadsheet, R or pandas
would take for a missing value, a logical, a date or another spelling of a number.
"""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from learner.storage.atomic import open_atomically
from learner.storage.delimited import find_header, read_numeric_columns, read_rows
from trm.errors import InputError

DECIMALS = 4
CSV_CHUNK_SIZE = 4096  # rows
MIN_ROW_GROUP_SIZE = 50_000  # rows; a row group per clip would compress poorly
UNIT_SPELLINGS = {"%": "percent", "°C": "celsius"}
FORMULA_PREFIXES = ("=", "+", "-", "@")
ESCAPE_PREFIX = "'"
# readr takes a column for logical if it has no other values, as when only /t/ is labeled.
LOGICAL_LETTERS = frozenset("TFtf")

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_LITERAL_PATTERN = re.compile(
    "|".join(
        [
            r"na|nan|null|none|n/a|<na>|#.+|inf(inity)?|true|false",
            r"[$(]?[.,]?\d[\d.,]*(e[-+]?\d+)?[%)]?",
            r"\d{1,2}[-/]\d{4}|\d{1,4}[-/]\d{1,2}([-/]\d{1,4}([t ][\d:.]+z?)?)?",
            r"\d+:[\d:.]*( ?[ap]m)?|\d{1,2} ?[ap]m",
            rf"{_MONTH}[-/ ]?\d{{1,4}}|\d{{1,2}}[-/ ]?{_MONTH}([-/ ]?\d+)?",
        ]
    ),
    re.IGNORECASE,
)
_PLAIN_INTEGER_PATTERN = re.compile(r"0|[1-9][0-9]{0,10}")  # every program shows it unchanged

# (rows,) arrays by column name. Text has the dtype `object`, and is empty where it is missing.
Columns = dict[str, np.ndarray]


def format_column_name(name: str, unit: str) -> str:
    """Return a track's column name, such as `lip_opening_cm`."""
    return f"{name}_{UNIT_SPELLINGS.get(unit, unit)}" if unit else name


TIME_COLUMN = format_column_name("time", "s")


def encode_csv(columns: Mapping[str, np.ndarray]) -> bytes:
    """Encode numeric (rows,) columns as CSV."""
    chunks = [",".join(columns).encode() + b"\n"]
    for start in range(0, max(map(len, columns.values())), CSV_CHUNK_SIZE):
        chunk = [values[start : start + CSV_CHUNK_SIZE] for values in columns.values()]
        chunks.append(_encode_numbers(np.column_stack(chunk)))
    return b"".join(chunks)


def encode_parquet(columns: Mapping[str, np.ndarray]) -> bytes:
    """Encode numeric (rows,) columns as Parquet, in which NaN stays NaN."""
    import pyarrow.parquet

    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(dict(columns)), content)
    return content.getvalue()


def encode_records(records: Sequence[Mapping[str, object]]) -> bytes:
    """Encode rows of Python values as CSV. A row may lack some of the columns."""

    def format_cell(value: object) -> object:
        if isinstance(value, float):
            return round(value, DECIMALS) if np.isfinite(value) else None
        return escape_text(value, escapes_literals=False) if isinstance(value, str) else value

    names = list(dict.fromkeys(name for record in records for name in record))
    rows = ([format_cell(record.get(name)) for name in names] for record in records)
    content = io.BytesIO()
    _write_rows(content, itertools.chain([names], rows))
    return content.getvalue()


def read_records(path: Path) -> list[dict[str, str]]:
    """Return the rows of a file that `encode_records` wrote, as text."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {name: unescape_text(cell, escapes_literals=False) for name, cell in row.items()}
            for row in csv.DictReader(file)
        ]


def write_table(path: Path, iterate_chunks: Callable[[], Iterator[Columns]]) -> None:
    """Write chunks with the same columns, in constant memory. `iterate_chunks` may run twice."""
    with open_atomically(path) as file:
        if _is_parquet(path):
            _write_parquet(file, iterate_chunks())
        else:
            logical_columns = _find_logical_columns(iterate_chunks())
            _write_rows(file, _format_rows(iterate_chunks(), logical_columns))


def read_header(path: Path, expected_names: Iterable[str]) -> list[str]:
    """Return the column names in lower case. `expected_names` identify the header of a CSV file."""
    if not _is_parquet(path):
        return find_header(path, {name.lower() for name in expected_names}.__contains__)
    import pyarrow.parquet

    with _translate_parquet_errors(path):
        return [name.lower() for name in pyarrow.parquet.read_schema(path).names]


def read_numbers(
    path: Path, names: Sequence[str], row_mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, names) values, NaN where missing, and the (rows,) row numbers.

    `row_mask` has a flag for each row of `read_texts`, and selects the rows to return.
    """
    if not _is_parquet(path):
        return read_numeric_columns(path, names, row_mask)
    values = _read_parquet(path, names, is_text=False)
    rows = slice(None) if row_mask is None else row_mask
    return values[rows], np.arange(1, len(values) + 1)[rows]


def read_texts(path: Path, names: Sequence[str]) -> np.ndarray:
    """Return the (rows, names) text of a file that `write_table` wrote, "" where missing."""
    if _is_parquet(path):
        return _read_parquet(path, names, is_text=True)
    rows = [list(map(_parse_text_cell, cells)) for _, cells in read_rows(path, names)]
    return np.array(rows, object).reshape(len(rows), len(names))


@functools.lru_cache(4096)
def escape_text(text: str, escapes_literals: bool = True) -> str:
    """Return the CSV cell that keeps `text` from being converted."""
    return ESCAPE_PREFIX + text if _needs_escape(text, escapes_literals) else text


def unescape_text(cell: str, escapes_literals: bool = True) -> str:
    """Invert `escape_text`, and the escaping of a column of LOGICAL_LETTERS."""
    text = cell.removeprefix(ESCAPE_PREFIX)
    is_logical = escapes_literals and text in LOGICAL_LETTERS
    return text if is_logical or _needs_escape(text, escapes_literals) else cell


def _needs_escape(text: str, escapes_literals: bool) -> bool:
    if not escapes_literals:
        return text.lstrip().startswith(FORMULA_PREFIXES)
    bare_text = text.lstrip(ESCAPE_PREFIX).strip()
    if text.startswith(ESCAPE_PREFIX) and bare_text in LOGICAL_LETTERS:
        return True
    if _PLAIN_INTEGER_PATTERN.fullmatch(bare_text):
        return False
    return bare_text.startswith(FORMULA_PREFIXES) or bool(_LITERAL_PATTERN.fullmatch(bare_text))


def _find_logical_columns(chunks: Iterable[Columns]) -> set[str]:
    """Return the text columns that hold nothing but LOGICAL_LETTERS."""
    is_logical: dict[str, bool] = {}
    for chunk in chunks:
        for name, values in chunk.items():
            if values.dtype == object and is_logical.get(name, True):
                is_logical[name] = set(values) - {""} <= LOGICAL_LETTERS
    return {name for name in is_logical if is_logical[name]}


@functools.lru_cache(4096)
def _parse_text_cell(cell: str) -> str:
    """Undo R's NA for a missing value and pandas' 1.0 for 1. As labels, both are escaped."""
    if cell == "NA":
        return ""
    return match[1] if (match := re.fullmatch(r"(\d+)[.,]0+", cell)) else unescape_text(cell)


def _encode_numbers(rows: np.ndarray) -> bytes:
    """Return a CSV line for each row of (rows, columns) numbers. NaN becomes an empty cell."""
    rows = rows.round(DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
    # A JSON encoder formats numbers several times faster than Python does.
    text = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY)
    lines = text[2:-2].replace(b"],[", b"\n") + b"\n"
    lines = lines.translate(None, b"nul")  # NaN is encoded as null
    return lines.replace(b".0,", b",").replace(b".0\n", b"\n")


def _format_rows(chunks: Iterable[Columns], logical_columns: set[str]) -> Iterator[Iterable[str]]:
    """Yield the header, and then the cells of each row."""

    def format_cells(name: str, values: np.ndarray) -> list[str]:
        if name in logical_columns:
            return [text and ESCAPE_PREFIX + text for text in values]
        if values.dtype == object:
            return list(map(escape_text, values))
        return _encode_numbers(values[:, None]).decode().splitlines()

    for index, chunk in enumerate(chunks):
        if index == 0:
            yield chunk.keys()
        yield from zip(*itertools.starmap(format_cells, chunk.items()))


def _write_rows(file: BinaryIO, rows: Iterable[Iterable[object]]) -> None:
    # Without a byte-order mark, Excel decodes IPA symbols in the system's code page.
    csv.writer(codecs.getwriter("utf-8-sig")(file, "replace")).writerows(rows)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _write_parquet(file: BinaryIO, chunks: Iterator[Columns]) -> None:
    import pyarrow
    import pyarrow.parquet

    def convert_column(values: np.ndarray) -> pyarrow.Array:
        if values.dtype != object:
            return pyarrow.array(values, from_pandas=True)  # NaN becomes null
        # A file name that is not valid Unicode has surrogates, which Arrow refuses.
        encoded = [text.encode(errors="replace") or None for text in values]
        return pyarrow.array(encoded, pyarrow.string())

    tables = (
        pyarrow.table({name: convert_column(values) for name, values in chunk.items()})
        for chunk in chunks
    )
    row_group = next(tables)
    with pyarrow.parquet.ParquetWriter(file, row_group.schema) as writer:
        for table in tables:
            if len(row_group) >= MIN_ROW_GROUP_SIZE:
                writer.write_table(row_group)
                row_group = table
            else:
                row_group = pyarrow.concat_tables([row_group, table])
        writer.write_table(row_group)


def _read_parquet(path: Path, names: Sequence[str], is_text: bool) -> np.ndarray:
    """Return the (rows, names) values. Names are case-insensitive."""
    import pyarrow.parquet

    with _translate_parquet_errors(path):
        stored_names = {name.lower(): name for name in pyarrow.parquet.read_schema(path).names}
        if missing_names := [name for name in names if name.lower() not in stored_names]:
            raise InputError(f"{path}: these columns are missing: {', '.join(missing_names)}")
        selected_names = [stored_names[name.lower()] for name in names]
        columns = [
            column.cast("string").fill_null("") if is_text else column.cast("float64")
            for column in pyarrow.parquet.read_table(path, columns=selected_names).columns
        ]
    return np.column_stack([column.to_numpy() for column in columns])


@contextlib.contextmanager
def _translate_parquet_errors(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (OSError, UnicodeDecodeError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: is not a readable Parquet file ({error})") from None
