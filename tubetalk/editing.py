"""Edits to a track table. Each changes the tube's parameters, and the tracks derived from them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from trm.parameters import VOICE_INDEX
from trm.postures import ARTICULATORS
from trm.utterance import Utterance
from tubetalk.formats.tables import DECIMALS
from tubetalk.tracks.acoustic_variables import (
    apply_edit_to_f0,
    apply_edit_to_formants,
    compute_resonances,
    fill_formants,
)
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX, move_sensors, stack_radii
from tubetalk.tracks.table import TrackTable
from tubetalk.tracks.tract_variables import JAW_REGIONS, compute_incisor_height

MIN_TEMPO_FACTOR = 0.05
MAX_TEMPO_FACTOR = 20

Table = TypeVar("Table", bound=TrackTable)


def set_parameters(table: Table, tracks: Mapping[str, np.ndarray]) -> Table:
    """Return `table` with each named parameter set to its (frames,) track."""
    utterances = []
    for utterance, frames in zip(table.stretches, table.stretch_slices, strict=True):
        values = {
            name: track[frames.start] if name in VOICE_INDEX else track[frames]
            for name, track in tracks.items()
        }
        utterances.append(utterance.replace(values))
    edited = _replace_utterances(table, utterances)
    f0_hz = _apply_to_stretches(apply_edit_to_f0, table.f0_hz, table, edited)
    edited = dataclasses.replace(edited, f0_hz=f0_hz)
    if table.sensors is None:
        return edited
    radius_changes = stack_radii(edited) - stack_radii(table)
    sensors = move_sensors(table.sensors, table.sensor_statistics, radius_changes)
    return dataclasses.replace(edited, sensors=sensors.round(DECIMALS))


def change_tempo(table: Table, factor: float) -> Table:
    """Return `table` resampled in time, to `factor` times the speed."""
    if not MIN_TEMPO_FACTOR <= factor <= MAX_TEMPO_FACTOR:
        raise InputError(
            f"the tempo factor is {factor}, but must be from {MIN_TEMPO_FACTOR} to "
            f"{MAX_TEMPO_FACTOR}"
        )
    utterances = [
        utterance.resample_controls(FRAME_RATE / factor).replace({"control_rate": FRAME_RATE})
        for utterance in table.stretches
    ]
    resampled = _replace_utterances(table, utterances)
    sensors = None
    if table.sensors is not None:
        segments = [
            sample_tracks(table.sensors[frames], np.arange(len(utterance.controls)) * factor)
            for frames, utterance in zip(table.stretch_slices, utterances, strict=True)
        ]
        sensors = np.concatenate(segments).round(DECIMALS)
    f0_hz = resample_nearest(table.f0_hz, resampled.frame_count)
    return dataclasses.replace(resampled, f0_hz=f0_hz, sensors=sensors)


def hold_jaw(table: Table, jaw: float) -> Table:
    """Return `table` with the radii and the lower incisor moved to a constant `jaw`."""
    radius_changes = np.outer(jaw - table["jaw"], ARTICULATORS["jaw"].displacements_cm)
    tracks = np.maximum(stack_radii(table) + radius_changes, 0).T
    edited = set_parameters(table, dict(zip(JAW_REGIONS, tracks, strict=True)))
    sensors = edited.standard_sensors
    if sensors is None:
        return edited
    sensors[:, CHANNEL_INDEX["li_y"]] = compute_incisor_height(jaw)
    sensors = AVERAGE_SPEAKER.convert_positions(sensors, table.sensor_statistics)
    return dataclasses.replace(edited, sensors=sensors)


def make_track(table: TrackTable, name: str, value: float | np.ndarray) -> np.ndarray:
    """Return `value` as the (frames,) track of the parameter `name`."""
    if np.shape(value) not in ((), (1,), (table.frame_count,)):
        raise InputError(
            f"{name} has shape {np.shape(value)}, but must be a number or ({table.frame_count},)"
        )
    track = np.broadcast_to(value, table.frame_count)
    spans = [slice(None)] if name == "control_rate" else table.stretch_slices
    if name in VOICE_INDEX and any(np.ptp(track[span]) > 0 for span in spans):
        raise InputError(f"{name} is a voice parameter, and cannot vary in time: pass a number")
    return track


def scale_formants(formants_hz: np.ndarray, original: TrackTable, edited: TrackTable) -> np.ndarray:
    """Return the (frames, 3) formants of `original`, scaled as the tube's resonances were."""
    scaled_hz = _apply_to_stretches(apply_edit_to_formants, formants_hz, original, edited)
    return np.where(edited["voiced"][:, None], scaled_hz, np.nan)


def resample_nearest(track: np.ndarray, frame_count: int) -> np.ndarray:
    """Return `frame_count` evenly spaced rows of `track`, from its first to its last."""
    return track[np.linspace(0, len(track) - 1, frame_count).round().astype(int)]


def sample_tracks(tracks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate (frames, n) `tracks` at fractional frame `positions`."""
    indices = np.arange(len(tracks))
    return np.column_stack([np.interp(positions, indices, track) for track in tracks.T])


def fill_table_formants(formants_hz: np.ndarray, table: TrackTable) -> np.ndarray:
    """Return the (frames, 3) `formants_hz` of `table` without NaN, by `fill_formants`."""
    parts = (formants_hz[frames] for frames in table.stretch_slices)
    return np.concatenate(list(map(fill_formants, parts, map(compute_resonances, table.stretches))))


def _apply_to_stretches(
    apply_edit: Callable[..., np.ndarray],
    track: np.ndarray,
    original: TrackTable,
    edited: TrackTable,
) -> np.ndarray:
    """Concatenate `apply_edit(rows of track, original utterance, edited utterance)`."""
    parts = (track[frames] for frames in original.stretch_slices)
    return np.concatenate(list(map(apply_edit, parts, original.stretches, edited.stretches)))


def _replace_utterances(table: Table, utterances: Iterable[Utterance]) -> Table:
    """Return a copy with `utterances`, validated and rounded as in saved tables."""
    rounded = tuple(utterance.round_values(DECIMALS) for utterance in utterances)
    for utterance in rounded:
        utterance.validate()
    return dataclasses.replace(table, stretches=rounded)
