"""The mark that tells a TextGrid as tubetalk wrote it from one that a user made or changed.

The mark is a comment, which Praat ignores and does not save. It stands on the line `item []:`,
which line-based parsers skip. Its last field is the digest of all the rest of the file.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import NamedTuple

from trm.errors import InputError
from trm.file_format import read_file_bytes

DIGEST_LENGTH = 16  # hexadecimal digits
MARKED_LINE = b"item []:"
MAX_HEADER_BYTES = 512

_MARK = re.compile(
    rb"^item \[\]: ! tubetalk audio:(\w*) transcript:(\w*) dictionary:(\w*) settings:(\w*)"
    rb"( content:(\w+))",
    re.MULTILINE,
)


class Provenance(NamedTuple):
    """The digests of what a TextGrid was made from. That of an absent input is empty."""

    audio: str
    transcript: str
    dictionary: str
    settings: str


def compute_digest(value: object) -> str:
    """Return the digest of a JSON-serializable `value`."""
    return _hash_bytes(json.dumps(value).encode())


def compute_file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def add_provenance(content: bytes, provenance: Provenance) -> bytes:
    """Return the output of `encode_textgrid` with the mark."""
    header, _, body = content.partition(MARKED_LINE)
    fields = " ".join(f"{name}:{digest}" for name, digest in provenance._asdict().items())
    header += MARKED_LINE + f" ! tubetalk {fields}".encode()
    return header + f" content:{_hash_bytes(header + body)}".encode() + body


def read_provenance(path: Path) -> Provenance | None:
    """Return the mark of the file at `path`, or None unless tubetalk wrote it and it is unchanged.

    Converting its line endings, as version control does, is not a change.
    """
    if not path.is_file():
        return None
    content = read_file_bytes(path)
    if (mark := _MARK.search(content, 0, MAX_HEADER_BYTES)) is None:
        return None
    marked_content = content[: mark.start(5)] + content[mark.end(5) :]
    if _hash_bytes(marked_content.replace(b"\r\n", b"\n")) != mark[6].decode():
        return None
    return Provenance(*(digest.decode() for digest in mark.groups()[:4]))


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
