"""Native speech with simulated mispronunciations, as training data for the phone classifier.

A misread text teaches the classifier how the aligner treats a wrong phone. Spliced audio teaches
it to ignore which phone the context makes likely.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from learner.audio.augmentation.degradation import (
    add_noise,
    apply_random_degradation,
    apply_random_speed,
)
from learner.audio.mel import SAMPLE_RATE
from tubetalk.feedback.phone_alignment import IS_VOWEL, PAUSE_INDEX, align_phones
from tubetalk.feedback.prompts import PromptWord
from tubetalk.feedback.speech_frames import SpeechFrames, extract_speech_frames
from tubetalk.feedback.tokens import describe_tokens
from tubetalk.model import Model
from tubetalk.phones.classes import PHONE_EMBEDDINGS

MISREAD_PROBABILITY = 0.1  # per phone
UNSPOKEN_PHONE_PROBABILITY = 0.02
SPLICE_PROBABILITY = 0.3
MAX_NATIVE_MISMATCH = 0.8  # nats; above it the transcript or the alignment is wrong
SINGLE_WORD_PROBABILITY = 0.5
MIN_SINGLE_WORD_SECONDS = 0.3
MAX_EXCERPT_WORDS = 14
SPEED_CHANGE_PROBABILITY = 0.6
DEGRADATION_PROBABILITY = 0.25
ROOM_SNR_RANGE_DB = (25, 55)
MAX_PAUSE_SECONDS = 0.3
CROSSFADE_SAMPLES = 80

# (classes, classes) the relative frequency with which one phone is mistaken for another.
_CONFUSION_WEIGHTS = (0.1 + (PHONE_EMBEDDINGS @ PHONE_EMBEDDINGS.T) ** 2) * np.where(
    IS_VOWEL[:, None] == IS_VOWEL, 1, 0.1
)
_CONFUSION_WEIGHTS[:, PAUSE_INDEX] = 0


class Tokens(NamedTuple):
    """(phones, features) descriptions, and the (phones,) classes that were really spoken.

    The class of a phone that was not spoken is PAUSE_INDEX.
    """

    features: np.ndarray
    classes: np.ndarray


class _Phone(NamedTuple):
    class_index: int
    start: int
    stop: int


def simulate_sentence_errors(
    model: Model, samples: np.ndarray, words: Sequence[PromptWord], rng: np.random.Generator
) -> Iterator[Tokens]:
    """Yield the tokens of a native sentence with a misread text, and of its spliced excerpts."""
    (frames,) = extract_speech_frames(model, samples, shift_count=1)
    alignment = align_phones(frames.posteriors, [word.class_indices for word in words])
    if alignment is None or alignment.mismatch > MAX_NATIVE_MISMATCH:
        return
    spoken = [
        word.class_indices[index] for word, index in zip(words, alignment.variants, strict=True)
    ]
    yield from _misread_text(frames, spoken, MISREAD_PROBABILITY, rng)
    times = frames.convert_to_seconds(alignment.spans)
    bounds = iter((times * SAMPLE_RATE).astype(int).clip(0, len(samples)).tolist())
    timed_words = [[_Phone(each, *next(bounds)) for each in word] for word in spoken]
    donors = [phone for word in timed_words for phone in word]
    while timed_words:
        first_word = timed_words[0]
        is_long = first_word[-1].stop - first_word[0].start > MIN_SINGLE_WORD_SECONDS * SAMPLE_RATE
        is_single = is_long and rng.random() < SINGLE_WORD_PROBABILITY
        word_count = 1 if is_single else rng.integers(2, MAX_EXCERPT_WORDS + 1)
        excerpt, timed_words = timed_words[:word_count], timed_words[word_count:]
        spliced, classes = _splice_phones(samples, sum(excerpt, []), donors, rng)
        (frames,) = extract_speech_frames(model, _augment_audio(spliced, rng), shift_count=1)
        expected = [[phone.class_index for phone in word] for word in excerpt]
        yield from _collect_tokens(frames, expected, classes)


def simulate_word_errors(
    model: Model, samples: np.ndarray, classes: Sequence[int], rng: np.random.Generator
) -> Iterator[Tokens]:
    """Yield the tokens of an augmented copy of an isolated word, with a misread text."""
    (frames,) = extract_speech_frames(model, _augment_audio(samples, rng), shift_count=1)
    yield from _misread_text(frames, [classes], 1 / len(classes), rng)


def replace_samples(
    samples: np.ndarray, span: Sequence[int], donor: np.ndarray, donor_span: Sequence[int]
) -> np.ndarray:
    """Return `samples` with `span` replaced by `donor_span` of `donor`, crossfaded at both ends."""
    fade = np.linspace(0, 1, CROSSFADE_SAMPLES, dtype=np.float32)
    samples, donor = (np.pad(each, len(fade) // 2) for each in (samples, donor))
    output = samples[: span[0] + len(fade)]
    for part in (donor[donor_span[0] : donor_span[1] + len(fade)], samples[span[1] :]):
        overlap = output[-len(fade) :] * (1 - fade) + part[: len(fade)] * fade
        output = np.concatenate([output[: -len(fade)], overlap, part[len(fade) :]])
    return output[len(fade) // 2 : -len(fade) // 2]


def _misread_text(
    frames: SpeechFrames,
    spoken: Sequence[Sequence[int]],
    probability: float,
    rng: np.random.Generator,
) -> Iterator[Tokens]:
    """Align `frames` with a text in which some of the `spoken` phones are replaced or added."""
    expected: list[list[int]] = []
    classes = []
    for word in spoken:
        expected.append([])
        for phone in word:
            is_misread = rng.random() < probability
            expected[-1].append(
                _draw_index(_CONFUSION_WEIGHTS[phone], rng) if is_misread else phone
            )
            classes.append(phone)
            if rng.random() < UNSPOKEN_PHONE_PROBABILITY:
                added = rng.choice(np.concatenate(spoken))
                if not IS_VOWEL[added] and added != phone:
                    expected[-1].append(added)
                    classes.append(PAUSE_INDEX)
    yield from _collect_tokens(frames, expected, classes)


def _splice_phones(
    samples: np.ndarray,
    phones: Sequence[_Phone],
    donors: Sequence[_Phone],
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[int]]:
    """Return the audio of `phones` with some replaced by `donors`, and the classes that it has."""
    donor_classes = np.array([donor.class_index for donor in donors])
    rarities = 1 / np.bincount(donor_classes)[donor_classes]
    offset = phones[0].start
    output = samples[offset : phones[-1].stop]
    classes = [phone.class_index for phone in phones]
    for index, phone in reversed(list(enumerate(phones))):
        if rng.random() < SPLICE_PROBABILITY:
            weights = _CONFUSION_WEIGHTS[phone.class_index, donor_classes] * rarities
            donor = donors[_draw_index(weights, rng)]
            span = phone.start - offset, phone.stop - offset
            output = replace_samples(output, span, samples, (donor.start, donor.stop))
            classes[index] = donor.class_index
    return output, classes


def _augment_audio(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    samples = np.pad(samples, rng.integers(1, round(MAX_PAUSE_SECONDS * SAMPLE_RATE), 2))
    if rng.random() < SPEED_CHANGE_PROBABILITY:
        samples, _ = apply_random_speed(samples, rng)
    if rng.random() < DEGRADATION_PROBABILITY:
        return apply_random_degradation(samples, rng).astype(np.float32)
    return add_noise(samples, rng, rng.uniform(*ROOM_SNR_RANGE_DB), rng.random())


def _collect_tokens(
    frames: SpeechFrames, expected: Sequence[Sequence[int]], classes: Sequence[int]
) -> Iterator[Tokens]:
    if alignment := align_phones(frames.posteriors, [[word] for word in expected]):
        yield Tokens(describe_tokens(frames, alignment.spans), np.array(classes))


def _draw_index(weights: np.ndarray, rng: np.random.Generator) -> int:
    return int(rng.choice(len(weights), p=weights / weights.sum()))
