"""Features of wav2vec 2.0 (Baevski et al., 2020), from which the labelers predict."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.mel import HOP_LENGTH, SAMPLE_RATE
from learner.corpus.clips import Clip
from learner.nn.precision import autocast
from trm.errors import InputError, MissingExtraError, summarize_exception

MODEL_NAME = "facebook/wav2vec2-base-960h"
LAYERS = (5, 8)
ENCODER_HOP_LENGTH = 320
FIRST_FRAME_CENTER_SAMPLES = 200
# The encoder normalizes over time, padding included. Padding each clip to a length that depends
# only on that clip makes its features independent of the rest of its batch.
PADDING_MULTIPLE_SAMPLES = SAMPLE_RATE // 4
BATCH_SAMPLES_BY_DEVICE = {"cpu": 10 * SAMPLE_RATE, "cuda": 240 * SAMPLE_RATE}


class MatrixFeatureExtractor(nn.Module):
    """Computes wav2vec 2.0's strided convolutions as one matrix product for each kernel tap.

    On a CPU, the whole encoder is about 1.4 times as fast as with torch's convolutions.
    """

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, waveforms: Tensor) -> Tensor:
        """Map (batch, samples) to (batch, channels, encoder frames)."""
        return torch.stack([self._extract_features(waveform) for waveform in waveforms]).mT

    def _extract_features(self, waveform: Tensor) -> Tensor:
        first_conv, *convs = (cast(nn.Conv1d, layer.conv) for layer in self.layers)
        norm = cast(nn.GroupNorm, self.layers[0].layer_norm)  # one group for each channel
        frames = waveform.unfold(0, first_conv.kernel_size[0], first_conv.stride[0])
        hidden = functional.linear(frames, first_conv.weight[:, 0])
        hidden = functional.batch_norm(hidden, None, None, norm.weight, norm.bias, training=True)
        for conv in convs:
            windows = functional.gelu(hidden).unfold(0, conv.kernel_size[0], conv.stride[0])
            taps = conv.weight.permute(2, 1, 0).contiguous().to(windows.dtype)
            hidden = windows[..., 0] @ taps[0]
            for index in range(1, len(taps)):
                hidden.addmm_(windows[..., index], taps[index])
        return functional.gelu(hidden)


@functools.cache
def load_encoder(device: torch.device) -> nn.Module:
    """Return the encoder up to the last of LAYERS. The first call downloads 380 MB."""
    try:
        from transformers import Wav2Vec2Model, logging
    except ImportError:
        raise MissingExtraError(
            "`guide` ema needs the extra: pip install 'tubetalk[teachers]'"
        ) from None
    logging.set_verbosity_error()  # it would list the layers that are left out
    try:
        model: Any = Wav2Vec2Model.from_pretrained(MODEL_NAME, num_hidden_layers=LAYERS[-1])
    except OSError as error:
        raise InputError(f"{MODEL_NAME}: cannot be loaded: {summarize_exception(error)}") from None
    model.feature_extractor = MatrixFeatureExtractor(model.feature_extractor.conv_layers)
    return model.to(device, torch.float32).eval()


def _round_up_sample_count(sample_count: int) -> int:
    return math.ceil(sample_count / PADDING_MULTIPLE_SAMPLES) * PADDING_MULTIPLE_SAMPLES


def iterate_clip_batches(clips: Sequence[Clip], device: torch.device) -> Iterator[list[Clip]]:
    """Group `clips` into batches of equal padded length."""
    clips_by_length = defaultdict(list)
    for clip in clips:
        clips_by_length[_round_up_sample_count(clip.span.stop - clip.span.start)].append(clip)
    for sample_count, group in sorted(clips_by_length.items()):
        batch_size = max(BATCH_SAMPLES_BY_DEVICE[device.type] // sample_count, 1)
        for start in range(0, len(group), batch_size):
            yield group[start : start + batch_size]


@torch.no_grad()
def encode_waveforms(waveforms: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Return the (batch, encoder frames, features) activations of LAYERS, in float16."""
    padded = np.zeros((len(waveforms), _round_up_sample_count(max(map(len, waveforms)))), "f4")
    for row, waveform in zip(padded, waveforms, strict=True):
        row[: len(waveform)] = waveform / (waveform.std() or 1)
    with autocast(device):
        output = load_encoder(device)(
            torch.from_numpy(padded).to(device), output_hidden_states=True
        )
    return torch.cat([output.hidden_states[layer] for layer in LAYERS], dim=2).half()


def resample_to_frames(features: Tensor, frame_count: int) -> Tensor:
    """Interpolate (..., encoder frames, features) to `frame_count` spectrogram frames."""
    centers = torch.arange(frame_count, device=features.device) * HOP_LENGTH
    last_index = features.shape[-2] - 1
    positions = ((centers - FIRST_FRAME_CENTER_SAMPLES) / ENCODER_HOP_LENGTH).clamp(0, last_index)
    before, after = features[..., positions.long(), :], features[..., positions.ceil().long(), :]
    return torch.lerp(before.float(), after.float(), positions.frac()[:, None])
