"""The articulographs' own files: Carstens AG500 and AG501 `.pos`, and NDI Wave `.tsv`.

Their sensors have only numbers. A file named SENSOR_NAMES_FILE gives the names. Both readers
return (frames,) times in seconds and (frames, sensors, 3) positions in mm.
"""

import csv
import itertools
import os
import re
from pathlib import Path

import numpy as np

from learner.storage.delimited import DELIMITERS, MAX_QUOTED_CELL_LENGTH, MAX_TITLE_ROWS
from trm.errors import InputError
from trm.file_format import read_file_bytes, read_text

SENSOR_NAMES_FILE = "ema-sensors.txt"
_SENSOR_NAME_LINE = re.compile(r'[\s"]*(\d{1,4})[\s",;:=.)]+([^\W\d][\w -]*)[\s",;]*')

CARSTENS_SUFFIX = ".pos"
CARSTENS_MAGIC = b"AG50xDATA_V"
CARSTENS_VALUE_COUNT = 7  # float32 values per sensor: x, y, z, phi, theta, rms and extra
CARSTENS_INSPECTED_BYTES = 4096
# The AG500's files have no header.
AG500_SENSOR_COUNT = 12
AG500_FRAME_RATE_HZ = 200
_CARSTENS_HEADER = re.compile(
    rb"AG50xDATA_V\d+\s+(\d+)\s+NumberOfChannels=(\d+)\s+SamplingFrequencyHz=(\d+\.?\d*)"
)

# Each sensor has these columns, whose names may have a suffix such as `_1`.
_NDI_COLUMN = re.compile(r"\s*(state|q0|t[xyz])(?![a-z])", re.IGNORECASE)
NDI_VALID_STATES = ("ok", "55")  # older versions of WaveFront write a status code
NDI_MAX_POSITION_MM = 1e6  # a missing value may be stored as about -3.7e28


def read_sensor_names(path: Path, sensor_count: int) -> dict[int, str]:
    """Return the names of the sensors in `path` by their index, which counts from 0.

    SENSOR_NAMES_FILE lies beside `path` or one directory above. Each line is a number and a name.
    """
    names_path = find_sensor_names_file(path)
    if names_path is None:
        raise InputError(
            f"{path}: its {sensor_count} sensors have no names. Write {SENSOR_NAMES_FILE} in its "
            'directory, with a number (from 1) and a name on each line, such as "4 tt". Name ul, '
            "ll, jaw, tt, tb and td"
        )
    names: dict[int, str] = {}
    for line_number, line in enumerate(read_text(names_path).splitlines(), 1):
        content = line.partition("#")[0]
        location = f"{names_path}, line {line_number}"
        if not (match := _SENSOR_NAME_LINE.fullmatch(content)):
            if re.match(r"\W*\d", content):  # other lines are blank, titles or column names
                quoted = content[:MAX_QUOTED_CELL_LENGTH]
                raise InputError(f'{location}: expected a line such as "4 tt", not {quoted!r}')
            continue
        number, name = int(match[1]), match[2].strip().lower()
        if not 1 <= number <= sensor_count:
            raise InputError(f"{location}: {path} has sensors 1 to {sensor_count}, not {number}")
        if names.setdefault(number - 1, name) != name:
            raise InputError(f"{location}: sensor {number} is both {names[number - 1]} and {name}")
    if not names:
        raise InputError(f'{names_path}: no line has a number and a name, such as "4 tt"')
    return names


def find_sensor_names_file(path: Path) -> Path | None:
    """Return the SENSOR_NAMES_FILE that applies to the EMA file `path`, if there is one."""
    directories = Path(os.path.abspath(path)).parents[:2]
    candidates = (directory / SENSOR_NAMES_FILE for directory in directories)
    return next(filter(os.path.isfile, candidates), None)


def is_carstens_file(path: Path) -> bool:
    """Return whether a `.pos` file is binary, unlike a text file of part-of-speech tags."""
    with path.open("rb") as file:
        start = file.read(CARSTENS_INSPECTED_BYTES)
    return start.startswith(CARSTENS_MAGIC) or b"\0" in start


def read_carstens(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a `.pos` file. Raises ValueError."""
    content = read_file_bytes(path)
    header_bytes, sensor_count, frame_rate = 0, AG500_SENSOR_COUNT, float(AG500_FRAME_RATE_HZ)
    if content.startswith(CARSTENS_MAGIC):
        if not (match := _CARSTENS_HEADER.match(content)):
            raise ValueError("its header lacks its size, NumberOfChannels or SamplingFrequencyHz")
        header_bytes, sensor_count, frame_rate = int(match[1]), int(match[2]), float(match[3])
        if not sensor_count or not frame_rate:
            raise ValueError(f"its header declares {sensor_count} channels at {frame_rate:g} Hz")
    body = content[header_bytes:]
    frame_bytes = sensor_count * CARSTENS_VALUE_COUNT * np.dtype("<f4").itemsize
    if len(body) % frame_bytes:
        raise ValueError(
            f"its {len(body)} bytes of data are not whole frames of {sensor_count} sensors "
            f"({frame_bytes} bytes each)"
        )
    values = np.frombuffer(body, "<f4").reshape(-1, sensor_count, CARSTENS_VALUE_COUNT)
    return np.arange(len(values)) / frame_rate, values[..., :3].astype(float)


def is_ndi_file(path: Path) -> bool:
    """Return whether a table's header has the quaternion and translation columns of a sensor."""
    return _find_ndi_header(read_text(path).splitlines()) is not None


def read_ndi(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read a WaveFront table, whose first column is the time in seconds. Raises ValueError."""
    lines = read_text(path).splitlines()
    if (header := _find_ndi_header(lines)) is None:
        raise ValueError("its header lacks the columns Q0, Tx, Ty and Tz")
    header_line_number, delimiter, kinds = header
    position_columns = [index for index, kind in enumerate(kinds) if kind in ("tx", "ty", "tz")]
    sensor_count = kinds.count("tx")
    if [kinds[index] for index in position_columns] != ["tx", "ty", "tz"] * sensor_count:
        raise ValueError(f"its {len(position_columns)} position columns do not repeat Tx, Ty, Tz")
    state_columns = [index for index, kind in enumerate(kinds) if kind == "state"]

    rows, validity = [], []
    for line_number, line in enumerate(lines[header_line_number:], header_line_number + 1):
        cells = _split_cells(line.replace("\N{MINUS SIGN}", "-"), delimiter)
        if not any(cells):
            continue
        cells += [""] * (len(kinds) - len(cells))
        numbers = [cells[index].replace(",", ".") or "nan" for index in (0, *position_columns)]
        try:
            rows.append(np.array(numbers, float))
        except ValueError as error:
            raise ValueError(f"row {line_number}: {error}") from None
        validity.append([cells[index].lower() in NDI_VALID_STATES for index in state_columns])
    values = np.reshape(rows, (len(rows), 1 + 3 * sensor_count))
    positions = values[:, 1:].reshape(len(rows), sensor_count, 3)
    positions[abs(positions) > NDI_MAX_POSITION_MM] = np.nan
    if rows and len(state_columns) == sensor_count:
        positions[~np.array(validity)] = np.nan
    order = np.argsort(values[:, 0], kind="stable")
    return values[order, 0], positions[order]


def _split_cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter))
    return [cell.strip() for cell in cells]


def _find_ndi_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """Return the header's line number and delimiter, and each column's kind, such as "tx" or ""."""
    for (line_number, line), delimiter in itertools.product(
        enumerate(lines[:MAX_TITLE_ROWS], 1), DELIMITERS.strip(" ")
    ):
        matches = map(_NDI_COLUMN.match, _split_cells(line, delimiter))
        kinds = [match[1].lower() if match else "" for match in matches]
        if {"q0", "tx", "ty", "tz"} <= set(kinds):
            return line_number, delimiter, kinds
    return None
