"""All training examples in flat tensors on the training device, so that a crop is one gather."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from learner.audio.augmentation.variants import NO_SOURCE_FRAME
from learner.audio.mel import SILENCE_VALUE
from learner.audio.recording_model import estimate_noise_floor
from learner.corpus.examples import LabelerTargets, TrainingExample
from learner.labels.intervals import UNLABELED
from learner.methods.imitate.batch import CROP_FRAMES, LabelerCrops, RecordingCrops, SpeechCrops
from learner.methods.imitate.postures import LabelPostures
from learner.nn.sequence_batching import compute_offsets

LABELER_TRACK_NAMES = [
    item.name for item in dataclasses.fields(LabelerCrops) if item.name not in ("mask", "length_cm")
]


def _get_offsets(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return the index at which each array starts in their concatenation."""
    return compute_offsets(np.array([len(array) for array in arrays]))


class DeviceCorpus:
    """Holds a clean spectrogram only for degraded examples, and annotations once for each clip."""

    def __init__(
        self, examples: Sequence[TrainingExample], device: torch.device, has_recording_model: bool
    ) -> None:
        self.device = device
        self.label_postures = LabelPostures().to(device)
        features = [example.features for example in examples]
        degraded_examples = [example for example in examples if example.is_degraded]
        mels = [item.input_mel for item in features]
        mels += [example.clean_features.input_mel for example in degraded_examples]
        offsets, clean_offsets = np.split(_get_offsets(mels), [len(examples)])
        target_offsets = offsets.copy()
        target_offsets[[example.is_degraded for example in examples]] = clean_offsets

        # One row for each frame.
        self.mel = self._concatenate(mels)
        self.pitch = self._concatenate([item.pitch for item in features])
        self.source_frames = self._concatenate([example.source_frames for example in examples])
        # One row for each example.
        self.offsets = self._upload(offsets)
        self.target_offsets = self._upload(target_offsets)
        self.frame_counts = self._upload([len(example) for example in examples])
        self.statistics = self._upload([item.speaker_statistics for item in features])
        self.target_statistics = self._upload(
            [example.clean_features.speaker_statistics for example in examples]
        )
        self.formant_scales = self._upload([example.formant_scale for example in examples]).float()
        self._load_annotations(examples)
        self.has_recording_model = has_recording_model
        if has_recording_model:
            levels = [cast(np.ndarray, example.short_window_levels) for example in examples]
            self.short_window_levels = self._concatenate(levels)
            clean_features = [example.clean_features for example in examples]
            self.noise_floors = self._upload(
                [estimate_noise_floor(item.input_mel, item.is_voiced) for item in clean_features]
            )

    def gather_crops(self, indices: Tensor, starts: Tensor, degraded_count: int) -> SpeechCrops:
        """Crop the examples at `indices` from frames `starts`, padding with digital silence.

        The first `degraded_count` of the examples are the degraded ones.
        """
        frames = starts[:, None] + torch.arange(CROP_FRAMES, device=self.device)
        clamped_frames = frames.clamp(min=0).minimum(self.frame_counts[indices, None] - 1)
        is_padding = frames != clamped_frames
        rows = self.offsets[indices, None] + clamped_frames
        target_rows = self.target_offsets[indices, None] + clamped_frames
        source_frames = self.source_frames[rows]
        is_unannotated = is_padding | (source_frames == NO_SOURCE_FRAME)
        annotation_rows = self.annotation_offsets[indices, None] + source_frames.clamp(min=0)

        phones = self.phones[annotation_rows].long().masked_fill_(is_unannotated, UNLABELED)
        progress = self.phone_progress[annotation_rows].float()
        posture_targets, posture_weights = self.label_postures(phones, progress)
        return SpeechCrops(
            input_mel=self._gather_mel(rows, is_padding),
            pitch=self.pitch[rows],
            speaker_statistics=self.statistics[indices],
            target_mel=self._gather_mel(target_rows, is_padding),
            target_speaker_statistics=self.target_statistics[indices],
            phones=phones,
            posture_targets=posture_targets,
            posture_weights=posture_weights,
            degraded_indices=torch.arange(degraded_count, device=self.device),
            labeler_targets=self._gather_labeler_crops(annotation_rows, ~is_unannotated, indices),
            recording=self._gather_recording_crops(rows, indices),
        )

    def _load_annotations(self, examples: Sequence[TrainingExample]) -> None:
        by_identity = {id(example.annotations): example.annotations for example in examples}
        annotations = list(by_identity.values())
        phones = [item.phones for item in annotations]
        offsets = dict(zip(by_identity, _get_offsets(phones), strict=True))
        self.annotation_offsets = self._upload([offsets[id(item.annotations)] for item in examples])
        self.phones = self._concatenate(phones)
        self.phone_progress = self._concatenate([item.phone_progress for item in annotations])
        self.labeler_tracks: dict[str, Tensor] = {}
        if annotations[0].labeler_targets is not None:
            targets = [cast(LabelerTargets, item.annotations.labeler_targets) for item in examples]
            lengths_cm = self._upload([item.length_cm for item in targets])
            self.lengths_cm = lengths_cm.float() / self.formant_scales
            for name in LABELER_TRACK_NAMES:
                tracks = [getattr(item.labeler_targets, name) for item in annotations]
                self.labeler_tracks[name] = self._concatenate(tracks)

    def _gather_mel(self, rows: Tensor, is_padding: Tensor) -> Tensor:
        mel = self.mel.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()
        return mel.masked_fill_(is_padding[..., None], SILENCE_VALUE)

    def _gather_labeler_crops(
        self, rows: Tensor, is_annotated: Tensor, indices: Tensor
    ) -> LabelerCrops | None:
        if not self.labeler_tracks:
            return None
        tracks = {name: track[rows].float() for name, track in self.labeler_tracks.items()}
        tracks["formants_hz"] *= self.formant_scales[indices, None, None]
        return LabelerCrops(
            mask=is_annotated[..., None].float(), length_cm=self.lengths_cm[indices], **tracks
        )

    def _gather_recording_crops(self, rows: Tensor, indices: Tensor) -> RecordingCrops | None:
        if not self.has_recording_model:
            return None
        return RecordingCrops(
            self.short_window_levels[rows].float(), self.noise_floors[indices, None]
        )

    def _upload(self, values: Sequence[object] | np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(values)).to(self.device)

    def _concatenate(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self.device)
