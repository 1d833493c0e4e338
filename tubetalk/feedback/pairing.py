"""Pairing each phone of the reference with the same part of the learner's recording."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval, get_frame_indices
from trm.phone_features import PAUSE
from tubetalk.feedback.analysis import Analysis
from tubetalk.phones.alignment import FrameAlignment
from tubetalk.phones.classes import PHONE_INDEX

MIN_FRAME_WEIGHT = 1e-3
# Added to both durations, so that an error of a frame or two in a short phone is a small ratio.
DURATION_OFFSET_SECONDS = 0.06
# A prior on the tempo ratio: it is added to both speakers' total durations, which shrinks their
# ratio towards 1 in a recording of few phones.
TEMPO_PRIOR_SECONDS = 0.3
# The fractions of a phone's voiced frames that give its early and its late formants.
FORMANT_SPANS = ((0.15, 0.45), (0.55, 0.85))
MIN_VOICED_WEIGHT = 0.5
# F3 varies little between vowels, so its change estimates the error in the tract's length. This
# fraction of the change in log F3 is subtracted from those in log F1 and log F2.
F3_SCALE_FRACTION = 0.65


@dataclass(frozen=True)
class PhoneToken:
    """The tracks of an `Analysis`, averaged over one phone. `formants` is (2, 3): early, late."""

    posteriors: np.ndarray
    sensors: np.ndarray
    formants: np.ndarray


@dataclass(frozen=True)
class PhonePair:
    """One phone as both speakers said it.

    Attributes:
        interval: in the reference, with a known phone.
        learner_span: the start and end in the learner's recording, in seconds.
        log_duration_ratio: of the learner to the reference, beyond their speaking rates' ratio.
    """

    interval: Interval
    learner_span: tuple[float, float]
    reference: PhoneToken
    learner: PhoneToken
    log_duration_ratio: float

    @property
    def phone(self) -> str:
        assert self.interval.phone is not None
        return self.interval.phone

    @property
    def formant_changes(self) -> np.ndarray:
        """The learner's log F1 and F2 less the reference's, as (early and late, 2), or NaN."""
        changes = self.learner.formants - self.reference.formants
        return changes[:, :2] - F3_SCALE_FRACTION * changes[:, 2].mean()


def pair_phones(
    reference: Analysis, learner: Analysis, alignment: FrameAlignment, intervals: Sequence[Interval]
) -> list[PhonePair]:
    """Return a pair for each of the reference's `intervals` that is a known phone with frames."""
    spans = []
    for interval in intervals:
        frames = get_frame_indices(interval, len(reference.posteriors))
        if interval.phone not in (None, PAUSE) and len(frames) > 0:
            spans.append((interval, frames, alignment.get_learner_frames(frames)))
    durations = np.array(
        [
            (_measure_speech_seconds(reference, frames), _measure_speech_seconds(learner, matches))
            for _, frames, matches in spans
        ]
    ).reshape(-1, 2)
    other_durations = durations.sum(axis=0) - durations + TEMPO_PRIOR_SECONDS
    expected_durations = durations[:, 0] * other_durations[:, 1] / other_durations[:, 0]
    log_ratios = np.log(
        (durations[:, 1] + DURATION_OFFSET_SECONDS) / (expected_durations + DURATION_OFFSET_SECONDS)
    )
    return [
        PhonePair(
            interval=interval,
            learner_span=(matches[0] / FRAME_RATE, (matches[-1] + 1) / FRAME_RATE),
            reference=_average_frames(reference, frames),
            learner=_average_frames(learner, matches),
            log_duration_ratio=float(log_ratio),
        )
        for (interval, frames, matches), log_ratio in zip(spans, log_ratios, strict=True)
    ]


def _get_speech_probabilities(analysis: Analysis, frames: np.ndarray) -> np.ndarray:
    return 1 - analysis.posteriors[frames, PHONE_INDEX[PAUSE]]


def _measure_speech_seconds(analysis: Analysis, frames: np.ndarray) -> float:
    """Return the duration of `frames` without any pause that the alignment put among them."""
    return float(_get_speech_probabilities(analysis, frames).sum() / FRAME_RATE)


def _average_frames(analysis: Analysis, frames: np.ndarray) -> PhoneToken:
    """Average with a Hann window over the speech in `frames`, which discounts transitions."""
    speech = np.maximum(_get_speech_probabilities(analysis, frames), MIN_FRAME_WEIGHT)
    progress = (speech.cumsum() - speech / 2) / speech.sum()
    weights = speech * np.sin(np.pi * progress) ** 2
    weights /= weights.sum()
    formants = analysis.formants[frames]
    is_measured = np.isfinite(formants).all(axis=1)
    medians = np.full((len(FORMANT_SPANS), formants.shape[1]), np.nan)
    if weights[is_measured].sum() > MIN_VOICED_WEIGHT:
        voiced = formants[is_measured]
        for index, (start, end) in enumerate(FORMANT_SPANS):
            span = slice(math.floor(start * len(voiced)), math.ceil(end * len(voiced)))
            medians[index] = np.median(voiced[span], axis=0)
    return PhoneToken(
        weights @ analysis.posteriors[frames], weights @ analysis.sensors[frames], medians
    )
