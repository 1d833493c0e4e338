"""Comparing a learner's recording with a reference, phone by phone."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from learner.alignment.user_dictionary import UserDictionary
from learner.audio.io.codec import read_recording
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.labels.alphabets import Alphabet
from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.phone_features import get_ipa_symbol
from trm.postures import VOWELS
from tubetalk.audio_input import Audio, Recording, load_recording
from tubetalk.feedback.advice import advise_on_duration, advise_on_quality
from tubetalk.feedback.analysis import analyze_result
from tubetalk.feedback.pairing import PhonePair, pair_phones
from tubetalk.feedback.scoring import score_pair
from tubetalk.model import Model
from tubetalk.phones.alignment import MAX_SECONDS, FrameAlignment, align_posteriors
from tubetalk.phones.labels import resolve_labels
from tubetalk.result import Result
from tubetalk.shipped import Thresholds, read_thresholds

Status = Literal["ok", "different_words", "poor_fit", "no_speech"]

MIN_SPEECH_FRAMES = 8
MIN_CLIP_FIT = 0.3
SCORE_DECIMALS = 3


@dataclass(frozen=True)
class PhoneFeedback:
    """One phone of the reference. Times are in seconds.

    Attributes:
        word: the word that contains the phone, or "" if the words are unknown.
        score: 0 for the same sound. Above 1, it differs by more than native speakers do.
        advice: what to change, or "" unless the phone is flagged.
    """

    phone: str
    ipa: str
    word: str
    start: float
    end: float
    learner_start: float
    learner_end: float
    score: float
    is_flagged: bool
    advice: str


@dataclass(frozen=True, eq=False)
class Comparison:
    """The feedback on one attempt. `phones` is empty unless `status` is "ok".

    Attributes:
        message: one sentence for the learner.
        learner_times: (reference frames,) the learner's time in seconds at each reference frame.
    """

    status: Status
    message: str
    phones: tuple[PhoneFeedback, ...]
    reference: Result
    learner: Result
    learner_times: np.ndarray = dataclasses.field(repr=False)

    @property
    def flagged(self) -> list[PhoneFeedback]:
        """The phones that differ by more than native speakers do, the worst first."""
        return sorted((each for each in self.phones if each.is_flagged), key=lambda x: -x.score)

    def to_dict(self) -> dict[str, Any]:
        """Return the status, the message and the phones, as JSON types."""
        phones = [dataclasses.asdict(phone) for phone in self.phones]
        return {"status": self.status, "message": self.message, "phones": phones}

    def __str__(self) -> str:
        lines = [self.message]
        for phone in self.flagged:
            word = f' in "{phone.word}"' if phone.word else ""
            location = f"/{phone.ipa}/{word} at {phone.learner_start:.2f} s"
            lines.append(f"  {location}, score {phone.score:.1f}: {phone.advice}")
        return "\n".join(lines)


def compare_recordings(
    model: Model,
    reference: Audio | Result,
    learner: Audio | Result,
    sample_rate: float | None = None,
    phones: Sequence[Interval] | None = None,
    words: Sequence[Interval] = (),
    channel: int | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
) -> Comparison:
    """Implement `tubetalk.compare`. See `resolve_labels` for `alphabet` and `dictionary`."""
    inputs = [
        _load_audio(audio, role, sample_rate, channel)
        for role, audio in (("reference", reference), ("learner", learner))
    ]
    results = [_invert_recording(model, each) for each in inputs]
    analyses = [analyze_result(model, result) for result in results]
    alignment = align_posteriors(analyses[0].posteriors, analyses[1].posteriors)
    status, message = check_recordings(results[0], results[1], alignment)
    feedback: list[PhoneFeedback] = []
    if status == "ok":
        if phones is None:
            path = Path(reference) if isinstance(reference, str | os.PathLike) else None
            assert results[0].recording is not None
            phones, words = find_reference_labels(
                model, results[0].recording, path, alphabet, dictionary
            )
        pairs = pair_phones(analyses[0], analyses[1], alignment, phones)
        feedback = [build_feedback(pair, read_thresholds(), words) for pair in pairs]
        status, message = _summarize_feedback(feedback)
    learner_times = alignment.get_learner_positions() / FRAME_RATE
    return Comparison(status, message, tuple(feedback), results[0], results[1], learner_times)


def find_reference_labels(
    model: Model,
    samples: np.ndarray,
    path: Path | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
) -> tuple[list[Interval], list[Interval]]:
    """Return the phones and words: from labels or a transcript beside `path`, or recognized."""
    recognize = model.phone_recognizer.recognize_blocks
    labels = resolve_labels(path, samples, recognize, alphabet=alphabet, dictionary=dictionary)
    if labels.source == "recognized" and not labels.is_stored:
        return merge_adjacent_vowels(labels.phones), labels.words
    return labels.phones, labels.words


def merge_adjacent_vowels(intervals: Sequence[Interval]) -> list[Interval]:
    """Merge each run of vowels, with the label of its longest. Recognition splits long vowels."""
    merged: list[Interval] = []
    for is_vowel, group in itertools.groupby(intervals, lambda each: each.phone in VOWELS):
        run = list(group)
        if is_vowel:
            longest = max(run, key=lambda each: each.end - each.start)
            run = [longest._replace(start=run[0].start, end=run[-1].end)]
        merged += run
    return merged


def check_recordings(
    reference: Result, learner: Result, alignment: FrameAlignment
) -> tuple[Status, str]:
    """Return "ok" and no message, or the reason to give no advice."""
    for role, result in (("model's", reference), ("learner's", learner)):
        if result.is_speech.sum() < MIN_SPEECH_FRAMES:
            return "no_speech", f"No advice: there is no speech in the {role} recording."
        if result.clip_fit < MIN_CLIP_FIT:
            return "poor_fit", (
                f"No advice: the vocal tract fits the {role} recording poorly (fit "
                f"{result.clip_fit:.2f}), so record it again, closer and with less noise."
            )
    if not alignment.is_same_words:
        return "different_words", "No advice: the two recordings do not seem to be the same words."
    return "ok", ""


def build_feedback(
    pair: PhonePair, thresholds: Thresholds, words: Sequence[Interval] = ()
) -> PhoneFeedback:
    quality_score, duration_score = score_pair(pair, thresholds)
    directions = advise_on_quality(pair) if quality_score > 1 else []
    if duration_score > 1:
        directions.append(advise_on_duration(pair))
    midpoint = (pair.interval.start + pair.interval.end) / 2
    return PhoneFeedback(
        phone=pair.phone,
        ipa=get_ipa_symbol(pair.phone),
        word=next((word.label for word in words if word.start <= midpoint < word.end), ""),
        start=float(pair.interval.start),
        end=float(pair.interval.end),
        learner_start=float(pair.learner_span[0]),
        learner_end=float(pair.learner_span[1]),
        score=round(max(quality_score, duration_score), SCORE_DECIMALS),
        is_flagged=bool(directions),
        advice=" and ".join(filter(None, [", ".join(directions[:-1]), *directions[-1:]])),
    )


def _summarize_feedback(feedback: Sequence[PhoneFeedback]) -> tuple[Status, str]:
    if not feedback:
        return "no_speech", "No advice: the model's recording has no English phones."
    flagged_count = sum(phone.is_flagged for phone in feedback)
    if flagged_count == 0:
        return "ok", "No phone differs from the model by more than native speakers do."
    verb = "differs" if flagged_count == 1 else "differ"
    return "ok", (
        f"{flagged_count} of {len(feedback)} phones {verb} from the model by more than native "
        "speakers do."
    )


def _load_audio(
    audio: Audio | Result, role: str, sample_rate: float | None, channel: int | None
) -> Recording | Result:
    """Decode `audio` and check its duration. Errors call it by its path, or else by `role`."""
    if isinstance(audio, str | os.PathLike):
        return Recording(read_recording(Path(audio), channel, MAX_SECONDS), Path(audio).stem)
    loaded = audio if isinstance(audio, Result) else load_recording(audio, sample_rate, channel)
    samples = loaded.recording if isinstance(loaded, Result) else loaded.samples
    if samples is None:
        raise InputError(f"the {role} result has no recording: pass its audio instead")
    if len(samples) > MAX_SECONDS * SAMPLE_RATE:
        raise InputError(
            f"the {role} recording: it lasts {len(samples) / SAMPLE_RATE:.0f} s, but comparisons "
            f"are limited to {MAX_SECONDS} s: cut both recordings into sentences or paragraphs"
        )
    return loaded


def _invert_recording(model: Model, recording: Recording | Result) -> Result:
    if isinstance(recording, Result):
        return recording
    return dataclasses.replace(model.invert(recording.samples, SAMPLE_RATE), name=recording.name)
