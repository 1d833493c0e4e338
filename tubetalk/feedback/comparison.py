"""Judging a learner's attempt at an exercise, phone by phone."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from trm.phone_features import get_ipa_symbol
from tubetalk.audio_input import Audio
from tubetalk.feedback.advice import FALLBACK_ADVICE, choose_advice
from tubetalk.feedback.exercise import Exercise
from tubetalk.feedback.native_speakers import read_native_speakers
from tubetalk.feedback.phone_alignment import IS_VOWEL, PAUSE_INDEX
from tubetalk.feedback.readings import Reading, align_reading, get_phone_times, has_other_words
from tubetalk.feedback.recordings import (
    AnalyzedRecording,
    analyze_recording,
    find_defect,
    load_audio,
)
from tubetalk.feedback.records import Comparison, PhoneFeedback, Status
from tubetalk.feedback.scoring import score_against_natives, score_against_references, select_flags
from tubetalk.feedback.summary import SCORE_DECIMALS
from tubetalk.feedback.vowel_formants import measure_tongue_correction
from tubetalk.phones.alignment import align_posteriors
from tubetalk.phones.classes import PHONE_CLASSES
from tubetalk.result import Result

NO_PHONES_MESSAGE = "No advice: the reference's recording has no known phones."
DIFFERENT_WORDS_MESSAGE = "No advice: the two recordings do not seem to be the same words."
NO_TEXT_MESSAGE = (
    "No advice: the words are unknown, so give the text, or put a transcript beside the reference."
)


def compare_attempt(
    exercise: Exercise,
    learner: Audio | Result,
    sample_rate: float | None = None,
    channel: int | None = None,
) -> Comparison:
    """Return the feedback on `learner`: a path, samples at `sample_rate` Hz, or a result."""
    loaded = load_audio(learner, "learner", sample_rate, channel)
    return judge_attempt(exercise, analyze_recording(exercise.model, loaded))


def judge_attempt(exercise: Exercise, learner: AnalyzedRecording) -> Comparison:
    """Return the feedback on a recording that is already analyzed."""

    def build_comparison(
        status: Status, message: str, phones: Sequence[PhoneFeedback] = ()
    ) -> Comparison:
        return Comparison(
            status=status,
            message=message,
            text=exercise.text,
            text_source=exercise.text_source,
            phones=tuple(phones),
            reference=exercise.reference,
            learner=learner.result,
            learner_times=_map_times(exercise.reference, learner.result, phones),
        )

    defects = [find_defect(each.result, "reference") for each in exercise.references]
    if defect := next(filter(None, defects), None) or find_defect(learner.result, "learner"):
        return build_comparison(*defect)
    if exercise.reading is None:
        return build_comparison("no_speech", NO_PHONES_MESSAGE)
    natives = read_native_speakers()
    reading = align_reading(natives, learner.grids, exercise.prompt.words)
    if reading is None or has_other_words(natives, reading):
        return build_comparison("different_words", DIFFERENT_WORDS_MESSAGE)
    references = [
        (each.result, aligned)
        for each in exercise.references
        if (aligned := align_reading(natives, each.grids, reading.words))
    ]
    if len(references) < len(exercise.references):  # one is too short for these pronunciations
        return build_comparison("different_words", DIFFERENT_WORDS_MESSAGE)
    phones = _score_phones(exercise, learner.result, reading, references)
    if exercise.text_source == "recognized":
        # Guessed phones are a weak test of the words, so the frames are compared too.
        posteriors = [each.grids[0].posteriors for each in (exercise.references[0], learner)]
        if not align_posteriors(*posteriors).is_same_words:
            return build_comparison("different_words", DIFFERENT_WORDS_MESSAGE)
        return build_comparison("no_text", NO_TEXT_MESSAGE, phones)
    return build_comparison("ok", _describe_flags(phones), phones)


def _score_phones(
    exercise: Exercise,
    learner_result: Result,
    learner: Reading,
    references: Sequence[tuple[Result, Reading]],
) -> list[PhoneFeedback]:
    readings = [reading for _, reading in references]
    is_english = exercise.prompt.has_native_statistics
    score_phones = score_against_natives if is_english else score_against_references
    scores, heard_classes = score_phones(read_native_speakers(), learner, readings)
    scores = scores.astype(float).round(SCORE_DECIMALS)
    phones = [
        dataclasses.replace(phone, learner_start=start, learner_end=end, score=score)
        for phone, (start, end), score in zip(
            exercise.list_phones(readings[0]),
            get_phone_times(learner, learner_result),
            scores.tolist(),
            strict=True,
        )
    ]
    if exercise.text_source == "recognized":
        return phones
    sentence_indices = np.array([word.sentence_index for word in learner.words])
    for index in select_flags(scores, sentence_indices[learner.word_indices]):
        correction = None
        if IS_VOWEL[learner.classes[index]]:
            correction = measure_tongue_correction(
                (learner_result, learner.times[index]),
                [(result, reading.times[index]) for result, reading in references],
            )
        phones[index] = _flag_phone(phones[index], heard_classes[index], correction)
    return phones


def _flag_phone(
    phone: PhoneFeedback, heard_class: int, tongue_correction: np.ndarray | None
) -> PhoneFeedback:
    heard = "" if heard_class == PAUSE_INDEX else get_ipa_symbol(PHONE_CLASSES[heard_class])
    diagnosis = f"you said /{heard}/ for /{phone.ipa}/" if heard else f"you left out /{phone.ipa}/"
    advice = choose_advice(phone.ipa, heard, tongue_correction)
    if choose_advice(phone.ipa, heard) == FALLBACK_ADVICE:  # no feature separates the symbols
        heard, diagnosis = "", f"your /{phone.ipa}/ differs from the reference's"
    return dataclasses.replace(
        phone, is_flagged=True, heard=heard, diagnosis=diagnosis, advice=advice
    )


def _describe_flags(phones: Sequence[PhoneFeedback]) -> str:
    outlier_count = sum(phone.score > 1 for phone in phones)
    flagged_count = sum(phone.is_flagged for phone in phones)
    if outlier_count == 0:
        return "No phone is outside the range of native speakers."
    verb = "is" if outlier_count == 1 else "are"
    selection = f"; start with these {flagged_count}" if flagged_count < outlier_count else ""
    return (
        f"{outlier_count} of {len(phones)} phones {verb} outside the range of native "
        f"speakers{selection}."
    )


def _map_times(reference: Result, learner: Result, phones: Sequence[PhoneFeedback]) -> np.ndarray:
    """Return the learner's time at each reference frame, linear between the phones' boundaries."""
    boundaries = [(0.0, 0.0)]
    for phone in phones:
        boundaries += [(phone.start, phone.learner_start), (phone.end, phone.learner_end)]
    boundaries.append((reference.times[-1], learner.times[-1]))
    reference_times, learner_times = np.maximum.accumulate(boundaries).T
    return np.interp(reference.times, reference_times, learner_times).clip(0, learner.times[-1])
