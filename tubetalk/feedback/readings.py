"""A recording as a reading of a prompt: the time of each phone, and what it sounds like."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubetalk.feedback.native_speakers import NativeSpeakers, compute_evidence
from tubetalk.feedback.phone_alignment import IS_VOWEL, align_phones
from tubetalk.feedback.prompts import ExpectedPhone, PromptWord
from tubetalk.feedback.speech_frames import SpeechFrames
from tubetalk.feedback.tokens import describe_tokens
from tubetalk.result import Result

TIME_DECIMALS = 4
FULL_VOWEL_SECONDS = 0.2  # native speakers reduce a shorter vowel, so it counts for less
MAX_MISMATCH_EVIDENCE = 6  # nats; bounds what one phone adds to the mismatch
MISMATCH_EVIDENCE_WEIGHT = 0.5
MISMATCH_PRIOR_PHONE_COUNT = 1  # keeps one wrong phone in a short word from making it another text


@dataclass(frozen=True)
class Reading:
    """One recording, aligned with a prompt.

    Attributes:
        words: those of the prompt, each with only the pronunciation that fits best.
        times: (phones, 2) the start and end of each phone in seconds, which may lie just outside
            the recording.
        log_likelihoods: (phones, PHONE_CLASSES), averaged over the frame grids.
        alignment_mismatch: see `PhoneAlignment.mismatch`.
    """

    words: list[PromptWord]
    times: np.ndarray
    log_likelihoods: np.ndarray
    alignment_mismatch: float

    @property
    def phones(self) -> list[ExpectedPhone]:
        return [phone for word in self.words for phone in word.variants[0]]

    @property
    def classes(self) -> np.ndarray:
        return np.array([phone.class_index for phone in self.phones])

    @property
    def word_indices(self) -> np.ndarray:
        """(phones,) indices into `words`."""
        return np.repeat(np.arange(len(self.words)), [len(each.variants[0]) for each in self.words])

    @property
    def evidence(self) -> np.ndarray:
        return compute_evidence(self.log_likelihoods, self.classes)

    @property
    def weighted_evidence(self) -> np.ndarray:
        """(phones,) `evidence`, discounted in short vowels."""
        vowel_weights = np.minimum((self.times[:, 1] - self.times[:, 0]) / FULL_VOWEL_SECONDS, 1)
        return self.evidence * np.where(IS_VOWEL[self.classes], vowel_weights, 1)

    @property
    def mismatch(self) -> float:
        """How badly the prompt as a whole explains the recording, in nats."""
        mean_evidence = np.minimum(self.evidence, MAX_MISMATCH_EVIDENCE).mean()
        return float(self.alignment_mismatch + MISMATCH_EVIDENCE_WEIGHT * mean_evidence)


def align_reading(
    natives: NativeSpeakers, grids: Sequence[SpeechFrames], words: Sequence[PromptWord]
) -> Reading | None:
    """Return the reading of `words` in `grids`, or None if the speech is too short for them."""
    times, log_likelihoods, mismatches = [], [], []
    for frames in grids:
        alignment = align_phones(frames.posteriors, [word.class_indices for word in words])
        if alignment is None:
            return None
        words = [  # the first grid selects the pronunciations
            dataclasses.replace(word, variants=(word.variants[index],))
            for word, index in zip(words, alignment.variants, strict=True)
        ]
        tokens = describe_tokens(frames, alignment.spans)
        times.append(frames.convert_to_seconds(alignment.spans))
        log_likelihoods.append(natives.compute_log_likelihoods(tokens))
        mismatches.append(alignment.mismatch)
    return Reading(
        list(words),
        np.mean(times, axis=0),
        np.mean(log_likelihoods, axis=0),
        float(np.mean(mismatches)),
    )


def has_other_words(natives: NativeSpeakers, reading: Reading) -> bool:
    """Return whether `reading` fits its prompt as badly as an unrelated text does."""
    phone_count = len(reading.times)
    shrinkage = phone_count / (phone_count + MISMATCH_PRIOR_PHONE_COUNT)
    return bool(shrinkage * reading.mismatch > natives.mismatch_limit)


def get_phone_times(reading: Reading, result: Result) -> list[list[float]]:
    """Return each phone's start and end in seconds, within the recording of `result`."""
    return reading.times.clip(0, result.times[-1]).round(TIME_DECIMALS).tolist()
