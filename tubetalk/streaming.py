"""Inverting audio as it arrives."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from learner.audio.causal.resampling import CausalResampler
from learner.audio.io.resampling import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from learner.audio.mel import FRAME_RATE
from learner.audio.pitch import semitones_to_hz
from learner.inference.streaming import (
    CausalStep,
    StreamingInverter,
    StreamOutput,
    concatenate_outputs,
)
from trm.errors import InputError
from trm.parameters import CONTROL_INDEX, VOICE_INDEX
from trm.utterance import Utterance
from tubetalk.formats.tables import TIME_COLUMN, format_column_name
from tubetalk.tracks import tract_variables
from tubetalk.tracks.names import SENSOR_TRACKS, UNITS
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX, SensorStatistics

BLOCK_SECONDS = 10  # a longer chunk is inverted in blocks, which bounds the working memory
MAX_CHANNEL_COUNT = 64
PCM_FULL_SCALE = 2**15  # for integers of any depth, because the front end normalizes the level
MAX_AMPLITUDE = 1e12  # spectra of larger samples overflow float32
# A stream does not remove hum, so a periodic frame is voiced only if the tube's glottis sounds.
MIN_VOICED_VOLUME_DB = 30

# The tracks of a result that need no synthesis and no later audio.
STREAM_UNITS = {
    name: unit
    for name, unit in UNITS.items()
    if name in tract_variables.UNITS | CONTROL_INDEX | VOICE_INDEX | SENSOR_TRACKS
    or name in ("f0", "voiced")
}


class Frames:
    """Consecutive frames of a stream. `frames["r8"]` is a (frames,) track at `times`.

    `units` lists every track. The voice parameters, such as `length`, are running estimates.
    """

    units = STREAM_UNITS

    def __init__(
        self, output: StreamOutput, start_index: int, sensor_statistics: SensorStatistics | None
    ) -> None:
        self._output = output
        self._start_index = start_index
        self._sensor_statistics = sensor_statistics

    def __len__(self) -> int:
        return len(self._output.controls)

    @property
    def frame_count(self) -> int:
        return len(self)

    @property
    def times(self) -> np.ndarray:
        """The time at the center of each frame, in seconds since the stream's first sample."""
        return (self._start_index + np.arange(len(self))) / FRAME_RATE

    @property
    def sensors(self) -> np.ndarray | None:
        """(frames, 12) virtual EMA in mm, or None if the model has no sensors."""
        return None if self._sensor_statistics is None else self._output.sensors

    @property
    def standard_sensors(self) -> np.ndarray | None:
        """`sensors` in the average speaker's coordinates, which differ for a calibrated model."""
        if self._sensor_statistics is None:
            return None
        return self._sensor_statistics.convert_positions(self._output.sensors, AVERAGE_SPEAKER)

    def __getitem__(self, name: str) -> np.ndarray:
        output = self._output
        if name in CONTROL_INDEX:
            return output.controls[:, CONTROL_INDEX[name]]
        if name in VOICE_INDEX:
            return output.voices[:, VOICE_INDEX[name]]
        if name in CHANNEL_INDEX:
            return output.sensors[:, CHANNEL_INDEX[name]]
        if name == "voiced":
            return output.is_periodic & (self["glottal_volume"] > MIN_VOICED_VOLUME_DB)
        if name == "f0":
            return np.where(self["voiced"], semitones_to_hz(output.tracked_pitch), np.nan)
        if name not in STREAM_UNITS:
            raise KeyError(f"{name!r} is not one of {', '.join(STREAM_UNITS)}")
        return self._tract_variables.get(name, np.full(len(self), np.nan))

    def get_table(self, names: Iterable[str] = STREAM_UNITS) -> dict[str, np.ndarray]:
        """Return the time column and the tracks in `names`, keyed by column name."""
        columns = {format_column_name(name, UNITS[name]): self[name] for name in names}
        return {TIME_COLUMN: self.times} | columns

    def __repr__(self) -> str:
        return f"<Frames: {len(self)} from {self._start_index / FRAME_RATE:.4f} s>"

    @functools.cached_property
    def _tract_variables(self) -> dict[str, np.ndarray]:
        """Compute the variables for each run of frames that share a voice."""
        if not len(self):
            return {}
        voices, controls = self._output.voices, self._output.controls
        changes = np.flatnonzero((voices[1:] != voices[:-1]).any(axis=1)) + 1
        runs = [
            tract_variables.compute_tract_variables(Utterance(voices[start], controls[start:stop]))
            for start, stop in itertools.pairwise([0, *changes, len(self)])
        ]
        variables = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        if (sensors := self.standard_sensors) is not None:
            variables |= tract_variables.compute_sensor_variables(sensors, variables)
        return variables


class Stream:
    """Inverts one signal, chunk by chunk. How it is cut into chunks does not change the frames."""

    def __init__(self, step: CausalStep, sample_rate: float, channel: int | None) -> None:
        if not (MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE and sample_rate % 1 == 0):
            raise InputError(
                f"the sample rate is {sample_rate} Hz, but must be an integer from "
                f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
            )
        self.sample_rate = int(sample_rate)
        self._channel = channel
        self._resampler = CausalResampler(self.sample_rate)
        self._inverter = StreamingInverter(step)
        config = step.sensor_config
        self._sensor_statistics = SensorStatistics.from_config(config) if config else None
        self._frame_count = 0
        self._has_samples = False
        self._is_flushed = False

    def push(self, samples: np.ndarray) -> Frames:
        """Return the frames that a (samples,) or (samples, channels) chunk completes, if any.

        An invalid chunk raises InputError and leaves the stream unchanged.
        """
        if self._is_flushed:
            raise InputError("the stream has been flushed: call `model.stream` for a new one")
        mono = _convert_to_mono(np.asarray(samples), self._channel)
        self._has_samples |= len(mono) > 0
        block_length = BLOCK_SECONDS * self.sample_rate
        blocks = (mono[start : start + block_length] for start in range(0, len(mono), block_length))
        resampled = map(self._resampler.resample_chunk, blocks)
        return self._build_frames([self._inverter.push_samples(block) for block in resampled])

    def flush(self) -> Frames:
        """End the stream, and return its remaining frames."""
        outputs = []
        if self._has_samples and not self._is_flushed:
            outputs.append(self._inverter.push_samples(self._resampler.flush_samples()))
            outputs.append(self._inverter.flush_frames())
        self._is_flushed = True
        return self._build_frames(outputs)

    def _build_frames(self, outputs: list[StreamOutput]) -> Frames:
        output = concatenate_outputs(outputs or [StreamOutput()])
        frames = Frames(output, self._frame_count, self._sensor_statistics)
        self._frame_count += len(frames)
        return frames


def _convert_to_mono(samples: np.ndarray, channel: int | None) -> np.ndarray:
    """Return `channel`, counted from 1, as (samples,) float32. Without it, all must be equal."""
    if samples.dtype.kind not in "fiu":
        raise InputError(f"expected floats or PCM integers, not {samples.dtype}")
    channels = samples[:, None] if samples.ndim == 1 else samples
    if channels.ndim != 2 or not 1 <= channels.shape[1] <= MAX_CHANNEL_COUNT:
        raise InputError(f"expected (samples,) or (samples, channels), not {samples.shape}")
    channel_count = channels.shape[1]
    if channel is not None and not 1 <= channel <= channel_count:
        raise InputError(f"there is no channel {channel}: the audio has {channel_count}")
    mono = channels[:, (channel or 1) - 1].astype(np.float32)
    if samples.dtype.kind != "f":
        mono /= PCM_FULL_SCALE
    if not (abs(mono) < MAX_AMPLITUDE).all():
        raise InputError(f"some samples are not finite numbers below {MAX_AMPLITUDE:g}")
    if channel is None and channel_count > 1 and (channels != channels[:, :1]).any():
        raise InputError(f"the channels differ: select one with `channel` 1..{channel_count}")
    return mono
