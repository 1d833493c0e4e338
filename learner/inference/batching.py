"""Running the inverse network on clips of different lengths as one padded batch."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import SILENCE_VALUE
from learner.nn.inverse import InverseNetwork, InverseOutput
from learner.nn.layers import to_module_tensor

# Each smoothing pass reads one frame further, so this bounds the passes on any output track.
MIRROR_MARGIN_FRAMES = 16


def pad_clips(clips: Sequence[AudioFeatures], context_frames: int) -> list[np.ndarray]:
    """Return the batched mel, pitch and speaker statistics, padded as `pad_context` pads a clip."""
    frame_count = max(map(len, clips))
    mels, pitches = [], []
    for clip in clips:
        padding = (context_frames, context_frames + frame_count - len(clip))
        mels.append(np.pad(clip.input_mel, (padding, (0, 0)), constant_values=SILENCE_VALUE))
        pitches.append(np.pad(clip.pitch, padding, "edge"))
    statistics = [clip.speaker_statistics for clip in clips]
    return [np.stack(arrays) for arrays in (mels, pitches, statistics)]


def predict_padded(
    network: InverseNetwork, clips: Sequence[AudioFeatures], mel_offset: Tensor | None = None
) -> InverseOutput:
    """Return outputs with MIRROR_MARGIN_FRAMES more frames than the longest clip.

    Each row equals `network.predict_outputs` of its clip, followed by its mirror image. Smoothing
    a mirrored track equals smoothing it with its last frame repeated, so the rows also decode to
    the same parameters and sensors as they do alone.

    Args:
        mel_offset: (batch, longest clip's frames, bins), added to the spectrograms.
    """
    context = network.context_frames
    frame_count = max(map(len, clips))
    arrays = pad_clips(clips, context)
    mel, pitch, speaker_statistics = (to_module_tensor(network, array) for array in arrays)
    if mel_offset is not None:
        mel = mel + torch.nn.functional.pad(mel_offset, (0, 0, context, context))
    output = network(mel, pitch, speaker_statistics)

    mirrored_indices = [
        np.pad(
            np.arange(len(clip)), (0, frame_count + MIRROR_MARGIN_FRAMES - len(clip)), "symmetric"
        )
        for clip in clips
    ]
    frames = torch.tensor(np.stack(mirrored_indices) + context, device=mel.device)
    rows = torch.arange(len(clips), device=mel.device)[:, None]
    return dataclasses.replace(
        output,
        frame_outputs=output.frame_outputs[rows, frames],
        pitch=output.pitch[rows, frames],
        level_db=output.level_db[rows, frames],
        phone_logits=output.phone_logits[rows, frames],
        hidden=output.hidden[rows, frames],
    )
