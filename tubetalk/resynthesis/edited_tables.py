"""Recovering the edits that a table holds, by comparing it with the unedited result."""

import dataclasses
from pathlib import Path

import numpy as np

from learner.audio.mel import FRAME_RATE, count_frames
from trm.errors import InputError
from trm.parameters import CONTROL_INDEX, VOICE_INDEX, ControlColumn, VoiceColumn
from tubetalk import editing
from tubetalk.audio_input import Recording
from tubetalk.formats import trajectories
from tubetalk.formats.ignored_edits import TUBE_FORMANT_TRACKS, estimate_rounding_errors
from tubetalk.formats.tables import TIME_COLUMN, format_column_name, read_numbers
from tubetalk.result import Result, read_result
from tubetalk.tracks.table import TrackTable

# Absolute and relative. Inverting in a batch changes the values by float32 rounding.
INVERSION_TOLERANCE = 2e-3
RELATIVE_INVERSION_TOLERANCE = 2e-4
MAX_ROUNDING_ERROR = 0.005  # absolute or relative: that of two decimals or three digits
# The voice parameters that a model estimates. Most must match, since users edit few of them.
FITTED_VOICE_COLUMNS = slice(VoiceColumn.PULSE_RISE, VoiceColumn.THROAT_VOLUME + 1)
MIN_MATCHING_CONTROL_COUNT = 2
MAX_MATCHING_CONTROL_ERROR = 0.05  # the median difference, in the control's standard deviations
MAX_TEMPO_DECIMALS = 4
MAX_SPEECH_MISMATCH = 0.02  # of the rows; with more, rows were deleted and the tempo is unchanged
MAX_TUBE_FORMANT_ERROR = 0.01  # relative; covers the rounding of the radii


def attach_recording(table_path: Path, recording: Recording) -> Result:
    """Return the unedited table at `table_path` as the result of inverting `recording`."""
    result = read_result(table_path)
    frame_count = count_frames(len(recording.samples))
    if result.frame_count != frame_count:
        raise InputError(
            f"{table_path}: has {result.frame_count} rows, but {recording.path} has {frame_count} "
            "frames: `original` must be the unedited table of `recording`"
        )
    return dataclasses.replace(result, recording=recording.samples, recording_path=recording.path)


def read_edited_result(path: Path, original: Result) -> Result:
    """Return `original` with the edits of the table at `path`, ready to render.

    Edits to the tube's parameters come first. The radii then follow the edited sensors.
    """
    table = read_result(path, used_columns=trajectories.POSITION_COLUMNS)
    unedited = _match_tempo(path, table, original)
    tracks = {
        name: _keep_unedited_values(table[name], unedited[name])
        for name in (*CONTROL_INDEX, *VOICE_INDEX)
        if name != "control_rate"
    }
    edited = unedited.edit(**tracks)
    has_edited_radii = (_stack_controls(edited) != _stack_controls(unedited))[
        :, ControlColumn.ORAL_RADII
    ].any(axis=1)
    # Such rows were saved from an edited result, so their formants and sensors are up to date.
    is_saved_edit = has_edited_radii & _has_current_tube_formants(path, table)
    is_requested = is_saved_edit[:, None] & np.isfinite(table.formants_hz + edited.formants_hz)
    formants_hz = np.where(is_requested, table.formants_hz, edited.formants_hz)
    edited = dataclasses.replace(edited, stored_formants_hz=formants_hz)

    if table.sensors is not None and unedited.sensors is not None:
        sensors = np.column_stack(
            list(map(_keep_unedited_values, table.sensors.T, unedited.sensors.T))
        )
        displacements_mm = (sensors - unedited.sensors) * ~is_saved_edit[:, None]
        displacements_mm[:, ~displacements_mm.any(axis=0)] = np.nan
        edited = edited.displace_sensors(displacements_mm)
    tempo_factor = float(table["control_rate"][0]) / FRAME_RATE
    return edited if tempo_factor == 1 else edited.change_tempo(tempo_factor)


def _match_tempo(path: Path, table: Result, original: Result) -> Result:
    """Return `original` with the frames of `table`. Raises InputError if they are unrelated."""
    ratio = original.frame_count / table.frame_count
    candidates = [original]
    if ratio != 1:
        factors = {ratio, *(round(ratio, count) for count in range(MAX_TEMPO_DECIMALS))}
        low, high = editing.MIN_TEMPO_FACTOR, editing.MAX_TEMPO_FACTOR
        candidates = [original.change_tempo(each) for each in factors if low <= each <= high]
    errors = {
        each: _compute_control_error(table, each)
        for each in candidates
        if each.stretch_slices == table.stretch_slices
        and (ratio == 1 or (each.is_speech != table.is_speech).mean() <= MAX_SPEECH_MISMATCH)
    }
    if (
        min(errors.values(), default=np.inf) > MAX_MATCHING_CONTROL_ERROR
        or not _has_same_voice(table, original)
        or not np.allclose(
            table.sensor_statistics, original.sensor_statistics, rtol=0.01, atol=0.01
        )
    ):
        raise InputError(
            f"{path}: is not an edit of the inversion of {original.recording_path}. Keep every "
            "row, and pass the `model` that wrote it, or the unedited table as `original` if it "
            "was inverted with other options"
        )
    return min(errors, key=errors.__getitem__)


def _compute_control_error(table: TrackTable, original: TrackTable) -> float:
    """Return the difference within which MIN_MATCHING_CONTROL_COUNT controls agree."""
    new, old = _stack_controls(table), _stack_controls(original)
    errors = np.median(abs(new - old), axis=0) / np.maximum(old.std(axis=0), INVERSION_TOLERANCE)
    return float(np.sort(errors)[MIN_MATCHING_CONTROL_COUNT - 1])


def _has_same_voice(table: TrackTable, original: TrackTable) -> bool:
    new, old = (each.stretches[0].voice[FITTED_VOICE_COLUMNS] for each in (table, original))
    return bool(np.isclose(new, old, MAX_ROUNDING_ERROR, MAX_ROUNDING_ERROR).mean() > 0.5)


def _stack_controls(table: TrackTable) -> np.ndarray:
    return np.concatenate([utterance.controls for utterance in table.stretches])


def _keep_unedited_values(track: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Return the (frames,) `track`, with `original` wherever rounding explains the difference."""
    max_rounding_errors = MAX_ROUNDING_ERROR * np.maximum(abs(original), 1)
    tolerances = np.minimum(estimate_rounding_errors(track), max_rounding_errors)
    tolerances += INVERSION_TOLERANCE + RELATIVE_INVERSION_TOLERANCE * abs(original)
    return np.where(abs(track - original) <= tolerances, original, track)


def _has_current_tube_formants(path: Path, table: Result) -> np.ndarray:
    """Return the (frames,) flags of the rows whose stored tube formants match their radii."""
    names = [format_column_name(name, "Hz") for name in TUBE_FORMANT_TRACKS]
    if trajectories.find_table_columns(path, names) != names:
        return np.zeros(table.frame_count, bool)
    values, _ = read_numbers(path, [TIME_COLUMN, *names])
    stored_hz = values[np.argsort(values[:, 0], kind="stable"), 1:]
    current_hz = np.column_stack([table[name] for name in TUBE_FORMANT_TRACKS])
    return np.isclose(stored_hz, current_hz, MAX_TUBE_FORMANT_ERROR, equal_nan=True).all(axis=1)
