"""The front end: 16 kHz samples to the features that a network receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from learner.audio.hum import remove_hum
from learner.audio.levels import (
    compute_frame_power,
    compute_gain,
    compute_rms,
    compute_weighted_level,
)
from learner.audio.mel import (
    LOG_SPAN,
    MEL_BIN_COUNT,
    REFERENCE_RMS,
    apply_gain_to_mel,
    compute_log_mel,
)
from learner.audio.pitch import track_pitch
from learner.audio.voice_activity import FrameClasses, classify_frames

SPEAKER_STATISTICS_SIZE = 2 * MEL_BIN_COUNT + 1
SPEECH_BAND_BINS = slice(4, 48)  # 130 Hz to 2.4 kHz
FULL_WEIGHT_POWER_RATIO = 0.05  # frames above this fraction of the speech power weigh equally


@dataclass(frozen=True)
class AudioFeatures:
    """The features of one segment of a recording.

    Attributes:
        input_mel: (frames, MEL_BIN_COUNT) float16 log-mel spectrogram at the reference level.
        pitch: (frames,) semitones from middle C, interpolated across unvoiced frames.
        is_voiced: (frames,) whether the pitch tracker found the frame periodic.
        speaker_statistics: (SPEAKER_STATISTICS_SIZE,); see `compute_speaker_statistics`.
        speech_level: the recording's speech level before normalization.
        rms: the recording's RMS before normalization, without mains hum.
    """

    input_mel: np.ndarray
    pitch: np.ndarray
    is_voiced: np.ndarray
    speaker_statistics: np.ndarray
    speech_level: float
    rms: float

    def __len__(self) -> int:
        return len(self.input_mel)

    @property
    def gain(self) -> float:
        """The factor that brought the recording to the reference level."""
        return compute_gain(REFERENCE_RMS, self.speech_level)

    def get_unnormalized_mel(self) -> np.ndarray:
        """Return the (frames, MEL_BIN_COUNT) spectrogram at the recording's own level."""
        return apply_gain_to_mel(self.input_mel, self.speech_level / REFERENCE_RMS)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return each field as an array, keyed by the field's name."""
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Invert `to_arrays`. Keys that name no field are ignored."""
        return cls(
            input_mel=arrays["input_mel"],
            pitch=arrays["pitch"],
            is_voiced=arrays["is_voiced"],
            speaker_statistics=arrays["speaker_statistics"],
            speech_level=float(arrays["speech_level"]),
            rms=float(arrays["rms"]),
        )


class PitchAnalysis(NamedTuple):
    """The first stage of the front end, which segmentation may need too."""

    samples_without_hum: np.ndarray
    power: np.ndarray
    pitch: np.ndarray
    is_voiced: np.ndarray


class SegmentAnalysis(NamedTuple):
    """A segment's features, and the intermediate results that later measurements reuse.

    Attributes:
        samples: (samples,) the segment as recorded.
        samples_without_hum: `samples` itself if they have no mains hum.
        power: (frames,) the mean square of each frame of `samples_without_hum`.
    """

    samples: np.ndarray
    samples_without_hum: np.ndarray
    power: np.ndarray
    frame_classes: FrameClasses
    features: AudioFeatures


def extract_features(samples: np.ndarray) -> AudioFeatures:
    """Return the features of one segment: (samples,) float32 audio at 16 kHz."""
    return analyze_segment(samples, analyze_pitch(samples)).features


def analyze_pitch(samples: np.ndarray) -> PitchAnalysis:
    """Remove mains hum from one segment, and track its pitch."""
    samples = remove_hum(samples)
    power = compute_frame_power(samples)
    # The tracker does not depend on the level, but float32 has a limited range.
    pitch, is_voiced = track_pitch(samples * np.float32(compute_gain(1, np.sqrt(power.max()))))
    return PitchAnalysis(samples, power, pitch, is_voiced)


def analyze_segment(samples: np.ndarray, pitch_analysis: PitchAnalysis) -> SegmentAnalysis:
    """Complete the analysis of one segment.

    The level and the speaker statistics come from the speech alone, so coughs, clicks and pauses
    do not change them.
    """
    samples_without_hum, power, pitch, is_voiced = pitch_analysis
    frame_classes = classify_frames(power, is_voiced)
    is_speaker = frame_classes.is_speaker
    speech_level = compute_weighted_level(power[is_speaker])
    gain = np.float32(compute_gain(REFERENCE_RMS, speech_level))
    mel = compute_log_mel(samples_without_hum * gain)
    features = AudioFeatures(
        input_mel=mel.astype(np.float16),
        pitch=pitch,
        is_voiced=is_voiced,
        speaker_statistics=compute_speaker_statistics(mel[is_speaker], pitch[is_speaker]),
        speech_level=speech_level,
        rms=compute_rms(samples_without_hum),
    )
    return SegmentAnalysis(samples, samples_without_hum, power, frame_classes, features)


def compute_speaker_statistics(mel: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    """Return each mel bin's mean, each bin's standard deviation and the median pitch.

    `mel` is (..., frames, MEL_BIN_COUNT) and `pitch` is (..., frames). The result is
    (..., SPEAKER_STATISTICS_SIZE) float32. Quiet frames are weighted down, so that pauses
    do not change it.
    """
    mel = mel.astype(np.float32, copy=False)
    band = mel[..., SPEECH_BAND_BINS]
    power = np.exp(LOG_SPAN * (band - band.max(axis=(-2, -1), keepdims=True))).sum(axis=-1)
    speech_power = np.square(power).sum(axis=-1, keepdims=True) / power.sum(axis=-1, keepdims=True)
    weights = np.minimum(power / (FULL_WEIGHT_POWER_RATIO * speech_power), 1)
    weights /= weights.sum(axis=-1, keepdims=True)
    mean = weights[..., None, :] @ mel
    std = np.sqrt(weights[..., None, :] @ (mel - mean) ** 2)
    order = pitch.argsort(axis=-1)
    is_upper_half = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1) >= 0.5
    median_index = np.take_along_axis(order, is_upper_half.argmax(axis=-1, keepdims=True), axis=-1)
    median_pitch = np.take_along_axis(pitch, median_index, axis=-1)
    return np.concatenate(
        [mean[..., 0, :], std[..., 0, :], median_pitch], axis=-1, dtype=np.float32
    )


def pool_speaker_statistics(
    statistics: Sequence[np.ndarray], weights: Sequence[float]
) -> np.ndarray:
    """Return the speaker statistics that several clips would have as one recording.

    Each bin's variance includes that between the clips, which single words lack. The pitch, and
    any values that follow it, are averaged.
    """
    means, stds, pitches = np.split(
        np.array(statistics, float), [MEL_BIN_COUNT, 2 * MEL_BIN_COUNT], axis=1
    )
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(stds**2 + (means - mean) ** 2, axis=0, weights=weights)
    return np.concatenate([mean, np.sqrt(variance), np.average(pitches, axis=0, weights=weights)])
