"""`.trm` files: 25 lines of voice parameters, then one line of 16 controls per frame."""

import itertools
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from trm.errors import InputError, ParameterError
from trm.parameters import CONTROLS, VOICE, VOICE_INDEX, Parameter
from trm.utterance import Utterance

MAX_TEXT_BYTES = 2**30
MAX_QUOTED_CHARACTERS = 40
# The values of the line that selects the audio format in older gnuspeech files.
LEGACY_FORMAT_CODES = ("0", "1", "2")
_JSON_TO_ROWS = bytes.maketrans(b",]", b" \n")
_WORD = re.compile(r"[^\W\d_]{2}")  # two letters in a row, which no finite number has

# A number, then a separator and a character with which no number starts.
_DESCRIBED_VALUE = re.compile(r"\s*([-+]?[\d.,]*\d\.?(?:[eE][-+]?\d+)?)[\s,]+[^\s\d.,+-]")


class _Line(NamedTuple):
    number: int
    content: str  # split on demand: a million lines' cells would take a gigabyte

    @property
    def cells(self) -> list[str]:
        return self.content.split()


def read_file_bytes(path: Path) -> bytes:
    """Return the content of a file of up to MAX_TEXT_BYTES, or raise an InputError."""
    try:
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(f"{path}: it has {size} bytes, and text files are limited to 1 GiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def decode_text(content: bytes, path: Path) -> str:
    """Decode `content` as Unicode if it is valid, and otherwise as Windows-1252.

    A statistical detector is no substitute: it takes short UTF-8 files of IPA for Windows-1252.
    """
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, UTF-16 or UTF-32
    except UnicodeDecodeError:
        text = content.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: this is not a text file: it contains a NUL character")
    return text.replace("\ufeff", "")  # concatenated files have byte order marks inside


def read_text(path: Path) -> str:
    """Return the content of a text file in UTF-8, UTF-16, UTF-32 or Windows-1252."""
    return decode_text(read_file_bytes(path), path)


def read(path: str | os.PathLike[str]) -> Utterance:
    """Read and validate a `.trm` file. Errors name the file, the line and the parameter."""
    path = Path(path)
    lines = _split_lines(read_text(path))
    if _has_legacy_format_line(lines):
        del lines[0]
    voice_lines, frame_lines = lines[: len(VOICE)], lines[len(VOICE) :]
    voice = [_parse_line(path, line, [parameter])[0] for line, parameter in zip(voice_lines, VOICE)]
    if not frame_lines:
        line_number = lines[-1].number + 1 if lines else 1
        missing = VOICE[len(lines)].name if len(lines) < len(VOICE) else "the first control frame"
        raise InputError(f"{path}, line {line_number}: {missing} is missing")
    rows = (_parse_line(path, line, CONTROLS) for line in frame_lines)
    controls = np.fromiter(rows, np.dtype((float, len(CONTROLS))), len(frame_lines))
    utterance = Utterance(np.array(voice), controls)
    try:
        utterance.validate()
    except ParameterError as error:
        if error.frame is None:
            line = voice_lines[VOICE_INDEX[error.name]]
        else:
            line = frame_lines[error.frame]
        raise InputError(f"{path}, line {line.number}: {error.name} {error.problem}") from None
    return utterance


def _split_lines(text: str) -> list[_Line]:
    """Return each line that has cells, without comments."""
    text = text.replace("\N{MINUS SIGN}", "-").replace('"', " ")
    contents = [line.partition("#")[0] for line in text.splitlines()]
    if ";" in text:
        contents = [_remove_description(content).replace(";", " ") for content in contents]
    nonblank_indices = (index for index, content in enumerate(contents) if content.strip())
    for index in itertools.islice(nonblank_indices, len(VOICE) + 1):  # with a legacy format line
        contents[index] = _remove_bare_description(contents[index])
    # A file has either decimal commas, or decimal points and perhaps commas between numbers.
    comma_replacement = " " if any("." in content for content in contents) else "."
    lines = []
    for number, content in enumerate(contents, 1):
        if stripped := content.replace(",", comma_replacement).strip():
            lines.append(_Line(number, stripped))
    return lines


def _remove_description(line: str) -> str:
    """Remove gnuspeech's "; description". A spreadsheet's semicolons separate numbers instead."""
    values, _, remainder = line.partition(";")
    is_description = len(values.split()) <= 1 and _WORD.search(remainder.partition(";")[0])
    return values if is_description else line


def _remove_bare_description(line: str) -> str:
    """Remove the words after a header's value, as in "17.5 length". A frame's line is kept."""
    match = _DESCRIBED_VALUE.match(line)
    number_count = sum(not _WORD.search(cell) for cell in line.split())
    return match[1] if match and number_count < len(CONTROLS) - 1 else line


def _has_legacy_format_line(lines: list[_Line]) -> bool:
    has_extra_line = len(lines) > len(VOICE) and len(lines[len(VOICE)].cells) == 1
    return has_extra_line and lines[0].cells[0] in LEGACY_FORMAT_CODES


def _parse_line(path: Path, line: _Line, parameters: Sequence[Parameter]) -> list[float]:
    cells = line.cells
    if len(cells) != len(parameters):
        names = parameters[0].name
        if len(parameters) > 1:
            names += f" to {parameters[-1].name}"
        raise InputError(
            f"{path}, line {line.number}: expected {len(parameters)} value(s) ({names}), "
            f"found {len(cells)}"
        )
    values = []
    for cell, parameter in zip(cells, parameters, strict=True):
        try:
            values.append(float(cell))
        except ValueError:
            raise InputError(
                f"{path}, line {line.number}: {parameter.name} is "
                f"{cell[:MAX_QUOTED_CHARACTERS]!r}, which is not a number"
            ) from None
    return values


def encode_trm(utterance: Utterance) -> bytes:
    """Return the content of a `.trm` file, from which `read` recovers every value exactly."""
    utterance.validate()
    # Integers among the voice parameters are written without a decimal point.
    voice_lines = _encode_rows(utterance.voice[:, None]).replace(b".0\n", b"\n")
    return voice_lines + _encode_rows(utterance.controls)


def _encode_rows(rows: np.ndarray) -> bytes:
    """Return one line per row, with each number in its shortest exact form."""
    # orjson formats floats several times faster than `repr`.
    text = orjson.dumps(np.ascontiguousarray(rows, np.float64), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].translate(_JSON_TO_ROWS, b"[").replace(b"\n ", b"\n") + b"\n"


def write(utterance: Utterance, path: str | os.PathLike[str]) -> None:
    """Validate `utterance` and write it as a `.trm` file."""
    Path(path).write_bytes(encode_trm(utterance))
