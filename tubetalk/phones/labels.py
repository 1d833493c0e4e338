"""The phones and words of a recording: from label files, else its transcript, else recognized."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from learner.alignment.forced_alignment import (
    Alignment,
    AlignmentError,
    align_blocks,
    align_recording,
)
from learner.alignment.layouts import find_transcript
from learner.audio.mel import SAMPLE_RATE
from learner.labels.formats import RECOGNIZED_TIER, find_phones, find_tier, find_words
from learner.labels.intervals import Interval
from trm.errors import InputError

logger = logging.getLogger(__name__)

LabelSource = Literal["file", "aligned", "recognized"]


class Labels(NamedTuple):
    """A recording's intervals.

    Attributes:
        words: empty if they are unknown.
        source: of `phones`. Recognized phones that were saved to a file are still "recognized".
        guessed_words: the predicted phones of each aligned word that is not in the dictionary.
        is_stored: whether `phones` were read from a label file.
    """

    phones: list[Interval]
    words: list[Interval]
    source: LabelSource
    guessed_words: Mapping[str, str] = {}
    is_stored: bool = False


def resolve_labels(
    path: Path | None,
    audio: np.ndarray | Iterable[np.ndarray],
    recognize: Callable[[Iterable[np.ndarray]], list[Interval]],
    *,
    tier: str | None = None,
    use_files: bool = True,
    use_transcript: bool = True,
    best_effort: bool = False,
) -> Labels:
    """Return the labels of the recording at `path`, from the first source that has its phones.

    Args:
        path: None if the audio has no file, and so neither labels nor a transcript.
        audio: (samples,) at 16 kHz, or consecutive blocks, of which only a window is held.
        recognize: `PhoneRecognizer.recognize_blocks`, called only if there is no other source.
        tier: the TextGrid tier to read in place of the phones.
        use_files, use_transcript: False skips that source.
        best_effort: also take the words from the first source that has them, and log an
            InputError of a label file or the transcript as a warning. `audio` must be an array.
    """
    duration_seconds = len(audio) / SAMPLE_RATE if isinstance(audio, np.ndarray) else None
    phones: list[Interval] | None = None
    words: list[Interval] = []
    try:
        if path and use_files:
            if tier:
                phones = find_tier(path, tier, duration_seconds)
            else:
                phones = find_phones(path, duration_seconds)
            if phones is not None or best_effort:
                words = find_words(path) or []
        needs_alignment = phones is None or (best_effort and not words)
        if path and use_transcript and needs_alignment and (alignment := _align(path, audio)):
            words = words or alignment.words
            if phones is None:
                return Labels(alignment.phones, words, "aligned", alignment.guessed_words)
    except InputError as error:
        if not best_effort:
            raise
        logger.warning("some labels are not shown: %s", error)
    if path and phones is not None:
        source: LabelSource = "recognized" if is_recognized_tier(path, phones) else "file"
        return Labels(phones, words, source, is_stored=True)
    blocks = [audio] if isinstance(audio, np.ndarray) else audio
    return Labels(recognize(blocks), words, "recognized")


def is_recognized_tier(recording: Path, intervals: Sequence[Interval]) -> bool:
    """Return whether `intervals` are the recognized phones that were saved beside `recording`."""
    try:
        return find_tier(recording, RECOGNIZED_TIER) == intervals
    except InputError:  # there is no such tier
        return False


def _align(path: Path, audio: np.ndarray | Iterable[np.ndarray]) -> Alignment | None:
    """Align the recording's transcript, if it has one. Only an array's alignment is cached."""
    if isinstance(audio, np.ndarray):
        return align_recording(path, audio)
    transcript = find_transcript(path)
    try:
        return align_blocks(audio, transcript) if transcript else None
    except AlignmentError as error:
        raise AlignmentError(f"{path}: {error}") from None
