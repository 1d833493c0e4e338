"""The result of an inversion: named tracks with units and times."""

from __future__ import annotations

import dataclasses
import functools
import html
import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from learner.audio.hum import remove_hum
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from learner.labels.intervals import Interval
from learner.model_config import SENSOR_CHANNELS
from trm.parameters import CONTROL_INDEX, VOICE_INDEX
from trm.postures import TRACT_RADIUS_NAMES
from trm.synthesis import synthesize_concatenated
from trm.utterance import Utterance
from tubetalk import editing
from tubetalk.formats import sensor_columns
from tubetalk.formats.export import save_result
from tubetalk.formats.tables import (
    DECIMALS,
    TIME_COLUMN,
    find_table_columns,
    format_column_name,
    read_table,
)
from tubetalk.tracks import acoustic_variables, tract_variables
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES
from tubetalk.tracks.names import MEASURED_TRACKS, SENSOR_TRACKS, UNITS, measure_intervals
from tubetalk.tracks.sensors import (
    AVERAGE_SPEAKER,
    CHANNEL_INDEX,
    SensorStatistics,
)

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from tubetalk.view.scene import SceneInput

DEFAULT_NAME = "speech"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`result["lip_opening"]` is a (frames,) track at `times`; `units` lists every track.

    Edits return a new result, whose `fit` and `clip_fit` are NaN.

    Attributes:
        stretches: one utterance per segment, each with its own voice. A clip under a minute has
            one segment, unless the level of its speech changes by a step.
        f0_hz: (frames,) the pitch tracker's measurement, NaN where unvoiced.
        is_speech: (frames,) the voice activity decision.
        fit: (frames,) the match of the imitation's spectrum, from 0 to 1 (exact).
        clip_fit: the same score over the speech. Below MIN_TRUSTED_FIT, of `learner.audio.fit`,
            the movements cannot be trusted.
        recording: the input samples at 16 kHz, if they are known.
        recording_path: the file that was inverted, which `save` never replaces.
        may_have_hum: False if inversion found no mains hum in `recording`, which saves a search.
        cached_waveform: the output of `synthesize`, if inversion has already computed it.
        stored_formants_hz: (frames, 3) F1 to F3 from a table or an edit. If None, they are
            measured from `recording` on first use.
        sensors: (frames, 12) virtual EMA in mm, in the order of SENSOR_CHANNELS, with x forward and
            y up. It is None if the model has no sensors, and SENSOR_TRACKS are then NaN.
        sensor_statistics: the speaker in whose coordinates `sensors` are.
    """

    stretches: tuple[Utterance, ...]
    f0_hz: np.ndarray
    is_speech: np.ndarray
    fit: np.ndarray
    clip_fit: float
    recording: np.ndarray | None = None
    recording_path: Path | None = None
    name: str = DEFAULT_NAME
    cached_waveform: np.ndarray | None = None
    sensors: np.ndarray | None = None
    sensor_statistics: SensorStatistics = AVERAGE_SPEAKER
    stored_formants_hz: np.ndarray | None = None
    may_have_hum: bool = True

    units = UNITS

    @property
    def frame_count(self) -> int:
        return len(self.fit)

    @property
    def times(self) -> np.ndarray:
        """The time at the center of each frame, in seconds."""
        return np.arange(self.frame_count) / FRAME_RATE

    @property
    def starts(self) -> np.ndarray:
        """The start time of each segment, in seconds."""
        return np.cumsum([0, *self._segment_frame_counts[:-1]]) / FRAME_RATE

    @property
    def standard_sensors(self) -> np.ndarray | None:
        """`sensors` in the average speaker's coordinates, which differ for a calibrated model."""
        if self.sensors is None:
            return None
        return self.sensor_statistics.convert_positions(self.sensors, AVERAGE_SPEAKER)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in CONTROL_INDEX:
            return np.concatenate([utterance[name] for utterance in self.stretches])
        if name in VOICE_INDEX:
            values = [utterance[name] for utterance in self.stretches]
            return np.repeat(values, self._segment_frame_counts)
        if name == "stretch":
            return np.repeat(np.arange(len(self.stretches)) + 1, self._segment_frame_counts)
        if name in SENSOR_TRACKS and self.sensors is None:
            return np.full(self.frame_count, np.nan)
        if name in CHANNEL_INDEX and self.sensors is not None:
            return self.sensors[:, CHANNEL_INDEX[name]].copy()
        if name in tract_variables.UNITS or name in SENSOR_TRACKS:
            return self._tract_variables[name]
        if name in FORMANT_NAMES:
            return self.formants_hz[:, FORMANT_NAMES.index(name)].round(DECIMALS)
        if name == "f0":
            return self.f0_hz.round(DECIMALS)
        if name == "voiced":
            return np.isfinite(self.f0_hz)
        scores = {"speech": self.is_speech, "fit": self.fit, "clip_fit": np.array(self.clip_fit)}
        if name in scores:
            return np.broadcast_to(scores[name], self.frame_count)
        raise KeyError(f"{name!r} is not one of {', '.join(UNITS)}")

    def get_columns(self, names: Iterable[str] = UNITS) -> dict[str, np.ndarray]:
        """Return the tracks in `names`, keyed by column name, such as `lip_opening_cm`."""
        return {format_column_name(name, UNITS[name]): self[name] for name in names}

    def get_table(self) -> dict[str, np.ndarray]:
        """Return the time column and every track, keyed by column name."""
        statistics = sensor_columns.get_statistics_columns(self.sensor_statistics, self.frame_count)
        return {TIME_COLUMN: self.times} | self.get_columns() | statistics

    def to_numpy(self, names: str | Iterable[str] | None = None) -> np.ndarray:
        """Return the tracks in `names` as a (frames, tracks) float32 matrix.

        The default is r2 to r8 and the velum, then the virtual sensors if the result has them.
        """
        if names is None:
            names = (*TRACT_RADIUS_NAMES, *(() if self.sensors is None else SENSOR_CHANNELS))
        tracks = [self[name] for name in ([names] if isinstance(names, str) else names)]
        return np.stack(tracks, axis=1, dtype=np.float32)

    def to_dataframe(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self.get_table())

    def measure(
        self, intervals: Iterable[Interval | tuple[float, float, str]]
    ) -> list[dict[str, Any]]:
        """Return one row per (start, end, label): each variable's mean, extremes and midpoint."""
        return measure_intervals(self.get_columns(MEASURED_TRACKS), intervals)

    def synthesize(self, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
        """Return the imitation's waveform at `sample_rate` Hz, whatever its `output_rate`."""
        if self.cached_waveform is not None and sample_rate == SAMPLE_RATE:
            return self.cached_waveform.copy()
        return synthesize_concatenated(self.stretches, sample_rate)

    def edit(self, **changes: float | np.ndarray) -> Result:
        """Set parameters of the tube to a number or a (frames,) track: `edit(length=14)`.

        A voice parameter must be constant in each segment. `control_rate` changes the tempo. The
        sensors follow changes of the radii, by a fixed linear map.
        """
        return editing.set_parameters(self, changes)

    def shift_pitch(self, semitones: float) -> Result:
        return self.edit(pitch=self["pitch"] + semitones)

    def change_tempo(self, factor: float) -> Result:
        """Return the same movements at `factor` times the speed, with the pitch unchanged."""
        return editing.change_tempo(self, factor)

    def hold(self, name: str, value: float | None = None) -> Result:
        """Fix the `jaw` (a bite block) or one control at `value`, by default its median."""
        if value is None:
            value = float(np.median(self[name]))
        return editing.hold_jaw(self, value) if name == "jaw" else self.edit(**{name: value})

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a `.csv` or `.parquet` table, a `.trm` file, a Praat `.Collection` or a `.wav`."""
        save_result(self, Path(path), overwrite)

    def to_scene_input(self) -> SceneInput:
        """Return the arrays that `tubetalk.view` draws."""
        from tubetalk.view.scene import TRACK_NAMES, SceneInput

        tracks = {name: self[name] for name in TRACK_NAMES}
        imitation = self.synthesize()
        mono_imitation = imitation if imitation.ndim == 1 else imitation.mean(axis=1)
        return SceneInput(self.name, tracks, mono_imitation, self.recording, self.standard_sensors)

    def plot(
        self, time: float | None = None, other: Result | None = None, *, mouth_only: bool = False
    ) -> Figure:
        """Plot the tract at `time` seconds, the spectrograms and tracks, with `other` aligned."""
        from tubetalk.view.figure import plot_scene
        from tubetalk.view.scene import build_scene

        has_same_words = True
        if other is not None and self.recording is not None and other.recording is not None:
            from tubetalk.phones.alignment import are_same_words

            has_same_words = are_same_words(self.recording, other.recording)
        comparison = None if other is None else other.to_scene_input()
        scene = build_scene(self.to_scene_input(), comparison, has_same_words=has_same_words)
        return plot_scene(scene, time, mouth_only)

    def _repr_html_(self) -> str | None:
        """Return None for a result that is too long to draw: a notebook then shows the repr."""
        from tubetalk.view.page import render_page
        from tubetalk.view.scene import MAX_DURATION_SECONDS, build_scene

        if self.times[-1] > MAX_DURATION_SECONDS:
            return None
        document = html.escape(render_page(build_scene(self.to_scene_input())))
        return f'<iframe srcdoc="{document}" style="width:100%;height:780px;border:0"></iframe>'

    def __repr__(self) -> str:
        seconds = self.frame_count / FRAME_RATE
        return f"<Result {self.name!r}: {seconds:.2f} s, fit {self.clip_fit:.2f}>"

    @property
    def _segment_frame_counts(self) -> list[int]:
        return [len(utterance.controls) for utterance in self.stretches]

    @property
    def segment_slices(self) -> list[slice]:
        """The frames of each segment."""
        boundaries = np.cumsum([0, *self._segment_frame_counts])
        return [slice(start, stop) for start, stop in itertools.pairwise(boundaries)]

    @functools.cached_property
    def _tract_variables(self) -> dict[str, np.ndarray]:
        segments = [tract_variables.compute_tract_variables(part) for part in self.stretches]
        variables = {
            name: np.concatenate([segment[name] for segment in segments])
            for name in tract_variables.UNITS
        }
        if (sensors := self.standard_sensors) is not None:
            variables |= tract_variables.compute_sensor_variables(sensors, variables)
        return variables

    @functools.cached_property
    def formants_hz(self) -> np.ndarray:
        """(frames, 3) F1 to F3, unrounded."""
        if self.stored_formants_hz is not None:
            return self.stored_formants_hz
        if self.recording is None:
            return np.full((self.frame_count, len(FORMANT_NAMES)), np.nan)
        is_voiced = self["voiced"]
        tube_formants_hz = np.column_stack([self[f"tube_{name}"] for name in FORMANT_NAMES])
        segments = []
        for utterance, frames in zip(self.stretches, self.segment_slices, strict=True):
            samples = self.recording[frames.start * HOP_LENGTH : frames.stop * HOP_LENGTH]
            segments.append(
                acoustic_variables.measure_segment_formants(
                    remove_hum(samples) if self.may_have_hum else samples,
                    is_voiced[frames],
                    utterance,
                    tube_formants_hz[frames],
                )
            )
        return np.concatenate(segments, dtype=float)


def read_result(path: Path) -> Result:
    """Read a `.csv` or `.parquet` table. The result has no recording.

    If the table has no f0 column, f0 is the tube's pitch. An absent formant column is NaN.
    """
    optional_names = find_table_columns(
        path,
        (
            *sensor_columns.POSITION_COLUMNS,
            *sensor_columns.STATISTICS_COLUMNS,
            *acoustic_variables.COLUMNS,
        ),
    )
    utterances, values = read_table(path, ("voiced", "speech", "fit", "clip_fit", *optional_names))
    voiced, speech, fit, clip_fit, *optional_tracks = values.T
    optional_columns = dict(zip(optional_names, optional_tracks, strict=True))
    sensors, sensor_statistics = sensor_columns.parse_sensor_columns(path, optional_columns)
    f0_hz, formants_hz = acoustic_variables.parse_columns(optional_columns, voiced > 0, utterances)
    return Result(
        stretches=tuple(utterances),
        f0_hz=f0_hz,
        stored_formants_hz=formants_hz,
        is_speech=speech > 0,
        fit=fit,
        clip_fit=clip_fit[0],
        name=path.stem,
        sensors=sensors,
        sensor_statistics=sensor_statistics,
    )
