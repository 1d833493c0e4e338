"""Fitting the labelers to the clips that have EMA or phone labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from learner.labelers.networks import ClipMeasurements, Labelers, sum_phone_states
from learner.labelers.phones import train_phone_labeler
from learner.labelers.regression import Moments, fit_principal_components, fit_ridge
from learner.labelers.sensors import SensorInputs
from learner.labelers.tract_length import mask_formants
from learner.nn.articulatory_model import TractColumn
from learner.nn.postures import RADIUS_EXPANSION
from trm.errors import InputError
from trm.postures import PAUSE_INDEX

RADIUS_PENALTY = 0.02
CLIP_MEAN_FRACTION = 0.7  # removed from measured positions, since sensors drift during a session
BLOCK_FRAMES = 4000  # clips are concatenated into blocks of this size, so that a GPU is kept busy


@dataclass(frozen=True)
class LabeledClip:
    encoded: Tensor
    """(encoder frames, features) float16."""
    measurements: ClipMeasurements
    states: np.ndarray
    """(frames,) phone states, or UNLABELED."""
    sensors: np.ndarray | None
    """(frames, 12) z-scores, NaN where missing."""


def standardize_sensors(
    positions: Sequence[np.ndarray], speakers: Sequence[object]
) -> list[np.ndarray]:
    """Convert each clip's (frames, 12) positions to z-scores within its speaker."""
    centered = [track - CLIP_MEAN_FRACTION * np.nanmean(track, axis=0) for track in positions]
    tracks_by_speaker = defaultdict(list)
    for speaker, track in zip(speakers, centered, strict=True):
        tracks_by_speaker[speaker].append(track)
    statistics = {}
    for speaker, tracks in tracks_by_speaker.items():
        pooled = np.concatenate(tracks)
        std = np.nanstd(pooled, axis=0)
        statistics[speaker] = np.nanmean(pooled, axis=0), np.where(std > 0, std, 1)
    return [
        (track - statistics[speaker][0]) / statistics[speaker][1]
        for speaker, track in zip(speakers, centered, strict=True)
    ]


def fit_labelers(clips: Sequence[LabeledClip], device: torch.device) -> Labelers:
    """Fit all labelers. Some of `clips` must have sensors, and some must have phone states."""
    torch.manual_seed(0)
    labelers = Labelers(clips[0].encoded.shape[1]).to(device).eval()

    def build_inputs(clip: LabeledClip) -> SensorInputs:
        return labelers.build_sensor_inputs(clip.encoded.to(device), clip.measurements)

    def iterate_ema_clips() -> Iterator[tuple[SensorInputs, Tensor]]:
        for clip in clips:
            if clip.sensors is not None:
                yield build_inputs(clip), torch.tensor(clip.sensors, device=device).float()

    moments = Moments(clip.encoded.to(device).float() for clip in clips)
    fit_principal_components(labelers.component_projection, moments)
    labelers.sensor_labeler.fit(iterate_ema_clips)

    with torch.no_grad():
        pairs = [
            (item.components, labelers.sensor_labeler(item)) for item in map(build_inputs, clips)
        ]
    components, sensors = map(torch.cat, zip(*pairs, strict=True))
    states = torch.from_numpy(np.concatenate([clip.states for clip in clips])).to(device)
    train_phone_labeler(labelers.phone_labeler, components, states)
    with torch.no_grad():
        blocks = components.split(BLOCK_FRAMES)
        probabilities = torch.cat([labelers.predict_states(block[None])[0] for block in blocks])
        _fit_radius_regression(labelers, sensors, probabilities)
        _fit_tract_length(labelers, clips, sum_phone_states(probabilities).cpu())
    return labelers


def _fit_radius_regression(labelers: Labelers, sensors: Tensor, probabilities: Tensor) -> None:
    """Regress the phones' coarticulated postures on the sensors, outside pauses."""
    radii = labelers.coarticulation(probabilities[None])[0, :, TractColumn.ORAL]
    speech_probability = 1 - sum_phone_states(probabilities)[:, PAUSE_INDEX]
    is_speech = speech_probability >= speech_probability.median().clamp(max=0.5)
    sensors, radii = sensors[is_speech], radii[is_speech]
    expanded_radii = torch.lerp(radii.mean(0), radii, RADIUS_EXPANSION)
    moments = Moments([torch.cat([sensors, expanded_radii], dim=1)])
    fit_ridge(labelers.radius_regression, moments, RADIUS_PENALTY)


def _fit_tract_length(labelers: Labelers, clips: Sequence[LabeledClip], phones: Tensor) -> None:
    measurements = [clip.measurements for clip in clips]
    formants_hz = torch.from_numpy(np.concatenate([item.formants_hz for item in measurements]))
    formants_hz = mask_formants(formants_hz, phones)
    if formants_hz.isnan().all():
        raise InputError("`guide` ema: no voiced vowel was found in the labeled clips")
    lengths_cm = torch.cat(
        [torch.full((len(item.formants_hz),), item.typical_length_cm) for item in measurements]
    )
    labelers.tract_length.fit(formants_hz, phones, lengths_cm)
