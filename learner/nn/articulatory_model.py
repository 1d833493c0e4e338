"""The fixed mapping from the inverse network's outputs to humanly possible tube parameters."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.model_config import ArticulatoryModelConfig, Range, VolumeConfig
from learner.nn.layers import register_constant
from trm.parameters import VOICE, VoiceColumn


class FrameOutput:
    """Columns of the per-frame outputs. Each is a slice, so indexing keeps the last axis."""

    PITCH_OFFSET = slice(0, 1)
    GLOTTAL_VOLUME = slice(1, 2)
    ASPIRATION_VOLUME = slice(2, 3)
    FRICATION_VOLUME = slice(3, 4)
    FRICATION_POSITION = slice(4, 5)
    FRICATION_CENTRE = slice(5, 6)
    FRICATION_BANDWIDTH = slice(6, 7)
    LARYNX = slice(7, 8)
    ARTICULATORS = slice(8, -1)  # one for each of `config.articulators`
    VELUM = slice(-1, None)


class VoiceOutput:
    """Columns of the per-utterance outputs, after one for each of `config.voice_ranges`."""

    GAIN = -1


class TractColumn:
    """Columns of `TubeParameters.tract_radii`."""

    ORAL = slice(0, 7)  # r2 to r8
    MOUTH = slice(2, 7)  # r4 to r8
    VELUM = 7


@dataclass(frozen=True)
class TubeParameters:
    """A batch of utterances for the tube."""

    voices: Tensor
    """(batch, 25)"""
    controls: Tensor
    """(batch, frames, 16)"""
    gains: Tensor
    """(batch,) factors on the tube's output."""
    tract_radii: Tensor
    """(batch, frames, 8) r2 to r8 and the velum in cm, before contact: negative in a closure."""

    def select_rows(self, rows: slice | Tensor) -> "TubeParameters":
        return TubeParameters(
            self.voices[rows], self.controls[rows], self.gains[rows], self.tract_radii[rows]
        )


def smooth_tracks(tracks: Tensor, pass_count: int) -> Tensor:
    """Filter (batch, frames, channels) along time with (1/4, 1/2, 1/4), `pass_count` times."""
    for _ in range(pass_count):
        padded = torch.cat([tracks[:, :1], tracks, tracks[:, -1:]], dim=1)
        tracks = 0.25 * (padded[:, :-2] + padded[:, 2:]) + 0.5 * tracks
    return tracks


def map_to_geometric_range(normalized: Tensor, value_range: Range) -> Tensor:
    """Map -1 to the low end of `value_range` and 1 to its high end, linearly in the logarithm."""
    low, high = value_range
    return low * torch.exp((normalized + 1) * (0.5 * math.log(high / low)))


def _compute_unlimited_volume(config: VolumeConfig, level_db: Tensor, output: Tensor) -> Tensor:
    return config.base_db + config.level_slope * level_db + config.output_scale_db * output


class ArticulatoryModel(nn.Module):
    """Has no trainable weights. Any finite outputs give parameters that the tube accepts."""

    articulator_basis: Tensor
    rest_radii: Tensor
    voice_lows: Tensor
    voice_highs: Tensor
    voice_log_half_ranges: Tensor
    is_length: Tensor
    voice_output_indices: Tensor

    def __init__(self, config: ArticulatoryModelConfig) -> None:
        super().__init__()
        self.config = config
        self.frame_output_count = FrameOutput.ARTICULATORS.start + len(config.articulators) + 1
        self.voice_output_count = len(config.voice_ranges) + 1
        self.length_output_index = list(config.voice_ranges).index("length")
        basis = [articulator.displacements_cm for articulator in config.articulators.values()]
        register_constant(self, "articulator_basis", basis)
        register_constant(self, "rest_radii", config.rest_radii_cm)
        self._register_voice_constants()

    def _register_voice_constants(self) -> None:
        """Give each of the 25 parameters a range and an output. A fixed one has an empty range."""
        config, output_names = self.config, list(self.config.voice_ranges)
        names = [parameter.name for parameter in VOICE]
        fixed_ranges = {name: (value, value) for name, value in config.fixed_voice.items()}
        ranges = [(fixed_ranges | config.voice_ranges)[name] for name in names]
        log_half_ranges = [0.5 * math.log(high / low) if high != low else 0 for low, high in ranges]
        register_constant(self, "voice_lows", [low for low, _ in ranges])
        register_constant(self, "voice_highs", [high for _, high in ranges])
        register_constant(self, "voice_log_half_ranges", log_half_ranges)
        indices = [output_names.index(name) if name in output_names else 0 for name in names]
        self.register_buffer("voice_output_indices", torch.tensor(indices), persistent=False)
        is_length = torch.arange(len(VOICE)) == VoiceColumn.LENGTH
        self.register_buffer("is_length", is_length, persistent=False)

    def compute_reference_length(self, median_pitch: Tensor) -> Tensor:
        """Interpolate the tract length in cm that is typical of `median_pitch` in semitones."""
        lengths = self.config.reference_lengths_cm
        knots = zip(self.config.reference_pitches, lengths, strict=True)
        length = torch.full_like(median_pitch, lengths[0])
        for (low_pitch, low_length), (high_pitch, high_length) in pairwise(knots):
            slope = (high_length - low_length) / (high_pitch - low_pitch)
            length += (median_pitch.clamp(low_pitch, high_pitch) - low_pitch) * slope
        return length

    def compute_voice(self, outputs: Tensor, reference_length_cm: Tensor) -> tuple[Tensor, Tensor]:
        """Map (batch, voice_output_count) outputs to (batch, 25) voices and (batch,) gains."""
        config = self.config
        activations = outputs.tanh()
        normalized = activations.index_select(1, self.voice_output_indices)
        voices = self.voice_lows * torch.exp((normalized + 1) * self.voice_log_half_ranges)
        voices = voices.clamp(self.voice_lows, self.voice_highs)
        voices = torch.where(self.is_length, voices * reference_length_cm[:, None], voices)
        log_gain_offset = config.max_log_gain_offset * activations[:, VoiceOutput.GAIN]
        return voices, config.reference_gain * torch.exp(log_gain_offset)

    def compute_controls(
        self, outputs: Tensor, pitch: Tensor, level_db: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return (batch, frames, 16) controls and (batch, frames, 8) tract radii before contact.

        Args:
            outputs: (batch, frames, frame_output_count), laid out as `FrameOutput`.
            pitch: (batch, frames) tracked pitch in semitones from middle C.
            level_db: (batch, frames) level relative to the clip's active speech level.
        """
        config = self.config
        is_audible = (level_db > config.silent_level_db)[..., None]
        activations = outputs.tanh() * is_audible
        oral_radii = self._compute_oral_radii(activations[..., FrameOutput.ARTICULATORS])
        velum = self._compute_velum(outputs[..., FrameOutput.VELUM] * is_audible)
        volumes = self._compute_volumes(outputs, level_db[..., None], oral_radii)
        pitch_offset = activations[..., FrameOutput.PITCH_OFFSET]
        larynx = activations[..., FrameOutput.LARYNX]
        contact_radius, sharpness = config.contact_radius_cm, config.contact_sharpness_per_cm
        controls = [
            pitch[..., None] + config.max_pitch_offset_semitones * pitch_offset,
            torch.where(is_audible, volumes, config.min_volume_db),
            self._compute_frication(outputs, activations),
            smooth_tracks(
                map_to_geometric_range(larynx, config.larynx_range_cm),
                config.larynx_smoothing_passes,
            ),
            contact_radius + functional.softplus(oral_radii - contact_radius, sharpness),
            functional.softplus(velum, sharpness),
        ]
        return torch.cat(controls, dim=-1), torch.cat([oral_radii, velum], dim=-1)

    def _compute_oral_radii(self, activations: Tensor) -> Tensor:
        """Map (batch, frames, articulators) activations to r2 to r8 in cm."""
        tracks = zip(activations.split(1, dim=-1), self.config.articulators.values(), strict=True)
        smoothed = [smooth_tracks(track, config.smoothing_passes) for track, config in tracks]
        return self.rest_radii + torch.cat(smoothed, dim=-1) @ self.articulator_basis

    def _compute_velum(self, output: Tensor) -> Tensor:
        config = self.config
        activation = torch.tanh(output + config.velum_output_offset)
        radius = config.velum_midpoint_cm + config.velum_half_range_cm * activation
        return smooth_tracks(radius, config.velum_smoothing_passes)

    def _compute_volumes(self, outputs: Tensor, level_db: Tensor, oral_radii: Tensor) -> Tensor:
        """Return the glottal, aspiration and frication volumes in dB, which follow `level_db`."""
        config = self.config
        low, high = config.min_volume_db, config.max_volume_db
        sharpness = config.volume_sharpness_per_db
        glottal, aspiration, frication = (
            _compute_unlimited_volume(volume_config, level_db, outputs[..., column])
            for volume_config, column in (
                (config.glottal_volume, FrameOutput.GLOTTAL_VOLUME),
                (config.aspiration_volume, FrameOutput.ASPIRATION_VOLUME),
                (config.frication_volume, FrameOutput.FRICATION_VOLUME),
            )
        )
        glottal = high - functional.softplus(high - glottal, sharpness)
        min_aspiration = low
        if limits := config.source_limits:
            glottal = smooth_tracks(glottal, limits.glottal_smoothing_passes)
            min_aspiration = limits.min_aspiration_volume_db
            narrowest_cm = oral_radii[..., TractColumn.MOUTH].amin(dim=-1, keepdim=True)
            ceiling = limits.frication_db_per_cm * (limits.frication_radius_cm - narrowest_cm)
            ceiling = ceiling - config.min_frication_volume_db
            frication = ceiling - functional.softplus(ceiling - frication, sharpness)
        volumes = [
            low + functional.softplus(glottal - low, sharpness),
            min_aspiration + functional.softplus(aspiration - min_aspiration, sharpness),
            config.min_frication_volume_db + functional.softplus(frication, sharpness),
        ]
        return torch.cat(volumes, dim=-1).clamp(max=high)

    def _compute_frication(self, outputs: Tensor, activations: Tensor) -> Tensor:
        """Return the frication's position, and its center frequency and bandwidth in Hz."""
        config = self.config
        position = outputs[..., FrameOutput.FRICATION_POSITION]
        position = (position + config.frication_position_output_offset).tanh()
        center = outputs[..., FrameOutput.FRICATION_CENTRE]
        center = (center + config.frication_centre_output_offset).tanh()
        bandwidth = activations[..., FrameOutput.FRICATION_BANDWIDTH]
        if limits := config.source_limits:
            settings = torch.cat([position, center, bandwidth], dim=-1)
            settings = smooth_tracks(settings, limits.frication_smoothing_passes)
            position, center, bandwidth = settings.split(1, dim=-1)
        middle_position = config.max_frication_position / 2
        columns = [
            middle_position + middle_position * position,
            map_to_geometric_range(center, config.frication_centre_range_hz),
            map_to_geometric_range(bandwidth, config.frication_bandwidth_range_hz),
        ]
        return torch.cat(columns, dim=-1)
