"""The result of an inversion: named tracks with units and times."""

from __future__ import annotations

import dataclasses
import functools
import html
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from learner.audio.fit import MIN_TRUSTED_FIT
from learner.audio.hum import remove_hum
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from learner.labels.intervals import Interval
from learner.model_config import SENSOR_CHANNELS
from trm.errors import InputError
from trm.postures import TRACT_RADIUS_NAMES
from tubetalk import editing, phonetic_edits
from tubetalk.formats import trajectories
from tubetalk.formats.export import save_result
from tubetalk.formats.tables import DECIMALS, TIME_COLUMN, format_column_name
from tubetalk.phones.alignment import align_recordings
from tubetalk.phones.recognition import PhoneRecognizer
from tubetalk.phonetic_edits import EDGE_SECONDS, Articulator, Constriction, Span
from tubetalk.rendering.imitation import iterate_imitation_blocks
from tubetalk.rendering.native_audio import NativeAudio, read_native_audio, select_inverted_channel
from tubetalk.tracks import acoustic_variables, recording_columns
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES
from tubetalk.tracks.names import MEASURED_TRACKS, UNITS, measure_intervals
from tubetalk.tracks.table import TrackTable
from tubetalk.view import scene

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

DEFAULT_NAME = "speech"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(TrackTable):
    """`result["lip_opening"]` is a (frames,) track at `times`; `units` lists every track.

    `stretches` has one utterance per segment. A clip under a minute has one segment, unless the
    level of its speech changes by a step. Edits return a new result, whose fit scores are NaN.

    Attributes:
        is_speech: (frames,) the voice activity decision.
        fit: (frames,) the match of the imitation's spectrum, from 0 to 1 (exact).
        clip_fit: the same score over the speech. Below MIN_TRUSTED_FIT, the movements cannot
            be trusted: see `format_fit_warning`.
        recording: the input samples at 16 kHz, if they are known.
        recording_path: the file that was inverted, which `save` never replaces.
        may_have_hum: False if inversion found no mains hum in `recording`, which saves a search.
        cached_waveform: the tube's output at 16 kHz, if inversion has already computed it.
        recording_models: (segments, 24) the equalizer and noise floor that follow the tube, as in
            `recording_columns`. None unless the model was trained with them.
        stored_formants_hz: (frames, 3) F1 to F3 from a table or an edit. If None, they are
            measured from `recording` on first use.
        formant_ceiling_hz: of that measurement. None derives it from the tube's length.
        input_audio: the array that was inverted, at its own sample rate.
        original: the result before any edit, or None if this is it.
        tempo_factors: the changes of tempo since `original`, in order.
    """

    is_speech: np.ndarray
    fit: np.ndarray
    clip_fit: float
    recording: np.ndarray | None = None
    recording_path: Path | None = None
    name: str = DEFAULT_NAME
    cached_waveform: np.ndarray | None = None
    recording_models: np.ndarray | None = None
    stored_formants_hz: np.ndarray | None = None
    may_have_hum: bool = True
    formant_ceiling_hz: float | None = None
    input_audio: NativeAudio | None = None
    original: Result | None = None
    tempo_factors: tuple[float, ...] = ()

    @property
    def starts(self) -> np.ndarray:
        """The start time of each segment, in seconds."""
        return self.times[[frames.start for frames in self.stretch_slices]]

    def __getitem__(self, name: str) -> np.ndarray:
        if name == "stretch":
            return np.repeat(np.arange(len(self.stretches)) + 1, self._stretch_frame_counts)
        if name in FORMANT_NAMES:
            return self.formants_hz[:, FORMANT_NAMES.index(name)].round(DECIMALS)
        if name == "f0":
            return self.f0_hz.round(DECIMALS)
        scores = {"speech": self.is_speech, "fit": self.fit, "clip_fit": np.array(self.clip_fit)}
        if name in scores:
            return np.broadcast_to(scores[name], self.frame_count)
        return super().__getitem__(name)

    def get_columns(self, names: Iterable[str] = UNITS) -> dict[str, np.ndarray]:
        """Return the tracks in `names`, keyed by column name, such as `lip_opening_cm`."""
        return {format_column_name(name, UNITS[name]): self[name] for name in names}

    def get_table(self) -> dict[str, np.ndarray]:
        """Return the time column and every track, keyed by column name."""
        statistics = trajectories.get_statistics_columns(self.sensor_statistics, self.frame_count)
        recording = trajectories.get_recording_columns(self.recording_models, self.stretches)
        return {TIME_COLUMN: self.times} | self.get_columns() | statistics | recording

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

    def synthesize(self, sample_rate: int = SAMPLE_RATE, *, tube_only: bool = False) -> np.ndarray:
        """Return the imitation's waveform at `sample_rate` Hz, whatever its `output_rate`.

        `tube_only` leaves out `recording_models`, and gives the sound of the `.trm` file.
        """
        models = None if tube_only else self.recording_models
        if self.cached_waveform is None or sample_rate != SAMPLE_RATE:
            return np.concatenate([*iterate_imitation_blocks(self.stretches, models, sample_rate)])
        if models is None:
            return self.cached_waveform.copy()
        return recording_columns.apply_recording_model(
            models[0], self.stretches[0], self.cached_waveform, sample_rate
        )

    @property
    def recording_rate(self) -> float:
        """The recording's own sample rate in Hz, which is that of `render`."""
        return (self.original or self)._native_audio.sample_rate

    def render(self, sample_rate: float | None = None) -> np.ndarray:
        """Return the recording's speech channel with the edits applied, as (samples,) float32.

        It has `recording_rate` unless `sample_rate` is given. Outside the edits, its samples are
        the recording's own. They are not clipped, so an edit can take a loud recording past 1.
        """
        from tubetalk.rendering.renderer import SpeakerTracks, render_edits  # deferred: WORLD

        audio = (self.original or self)._native_audio
        if self.original is None:
            samples = audio.samples.copy()
        else:
            unedited = functools.reduce(Result.change_tempo, self.tempo_factors, self.original)
            before, after = (SpeakerTracks(each, each.formants_hz) for each in (unedited, self))
            samples = render_edits(audio, self.original.f0_hz, before, after)
        rendered = NativeAudio(samples, audio.sample_rate)
        return rendered.resample(sample_rate or audio.sample_rate).samples

    def edit(self, **changes: float | np.ndarray) -> Result:
        """Set parameters of the tube to a number or a (frames,) track: `edit(length=14)`.

        A voice parameter must be constant in each segment. `control_rate` changes the tempo. The
        sensors follow changes of the radii, by a fixed linear map.
        """
        tracks = {name: editing.make_track(self, name, value) for name, value in changes.items()}
        control_rates = tracks.pop("control_rate", None)
        edited = self._finish_edit(editing.set_parameters(self, tracks))
        if control_rates is None:
            return edited
        # The table's rows stay 1 / FRAME_RATE apart.
        return edited.change_tempo(float(control_rates[0]) / FRAME_RATE)

    def shift_pitch(self, semitones: float) -> Result:
        return self.edit(pitch=self["pitch"] + semitones)

    def change_tempo(self, factor: float) -> Result:
        """Return the same movements at `factor` times the speed, with the pitch unchanged."""
        edited = editing.change_tempo(self, factor)
        return edited._replace_unscored(
            stored_formants_hz=editing.resample_nearest(self.formants_hz, edited.frame_count),
            is_speech=editing.resample_nearest(self.is_speech, edited.frame_count),
            recording=None,
            original=self.original or self,
            tempo_factors=(*self.tempo_factors, factor),
        )

    def hold(self, name: str, value: float | None = None) -> Result:
        """Fix the `jaw` (a bite block) or one control at `value`, by default its median."""
        if value is None:
            value = float(np.median(self[name]))
        if name == "jaw":
            return self._finish_edit(editing.hold_jaw(self, value))
        return self.edit(**{name: value})

    def move_sensor(
        self,
        sensor: str,
        x_mm: float = 0,
        y_mm: float = 0,
        span: Span = None,
        edge_seconds: float = EDGE_SECONDS,
    ) -> Result:
        """Move `tt`, `tb`, `td`, `ul`, `ll` or `li` forward and up. The radii follow it.

        As in the edits below, `span` is (start, end) in seconds or a labeled interval, and the
        edit fades out over `edge_seconds` on each side of it. None is the whole recording.
        """
        weights = phonetic_edits.compute_span_weights(self, span, edge_seconds)
        displacement_mm = phonetic_edits.make_displacement(sensor, x_mm, y_mm)
        return self.displace_sensors(weights[:, None] * displacement_mm)

    def displace_sensors(self, displacements_mm: np.ndarray) -> Result:
        """Add (frames, 12) displacements to `sensors`. A NaN column follows the radii."""
        if np.shape(displacements_mm) != (shape := (self.frame_count, len(SENSOR_CHANNELS))):
            raise InputError(
                f"`displacements_mm` has shape {np.shape(displacements_mm)}, not {shape}"
            )
        edited = self.edit(**phonetic_edits.follow_sensors(self, displacements_mm))
        if self.sensors is None or edited.sensors is None:
            return edited
        moved = (self.sensors + displacements_mm).round(DECIMALS)
        return dataclasses.replace(edited, sensors=np.where(np.isnan(moved), edited.sensors, moved))

    def open_velum(
        self,
        area_cm2: float = phonetic_edits.NASAL_VOWEL_AREA_CM2,
        span: Span = None,
        edge_seconds: float = EDGE_SECONDS,
    ) -> Result:
        """Set `velum_opening`, by default to a nasal vowel's. An area of 0 closes the velum."""
        return self._blend(phonetic_edits.compute_velum_targets(area_cm2), span, edge_seconds)

    def round_lips(
        self, amount: float = 1, span: Span = None, edge_seconds: float = EDGE_SECONDS
    ) -> Result:
        """Narrow the lips. An `amount` of 1 is the step from /i/ to /u/, and -1 the reverse."""
        targets = phonetic_edits.compute_rounding_targets(self, amount)
        return self._blend(targets, span, edge_seconds)

    def set_constriction(
        self,
        constriction: Constriction,
        degree_cm: float | None = None,
        place_cm: float | None = None,
        span: Span = None,
        edge_seconds: float = EDGE_SECONDS,
    ) -> Result:
        """Set the narrowest diameter of `lips`, `tongue_tip` or `tongue_body`, or its place.

        `place_cm` is the distance from the lips along the tube.
        """
        targets = phonetic_edits.compute_constriction_targets(
            self, constriction, degree_cm, place_cm
        )
        return self._blend(targets, span, edge_seconds)

    def replace_movements(
        self,
        other: Result,
        span: Span = None,
        other_span: Span = None,
        edge_seconds: float = EDGE_SECONDS,
        *,
        weight: float = 1,
        articulators: Sequence[Articulator] = phonetic_edits.ARTICULATORS,
        other_frames: np.ndarray | None = None,
        formant_scale: float | None = None,
    ) -> Result:
        """Give `span` the movements of `other_span` in `other`. Pitch and timing are kept.

        With the tongue, the formants become those measured in `other`, so that the error of
        neither tube reaches the sound.

        Args:
            weight: from 0 (these movements) to 1 (the other's).
            other_frames: (frames,) the fractional frame of `other` at each frame here. By default
                `other_span` is stretched linearly.
            formant_scale: multiplies the formants of `other`: 1 for the same speaker. By default
                it is estimated from the two voices.
        """
        phonetic_edits.check_range("weight", weight, 0, 1)
        if other_frames is None:
            other_frames = phonetic_edits.map_span_frames(self, span, other, other_span)
        if np.shape(other_frames) != (self.frame_count,):
            raise InputError(
                f"`other_frames` has shape {np.shape(other_frames)}, not ({self.frame_count},)"
            )
        if formant_scale is None:
            formant_scale = phonetic_edits.estimate_formant_scale(self, other)
        phonetic_edits.check_range("formant_scale", formant_scale, 0.5, 2)
        weights = weight * phonetic_edits.compute_span_weights(self, span, edge_seconds)
        targets = phonetic_edits.sample_movements(other, other_frames, articulators)
        edited = self.edit(**phonetic_edits.blend_controls(self, targets, weights))
        if "tongue" not in articulators:
            return edited
        every_target = phonetic_edits.sample_movements(other, other_frames, ("tongue", "lips"))
        replaced = editing.set_parameters(self, every_target)
        predicted_hz = editing.scale_formants(self.formants_hz, self, replaced)
        other_hz = editing.fill_table_formants(other.formants_hz, other)
        corrections = formant_scale * editing.sample_tracks(other_hz, other_frames) / predicted_hz
        formants_hz = edited.formants_hz * corrections ** weights[:, None]
        return dataclasses.replace(edited, stored_formants_hz=formants_hz)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a `.csv` or `.parquet` table, a `.trm` file, a Praat `.Collection` or a `.wav`.

        `overwrite` never replaces a recording, EMA, or a table or .trm file that was edited.
        """
        save_result(self, Path(path), overwrite)

    def to_scene_input(self) -> scene.SceneInput:
        """Return the arrays that `tubetalk.view` draws."""
        tracks = {name: self[name] for name in scene.TRACK_NAMES}
        imitation = self.synthesize()
        mono_imitation = imitation if imitation.ndim == 1 else imitation.mean(axis=1)
        return scene.SceneInput(
            self.name,
            tracks,
            mono_imitation,
            self.recording,
            self.standard_sensors,
            warning=format_fit_warning(self.name, self.clip_fit),
        )

    def plot(
        self, time: float | None = None, other: Result | None = None, *, mouth_only: bool = False
    ) -> Figure:
        """Plot the tract at `time` seconds, the spectrograms and tracks, with `other` aligned."""
        from tubetalk.view.figure import plot_scene  # deferred: it needs matplotlib

        primary = self.to_scene_input()
        comparison = None if other is None else align_scene_inputs(primary, other.to_scene_input())
        return plot_scene(scene.build_scene(primary, comparison), time, mouth_only)

    def _repr_html_(self) -> str | None:
        """Return None for a result that is too long to draw: a notebook then shows the repr."""
        from tubetalk.view.page import render_page  # deferred: it needs Pillow

        if self.times[-1] > scene.MAX_DURATION_SECONDS:
            return None
        document = html.escape(render_page(scene.build_scene(self.to_scene_input())))
        return f'<iframe srcdoc="{document}" style="width:100%;height:780px;border:0"></iframe>'

    def __repr__(self) -> str:
        seconds = self.frame_count / FRAME_RATE
        return f"<Result {self.name!r}: {seconds:.2f} s, fit {self.clip_fit:.2f}>"

    def _blend(self, targets: phonetic_edits.Tracks, span: Span, edge_seconds: float) -> Result:
        weights = phonetic_edits.compute_span_weights(self, span, edge_seconds)
        return self.edit(**phonetic_edits.blend_controls(self, targets, weights))

    def _finish_edit(self, edited: Result) -> Result:
        """Give `edited`, which has this result's frames, its scaled formants and no scores."""
        formants_hz = editing.scale_formants(self.formants_hz, self, edited)
        return edited._replace_unscored(
            stored_formants_hz=formants_hz, original=self.original or self
        )

    def _replace_unscored(self, **fields: Any) -> Result:
        fit = np.full(self.frame_count, np.nan)
        return dataclasses.replace(self, fit=fit, clip_fit=np.nan, cached_waveform=None, **fields)

    @functools.cached_property
    def _native_audio(self) -> NativeAudio:
        if self.recording is None:
            raise InputError(
                f"{self.name}: this result has no recording to render. Edit a result of "
                "Model.invert, or pass the table to tubetalk synth with `recording`"
            )
        if self.input_audio is not None:
            return select_inverted_channel(self.input_audio, self.recording, self.name)
        if self.recording_path is None:
            return NativeAudio(self.recording, SAMPLE_RATE)
        audio = read_native_audio(self.recording_path)
        return select_inverted_channel(audio, self.recording, str(self.recording_path))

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
        for utterance, frames in zip(self.stretches, self.stretch_slices, strict=True):
            samples = self.recording[frames.start * HOP_LENGTH : frames.stop * HOP_LENGTH]
            segments.append(
                acoustic_variables.measure_segment_formants(
                    remove_hum(samples) if self.may_have_hum else samples,
                    is_voiced[frames],
                    utterance,
                    tube_formants_hz[frames],
                    self.formant_ceiling_hz,
                )
            )
        return np.concatenate(segments, dtype=float)


def format_fit_warning(name: str | Path, clip_fit: float) -> str | None:
    """Return every command's warning about the clip `name`, or None if it can be trusted.

    An edited result, whose `clip_fit` is NaN, has no warning.
    """
    if clip_fit < MIN_TRUSTED_FIT:
        return (
            f"{name}: clip_fit is {clip_fit:.2f}, below {MIN_TRUSTED_FIT}: "
            "it is not clear voiced speech, so do not rely on its movements"
        )
    return None


def align_scene_inputs(
    primary: scene.SceneInput, other: scene.SceneInput, recognizer: PhoneRecognizer | None = None
) -> scene.AlignedInput:
    """Align `other` with `primary` by phone posteriors. See `align_recordings` for `recognizer`."""
    scene.check_durations([primary, other])  # before the alignment, whose memory is quadratic
    # A synthesized waveform can extend one frame beyond the tracks.
    waveforms = [each.waveform[: each.frame_count * HOP_LENGTH - 1] for each in (primary, other)]
    alignment = align_recordings(waveforms[0], waveforms[1], recognizer)
    # The threshold for different words was measured on recordings, and not on imitations.
    has_same_words = primary.recording is None or other.recording is None or alignment.is_same_words
    return scene.AlignedInput(other, alignment.get_learner_positions(), has_same_words)


def read_result(path: Path, used_columns: Sequence[str] = ()) -> Result:
    """Read a `.csv` or `.parquet` table. The result has no recording.

    If the table has no f0 column, f0 is the tube's pitch. An absent formant column is NaN.
    See `read_table` for `used_columns`.
    """
    optional_names = trajectories.find_table_columns(
        path,
        (
            *trajectories.POSITION_COLUMNS,
            *trajectories.STATISTICS_COLUMNS,
            *acoustic_variables.COLUMNS,
            *recording_columns.COLUMNS,
        ),
    )
    names = ("voiced", "speech", "fit", "clip_fit", *optional_names)
    utterances, values = trajectories.read_table(path, names, used_columns)
    voiced, speech, fit, clip_fit, *optional_tracks = values.T
    optional_columns = dict(zip(optional_names, optional_tracks, strict=True))
    sensors, sensor_statistics = trajectories.parse_sensor_columns(path, optional_columns)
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
        recording_models=trajectories.parse_recording_columns(path, optional_columns, utterances),
    )
