"""The frames of a recording's speech, independent of where the recording starts and ends."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.special import softmax

from learner.audio.frontend import AudioFeatures, analyze_pitch, extract_features
from learner.audio.levels import compute_frame_power
from learner.audio.mel import (
    FRAME_RATE,
    HOP_LENGTH,
    MEL_BIN_COUNT,
    SAMPLE_RATE,
    SILENCE_THRESHOLD,
)
from learner.audio.short_window import compute_short_window_levels
from learner.audio.voice_activity import classify_frames
from trm.phone_features import PAUSE
from tubetalk.model import Model
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_INDEX

SHIFT_COUNT = 3  # frame grids, evenly spaced within one hop, over which scores are averaged
MARGIN_FRAMES = 16  # kept beyond the speaker's frames, for a voiceless cluster such as /sts/
CEPSTRUM_SIZE = 24
NOISE_QUANTILE = 0.1  # of the frames' powers
NOISE_POWER_RATIO = 2  # a frame below this multiple of the noise floor may be a pause
NOISE_PAUSE_PROBABILITY = 0.5
PAUSE_POSTERIOR = np.eye(len(PHONE_CLASSES))[PHONE_INDEX[PAUSE]]


@dataclass(frozen=True)
class SpeechFrames:
    """One frame grid over the speech of a recording.

    Attributes:
        start_seconds: the time of frame 0 in the recording. It may be negative.
        posteriors: (frames, PHONE_CLASSES) the probability of each phone.
        features: (frames, features) phone logits, virtual sensors, the cepstra of the 50 ms
            and 8 ms windows, and voicing.
        voice: (CEPSTRUM_SIZE + 1,) the cepstrum of the long-term spectrum, and the median pitch.
    """

    start_seconds: float
    posteriors: np.ndarray
    features: np.ndarray
    voice: np.ndarray

    @property
    def duration_seconds(self) -> float:
        return len(self.posteriors) / FRAME_RATE

    def convert_to_seconds(self, boundaries: np.ndarray) -> np.ndarray:
        """Return the recording's times of `boundaries`, each the index of the frame after it."""
        return self.start_seconds + (boundaries - 0.5) / FRAME_RATE


def extract_speech_frames(
    model: Model, samples: np.ndarray, shift_count: int = SHIFT_COUNT
) -> list[SpeechFrames]:
    """Analyze the speech in (samples,) audio at 16 kHz on `shift_count` frame grids.

    The first grid has a frame at the peak sample, so leading silence does not move any grid.
    """
    power = compute_frame_power(samples)
    noise_power = float(np.quantile(power[power > 0], NOISE_QUANTILE)) if power.any() else 0.0
    margin = MARGIN_FRAMES * HOP_LENGTH
    padding = margin + -int(abs(samples).argmax()) % HOP_LENGTH
    padded = np.pad(samples, (padding, margin + 2 * HOP_LENGTH))
    pitch_analysis = analyze_pitch(padded)
    is_speaker = classify_frames(pitch_analysis.power, pitch_analysis.is_voiced).is_speaker
    first, last = np.flatnonzero(is_speaker)[[0, -1]] * HOP_LENGTH
    grids = []
    for index in range(shift_count):
        start = max(first - margin, 0) + index * HOP_LENGTH // shift_count
        start_seconds = float(start - padding) / SAMPLE_RATE
        speech = padded[start : last + margin]
        grids.append(_analyze_grid(model, speech, start_seconds, noise_power))
    return grids


def _analyze_grid(
    model: Model, samples: np.ndarray, start_seconds: float, noise_power: float
) -> SpeechFrames:
    features = extract_features(samples)
    inversion = model.inverter.invert(features)
    assert inversion.phone_logits is not None and inversion.sensors is not None
    logits = inversion.phone_logits - inversion.phone_logits.mean(axis=1, keepdims=True)
    indicators = np.eye(len(PHONE_CLASSES))[[PHONE_INDEX[each] for each in model.config.phones]]
    posteriors = softmax(logits, axis=1) @ indicators
    is_noise = compute_frame_power(samples) < NOISE_POWER_RATIO * noise_power
    is_noise &= ~features.is_voiced
    posteriors[is_noise] += NOISE_PAUSE_PROBABILITY * (PAUSE_POSTERIOR - posteriors[is_noise])
    posteriors[features.input_mel.max(axis=1) <= SILENCE_THRESHOLD] = PAUSE_POSTERIOR
    columns = [
        logits,
        inversion.sensors,
        _compute_cepstrum(features.input_mel),
        dct(compute_short_window_levels(samples * features.gain), norm="ortho"),
        features.is_voiced,
    ]
    return SpeechFrames(
        start_seconds, posteriors, np.column_stack(columns), _describe_voice(features)
    )


def _compute_cepstrum(mel: np.ndarray) -> np.ndarray:
    return dct(mel.astype(np.float32), norm="ortho")[..., :CEPSTRUM_SIZE]


def _describe_voice(features: AudioFeatures) -> np.ndarray:
    statistics = features.speaker_statistics
    return np.append(_compute_cepstrum(statistics[:MEL_BIN_COUNT]), statistics[-1])
