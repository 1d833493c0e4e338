"""Token tables as CSV or Parquet: columns of text and of numbers, written in chunks.

CSV has no types. A label that a spreadsheet, R or pandas would take for a formula, a missing
value, a logical, a date or another spelling of a number is written with a leading apostrophe.
"""

import codecs
import csv
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from learner.storage.atomic import open_atomically
from learner.storage.delimited import find_header, read_numeric_columns, read_rows
from trm.errors import InputError
from tubetalk.formats.tables import DECIMALS, FORMULA_PREFIXES

TOKEN_FILE_SUFFIXES = (".csv", ".parquet")
MIN_ROW_GROUP_SIZE = 50_000  # rows; a row group per clip would compress poorly
ESCAPE_PREFIX = "'"
# readr takes a column for logical if it has no other values, as when only /t/ is labeled.
LOGICAL_LETTERS = frozenset("TFtf")

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_NON_TEXT_PATTERN = re.compile(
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


def write_token_file(path: Path, iterate_chunks: Callable[[], Iterator[Columns]]) -> None:
    """Write the chunks, which all have the same columns. `iterate_chunks` may be called twice."""
    with open_atomically(path) as file:
        if _is_parquet(path):
            _write_parquet(file, iterate_chunks())
        else:
            _write_csv(file, iterate_chunks(), _find_logical_columns(iterate_chunks()))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


@functools.lru_cache(4096)
def escape_text(text: str) -> str:
    """Return the CSV cell that keeps `text` from being converted. `unescape_text` inverts it."""
    return ESCAPE_PREFIX + text if _needs_escape(text) else text


def unescape_text(cell: str) -> str:
    text = cell.removeprefix(ESCAPE_PREFIX)
    return text if _needs_escape(text) or text in LOGICAL_LETTERS else cell


def _needs_escape(text: str) -> bool:
    bare_text = text.lstrip(ESCAPE_PREFIX).strip()
    if text.startswith(ESCAPE_PREFIX) and bare_text in LOGICAL_LETTERS:
        return True
    if _PLAIN_INTEGER_PATTERN.fullmatch(bare_text):
        return False
    return bare_text.startswith(FORMULA_PREFIXES) or bool(_NON_TEXT_PATTERN.fullmatch(bare_text))


def _find_logical_columns(chunks: Iterable[Columns]) -> set[str]:
    """Return the text columns that hold nothing but LOGICAL_LETTERS."""
    is_logical: dict[str, bool] = {}
    for chunk in chunks:
        for name, values in chunk.items():
            if values.dtype == object and is_logical.get(name, True):
                is_logical[name] = set(values) - {""} <= LOGICAL_LETTERS
    return {name for name in is_logical if is_logical[name]}


def _write_csv(file: BinaryIO, chunks: Iterable[Columns], logical_columns: set[str]) -> None:
    def format_cells(name: str, values: np.ndarray) -> list[str]:
        if name in logical_columns:
            return [text and ESCAPE_PREFIX + text for text in values]
        if values.dtype == object:
            return list(map(escape_text, values))
        rounded = values.round(DECIMALS) + 0.0  # adding zero turns -0.0 into 0.0
        return [f"{value:.12g}" if value == value else "" for value in rounded.tolist()]

    # Without a byte-order mark, Excel decodes IPA symbols in the system's code page.
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file, "replace"))
    for index, chunk in enumerate(chunks):
        if index == 0:
            writer.writerow(chunk)
        writer.writerows(zip(*itertools.starmap(format_cells, chunk.items())))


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


def read_token_header(path: Path) -> list[str]:
    """Return the column names in lower case."""
    if not _is_parquet(path):
        return find_header(path, lambda name: name in ("speaker", "clip", "token", "phone"))
    import pyarrow.parquet

    try:
        return [name.lower() for name in pyarrow.parquet.read_schema(path).names]
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: is not a readable Parquet file ({error})") from None


def read_token_columns(
    path: Path, text_names: Sequence[str], numeric_names: Sequence[str]
) -> tuple[Columns, Columns]:
    """Return text and numeric columns, by lower-case name. A missing cell is "" or NaN."""
    if _is_parquet(path):
        return _read_parquet_columns(path, text_names, numeric_names)
    rows = [list(map(_parse_text_cell, cells)) for _, cells in read_rows(path, text_names)]
    texts = np.array(rows, object).reshape(len(rows), len(text_names))
    numbers, _ = read_numeric_columns(path, numeric_names)
    return dict(zip(text_names, texts.T)), dict(zip(numeric_names, numbers.T))


@functools.lru_cache(4096)
def _parse_text_cell(cell: str) -> str:
    """Undo R's NA for a missing value and pandas' 1.0 for 1. As labels, both are escaped."""
    if cell == "NA":
        return ""
    return match[1] if (match := re.fullmatch(r"(\d+)[.,]0+", cell)) else unescape_text(cell)


def _read_parquet_columns(
    path: Path, text_names: Sequence[str], numeric_names: Sequence[str]
) -> tuple[Columns, Columns]:
    import pyarrow
    import pyarrow.parquet

    try:
        names = {*text_names, *numeric_names}
        columns = [
            name for name in pyarrow.parquet.read_schema(path).names if name.lower() in names
        ]
        table = pyarrow.parquet.read_table(path, columns=columns)
        table = table.rename_columns([name.lower() for name in table.column_names])
        texts = {name: table[name].cast("string").fill_null("").to_numpy() for name in text_names}
        return texts, {name: table[name].cast("float64").to_numpy() for name in numeric_names}
    except (OSError, KeyError, pyarrow.ArrowException) as error:
        raise InputError(f"{path}: {error}") from None
