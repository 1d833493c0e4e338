"""The names and units of a result's tracks, and their statistics over labeled intervals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval, assign_alphabet, get_frame_indices
from learner.model_config import SENSOR_CHANNELS
from trm.parameters import CONTROLS, VOICE
from trm.postures import TRACT_RADIUS_NAMES
from tubetalk.tracks import acoustic_variables, tract_variables

# The tracks that are NaN unless the model has virtual sensors.
SENSOR_TRACKS = dict.fromkeys(SENSOR_CHANNELS, "mm") | {"lip_protrusion": "cm"}
# The tube's resonances come last, so that they follow the measured formants in a table.
_VARIABLE_UNITS = (
    {name: unit for name, unit in tract_variables.UNITS.items() if not name.startswith("tube_")}
    | acoustic_variables.UNITS
    | tract_variables.UNITS
)
# Every track with its unit, in the order of a table's columns.
UNITS = (
    _VARIABLE_UNITS
    | dict.fromkeys(("speech", "fit", "clip_fit", "stretch"), "")
    | {parameter.name: parameter.unit for parameter in (*CONTROLS, *VOICE)}
    | SENSOR_TRACKS
)
# The tracks that are summarized per interval and exported to Praat.
MEASURED_TRACKS = (*_VARIABLE_UNITS, "fit", *TRACT_RADIUS_NAMES, *SENSOR_TRACKS)


def measure_intervals(
    columns: Mapping[str, np.ndarray], intervals: Iterable[Interval | tuple[float, float, str]]
) -> list[dict[str, Any]]:
    """Return one row per (start, end, label), with each column's mean, extremes and midpoint.

    `columns` holds (frames,) tracks, and times are in seconds. An interval that contains no frame
    takes the values at its midpoint, which are NaN outside the recording.
    """
    tracks = np.column_stack(list(columns.values()))
    rows = []
    for interval in _convert_to_intervals(list(intervals)):
        start, end = interval.start, interval.end
        midpoint_index = round((start + end) / 2 * FRAME_RATE)
        if 0 <= midpoint_index < len(tracks):
            midpoint = tracks[midpoint_index]
        else:
            midpoint = np.full(len(columns), np.nan)
        frame_indices = get_frame_indices(interval, len(tracks))
        frames = tracks[frame_indices] if len(frame_indices) else midpoint[None]

        row: dict[str, Any] = {"label": interval.label, "phone": interval.phone}
        row |= {"start_s": start, "end_s": end}
        for name, values, midpoint_value in zip(columns, frames.T, midpoint, strict=True):
            is_finite = np.isfinite(values)
            valid_values = values[is_finite] if is_finite.any() else values
            row[f"{name}_mean"] = float(valid_values.mean())
            row[f"{name}_min"] = float(valid_values.min())
            row[f"{name}_max"] = float(valid_values.max())
            row[f"{name}_mid"] = float(midpoint_value)
        rows.append(row)
    return rows


def _convert_to_intervals(rows: Sequence[Interval | tuple[float, float, str]]) -> list[Interval]:
    """Detect the alphabet of plain tuples. An Interval keeps that of the file it came from."""
    detected = assign_alphabet([row[:3] for row in rows])
    return [row if isinstance(row, Interval) else other for row, other in zip(rows, detected)]
