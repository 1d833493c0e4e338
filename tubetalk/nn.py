"""PyTorch modules for use inside other networks: speech to articulation, and back to log-mel."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from learner.audio.frontend import extract_features
from learner.audio.io.codec import prepare_samples
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.inference.batching import predict_padded
from learner.inference.networks import load_forward_model, load_inverse_network
from learner.model_config import SENSOR_CHANNELS
from learner.nn.waveform_gradient import WaveformGradient
from trm.errors import InputError
from trm.parameters import CONTROL_INDEX, CONTROLS, VOICE, VoiceColumn
from trm.postures import TRACT_RADIUS_NAMES
from tubetalk.model import Model
from tubetalk.shipped import find_model_path

ModelSource = Model | str | os.PathLike[str] | None


class EncoderOutput(NamedTuple):
    """Frames are 12.5 ms apart. Those past a row's length are 0, except in `controls`."""

    features: Tensor
    """(batch, frames, len(names)) in the units of a result's tracks."""
    lengths: Tensor
    """(batch,) the number of frames of each row."""
    voice: Tensor
    """(batch, 25) in the order of `trm.VOICE`."""
    controls: Tensor
    """(batch, frames, 16) in the order of `trm.CONTROLS`. The padding holds valid values."""
    gain: Tensor
    """(batch,) the factor that brings the tube's raw output to the reference level."""
    phone_logits: Tensor
    """(batch, frames, len(phones))"""
    hidden: Tensor
    """(batch, frames, width) the network's last hidden layer."""


class ArticulatoryEncoder(nn.Module):
    """Maps padded 16 kHz waveforms to articulatory features, with its own copy of the weights.

    Attributes:
        names: the track in each column of `EncoderOutput.features`: controls or virtual sensors.
            By default r2 to r8 and the velum, then the sensors if the model has them.
        phones: the phone of each column of `EncoderOutput.phone_logits`.
    """

    def __init__(self, model: ModelSource = None, names: Sequence[str] | None = None) -> None:
        super().__init__()
        model = _resolve_model(model)
        self.network = load_inverse_network(model.model_file, model.path).to(model.device)
        self.waveform_gradient = WaveformGradient().to(model.device)
        self.phones = self.network.config.phones
        sensor_names = SENSOR_CHANNELS if self.network.sensor_head is not None else ()
        available_names = [*CONTROL_INDEX, *sensor_names]
        self.names = (*TRACT_RADIUS_NAMES, *sensor_names) if names is None else tuple(names)
        for name in self.names:
            if name not in available_names:
                raise InputError(f"`names`: {name!r} is not one of {', '.join(available_names)}")
        self.column_indices = [available_names.index(name) for name in self.names]

    def forward(
        self, waveforms: Tensor, lengths: Tensor | Sequence[int] | None = None
    ) -> EncoderOutput:
        """Encode (batch, samples) `waveforms`, of which each row has `lengths` valid samples."""
        sample_counts = _validate_lengths(waveforms, lengths)
        arrays = waveforms.detach().float().cpu().numpy()
        rows = [row[:count] for row, count in zip(arrays, sample_counts)]
        clips = [extract_features(prepare_samples(row, SAMPLE_RATE)) for row in rows]
        frame_count = max(map(len, clips))
        device = self.network.head.weight.device

        mel_offset = None
        if waveforms.requires_grad and torch.is_grad_enabled():
            gains = [clip.gain for clip in clips]
            mel_offset = self.waveform_gradient(waveforms.to(device), sample_counts, gains)
        output = predict_padded(self.network, clips, mel_offset)
        parameters = self.network.decode_parameters(output)
        tracks = parameters.controls
        if (sensors := self.network.decode_sensors(output)) is not None:
            tracks = torch.cat([tracks, sensors], dim=2)

        frame_counts = torch.tensor([len(clip) for clip in clips], device=device)
        mask = (torch.arange(frame_count, device=device) < frame_counts[:, None])[..., None]
        return EncoderOutput(
            features=tracks[:, :frame_count, self.column_indices] * mask,
            lengths=frame_counts,
            voice=parameters.voices,
            controls=parameters.controls[:, :frame_count],
            gain=parameters.gains,
            phone_logits=output.phone_logits[:, :frame_count] * mask,
            hidden=output.hidden[:, :frame_count] * mask,
        )


class DifferentiableTube(nn.Module):
    """Predicts the log-mel spectrogram of the tube's output. Its weights are frozen."""

    def __init__(self, model: ModelSource = None) -> None:
        super().__init__()
        model = _resolve_model(model)
        config = load_inverse_network(model.model_file, model.path).config
        self.default_gain = config.articulatory_model.reference_gain
        forward_model = load_forward_model(model.model_file, model.path)
        self.forward_model = forward_model.requires_grad_(False).to(model.device)

    def forward(self, voice: Tensor, controls: Tensor, gain: Tensor | None = None) -> Tensor:
        """Return (batch, frames, 80) log-mel values, on the scale of `compute_log_mel`.

        Args:
            voice: (batch, 25), with a `control_rate` of 80.
            controls: (batch, frames, 16), at 80 frames per second.
            gain: (batch,) factors on the tube's raw output. By default, `default_gain`.
        """
        is_valid = controls.ndim == 3 and controls.shape[2] == len(CONTROLS)
        if not is_valid or voice.shape != (len(controls), len(VOICE)):
            raise InputError(
                f"expected `voice` of shape (batch, {len(VOICE)}) and `controls` of shape (batch, "
                f"frames, {len(CONTROLS)}), not {tuple(voice.shape)} and {tuple(controls.shape)}"
            )
        rates = voice[:, VoiceColumn.CONTROL_RATE].unique()
        if (rates != FRAME_RATE).any():
            raise InputError(
                f"the `control_rate` of each voice must be {FRAME_RATE}, not {rates.tolist()}"
            )
        if gain is None:
            gain = torch.full((len(voice),), self.default_gain, device=voice.device)
        return self.forward_model(voice.float(), controls.float(), gain.float()).mel


def _resolve_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else Model(find_model_path(model))


def _validate_lengths(waveforms: Tensor, lengths: Tensor | Sequence[int] | None) -> list[int]:
    """Return the number of valid samples in each row."""
    if waveforms.ndim != 2 or waveforms.numel() == 0:
        raise InputError(f"expected `waveforms` of (batch, samples), not {tuple(waveforms.shape)}")
    row_count, max_count = waveforms.shape
    counts = torch.as_tensor([max_count] * row_count if lengths is None else lengths)
    is_in_range = ((counts >= 1) & (counts <= max_count)).all()
    if counts.shape != (row_count,) or counts.is_floating_point() or not is_in_range:
        raise InputError(
            f"`lengths` must be {row_count} integers from 1 to {max_count}, not {counts.tolist()}"
        )
    return counts.tolist()
