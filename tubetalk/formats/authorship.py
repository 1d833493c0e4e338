"""Whether tubetalk wrote a file, and whether it has changed since.

A digest decides where there is one: in the manifest, or in a TextGrid. Release 0.2.0 stored none
for token tables, videos and `Result.save`, and a shell stores none for `invert -`. Such a file
counts as unchanged if it has exactly tubetalk's encoding, which other programs do not keep.
"""

import codecs
import contextlib
import re
from pathlib import Path
from typing import Literal

import trm
from learner.labels.provenance import read_provenance
from learner.storage.generated_files import hash_file
from trm.errors import InputError
from trm.file_format import encode_trm, read_file_bytes
from tubetalk.formats.manifest import find_recorded_digests
from tubetalk.formats.tables import TIME_COLUMN, encode_csv, read_numbers

Authorship = Literal["unchanged", "edited", "unknown"]

TOKEN_HEADER_0_2_0 = (
    "speaker,clip,token,word,phone,previous_phone,next_phone,label,ipa,manner,previous_manner,"
    "next_manner,start_s,end_s,duration_s,stress,label_source,fit"
)
MAX_HEADER_BYTES = 2**20
VIDEO_FRAME_RATE_0_2_0 = 40
VIDEO_SAMPLE_RATE_0_2_0 = 16000

_INTERVAL_COUNT = re.compile(rb"intervals: size = \d+")
_TIER_END = re.compile(
    rb'xmax = \S+\n +(text = ".+"\n)(?: +intervals .+\n.+\n.+\n +text = ""\n)?(?= +item |\Z)'
)
# A track with its unit or z, and in a wide token table its point, or a track without a unit.
_TRACK_COLUMN = (
    r"(?:\w+_(?:s|cm2?|mm|Hz|dB|semitones|percent|celsius|z)|jaw|voiced|speech|fit|clip_fit|stretch"
    r"|frication_position|channels|balance|source|noise_modulation)(?:_\d+)?"
)
_GESTURE_COLUMN = r"articulator|cluster_size|(?:onset|target|release|offset)_s|(?:clos|open)ing_\w+"
_TRAJECTORY_HEADER = re.compile(rf"{TIME_COLUMN},lip_opening_cm(?:,{_TRACK_COLUMN})+")
_TOKEN_HEADER = re.compile(
    rf"{TOKEN_HEADER_0_2_0}(?:,(?:{_GESTURE_COLUMN}|position_percent|{_TRACK_COLUMN}))*"
)


def find_authorship(path: Path) -> Authorship:
    """Return "unchanged" or "edited" for an existing file that tubetalk wrote, else "unknown"."""
    if not path.is_file():  # reading a pipe would block
        return "unknown"
    if digests := find_recorded_digests(path):
        return "unchanged" if hash_file(path) in digests else "edited"
    if has_own_encoding := _ENCODING_TESTS.get(path.suffix.lower()):
        with contextlib.suppress(InputError, OSError):
            return "unchanged" if has_own_encoding(path) else "unknown"
    return "unknown"


def is_unmarked_copy(path: Path, content: bytes) -> bool:
    """Return whether the TextGrid at `path` holds nothing but the new `content`, without a mark.

    Release 0.2.0 marked no TextGrid, so only aligning again can show that one is unedited. That
    release extended the last phone and word to the end of the recording, so each tier is compared
    without the end of its last label and the pause after it.
    """

    def normalize(text: bytes) -> bytes:
        return _INTERVAL_COUNT.sub(b"", _TIER_END.sub(rb"\1", text.replace(b"\r\n", b"\n")))

    return normalize(read_file_bytes(path)) == normalize(content)


def _has_own_csv_encoding(path: Path) -> bool:
    with path.open("rb") as file:
        first_line = file.readline(MAX_HEADER_BYTES)
    header = first_line.decode("utf-8-sig", "replace").strip()
    if _TOKEN_HEADER.fullmatch(header):
        return first_line.startswith(codecs.BOM_UTF8) and first_line.endswith(b"\r\n")
    if not _TRAJECTORY_HEADER.fullmatch(header):
        return False
    names = header.split(",")
    values, _ = read_numbers(path, names)
    return encode_csv(dict(zip(names, values.T))) == read_file_bytes(path)


def _has_own_parquet_encoding(path: Path) -> bool:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
    except (OSError, UnicodeDecodeError, pyarrow.ArrowException):
        return False
    with file:
        header = ",".join(file.schema_arrow.names)
        return (
            file.metadata.created_by.startswith("parquet-cpp-arrow")
            and not file.schema_arrow.metadata  # pandas and R add theirs
            and bool(_TOKEN_HEADER.fullmatch(header) or _TRAJECTORY_HEADER.fullmatch(header))
        )


def _has_own_video_encoding(path: Path) -> bool:
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", "mp4") as container:
            frame_rates = [stream.average_rate for stream in container.streams.video]
            audio_formats = [(stream.rate, stream.channels) for stream in container.streams.audio]
    except (OSError, av.FFmpegError):
        return False
    has_own_audio = audio_formats == [(VIDEO_SAMPLE_RATE_0_2_0, 1)]
    return has_own_audio and frame_rates == [VIDEO_FRAME_RATE_0_2_0]


_ENCODING_TESTS = {
    ".csv": _has_own_csv_encoding,
    ".parquet": _has_own_parquet_encoding,
    ".trm": lambda path: encode_trm(trm.read(path)) == read_file_bytes(path),
    ".mp4": _has_own_video_encoding,
    ".textgrid": lambda path: read_provenance(path) is not None,
}
