"""Edits to a result. Each changes the tube's parameters, and the tracks that follow from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from trm.parameters import VOICE_INDEX
from trm.postures import ARTICULATORS
from trm.utterance import Utterance
from tubetalk.formats.tables import DECIMALS
from tubetalk.tracks.acoustic_variables import apply_edit_to_f0, apply_edit_to_formants
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX, move_sensors, stack_radii
from tubetalk.tracks.tract_variables import JAW_REGIONS, compute_incisor_height

if TYPE_CHECKING:
    from tubetalk.result import Result

MIN_TEMPO_FACTOR = 0.05
MAX_TEMPO_FACTOR = 20


def set_parameters(result: Result, changes: Mapping[str, float | np.ndarray]) -> Result:
    """Return `result` with each named parameter set to a number or a (frames,) track."""
    tracks = {name: _make_track(result, name, value) for name, value in changes.items()}
    if (control_rates := tracks.pop("control_rate", None)) is not None:
        # The table's rows stay 1 / FRAME_RATE apart.
        return change_tempo(set_parameters(result, tracks), float(control_rates[0]) / FRAME_RATE)
    utterances = []
    for utterance, frames in zip(result.stretches, result.segment_slices, strict=True):
        values = {
            name: track[frames.start] if name in VOICE_INDEX else track[frames]
            for name, track in tracks.items()
        }
        utterances.append(utterance.replace(values))
    edited = _update_measurements(result, _replace_utterances(result, utterances))
    if result.sensors is None:
        return edited
    radius_changes = stack_radii(edited) - stack_radii(result)
    sensors = move_sensors(result.sensors, result.sensor_statistics, radius_changes)
    return dataclasses.replace(edited, sensors=sensors.round(DECIMALS))


def change_tempo(result: Result, factor: float) -> Result:
    """Return `result` resampled in time, to `factor` times the speed."""
    if not MIN_TEMPO_FACTOR <= factor <= MAX_TEMPO_FACTOR:
        raise InputError(
            f"the tempo factor is {factor}, but must be from {MIN_TEMPO_FACTOR} to "
            f"{MAX_TEMPO_FACTOR}"
        )
    utterances = [
        utterance.resample_controls(FRAME_RATE / factor).replace({"control_rate": FRAME_RATE})
        for utterance in result.stretches
    ]
    resampled = _replace_utterances(result, utterances)
    source_positions = np.linspace(0, result.frame_count - 1, resampled.frame_count)
    source_indices = source_positions.round().astype(int)
    sensors = None
    if result.sensors is not None:
        segments = [
            _resample_tracks(result.sensors[frames], factor, len(utterance.controls))
            for frames, utterance in zip(result.segment_slices, utterances, strict=True)
        ]
        sensors = np.concatenate(segments).round(DECIMALS)
    return dataclasses.replace(
        resampled,
        f0_hz=result.f0_hz[source_indices],
        stored_formants_hz=result.formants_hz[source_indices],
        is_speech=result.is_speech[source_indices],
        recording=None,
        sensors=sensors,
    )


def hold_jaw(result: Result, jaw: float) -> Result:
    """Return `result` with the radii and the lower incisor moved to a constant `jaw`."""
    radius_changes = np.outer(jaw - result["jaw"], ARTICULATORS["jaw"].displacements_cm)
    tracks = np.maximum(stack_radii(result) + radius_changes, 0).T
    edited = set_parameters(result, dict(zip(JAW_REGIONS, tracks, strict=True)))
    sensors = edited.standard_sensors
    if sensors is None:
        return edited
    sensors[:, CHANNEL_INDEX["li_y"]] = compute_incisor_height(jaw)
    sensors = AVERAGE_SPEAKER.convert_positions(sensors, result.sensor_statistics)
    return dataclasses.replace(edited, sensors=sensors)


def _make_track(result: Result, name: str, value: float | np.ndarray) -> np.ndarray:
    """Return `value` as the (frames,) track of the parameter `name`."""
    if np.shape(value) not in ((), (1,), (result.frame_count,)):
        raise InputError(
            f"{name} has shape {np.shape(value)}, but must be a number or ({result.frame_count},)"
        )
    track = np.broadcast_to(value, result.frame_count)
    spans = [slice(None)] if name == "control_rate" else result.segment_slices
    if name in VOICE_INDEX and any(np.ptp(track[span]) > 0 for span in spans):
        raise InputError(f"{name} is a voice parameter, and cannot vary in time: pass a number")
    return track


def _update_measurements(original: Result, edited: Result) -> Result:
    """Return `edited` with the f0 and formants of `original`, changed as the tube was."""
    f0_hz, formants_hz = original.f0_hz.copy(), original.formants_hz.copy()
    for frames, *utterances in zip(original.segment_slices, original.stretches, edited.stretches):
        f0_hz[frames] = apply_edit_to_f0(f0_hz[frames], *utterances)
        formants_hz[frames] = apply_edit_to_formants(formants_hz[frames], *utterances)
    formants_hz[np.isnan(f0_hz)] = np.nan
    return dataclasses.replace(edited, f0_hz=f0_hz, stored_formants_hz=formants_hz)


def _replace_utterances(result: Result, utterances: Iterable[Utterance]) -> Result:
    """Return an unscored copy with `utterances`, validated and rounded as in saved tables."""
    rounded = tuple(utterance.round_values(DECIMALS) for utterance in utterances)
    for utterance in rounded:
        utterance.validate()
    frame_count = sum(len(utterance.controls) for utterance in rounded)
    return dataclasses.replace(
        result,
        stretches=rounded,
        fit=np.full(frame_count, np.nan),
        clip_fit=np.nan,
        cached_waveform=None,
    )


def _resample_tracks(tracks: np.ndarray, step: float, frame_count: int) -> np.ndarray:
    """Interpolate (frames, n) `tracks` at `frame_count` positions that are `step` frames apart."""
    positions, indices = np.arange(frame_count) * step, np.arange(len(tracks))
    return np.column_stack([np.interp(positions, indices, track) for track in tracks.T])
