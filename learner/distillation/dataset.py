"""Examples labeled by the teacher, as flat tensors on the training device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from learner.audio.causal.frontend import STATISTICS_INTERVAL_FRAMES
from learner.distillation.examples import DistillationExample
from learner.distillation.losses import compute_frame_targets, compute_voice_targets
from learner.inference.batching import pad_clips
from learner.nn.inverse import InverseNetwork
from learner.nn.precision import autocast
from learner.parallel.scheduling import group_by_length

LABEL_BATCH_FRAMES = {"cpu": 8000, "cuda": 200_000}
CROP_FRAMES = 160
COLD_START_FRACTION = 0.25  # of the crops, which start at their clip's first frame
WARMUP_FRAMES = 16  # of any other crop have too little history, and are left out of the loss


@dataclass(frozen=True)
class Batch:
    """Tensors of shape (batch, CROP_FRAMES, ...), except for (batch, outputs) `voice_targets`."""

    mel: Tensor
    pitch: Tensor
    speaker_statistics: Tensor
    frame_targets: dict[str, Tensor]
    voice_targets: Tensor
    mask: Tensor
    """True for the frames that count in the loss."""


@dataclass(frozen=True)
class DistillationDataset:
    """The frames of all clips, concatenated. `clip_indices` maps a frame to its clip."""

    mel: Tensor
    pitch: Tensor
    speaker_statistics: Tensor
    frame_targets: dict[str, Tensor]
    voice_targets: Tensor
    clip_indices: Tensor
    clip_boundaries: Tensor
    """(clips + 1,) frame indices."""

    def sample_batch(
        self, batch_size: int, lookahead_frames: int, generator: torch.Generator
    ) -> Batch:
        """Return random crops, without synchronizing with the device."""
        device = self.mel.device
        starts = torch.randint(len(self.mel), (batch_size, 1), generator=generator, device=device)
        clips = self.clip_indices[starts]
        clip_starts, clip_ends = self.clip_boundaries[clips], self.clip_boundaries[clips + 1]
        starts = (starts - CROP_FRAMES // 2).minimum(clip_ends - CROP_FRAMES).maximum(clip_starts)
        cold_start_count = int(COLD_START_FRACTION * batch_size)
        starts[:cold_start_count] = clip_starts[:cold_start_count]

        offsets = torch.arange(CROP_FRAMES, device=device)
        indices = starts + offsets
        has_history = (offsets >= WARMUP_FRAMES) | (starts == clip_starts)
        has_lookahead = indices + lookahead_frames < clip_ends.minimum(starts + CROP_FRAMES)
        indices = indices.minimum(clip_ends - 1)
        targets = self.frame_targets
        return Batch(
            mel=self.mel[indices].float(),
            pitch=self.pitch[indices],
            speaker_statistics=self.speaker_statistics[
                indices // STATISTICS_INTERVAL_FRAMES
            ].float(),
            frame_targets={name: target[indices].float() for name, target in targets.items()},
            voice_targets=self.voice_targets[clips[:, 0]],
            mask=has_history & has_lookahead,
        )


@torch.no_grad()
def label_examples(
    teacher: InverseNetwork, examples: Sequence[DistillationExample]
) -> DistillationDataset:
    """Run `teacher` on `examples` in batches. The dataset is on the teacher's device."""
    device = teacher.head.weight.device
    examples = sorted(examples, key=lambda example: -len(example.teacher_features))
    frame_targets: dict[str, list[Tensor]] = {}
    voice_targets = []
    context = teacher.context_frames
    teacher_frame_counts = [len(example.teacher_features) for example in examples]
    # The examples are sorted longest first, so the batches keep their order.
    for indices in group_by_length(teacher_frame_counts, LABEL_BATCH_FRAMES[device.type]):
        group = [examples[index] for index in indices]
        arrays = pad_clips([example.teacher_features for example in group], context)
        inputs = (torch.from_numpy(array).to(device).float() for array in arrays)
        with autocast(device):
            output = teacher(*inputs).slice_frames(slice(context, -context))
        frame_counts = torch.tensor([len(example.student_mel) for example in group], device=device)
        is_valid = torch.arange(output.pitch.shape[1], device=device) < frame_counts[:, None]
        for name, target in compute_frame_targets(teacher, output).items():
            frame_targets.setdefault(name, []).append(target[is_valid].half())
        voice_targets.append(compute_voice_targets(output))

    def concatenate_field(name: str) -> Tensor:
        arrays = [getattr(example, name) for example in examples]
        return torch.from_numpy(np.concatenate(arrays)).to(device)

    frame_counts = torch.tensor([0] + [len(example.student_mel) for example in examples])
    return DistillationDataset(
        mel=concatenate_field("student_mel"),
        pitch=concatenate_field("student_pitch"),
        speaker_statistics=concatenate_field("student_statistics"),
        frame_targets={name: torch.cat(parts) for name, parts in frame_targets.items()},
        voice_targets=torch.cat(voice_targets),
        clip_indices=torch.repeat_interleave(frame_counts[1:]).to(device),
        clip_boundaries=frame_counts.cumsum(0).to(device),
    )
