"""Deciding whether recordings whose speaker nothing declares are of one person.

Long-term spectra differ between people, but also between the texts of short clips, and pitch
differs between one person's styles. Each test therefore needs evidence of both kinds.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learner.audio.frontend import SPEAKER_STATISTICS_SIZE, pool_speaker_statistics
from learner.audio.mel import DECIBELS_PER_UNIT, MEL_BIN_COUNT

# One speaker's spectra have about this standard deviation over different texts, divided by the
# square root of a clip's count of voiced frames.
TEXT_STD_DB = 36
MIN_VOICED_FRAMES = 10  # a clip with fewer is no evidence
MIN_SPEAKER_DISTANCE_DB = 3.5  # the RMS difference of two people's mean spectra
MIN_SPECTRUM_F_RATIO = 2.5
MIN_PITCH_F_RATIO = 4
MIN_TEXT_VARIANCE_FRACTION = 0.35  # with less, a group is repetitions of one text
MIN_PITCH_GAP_SEMITONES = 6  # between the means of a higher and a lower voice
MIN_LEVEL_GAP_DB = 8  # between a near speaker and a distant one, as in segmentation
MIN_EXCESS_STD_DB = 3.5  # of the spectra of several people, beyond that of their texts
MIN_MIXED_PITCH_STD_SEMITONES = 2.2
MIN_VOICE_FRACTION = 0.15  # of the voiced frames; fewer may be errors of the pitch tracker
MAX_PITCH_VARIANCE_RATIO = 0.3  # for a later pattern to replace an earlier one

# Where a file's stem may name its speaker, in order of preference: m01 in m01ae, then each field.
IDENTIFIER_PATTERN = r"^[A-Za-z]*\d+"
SPEAKER_PATTERNS = (
    IDENTIFIER_PATTERN,
    r"^[^_ .-]+",
    r"^[^_ .-]+[_ .-]+([^_ .-]+)",
    r"[^_ .-]+$",
    r"^[A-Za-z]+",
)


class VoiceSample(NamedTuple):
    """The statistics of some speech, as `Model.describe_voice` gives them, and their weight."""

    statistics: np.ndarray
    voiced_frame_count: float


class _Variances(NamedTuple):
    """The mean squares of a one-way analysis of variance, and the effective size of a group."""

    between: float
    within: float
    group_size: float

    @property
    def squared_distance(self) -> float:
        """The expected squared difference of two groups' means, without the sampling error."""
        return 2 * (self.between - self.within) / self.group_size


def pool_samples(samples: Sequence[VoiceSample]) -> VoiceSample:
    """Return the voice of all `samples`, as `Model.speaker` does. The weights must be positive."""
    weights = [sample.voiced_frame_count for sample in samples]
    statistics = pool_speaker_statistics([sample.statistics for sample in samples], weights)
    return VoiceSample(statistics.astype(np.float32), sum(weights))


def infer_speakers(stems: Sequence[str], samples: Sequence[VoiceSample]) -> list[str] | None:
    """Return the part of each file's stem that separates different voices, or None."""
    is_voiced = np.array([sample.voiced_frame_count >= MIN_VOICED_FRAMES for sample in samples])
    if is_voiced.sum() < 2:
        return None
    spectra_db, pitches, text_variance = _describe_voices(samples)
    best_names, best_pitch_variance = None, np.inf
    for pattern in SPEAKER_PATTERNS:
        names = [match[match.re.groups] for stem in stems if (match := re.search(pattern, stem))]
        if len(names) < len(stems):
            continue
        groups = np.array(names)[is_voiced]
        if not 2 <= len(set(groups)) <= len(groups) / 2:
            continue
        spectrum = _analyze_variance(spectra_db, groups)
        pitch = _analyze_variance(pitches[:, None], groups)
        if (
            _has_different_spectra(spectrum)
            and spectrum.within >= MIN_TEXT_VARIANCE_FRACTION * text_variance
            and (pattern == IDENTIFIER_PATTERN or pitch.between >= MIN_PITCH_F_RATIO * pitch.within)
            and pitch.within < MAX_PITCH_VARIANCE_RATIO * best_pitch_variance
        ):
            best_names, best_pitch_variance = names, pitch.within
    return best_names


def has_several_voices(samples: Sequence[VoiceSample]) -> bool:
    """Return whether `samples` are clearly not of one person. Similar voices are not detected."""
    if sum(sample.voiced_frame_count >= MIN_VOICED_FRAMES for sample in samples) < 2:
        return False
    spectra_db, pitches, text_variance = _describe_voices(samples)
    excess_variance = spectra_db.var(axis=0, ddof=1).mean() - text_variance
    if excess_variance >= MIN_EXCESS_STD_DB**2 and pitches.std() >= MIN_MIXED_PITCH_STD_SEMITONES:
        return True
    is_high = _split_at_gap(pitches, samples, MIN_PITCH_GAP_SEMITONES)
    return is_high is not None and _has_different_spectra(
        _analyze_variance(spectra_db, is_high, text_variance)
    )


def has_distant_speaker(samples: Sequence[VoiceSample], levels_db: Sequence[float]) -> bool:
    """Return whether the quiet segments of one recording have another spectrum than the loud."""
    is_voiced = [sample.voiced_frame_count >= MIN_VOICED_FRAMES for sample in samples]
    if sum(is_voiced) < 2:
        return False
    is_loud = _split_at_gap(np.array(levels_db)[is_voiced], samples, MIN_LEVEL_GAP_DB)
    if is_loud is None:
        return False
    spectra_db, _, text_variance = _describe_voices(samples)
    spectrum = _analyze_variance(spectra_db, is_loud, text_variance)
    return bool(spectrum.squared_distance >= MIN_SPEAKER_DISTANCE_DB**2)


def _describe_voices(samples: Sequence[VoiceSample]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return voiced samples' spectra in dB, their pitches, and the variance that texts explain."""
    voiced = [sample for sample in samples if sample.voiced_frame_count >= MIN_VOICED_FRAMES]
    statistics = np.array([sample.statistics for sample in voiced], float)
    spectra_db = DECIBELS_PER_UNIT * statistics[:, :MEL_BIN_COUNT]
    text_variance = np.mean([TEXT_STD_DB**2 / sample.voiced_frame_count for sample in voiced])
    shapes_db = spectra_db - spectra_db.mean(axis=1, keepdims=True)
    return shapes_db, statistics[:, SPEAKER_STATISTICS_SIZE - 1], float(text_variance)


def _split_at_gap(
    values: np.ndarray, samples: Sequence[VoiceSample], min_gap: float
) -> np.ndarray | None:
    """Split the `values` of the voiced `samples` in two, with the least weighted variance.

    Return flags of the higher group, or None unless both are large and `min_gap` apart.
    """
    weights = np.array([sample.voiced_frame_count for sample in samples], float)
    weights = weights[weights >= MIN_VOICED_FRAMES]
    weights /= weights.sum()
    order = np.argsort(values)
    lower_weights = np.cumsum(weights[order])[:-1]
    lower_sums = np.cumsum((weights * (values - weights @ values))[order])[:-1]
    gaps = -lower_sums / (lower_weights * (1 - lower_weights))
    best = np.argmax(-lower_sums * gaps)
    if (
        gaps[best] < min_gap
        or min(lower_weights[best], 1 - lower_weights[best]) < MIN_VOICE_FRACTION
    ):
        return None
    return values > values[order[best]]


def _analyze_variance(
    values: np.ndarray, groups: np.ndarray, default_within: float = np.nan
) -> _Variances:
    """Average over the columns of (samples, columns) `values`, grouped by (samples,) `groups`.

    `default_within` is used if every group has one sample.
    """
    _, indices, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, indices, values)
    means = sums / sizes[:, None]
    between = sizes @ np.square(means - values.mean(axis=0)).mean(axis=1) / (len(sizes) - 1)
    residual_count = len(values) - len(sizes)
    residual_sum = np.square(values - means[indices]).mean(axis=1).sum()
    within = residual_sum / residual_count if residual_count else default_within
    group_size = (len(values) - np.square(sizes).sum() / len(values)) / (len(sizes) - 1)
    return _Variances(between, within, group_size)


def _has_different_spectra(spectrum: _Variances) -> bool:
    return bool(
        spectrum.squared_distance >= MIN_SPEAKER_DISTANCE_DB**2
        and spectrum.between >= MIN_SPECTRUM_F_RATIO * spectrum.within
    )
