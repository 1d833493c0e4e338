"""The phones and words of a recording: from label files, else its transcript, else recognized."""

import functools
import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from learner.alignment.forced_alignment import align_recording
from learner.alignment.generated_textgrids import has_stale_textgrid
from learner.alignment.user_dictionary import UserDictionary, select_dictionary
from learner.audio.mel import SAMPLE_RATE
from learner.labels.alphabets import Alphabet
from learner.labels.formats import RECOGNIZED_TIER, find_phones, find_tier, find_words
from learner.labels.intervals import Interval
from trm.errors import InputError

if TYPE_CHECKING:
    from tubetalk.phones.recognition import PhoneRecognizer

logger = logging.getLogger(__name__)

LabelSource = Literal["file", "aligned", "recognized"]


class Labels(NamedTuple):
    """A recording's intervals.

    Attributes:
        words: empty if they are unknown.
        source: of `phones`. Recognized phones that were saved to a file are still "recognized".
        guessed_words: the predicted phones of each aligned word that is not in the dictionary.
        is_stored: whether `phones` were read from a label file.
        failures: the error message of each utterance that could not be aligned.
    """

    phones: list[Interval]
    words: list[Interval]
    source: LabelSource
    guessed_words: Mapping[str, str] = {}
    is_stored: bool = False
    failures: Sequence[str] = ()


def resolve_labels(
    path: Path | None,
    audio: np.ndarray | Iterable[np.ndarray],
    recognize: Callable[[Iterable[np.ndarray]], list[Interval]],
    *,
    tier: str | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
    load_recognizer: "Callable[[], PhoneRecognizer] | None" = None,
    speakers: Collection[str] | None = None,
    keep_overlaps: bool = False,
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
        alphabet: that of the user's label files. None detects it.
        dictionary: the user's pronunciations, for aligning the transcript.
        load_recognizer: enables other languages than English, which `dictionary` or the
            recording's corpus selects. Their phones are IPA.
        speakers: align only the utterances of these speakers, whose channel `audio` is.
        keep_overlaps: also return the phones during which another speaker talks.
        use_files, use_transcript: False skips that source.
        best_effort: also take the words from the first source that has them, and log an
            InputError of a label file or the transcript as a warning. `audio` must be an array.
    """
    duration_seconds = len(audio) / SAMPLE_RATE if isinstance(audio, np.ndarray) else None
    blocks = [audio] if isinstance(audio, np.ndarray) else audio
    align = None
    selected = select_dictionary(path, dictionary) if path and load_recognizer else dictionary
    if load_recognizer and selected and selected.language:
        from tubetalk.phones import ipa_labels  # imports numba, which English does not need

        align = functools.partial(ipa_labels.align_ipa_blocks, load_recognizer(), blocks, selected)
        recognize = functools.partial(ipa_labels.recognize_ipa_blocks, load_recognizer())
    stored: Labels | None = None
    words: list[Interval] = []
    try:
        if path and use_files:
            stored = read_stored_labels(
                path,
                duration_seconds,
                tier=tier,
                alphabet=alphabet,
                dictionary=dictionary,
                keep_overlaps=keep_overlaps,
            )
            if stored:
                words = stored.words
            elif best_effort:
                use_generated = not has_stale_textgrid(path, dictionary)
                words = find_words(path, use_generated=use_generated) or []
        if path and use_transcript and (stored is None or (best_effort and not words)):
            alignment = align_recording(
                path,
                audio,
                dictionary=dictionary,
                speakers=speakers,
                keep_overlaps=keep_overlaps,
                align=align,
            )
            if alignment:
                words = words or alignment.words
                if stored is None:
                    return Labels(
                        words if _get_tier_kind(tier) == "words" else alignment.phones,
                        words,
                        "aligned",
                        alignment.guessed_words,
                        failures=alignment.failures,
                    )
    except InputError as error:
        if not best_effort:
            raise
        logger.warning("some labels are not shown: %s", error)
    if stored:
        return stored._replace(words=words)
    return Labels(recognize(blocks), words, "recognized")


def read_stored_labels(
    path: Path,
    duration_seconds: float | None = None,
    *,
    tier: str | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
    keep_overlaps: bool = False,
) -> Labels | None:
    """Return the labels in the files beside a recording, or None. See `resolve_labels`.

    A TextGrid that tubetalk wrote comes after the user's files, and is ignored if its recording,
    its transcript or `dictionary` has changed since.
    """
    use_generated = not has_stale_textgrid(path, dictionary)
    kind = _get_tier_kind(tier)
    phones = None
    if tier and (use_generated or kind not in ("phones", "words")):
        phones = find_tier(path, tier, duration_seconds, alphabet=alphabet)
    elif kind == "words":
        return None
    # `find_tier` leaves out the phones that overlap another speaker's.
    if phones is None or (kind == "phones" and len({each.speaker for each in phones} - {""}) > 1):
        phones = find_phones(
            path,
            duration_seconds,
            alphabet=alphabet,
            keep_overlaps=keep_overlaps,
            use_generated=use_generated,
        )
    if phones is None:
        return None
    words = find_words(path, use_generated=use_generated) or []
    source: LabelSource = "recognized" if is_recognized_tier(path, phones) else "file"
    return Labels(phones, words, source, is_stored=True)


def is_recognized_tier(recording: Path, intervals: Sequence[Interval]) -> bool:
    """Return whether `intervals` are the recognized phones that were saved beside `recording`."""
    try:
        return find_tier(recording, RECOGNIZED_TIER) == intervals
    except InputError:  # there is no such tier
        return False


def _get_tier_kind(tier: str | None) -> str:
    return (tier or "").strip().lower()
