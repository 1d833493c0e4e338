"""The tracks of consecutive frames by name, for both a whole recording and a part of a stream."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from learner.audio.mel import FRAME_RATE
from trm.parameters import CONTROL_INDEX, VOICE_INDEX
from trm.utterance import Utterance
from tubetalk.tracks import tract_variables
from tubetalk.tracks.names import UNITS
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX, SensorStatistics


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrackTable:
    """`table["lip_opening"]` is a (frames,) track at `times`; `units` lists every track.

    Attributes:
        stretches: one utterance per run of frames that share a voice.
        f0_hz: (frames,) the pitch tracker's measurement, NaN where unvoiced.
        sensors: (frames, 12) virtual EMA in mm, in the order of SENSOR_CHANNELS, with x forward and
            y up. It is None if the model has no sensors, and SENSOR_TRACKS are then NaN.
        sensor_statistics: the speaker in whose coordinates `sensors` are.
        start_index: the index of the first frame in the whole signal.
    """

    stretches: tuple[Utterance, ...]
    f0_hz: np.ndarray
    sensors: np.ndarray | None = None
    sensor_statistics: SensorStatistics = AVERAGE_SPEAKER
    start_index: int = 0

    units: ClassVar[Mapping[str, str]] = UNITS

    @property
    def frame_count(self) -> int:
        return sum(self._stretch_frame_counts)

    @property
    def times(self) -> np.ndarray:
        """The time at the center of each frame, in seconds since the signal's first sample."""
        return (self.start_index + np.arange(self.frame_count)) / FRAME_RATE

    @property
    def stretch_slices(self) -> list[slice]:
        """The frames of each of `stretches`."""
        boundaries = np.cumsum([0, *self._stretch_frame_counts])
        return [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]

    @property
    def standard_sensors(self) -> np.ndarray | None:
        """`sensors` in the average speaker's coordinates, which differ for a calibrated model."""
        if self.sensors is None:
            return None
        return self.sensor_statistics.convert_positions(self.sensors, AVERAGE_SPEAKER)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.units:
            raise KeyError(f"{name!r} is not one of {', '.join(self.units)}")
        if name in CONTROL_INDEX:
            return np.concatenate([utterance[name] for utterance in self.stretches])
        if name in VOICE_INDEX:
            values = [utterance[name] for utterance in self.stretches]
            return np.repeat(values, self._stretch_frame_counts)
        if name in CHANNEL_INDEX and self.sensors is not None:
            return self.sensors[:, CHANNEL_INDEX[name]].copy()
        if name == "f0":
            return self.f0_hz.copy()
        if name == "voiced":
            return np.isfinite(self.f0_hz)
        return self._tract_variables.get(name, np.full(self.frame_count, np.nan))

    @property
    def _stretch_frame_counts(self) -> list[int]:
        return [len(utterance.controls) for utterance in self.stretches]

    @functools.cached_property
    def _tract_variables(self) -> dict[str, np.ndarray]:
        if not self.frame_count:
            return {}
        parts = [tract_variables.compute_tract_variables(part) for part in self.stretches]
        variables = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if (sensors := self.standard_sensors) is not None:
            variables |= tract_variables.compute_sensor_variables(sensors, variables)
        return variables
