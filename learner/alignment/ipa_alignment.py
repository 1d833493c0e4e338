"""Word and IPA phone intervals from a transcript in any language, of any length."""

import bisect
import itertools
import random
from collections.abc import Iterator, Sequence

import numpy as np

from learner.alignment.feature_alignment import (
    MIN_PHONE_FRAMES,
    FeatureAlignment,
    align_ipa_words,
)
from learner.alignment.forced_alignment import Alignment, LanguageError
from learner.alignment.ipa_words import IpaWord, convert_to_ipa_words
from learner.alignment.user_dictionary import UserDictionary
from learner.alignment.utterance_alignment import QUOTED_WORD_COUNT, TIME_DECIMALS
from learner.alignment.utterances import Utterance
from learner.alignment.window_decoder import UNTRANSCRIBED_LABEL, AlignmentError
from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval, get_frame_indices, merge_phone_tiers
from trm.errors import InputError, MissingExtraError
from trm.phonological_features import FEATURE_NAMES

WINDOW_FRAMES = 60 * FRAME_RATE
# The words in the rest of a window decide where this part ends, and are aligned in the next one.
MAX_CHUNK_FRAMES = 30 * FRAME_RATE
MIN_UNTRANSCRIBED_FRAMES = 20
# Noise, or another model, lowers the score of any transcript. One below CERTAIN_SCORE is therefore
# accepted if its score is at most this fraction of the mean score of its shuffled phones.
CERTAIN_SCORE = -2.5
MAX_SHUFFLED_SCORE_RATIO = 0.82
SHUFFLE_COUNT = 5


def align_ipa_utterances(
    probabilities: np.ndarray,
    duration_seconds: float,
    utterances: Sequence[Utterance],
    dictionary: UserDictionary,
) -> Alignment:
    """Align each utterance with its interval of the (frames, FEATURE_NAMES) `probabilities`.

    A part that fails is labeled "spn". It is an AlignmentError only if all parts fail.
    """
    words: list[Interval] = []
    phones: list[Interval] = []
    errors: list[str] = []
    guessed_words: dict[str, str] = {}
    for utterance in sorted(utterances, key=lambda each: each.start):
        speaker = utterance.turns[0].speaker
        span = Interval(utterance.start, min(utterance.end, duration_seconds), "", "ipa", speaker)
        try:
            ipa_words, speakers = _convert_utterance(utterance, dictionary)
        except LanguageError as error:
            errors.append(str(error))
            phones.append(span._replace(label=UNTRANSCRIBED_LABEL))
            continue
        guessed_words |= {
            word.text: " ".join(word.phones)
            for word in ipa_words
            if dictionary.entries and word.text not in dictionary.entries
        }
        frames = get_frame_indices(span, len(probabilities))
        for frame_span, word_span in _split_chunks(probabilities[frames], ipa_words):
            chunk_frames = frames[frame_span]
            chunk = _get_chunk_span(span, chunk_frames, frame_span.start, len(frames))
            alignment = align_clip(probabilities[chunk_frames], ipa_words[word_span])
            if alignment is None:
                text = " ".join(word.text for word in ipa_words[word_span][:QUOTED_WORD_COUNT])
                errors.append(
                    f"the transcript does not match the audio after {chunk.start:g} s, "
                    f"from the words {text!r}"
                )
                phones.append(chunk._replace(label=UNTRANSCRIBED_LABEL))
                continue
            new_words, new_phones = _label_chunk(
                alignment, probabilities[chunk_frames], speakers[word_span]
            )
            words += _shift_into_chunk(new_words, chunk_frames[0], chunk)
            phones += _shift_into_chunk(new_phones, chunk_frames[0], chunk)
    if not words:
        text = " ".join(turn.text for utterance in utterances for turn in utterance.turns)
        raise AlignmentError(errors[0] if errors else f"the transcript has no words: {text!r:.60}")
    phones = merge_phone_tiers((each for each in phones if each.start < each.end), duration_seconds)
    return Alignment(sorted(words), phones, guessed_words, errors)


def check_pronunciations(utterances: Sequence[Utterance], dictionary: UserDictionary) -> None:
    """Raise LanguageError if each of `utterances` has a word without a pronunciation."""
    errors = []
    for utterance in utterances:
        try:
            _convert_utterance(utterance, dictionary)
            return
        except LanguageError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def align_clip(probabilities: np.ndarray, words: Sequence[IpaWord]) -> FeatureAlignment | None:
    """Align `words` in their best pronunciations, or return None if they were not spoken."""
    if (alignment := align_ipa_words(probabilities, words)) is None:
        return None
    if any(word.alternatives for word in words):
        words = _select_pronunciations(probabilities, words, alignment.words)
        alignment = align_ipa_words(probabilities, words) or alignment
    if alignment.score >= CERTAIN_SCORE:
        return alignment
    rng = random.Random(0)
    decoys = [
        align_ipa_words(probabilities, _shuffle_phones(words, rng)) for _ in range(SHUFFLE_COUNT)
    ]
    decoy_score = np.mean([(decoy or alignment).score for decoy in decoys])
    return alignment if alignment.score >= MAX_SHUFFLED_SCORE_RATIO * decoy_score else None


def _shuffle_phones(words: Sequence[IpaWord], rng: random.Random) -> list[IpaWord]:
    phones = [phone for word in words for phone in word.phones]
    shuffled = iter(rng.sample(phones, len(phones)))
    return [
        IpaWord(each.text, tuple(itertools.islice(shuffled, len(each.phones)))) for each in words
    ]


def _convert_utterance(
    utterance: Utterance, dictionary: UserDictionary
) -> tuple[list[IpaWord], list[str]]:
    """Return the words of `utterance`, and the speaker of each."""
    words, speakers = [], []
    for turn in utterance.turns:
        try:
            turn_words = convert_to_ipa_words(turn.text, dictionary.language, dictionary.entries)
        except MissingExtraError:
            raise
        except InputError as error:
            raise LanguageError(str(error)) from None
        words += turn_words
        speakers += [turn.speaker] * len(turn_words)
    return words, speakers


def _split_chunks(
    probabilities: np.ndarray, words: Sequence[IpaWord]
) -> Iterator[tuple[slice, slice]]:
    """Yield the frames and words of consecutive parts that fit in a window and have words."""
    phone_totals = np.cumsum([0, *(len(word.phones) for word in words)])
    first_frame = first_word = 0
    while first_word < len(words) and len(probabilities) - first_frame > WINDOW_FRAMES:
        max_phone_total = phone_totals[first_word] + WINDOW_FRAMES // MIN_PHONE_FRAMES
        candidates = words[first_word : np.searchsorted(phone_totals, max_phone_total)]
        window = probabilities[first_frame : first_frame + WINDOW_FRAMES]
        alignment = align_ipa_words(window, candidates, allow_prefix=True)
        frame_count, word_count = _choose_cut(alignment.words if alignment else [])
        if word_count:
            yield (
                slice(first_frame, first_frame + frame_count),
                slice(first_word, first_word + word_count),
            )
        first_frame += frame_count
        first_word += word_count
    if first_word < len(words):
        yield slice(first_frame, first_frame + WINDOW_FRAMES), slice(first_word, len(words))


def _choose_cut(words: Sequence[Interval]) -> tuple[int, int]:
    """Return the frame and word counts up to the longest pause in a chunk's second half."""
    gap_starts = [0, *(word.end * FRAME_RATE for word in words)]
    gap_ends = [*(word.start * FRAME_RATE for word in words), WINDOW_FRAMES]
    cuts = []
    for word_count, (start, end) in enumerate(zip(gap_starts, gap_ends)):
        frame = max(min((start + end) / 2, MAX_CHUNK_FRAMES), start)
        if frame >= MAX_CHUNK_FRAMES / 2:
            cuts.append((start <= MAX_CHUNK_FRAMES, end - start, -word_count, int(frame + 0.75)))
    _, _, negative_word_count, frame_count = max(cuts)
    return frame_count, -negative_word_count


def _select_pronunciations(
    probabilities: np.ndarray, words: Sequence[IpaWord], intervals: Sequence[Interval]
) -> list[IpaWord]:
    """Choose each word's pronunciation in turn, by aligning it again with its two neighbors."""
    selected = list(words)
    for index, word in enumerate(words):
        if not word.alternatives:
            continue
        start = intervals[index - 1].start if index > 0 else 0
        end = intervals[index + 1].end if index + 1 < len(words) else np.inf
        context = probabilities[get_frame_indices(Interval(start, end, ""), len(probabilities))]
        before, after = selected[max(index - 1, 0) : index], selected[index + 1 : index + 2]
        variants = [IpaWord(word.text, phones) for phones in (word.phones, *word.alternatives)]
        alignments = [align_ipa_words(context, [*before, each, *after]) for each in variants]
        scores = [each.log_likelihood if each else -np.inf for each in alignments]
        selected[index] = variants[int(np.argmax(scores))]
    return selected


def _label_chunk(
    alignment: FeatureAlignment, probabilities: np.ndarray, speakers: Sequence[str]
) -> tuple[list[Interval], list[Interval]]:
    """Return the words and phones with their speakers, and untranscribed speech as "spn"."""
    words = [word._replace(speaker=name) for word, name in zip(alignment.words, speakers)]
    is_speech = probabilities[:, FEATURE_NAMES.index("pause")] < 0.5
    phones = []
    for phone in alignment.phones:
        if not phone.label:
            frames = get_frame_indices(phone, len(is_speech))
            if len(frames := frames[is_speech[frames]]) < MIN_UNTRANSCRIBED_FRAMES:
                continue
            start = max(float(frames[0] - 0.5) / FRAME_RATE, 0)
            phone = Interval(
                start, float(frames[-1] + 0.5) / FRAME_RATE, UNTRANSCRIBED_LABEL, "ipa"
            )
        word_index = bisect.bisect_right(words, phone.start, key=lambda word: word.start) - 1
        phones.append(phone._replace(speaker=speakers[max(word_index, 0)]))
    return words, phones


def _get_chunk_span(
    utterance: Interval, frames: np.ndarray, first_index: int, utterance_frame_count: int
) -> Interval:
    """Return the part of `utterance` that has `frames`, which start at its `first_index`."""
    start, end = utterance.start, utterance.end
    if len(frames) > 0 and first_index > 0:
        start = round(float(frames[0] - 0.5) / FRAME_RATE, TIME_DECIMALS)
    if first_index + len(frames) < utterance_frame_count:
        end = round(float(frames[-1] + 0.5) / FRAME_RATE, TIME_DECIMALS)
    return utterance._replace(start=start, end=end)


def _shift_into_chunk(
    intervals: Sequence[Interval], first_frame: int, chunk: Interval
) -> list[Interval]:
    def shift_time(seconds: float) -> float:
        shifted = round(seconds + int(first_frame) / FRAME_RATE, TIME_DECIMALS)
        return min(shifted, chunk.end) if seconds > 0 else chunk.start

    return [
        each._replace(start=shift_time(each.start), end=shift_time(each.end)) for each in intervals
    ]
