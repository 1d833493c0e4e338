"""The optional columns of a trajectory table that hold the virtual sensors."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from learner.model_config import SENSOR_CHANNELS
from trm.errors import InputError
from tubetalk.formats.tables import format_column_name
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, SensorStatistics

POSITION_COLUMNS = tuple(format_column_name(name, "mm") for name in SENSOR_CHANNELS)
# Only a calibrated model's tables have these. They relate its coordinates to the average speaker's.
STATISTICS_COLUMNS = tuple(
    format_column_name(f"{name}_{statistic}", "mm")
    for statistic in ("mean", "std")
    for name in SENSOR_CHANNELS
)


def get_statistics_columns(statistics: SensorStatistics, frame_count: int) -> dict[str, np.ndarray]:
    """Return the constant STATISTICS_COLUMNS, or no columns for the average speaker."""
    if statistics.is_average:
        return {}
    values = np.concatenate(statistics)
    return {name: np.full(frame_count, value) for name, value in zip(STATISTICS_COLUMNS, values)}


def parse_sensor_columns(
    path: Path, columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray | None, SensorStatistics]:
    """Return the (frames, 12) positions, or None, and their speaker. `path` is for errors."""
    positions = _stack_column_group(path, columns, POSITION_COLUMNS)
    statistics = _stack_column_group(path, columns, STATISTICS_COLUMNS)
    if positions is None or statistics is None:
        return positions, AVERAGE_SPEAKER
    mean_mm, std_mm = np.split(statistics[0], 2)
    if (std_mm <= 0).any():
        raise InputError(f"{path}: every *_std_mm column must be positive")
    return positions, SensorStatistics(mean_mm, std_mm)


def _stack_column_group(
    path: Path, columns: Mapping[str, np.ndarray], names: tuple[str, ...]
) -> np.ndarray | None:
    """Return the (frames, len(names)) values, or None if all of `names` are absent or empty."""
    if all(np.isnan(columns[name]).all() for name in names if name in columns):
        return None
    for name in names:
        if name not in columns or not np.isfinite(columns[name]).all():
            raise InputError(
                f"{path}: {name} needs a number in every row, unless all the columns from "
                f"{names[0]} to {names[-1]} are absent or empty"
            )
    return np.column_stack([columns[name] for name in names])
