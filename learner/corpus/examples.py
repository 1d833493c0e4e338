"""One training example: features, and the labels and targets of the clip that it was made from."""

from dataclasses import dataclass

import numpy as np

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import REFERENCE_RMS, apply_gain_to_mel
from learner.corpus.labeler_targets import LabelerTargets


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

    def __len__(self) -> int:
        return len(self.features)

    @property
    def is_degraded(self) -> bool:
        return self.clean_features is not self.features

    def get_unnormalized_mel(self) -> np.ndarray:
        """Return the clean spectrogram at the recording's own level."""
        gain = self.features.speech_level / REFERENCE_RMS
        return apply_gain_to_mel(self.clean_features.input_mel, gain)
