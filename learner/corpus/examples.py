"""One training example: features, and the labels and targets of the clip that it was made from."""

from dataclasses import dataclass

import numpy as np

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import REFERENCE_RMS, apply_gain_to_mel

COMPONENT_COUNT = 128
LABELER_TARGET_BYTES_PER_FRAME = 470


@dataclass(frozen=True)
class LabelerTargets:
    """Model-labelled targets, in float16. All variants of a clip share one instance."""

    sensors: np.ndarray
    """(frames, 12) z-scores of the sensor channels."""
    tract_radii: np.ndarray
    """(frames, 8) r2 to r8 and the velum, in cm."""
    closures: np.ndarray
    """(frames, 7) the probability that each of r2 to r8 is closed."""
    phone_probabilities: np.ndarray
    """(frames, phones)"""
    phone_features: np.ndarray
    """(frames, features) the probability of each of FEATURE_NAMES."""
    components: np.ndarray
    """(frames, COMPONENT_COUNT) scaled principal components of the speech encoder's features."""
    formants_hz: np.ndarray
    """(frames, 3) measured F1 to F3 in oral vowels and glides; NaN elsewhere."""
    length_cm: np.ndarray
    """() the tract length that the formants imply."""


@dataclass(frozen=True)
class ClipAnnotations:
    """What is known about each frame of a clip. All examples of the clip share one instance."""

    phones: np.ndarray
    """(clip frames,) indices into PHONES, or UNLABELED."""
    phone_progress: np.ndarray
    """(clip frames,) from 0 to 1 through each phone."""
    labeler_targets: LabelerTargets | None = None


@dataclass(frozen=True)
class TrainingExample:
    """A clip, or one augmented copy of it, at the reference level."""

    features: AudioFeatures
    """The network's input."""
    clean_features: AudioFeatures
    """The speech to imitate. It is `features` itself unless the input is degraded."""
    annotations: ClipAnnotations
    source_frames: np.ndarray
    """(frames,) each frame's index into `annotations`, or NO_SOURCE_FRAME."""
    formant_scale: float = 1.0
    """The factor between this example's formant frequencies and the clip's."""
    short_window_levels: np.ndarray | None = None
    """(frames, bands) float16, of the clean speech. A model with a recording model needs them."""

    def __len__(self) -> int:
        return len(self.features)

    @property
    def is_degraded(self) -> bool:
        return self.clean_features is not self.features

    @property
    def rms(self) -> float | None:
        """The level at which an imitation is scored."""
        return float(self.features.rms)

    def get_observation(self) -> np.ndarray:
        """Return the clean spectrogram at the recording's own level."""
        gain = self.features.speech_level / REFERENCE_RMS
        return apply_gain_to_mel(self.clean_features.input_mel, gain)
