"""The inverse network of the `imitate` method: audio features to tube parameters."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.audio.frontend import AudioFeatures
from learner.audio.mel import MEL_BIN_COUNT, REFERENCE_RMS, SILENCE_THRESHOLD, SILENCE_VALUE
from learner.model_config import ImitateModelConfig
from learner.nn.articulatory_model import ArticulatoryModel, TubeParameters
from learner.nn.features import (
    mel_to_power,
    normalize_pitch,
    split_speaker_statistics,
    standardize_spectrum,
)
from learner.nn.frequency_grid import FrequencyGrid
from learner.nn.heads import FrameLengthHead, LengthEstimator, SensorHead
from learner.nn.layers import ConvBlock, FrameHistory, to_module_tensor
from learner.nn.precision import autocast
from trm.errors import InputError

SPEAKER_HIDDEN_SIZE = 64
SPEAKER_EMBEDDING_SIZE = 32
HEAD_INIT_STD = 0.004  # an untrained network keeps the tract near its rest posture
CHUNK_FRAMES = 4000  # bounds the memory that a long clip needs
CONTEXT_MARGIN_FRAMES = 4  # added to the blocks' receptive field; the harmonic comb uses one
PADDING_MEL_VALUE = float(np.float16(SILENCE_VALUE))  # as `AudioFeatures` stores it

# Input standardization. It is part of the architecture: trained weights depend on it.
MEL_CENTER, MEL_GAIN = 0.5, 7
LEVEL_SCALE_DB = 15
COMB_REFERENCE_PITCH_HZ = 200
COMB_FLOOR = 1e-3
LOG_COMB_SCALE = 2
LENGTH_CENTER_CM, LOG_LENGTH_GAIN = 15, 8

_PER_FRAME_FIELDS = ("frame_outputs", "pitch", "level_db", "phone_logits", "hidden")


@dataclass(frozen=True)
class InverseOutput:
    """The network's raw outputs, and the features that the articulatory model needs with them."""

    frame_outputs: Tensor
    """(batch, frames, frame_output_count), laid out as `FrameOutput`."""
    voice_outputs: Tensor
    """(batch, voice_output_count), laid out as `VoiceOutput`."""
    pitch: Tensor
    """(batch, frames) tracked pitch in semitones from middle C."""
    level_db: Tensor
    """(batch, frames) level relative to the clip's active speech level."""
    reference_length_cm: Tensor
    """(batch,) the tract length before the voice outputs adjust it."""
    phone_logits: Tensor
    """(batch, frames, phones) in the order of `config.phones`."""
    hidden: Tensor
    """(batch, frames, width) the last hidden layer, in float32."""

    def slice_frames(self, span: slice) -> "InverseOutput":
        sliced = {name: getattr(self, name)[:, span] for name in _PER_FRAME_FIELDS}
        return dataclasses.replace(self, **sliced)

    def select_rows(self, rows: slice) -> "InverseOutput":
        return InverseOutput(*(getattr(self, item.name)[rows] for item in dataclasses.fields(self)))


def _concatenate_frames(chunks: list[InverseOutput]) -> InverseOutput:
    concatenated = {
        name: torch.cat([getattr(chunk, name) for chunk in chunks], dim=1)
        for name in _PER_FRAME_FIELDS
    }
    return dataclasses.replace(chunks[0], **concatenated)


def _trim_frames(tracks: Tensor, frame_count: int) -> Tensor:
    return tracks[:, frame_count:-frame_count]


def _distribute_lookahead(config: ImitateModelConfig) -> list[int]:
    """Return each block's look-ahead in frames. The first blocks take any remainder."""
    radius = config.kernel_frames // 2
    if config.lookahead_frames is None:
        return [radius] * config.depth
    max_frames = config.depth * radius
    if not 0 <= config.lookahead_frames <= max_frames:
        raise InputError(
            f"the look-ahead is {config.lookahead_frames} frames, but with a depth of "
            f"{config.depth} it must be from 0 to {max_frames}"
        )
    quotient, remainder = divmod(config.lookahead_frames, config.depth)
    return [quotient + (index < remainder) for index in range(config.depth)]


class InverseNetwork(nn.Module):
    """Predicts a voice from the speaker statistics, and movements from the spectrogram."""

    def __init__(self, config: ImitateModelConfig) -> None:
        super().__init__()
        self.config = config
        self.is_causal = config.lookahead_frames is not None
        self.lookahead_frames = config.lookahead_frames or 0
        kernel_frames = config.kernel_frames
        past_frames = kernel_frames - 1 if self.is_causal else kernel_frames // 2  # per block
        self.context_frames = config.depth * past_frames + CONTEXT_MARGIN_FRAMES
        self.frequency_grid = FrequencyGrid()
        self.articulatory_model = ArticulatoryModel(config.articulatory_model)
        voice_output_count = self.articulatory_model.voice_output_count
        self.head_sizes = [self.articulatory_model.frame_output_count, len(config.phones)]

        self.speaker_encoder = nn.Sequential(
            nn.Linear(2 * MEL_BIN_COUNT + 1, SPEAKER_HIDDEN_SIZE),  # mean, std and median pitch
            nn.SiLU(),
            nn.Linear(SPEAKER_HIDDEN_SIZE, SPEAKER_EMBEDDING_SIZE),
        )
        self.voice_head = nn.Linear(SPEAKER_EMBEDDING_SIZE, voice_output_count)
        self.condition = nn.Linear(SPEAKER_EMBEDDING_SIZE + voice_output_count, config.width)
        self.embed = nn.Linear(2 * MEL_BIN_COUNT + 2, config.width)  # mel, comb, pitch and level
        blocks = [
            ConvBlock(config.width, kernel_frames, frames)
            for frames in _distribute_lookahead(config)
        ]
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(config.width))
        self.head = nn.Linear(config.width, sum(self.head_sizes))
        for layer in (self.voice_head, self.head):
            nn.init.normal_(layer.weight, std=HEAD_INIT_STD)
            nn.init.zeros_(layer.bias)

        self.sensor_head = SensorHead(config.width, config.sensors) if config.sensors else None
        feature_count = len(config.phone_features)
        self.feature_head = nn.Linear(config.width, feature_count) if feature_count else None
        self.length_head: FrameLengthHead | None = None
        if config.frame_length is not None:
            self.length_head = FrameLengthHead(config.width, config.frame_length)
        self.length_estimator: LengthEstimator | None = None
        if config.length_estimator is not None:
            self.length_estimator = LengthEstimator(config.length_estimator)
            self.length_embedding = nn.Parameter(torch.zeros(config.width))

    def forward(
        self,
        mel: Tensor,
        pitch: Tensor,
        speaker_statistics: Tensor,
        history: FrameHistory | None = None,
        trims_context: bool = False,
    ) -> InverseOutput:
        """Run the network. Only the per-frame layers follow the caller's autocast context.

        Args:
            mel: (batch, frames, bins) log-mel spectrograms at the reference level.
            pitch: (batch, frames) semitones from middle C.
            speaker_statistics: (batch, 2 * bins + 1), or running estimates of shape
                (batch, frames, 2 * bins + 1), which give every frame its own voice and length.
            history: the state of a causal network's stream. The outputs then describe the frames
                `lookahead_frames` before the inputs. Without it they describe the inputs' frames.
            trims_context: omit `context_frames` at each end, as early as each layer allows.
        """
        with torch.no_grad(), autocast(mel.device, enabled=False):
            level_db = 10 * torch.log10(self.compute_frame_power(mel) / REFERENCE_RMS**2)
            auxiliary_features = self._compute_auxiliary_features(pitch, level_db)
        with autocast(mel.device, enabled=False):
            voice_outputs, reference_length, condition = self._encode_speaker(speaker_statistics)
        hidden = self.embed(torch.cat([(mel - MEL_CENTER) * MEL_GAIN, *auxiliary_features], dim=2))
        condition = condition.view(len(mel), -1, self.config.width)
        hidden = self._run_blocks(hidden + condition.to(hidden.dtype), history, trims_context)
        frame_outputs, phone_logits = self.head(hidden).float().split(self.head_sizes, dim=2)

        is_silent = mel.amax(dim=2) <= SILENCE_THRESHOLD
        level_db = level_db.masked_fill(is_silent, self.config.articulatory_model.silent_level_db)
        if history is not None:
            pitch = history.delay_frames("pitch", pitch, self.lookahead_frames)
            level_db = history.delay_frames("level_db", level_db, self.lookahead_frames)
        if trims_context:
            pitch, level_db = (
                _trim_frames(each, self.context_frames) for each in (pitch, level_db)
            )
        output = InverseOutput(
            frame_outputs=frame_outputs,
            voice_outputs=voice_outputs,
            pitch=pitch,
            level_db=level_db,
            reference_length_cm=reference_length,
            phone_logits=phone_logits,
            hidden=hidden.float(),
        )
        return self._pool_length(output)

    def compute_frame_power(self, mel: Tensor) -> Tensor:
        """Estimate the waveform's mean square, (...), from (..., bins) log-mel values."""
        return self.frequency_grid.compute_waveform_power(mel_to_power(mel))

    def decode_parameters(self, output: InverseOutput) -> TubeParameters:
        # The length estimator learns from its own targets, so that it stays anatomical.
        voices, gains = self.articulatory_model.compute_voice(
            output.voice_outputs, output.reference_length_cm.detach()
        )
        controls, tract_radii = self.articulatory_model.compute_controls(
            output.frame_outputs, output.pitch, output.level_db
        )
        return TubeParameters(voices, controls, gains, tract_radii)

    def decode_sensors(self, output: InverseOutput) -> Tensor | None:
        """Return (batch, frames, 12) positions in mm, or None if the model has no sensors."""
        if self.sensor_head is None:
            return None
        return self.sensor_head.convert_to_mm(self.sensor_head(output.hidden))

    def decode_features(self, output: InverseOutput) -> Tensor | None:
        """Return (batch, frames, features) logits, or None if `config.phone_features` is empty."""
        return None if self.feature_head is None else self.feature_head(output.hidden)

    def pad_context(self, mel: Tensor, pitch: Tensor) -> tuple[Tensor, Tensor]:
        """Add `context_frames` of digital silence, at the nearest pitch, to both ends."""
        padding = (self.context_frames, self.context_frames)
        return (
            functional.pad(mel, (0, 0, *padding), value=PADDING_MEL_VALUE),
            functional.pad(pitch[:, None], padding, mode="replicate")[:, 0],
        )

    @torch.no_grad()
    def predict_outputs(self, features: AudioFeatures) -> InverseOutput:
        """Run the network on a whole clip, padded with digital silence, as a batch of one."""
        context = self.context_frames
        arrays = (features.input_mel, features.pitch, features.speaker_statistics)
        mel, pitch, speaker_statistics = (to_module_tensor(self, array[None]) for array in arrays)
        mel, pitch = self.pad_context(mel, pitch)
        chunks = []
        for start in range(0, len(features.input_mel), CHUNK_FRAMES):
            span = slice(start, start + CHUNK_FRAMES + 2 * context)
            chunks.append(
                self(mel[:, span], pitch[:, span], speaker_statistics, trims_context=True)
            )
        return self._pool_length(_concatenate_frames(chunks))

    @torch.no_grad()
    def infer_parameters(self, features: AudioFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Return the (25,) voice and the (frames, 16) controls that imitate a whole clip."""
        parameters = self.decode_parameters(self.predict_outputs(features))
        return parameters.voices[0].cpu().numpy(), parameters.controls[0].cpu().numpy()

    def _pool_length(self, output: InverseOutput) -> InverseOutput:
        """Set the reference length from the frames of `output`, if the model estimates it so."""
        if self.length_head is None:
            return output
        is_audible = output.level_db > self.config.articulatory_model.silent_level_db
        with autocast(output.hidden.device, enabled=False):
            length_cm = self.length_head.pool_length(output.hidden, is_audible)
        return dataclasses.replace(output, reference_length_cm=length_cm)

    def _run_blocks(
        self, hidden: Tensor, history: FrameHistory | None, trims_context: bool
    ) -> Tensor:
        if self.is_causal:
            hidden = self._run_causal_blocks(hidden, history)
            return _trim_frames(hidden, self.context_frames) if trims_context else hidden
        if trims_context:
            hidden = _trim_frames(hidden, CONTEXT_MARGIN_FRAMES)
        *blocks, norm = self.blocks
        for block in blocks:
            hidden = block(hidden, trims_edges=trims_context)
        return norm(hidden)

    def _run_causal_blocks(self, hidden: Tensor, history: FrameHistory | None) -> Tensor:
        # Each block delays its output by its look-ahead.
        delay = 0
        if history is None:
            history, delay = FrameHistory(), self.lookahead_frames
            hidden = torch.cat([hidden, hidden[:, -1:].expand(-1, delay, -1)], dim=1)
        *blocks, norm = self.blocks
        for block in blocks:
            hidden = block(hidden, history)
        return norm(hidden[:, delay:])

    def _encode_speaker(self, speaker_statistics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the voice outputs, the reference length in cm and a (..., width) condition."""
        mel_mean, mel_std, median_pitch = split_speaker_statistics(speaker_statistics)
        spectrum = standardize_spectrum(mel_mean, mel_std)
        speaker = self.speaker_encoder(torch.cat([spectrum, normalize_pitch(median_pitch)], dim=-1))
        voice_outputs = self.voice_head(speaker)
        condition = self.condition(torch.cat([speaker, voice_outputs.tanh()], dim=-1))
        if self.length_estimator is None:
            length_cm = self.articulatory_model.compute_reference_length(median_pitch[..., 0])
        else:
            length_cm = self.length_estimator(mel_mean, mel_std)
            scaled_length = LOG_LENGTH_GAIN * torch.log(length_cm.detach() / LENGTH_CENTER_CM)
            condition = condition + scaled_length[..., None] * self.length_embedding
        return voice_outputs, length_cm, condition

    def _compute_auxiliary_features(self, pitch: Tensor, level_db: Tensor) -> list[Tensor]:
        """Return the log-mel pattern of the pitch's harmonics, the pitch and the level."""
        grid = self.frequency_grid
        # A glide is measured up to the next frame, so a causal network treats each frame alone.
        comb, _ = grid.compute_harmonic_comb(pitch.reshape(-1, 1) if self.is_causal else pitch)
        comb = comb.view(*pitch.shape, -1)
        flat_spectrum = grid.spacing_hz / COMB_REFERENCE_PITCH_HZ @ grid.mel_response
        log_comb = torch.log(comb @ grid.mel_response / flat_spectrum + COMB_FLOOR)
        return [
            log_comb / LOG_COMB_SCALE,
            normalize_pitch(pitch[..., None]),
            level_db[..., None] / LEVEL_SCALE_DB + 1,
        ]
