"""Reading CSV and TSV tables as spreadsheets and editors save them.

Columns are found by name, in any order and letter case, and title rows may precede the header.
"""

import array
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trm.errors import InputError
from trm.file_format import read_text

DELIMITERS = ",;\t "
MAX_TITLE_ROWS = 20
MAX_QUOTED_CELL_LENGTH = 40  # characters of a cell that an error message shows
NUMERIC_ALIASES = {"true": "1", "false": "0", "": "nan", "na": "nan"}

# A line with its terminator. `str.splitlines` would also split a cell at U+2028 or a form feed.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class _Header(NamedTuple):
    column_names: list[str]  # in lower case
    line_number: int  # counted from 1
    delimiter: str


def find_header(path: Path, is_expected_column: Callable[[str], bool]) -> list[str]:
    """Return the lower-case cells of the line that names the most expected columns."""
    return _detect_header(read_text(path), is_expected_column).column_names


def read_rows(path: Path, column_names: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number of each non-blank row, and its cells in `column_names`."""
    text = read_text(path)
    expected_names = [name.lower() for name in column_names]
    header = _detect_header(text, lambda name: name in expected_names)
    missing_names = [name for name in column_names if name.lower() not in header.column_names]
    if missing_names:
        raise InputError(f"{path}: these columns are missing: {', '.join(missing_names)}")
    for name in expected_names:
        if header.column_names.count(name) > 1:
            raise InputError(f"{path}: the column {name} appears twice")

    column_count = len(header.column_names)
    column_indices = [header.column_names.index(name) for name in expected_names]
    for line_number, row in _parse_records(path, text, header):
        if _is_blank(row):
            continue
        if not _is_blank(row[column_count:]):
            raise InputError(f"{path}, row {line_number}: it has more cells than the header")
        row += [""] * (column_count - len(row))
        yield line_number, [row[index].strip() for index in column_indices]


def read_numeric_columns(
    path: Path, column_names: Sequence[str], row_mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns) values of `column_names`, and the (rows,) line numbers.

    Decimal commas are accepted, TRUE and FALSE become 1 and 0, and an empty cell becomes NaN.
    `row_mask` has a flag for each row of `read_rows`. The other rows are not parsed.
    """
    values, line_numbers = array.array("d"), array.array("q")
    rows = read_rows(path, column_names)
    for line_number, cells in rows if row_mask is None else itertools.compress(rows, row_mask):
        for name, cell in zip(column_names, cells):
            try:
                values.append(_parse_number(cell))
            except ValueError:
                raise InputError(
                    f"{path}, row {line_number}: {name} is "
                    f"{cell[:MAX_QUOTED_CELL_LENGTH]!r}, which is not a number"
                ) from None
        line_numbers.append(line_number)
    shape = len(line_numbers), len(column_names)
    return np.asarray(values).reshape(shape), np.asarray(line_numbers)


def _parse_number(cell: str) -> float:
    try:
        return float(cell)  # most cells need none of the replacements below
    except ValueError:
        text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
        return float(NUMERIC_ALIASES.get(text.lower(), text))


def _iterate_lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _parse_records(path: Path, text: str, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each record below `header`."""
    body = itertools.islice(_iterate_lines(text), header.line_number, None)
    lines, parsed_lines = itertools.tee(body)
    reader = csv.reader(lines, delimiter=header.delimiter)
    line_count = 0  # of the records so far
    try:
        for row in reader:
            record_lines = list(itertools.islice(parsed_lines, reader.line_num - line_count))
            if len(record_lines) > 1:
                # A stray quote, such as SAMPA's stress mark, would merge the following rows.
                next(csv.reader(record_lines, delimiter=header.delimiter, strict=True))
            yield header.line_number + line_count + 1, row
            line_count = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, row {header.line_number + line_count + 1}: a cell is too long or has an "
            f'unclosed double quote ({error}). Write a cell such as "a as """a"'
        ) from None


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _detect_header(text: str, is_expected_column: Callable[[str], bool]) -> _Header:
    """Return the first line and delimiter that give the most expected column names."""
    candidates = []
    for line_number, line in enumerate(itertools.islice(_iterate_lines(text), MAX_TITLE_ROWS), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter))
            column_names = [cell.strip().lower() for cell in cells]
            candidates.append(_Header(column_names, line_number, delimiter))

    def count_expected_columns(header: _Header) -> int:
        return sum(is_expected_column(name) for name in set(header.column_names))

    return max(candidates, key=count_expected_columns, default=_Header([], 0, ","))
