"""The transcript, words and phones that `tubetalk show` displays. All are optional."""

import contextlib
import logging
from pathlib import Path

import numpy as np

from learner.alignment.forced_alignment import align_recording
from learner.audio.mel import SAMPLE_RATE
from learner.alignment.layouts import find_transcript
from learner.labels.formats import find_phones, find_words
from learner.labels.intervals import Interval
from trm.errors import InputError
from tubetalk.model import Model
from tubetalk.phones.recognition import is_recognized_tier, recognize_phones

logger = logging.getLogger(__name__)

RECOGNIZED_TITLE = "phone (guess)"


def find_optional_transcript(path: Path) -> str:
    """Return the transcript of the recording at `path`, or "" if it has no readable one."""
    try:
        return find_transcript(path) or ""
    except InputError as error:
        logger.warning("the transcript is not shown: %s", error)
        return ""


def find_tiers(model: Model, path: Path, samples: np.ndarray) -> dict[str, list[Interval]]:
    """Return tiers by title: from label files, else from the transcript, else recognized.

    Labels are optional in a view, so those that cannot be read or aligned only cause a warning.
    """
    words = phones = None
    try:
        phones = find_phones(path, len(samples) / SAMPLE_RATE)
        words = find_words(path)
        if not (words and phones) and (alignment := align_recording(path, samples)):
            words, phones = words or alignment.words, phones or alignment.phones
    except InputError as error:
        logger.warning("some labels are not shown: %s", error)
    phone_title = RECOGNIZED_TITLE if phones and is_recognized_tier(path, phones) else "phone"
    tiers = {"word": words, phone_title: phones}
    if not phones:
        with contextlib.suppress(InputError):  # the model has no phone outputs
            tiers[RECOGNIZED_TITLE] = recognize_phones(model, samples)
    return {
        title: [interval for interval in intervals if title == "word" or interval.phone != "pau"]
        for title, intervals in tiers.items()
        if intervals
    }
