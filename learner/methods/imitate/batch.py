"""The batches of the `imitate` method. Every crop has CROP_FRAMES frames."""

from dataclasses import dataclass

from torch import Tensor

from learner.methods.base import TensorBatch

CROP_FRAMES = 96  # 1.2 s


@dataclass(frozen=True)
class InputCrops(TensorBatch):
    """What the inverse network takes as input."""

    input_mel: Tensor
    """(batch, frames, bins)"""
    pitch: Tensor
    """(batch, frames) semitones from middle C."""
    speaker_statistics: Tensor
    """(batch, 2 * bins + 1), computed from the audio of `input_mel`."""

    def __len__(self) -> int:
        return len(self.input_mel)


@dataclass(frozen=True)
class LabelerCrops(TensorBatch):
    """Crops of `LabelerTargets`, with formants scaled to each crop's voice."""

    mask: Tensor
    """(batch, frames, 1): 1 where the frame has targets, and 0 in added silence."""
    sensors: Tensor
    tract_radii: Tensor
    closures: Tensor
    phone_probabilities: Tensor
    phone_features: Tensor
    components: Tensor
    formants_hz: Tensor
    length_cm: Tensor
    """(batch,)"""


@dataclass(frozen=True)
class RecordingCrops(TensorBatch):
    """What reconstruction through a recording model needs of the clean speech."""

    short_window_levels: Tensor
    """(batch, frames, bands)"""
    noise_floor: Tensor
    """(batch, 1, bins) the log-mel spectrum of the clip's pauses."""


@dataclass(frozen=True)
class SpeechCrops(InputCrops):
    """Crops of recorded speech."""

    target_mel: Tensor
    """(batch, frames, bins) the clean speech to imitate."""
    target_speaker_statistics: Tensor
    """(batch, 2 * bins + 1), computed from the clean speech."""
    phones: Tensor
    """(batch, frames) int64 phone indices, or UNLABELED."""
    posture_targets: Tensor
    """(batch, frames, 8) the tract radii of the labeled phone, in cm."""
    posture_weights: Tensor
    """(batch, frames, 8), zero in unlabeled frames."""
    degraded_indices: Tensor
    """(degraded crops,) the rows whose `input_mel` is a degraded version of `target_mel`."""
    labeler_targets: LabelerCrops | None = None
    """Present with `guide` ema."""
    recording: RecordingCrops | None = None
    """Present if the model has a recording model."""


@dataclass(frozen=True)
class BabbleCrops(InputCrops):
    """Babble or exploration samples, with the parameters that produced them."""

    target_voices: Tensor
    """(batch, 25)"""
    target_controls: Tensor
    """(batch, frames, 16)"""
    phones: Tensor
    """(batch, frames) int64 phone indices, or UNLABELED."""


@dataclass(frozen=True)
class ReplayCrops(TensorBatch):
    """Inputs and outputs of the real tube, from which the forward model learns."""

    voices: Tensor
    """(batch, 25)"""
    controls: Tensor
    """(batch, frames, 16)"""
    gains: Tensor
    """(batch,)"""
    target_mel: Tensor
    """(batch, frames, bins)"""


@dataclass(frozen=True)
class ImitationBatch(TensorBatch):
    """One micro-batch. Each part has its own batch size."""

    speech: SpeechCrops | None
    """None during babble pretraining."""
    babble: BabbleCrops
    replay: ReplayCrops
