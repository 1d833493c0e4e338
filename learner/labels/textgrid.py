"""Reading and writing Praat TextGrids.

Praat has four formats: long text, short text, chronological text and binary. All hold a sequence
of numbers and strings, so each is reduced to those tokens before it is parsed.
"""

import io
import math
import re
import struct
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from learner.labels.intervals import Interval, assign_alphabet, fill_gaps
from learner.labels.tiers import MAUS_PHONE_TIER, split_tier_name
from trm.errors import InputError
from trm.file_format import decode_text, read_file_bytes

BINARY_MAGIC = b"ooBinaryFile\x08TextGrid"
CHRONOLOGICAL_HEADER = "Praat chronological TextGrid text file"
INTERVAL_TIER_CLASS = "IntervalTier"
POINT_TIER_CLASS = "TextTier"
UTF16_STRING_MARKER = 0xFFFF

_TEXT_TOKEN = re.compile(
    r"""
    "(?P<string>[^"]*(?:""[^"]*)*)"
    | !.*  # a comment
    | (?<![^\s=]) (?P<number>[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?) (?![^\s!])
    """,
    re.VERBOSE,
)

Token = float | str


@dataclass(frozen=True)
class TextGrid:
    """The time domain in seconds, and the interval tiers by name. Point tiers are omitted."""

    start: float
    end: float
    tiers: dict[str, list[Interval]]


@dataclass
class _Tier:
    name: str
    has_intervals: bool
    rows: list[tuple[float, float, str]] = field(default_factory=list)


class _TokenReader:
    """Raises ValueError when the next token is missing or has the wrong type."""

    def __init__(self, tokens: Iterator[Token]) -> None:
        self.tokens = deque(tokens)

    def has_number(self) -> bool:
        return bool(self.tokens) and isinstance(self.tokens[0], float)

    def read_number(self) -> float:
        token = self._read_token()
        if isinstance(token, str) or not math.isfinite(token):
            raise ValueError(f"expected a number, found {token!r:.40}")
        return token

    def read_string(self) -> str:
        token = self._read_token()
        if not isinstance(token, str):
            raise ValueError(f"expected text in double quotes, found {token:g}")
        return token

    def read_tier_header(self) -> _Tier:
        tier_class, name = self.read_string(), self.read_string()
        if tier_class not in (INTERVAL_TIER_CLASS, POINT_TIER_CLASS):
            raise ValueError(f"expected a tier's class, found {tier_class!r:.40}")
        self.read_number()  # the tier's time domain repeats the grid's
        self.read_number()
        return _Tier(name, tier_class == INTERVAL_TIER_CLASS)

    def read_row(self, tier: _Tier) -> None:
        start = self.read_number()
        end = self.read_number() if tier.has_intervals else start
        tier.rows.append((start, end, self.read_string().strip()))
        if end < start:
            raise ValueError(
                f"interval {len(tier.rows)} of the tier {tier.name} starts at {start:g} s "
                f"and ends earlier, at {end:g} s"
            )

    def _read_token(self) -> Token:
        if not self.tokens:
            raise ValueError("it is truncated before the end of its last tier")
        return self.tokens.popleft()


def read_textgrid(path: Path) -> TextGrid:
    """Read a TextGrid in any of Praat's formats. Raises an InputError that names `path`."""
    content = read_file_bytes(path)
    if content.startswith(BINARY_MAGIC):
        tokens = _tokenize_binary(content)
    else:
        tokens = _tokenize_text(decode_text(content, path))
    try:
        return _parse_textgrid(_TokenReader(tokens))
    except struct.error:
        raise InputError(
            f"{path}: is not a valid TextGrid: truncated at {len(content)} bytes"
        ) from None
    except ValueError as error:
        raise InputError(f"{path}: is not a valid TextGrid: {error}") from None


def _tokenize_text(text: str) -> Iterator[Token]:
    for match in _TEXT_TOKEN.finditer(text):
        if match["string"] is not None:
            yield match["string"].replace('""', '"')
        elif match["number"] is not None:
            yield float(match["number"].replace(",", "."))


def _tokenize_binary(content: bytes) -> Iterator[Token]:
    """Yield the tokens of the equivalent text file."""
    stream = io.BytesIO(content[len(BINARY_MAGIC) :])

    def unpack(layout: str) -> tuple:
        return struct.unpack(f">{layout}", stream.read(struct.calcsize(f">{layout}")))

    def read_string(length_layout: str = "H") -> str:
        (length,) = unpack(length_layout)
        if length != UTF16_STRING_MARKER:
            return unpack(f"{length}s")[0].decode("latin-1")
        encoded = b""
        for _ in range(*unpack("H")):  # the length counts a surrogate pair as one character
            encoded += unpack("2s")[0]
            if 0xD8 <= encoded[-2] <= 0xDB:
                encoded += unpack("2s")[0]
        return encoded.decode("utf-16-be")

    start, end, _has_tiers, tier_count = unpack("dd?I")
    yield from ("ooTextFile", "TextGrid", start, end, float(tier_count))
    for _ in range(tier_count):
        tier_class, name = read_string("B"), read_string()
        start, end, row_count = unpack("ddI")
        yield from (tier_class, name, start, end, float(row_count))
        for _ in range(row_count):
            yield from unpack("dd" if tier_class == INTERVAL_TIER_CLASS else "d")
            yield read_string()


def _parse_textgrid(reader: _TokenReader) -> TextGrid:
    is_chronological = reader.read_string() == CHRONOLOGICAL_HEADER
    if not is_chronological and not (object_class := reader.read_string()).startswith("TextGrid"):
        raise ValueError(f"its object class is {object_class!r:.40}")
    start, end, tier_count = reader.read_number(), reader.read_number(), int(reader.read_number())
    parse_tiers = _parse_chronological_tiers if is_chronological else _parse_sequential_tiers
    tiers: dict[str, list[Interval]] = {}
    for tier in parse_tiers(reader, tier_count):
        if tier.has_intervals:
            name = f"{tier.name} {len(tiers) + 1}" if tier.name in tiers else tier.name
            speaker, _ = split_tier_name(tier.name)
            intervals = assign_alphabet(tier.rows, prefer_sampa=tier.name == MAUS_PHONE_TIER)
            tiers[name] = [interval._replace(speaker=speaker) for interval in intervals]
    return TextGrid(start, end, tiers)


def _parse_sequential_tiers(reader: _TokenReader, tier_count: int) -> list[_Tier]:
    """Read all tiers and rows, even past the declared counts, which editors leave stale."""
    tiers: list[_Tier] = []
    while reader.tokens or len(tiers) < tier_count:
        tier = reader.read_tier_header()
        row_count = int(reader.read_number())
        while reader.has_number():
            reader.read_row(tier)
        if len(tier.rows) < row_count:
            raise ValueError(
                f"the tier {tier.name} declares {row_count} intervals and holds {len(tier.rows)}"
            )
        tiers.append(tier)
    return tiers


def _parse_chronological_tiers(reader: _TokenReader, tier_count: int) -> list[_Tier]:
    tiers = [reader.read_tier_header() for _ in range(tier_count)]
    while reader.tokens:
        tier_number = int(reader.read_number())
        if not 1 <= tier_number <= len(tiers):
            raise ValueError(
                f"an interval has tier number {tier_number}, outside 1 to {len(tiers)}"
            )
        reader.read_row(tiers[tier_number - 1])
    return tiers


def encode_textgrid(tiers: Mapping[str, Sequence[Interval]], duration_seconds: float) -> bytes:
    """Return a TextGrid in the long text format. Gaps in a tier become empty intervals."""

    def quote(text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    def format_span(start: float, end: float, indent: str) -> list[str]:
        return [f"{indent}xmin = {start:.12g}", f"{indent}xmax = {end:.12g}"]

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += format_span(0, duration_seconds, indent="")
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, labeled_intervals) in enumerate(tiers.items(), 1):
        intervals = fill_gaps(labeled_intervals, duration_seconds)
        lines.append(f"    item [{tier_number}]:")
        lines.append(f"        class = {quote(INTERVAL_TIER_CLASS)}")
        lines.append(f"        name = {quote(name)}")
        lines += format_span(0, duration_seconds, indent=8 * " ")
        lines.append(f"        intervals: size = {len(intervals)}")
        for number, interval in enumerate(intervals, 1):
            lines.append(f"        intervals [{number}]:")
            lines += format_span(interval.start, interval.end, indent=12 * " ")
            lines.append(f"            text = {quote(interval.label)}")
    return ("\n".join(lines) + "\n").encode()
