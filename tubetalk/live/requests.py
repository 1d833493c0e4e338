"""Parsing the parameters and bodies of the live page's requests. Bad ones raise InputError."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from trm.errors import InputError
from tubetalk.feedback.records import PhoneFeedback
from tubetalk.live.drags import Drag
from tubetalk.live.takes import LessonRequest

SAMPLE_DTYPE = np.dtype("<f4")
# A page captures at the rate of the output device, which Chromium accepts up to 768 kHz.
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8000, 768_000
MAX_TEXT_LENGTH = 1500  # characters: more than a minute of speech
MAX_DRAG_COUNT = 200

Query = Mapping[str, str]


def parse_integer(query: Query, name: str, low: int, high: int) -> int:
    text = query.get(name, "")
    with contextlib.suppress(ValueError):
        if low <= (value := int(text)) <= high:
            return value
    raise InputError(f"{name} must be an integer from {low} to {high}, not {text!r}")


def parse_sample_rate(query: Query) -> int:
    return parse_integer(query, "sample_rate", MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)


def parse_lesson(query: Query, lesson_count: int) -> LessonRequest:
    text = query.get("text", "")
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"text is limited to {MAX_TEXT_LENGTH} characters, not {len(text)}")
    return LessonRequest(parse_integer(query, "lesson", 0, lesson_count - 1), text.strip())


def decode_samples(content: bytes) -> np.ndarray:
    if len(content) % SAMPLE_DTYPE.itemsize:
        raise InputError(f"{len(content)} bytes are not a whole number of float32 samples")
    return np.frombuffer(content, SAMPLE_DTYPE)


def decode_edits(content: bytes) -> tuple[list[Drag], tuple[float, float] | None]:
    """Return the drags of `{"edits": [...], "preview": [start, end]}`, and the optional span."""
    with report_malformed_body("an object with edits and an optional preview"):
        body = json.loads(content)
        if len(body["edits"]) > MAX_DRAG_COUNT:
            raise InputError(f"edits is limited to {MAX_DRAG_COUNT}, not {len(body['edits'])}")
        drags = [Drag(**fields) for fields in body["edits"]]
        if "preview" not in body:
            return drags, None
        start, end = body["preview"]
        if not -math.inf < start <= end < math.inf:
            raise InputError(f"preview must be a span of seconds, not {start} to {end}")
        return drags, (start, end)


def decode_phones(content: bytes) -> list[PhoneFeedback]:
    return [PhoneFeedback(**fields) for fields in json.loads(content)]


@contextlib.contextmanager
def report_malformed_body(expected_form: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the body must be {expected_form}, in JSON: {error}") from None
