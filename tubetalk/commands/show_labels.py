"""The transcript, the tiers and the feedback that `tubetalk show` displays for a recording."""

import contextlib
import itertools
import logging
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from learner.alignment.layouts import read_transcript
from learner.alignment.speakers import find_speaker_channels
from learner.alignment.user_dictionary import UserDictionary, select_dictionary
from learner.alignment.utterances import Utterance
from learner.audio.mel import FRAME_RATE
from learner.labels.alphabets import Alphabet
from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.phone_features import PAUSE
from tubetalk.feedback.comparison import compare_attempt
from tubetalk.feedback.exercise import prepare_exercise
from tubetalk.model import Model
from tubetalk.phones.labels import resolve_labels
from tubetalk.result import Result
from tubetalk.view.scene import Feedback

logger = logging.getLogger(__name__)

RECOGNIZED_TITLE = "phone (guess)"

# Intervals by the title of their tier.
Tiers = dict[str, list[Interval]]


def read_utterances(path: Path) -> Sequence[Utterance]:
    """Return the transcript of the recording at `path`, which is empty if none is readable."""
    try:
        transcript = read_transcript(path)
    except InputError as error:
        logger.warning("the transcript is not shown: %s", error)
        return ()
    return transcript.utterances if transcript else ()


def format_transcript(utterances: Iterable[Utterance]) -> str:
    """Return the text in order of onset. With several speakers, each turn starts with a name."""
    turns = [turn for each in sorted(utterances, key=lambda x: x.start) for turn in each.turns]
    has_several_speakers = len({turn.speaker for turn in turns}) > 1
    parts = []
    for speaker, group in itertools.groupby(turns, lambda turn: turn.speaker):
        if speaker and has_several_speakers:
            parts.append(f"{speaker}:")
        parts += [turn.text for turn in group]
    return " ".join(parts)


def find_tiers(
    model: Model,
    path: Path,
    samples: np.ndarray,
    utterances: Iterable[Utterance],
    alphabet: Alphabet | None,
    dictionary: UserDictionary | None,
) -> Tiers:
    """Return the timed utterances, the words and the phones without pauses. Any may be empty."""

    def recognize_if_supported(blocks: Iterable[np.ndarray]) -> list[Interval]:
        with contextlib.suppress(InputError):  # the model has no trained phone outputs
            return model.phone_recognizer.recognize_blocks(blocks)
        return []

    with contextlib.suppress(InputError):  # `resolve_labels` warns of an unreadable transcript
        dictionary = select_dictionary(path, dictionary)
    labels = resolve_labels(
        path,
        samples,
        recognize_if_supported,
        alphabet=alphabet,
        dictionary=dictionary,
        load_recognizer=(lambda: model.phone_recognizer) if dictionary else None,
        keep_overlaps=True,  # each speaker has separate rows
        best_effort=True,
    )
    phone_title = RECOGNIZED_TITLE if labels.source == "recognized" else "phone"
    return {
        "utterance": [
            Interval(each.start, each.end, format_transcript([each]), speaker=each.turns[0].speaker)
            for each in utterances
            if math.isfinite(each.end)
        ],
        "word": labels.words,
        phone_title: [interval for interval in labels.phones if interval.phone != PAUSE],
    }


def find_feedback(
    model: Model,
    reference: Result,
    learner: Result,
    text: str | None,
    alphabet: Alphabet | None,
    dictionary: UserDictionary | None,
) -> Feedback:
    """Return what `compare` says of `learner`. An InputError is only a warning without `text`."""
    try:
        exercise = prepare_exercise(
            model, [reference], text=text, alphabet=alphabet, dictionary=dictionary
        )
        comparison = compare_attempt(exercise, learner)
    except InputError as error:
        if text is not None:
            raise
        logger.warning("no phones are flagged: %s", error)
        return Feedback("No advice: the words of the first recording could not be read.")
    return Feedback(
        f"{learner.name}: {comparison.message}",
        frame_positions=(
            comparison.learner_times * FRAME_RATE if comparison.status == "ok" else None
        ),
        flagged=[Interval(each.start, each.end, each.ipa, "ipa") for each in comparison.flagged],
        advice=[
            f"/{each.ipa}/{each.word and f' in “{each.word}”'}: {each.diagnosis}; {each.advice}"
            for each in comparison.flagged
        ],
    )


def select_channel_speakers(tiers: Tiers, path: Path, channel: int) -> Tiers:
    """Return `tiers` without the speakers whose microphone is another channel than `channel`."""
    channels = find_speaker_channels(path, itertools.chain.from_iterable(tiers.values()))
    for speaker, speaker_channel in channels.items():
        if speaker_channel != channel:
            message = "%s: the labels of %s are not shown, because that speaker is on `channel` %d"
            logger.warning(message, path, speaker, speaker_channel)
    return {
        title: [each for each in intervals if channels.get(each.speaker, channel) == channel]
        for title, intervals in tiers.items()
    }
