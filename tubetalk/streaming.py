"""Inverting audio as it arrives."""

from collections.abc import Iterable

import numpy as np

from learner.audio.causal.resampling import CausalResampler
from learner.audio.io.codec import validate_sample_array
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
from trm.parameters import CONTROL_INDEX, VOICE, VOICE_INDEX
from trm.utterance import Utterance
from tubetalk.formats.tables import TIME_COLUMN, format_column_name
from tubetalk.tracks import tract_variables
from tubetalk.tracks.names import SENSOR_TRACKS, UNITS
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, SensorStatistics
from tubetalk.tracks.table import TrackTable

BLOCK_SECONDS = 10  # a longer chunk is inverted in blocks, which bounds the working memory
PCM_FULL_SCALE = 2**15  # for integers of any depth, because the front end normalizes the level
MAX_AMPLITUDE = 1e12  # spectra of larger samples overflow float32
# A stream does not remove hum, so a periodic frame is voiced only above this `glottal_volume`.
MIN_VOICED_VOLUME_DB = 30

# The tracks of a result that need no synthesis and no later audio.
STREAM_UNITS = {
    name: unit
    for name, unit in UNITS.items()
    if name in tract_variables.UNITS | CONTROL_INDEX | VOICE_INDEX | SENSOR_TRACKS
    or name in ("f0", "voiced")
}


class Frames(TrackTable):
    """Consecutive frames of a stream. `frames["r8"]` is a (frames,) track at `times`.

    `units` lists every track. The voice parameters, such as `length`, are running estimates.
    """

    units = STREAM_UNITS

    def __len__(self) -> int:
        return self.frame_count

    def get_table(self, names: Iterable[str] = STREAM_UNITS) -> dict[str, np.ndarray]:
        """Return the time column and the tracks in `names`, keyed by column name."""
        columns = {format_column_name(name, UNITS[name]): self[name] for name in names}
        return {TIME_COLUMN: self.times} | columns

    def __repr__(self) -> str:
        return f"<Frames: {len(self)} from {self.start_index / FRAME_RATE:.4f} s>"


class Stream:
    """Inverts one signal, chunk by chunk. How it is cut into chunks does not change the frames."""

    def __init__(self, step: CausalStep, sample_rate: float, channel: int | None) -> None:
        if not (MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE and sample_rate % 1 == 0):
            raise InputError(
                f"`sample_rate` is {sample_rate} Hz, but must be an integer from "
                f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}"
            )
        self.sample_rate = int(sample_rate)
        self._channel = channel
        self._resampler = CausalResampler(self.sample_rate)
        self._inverter = StreamingInverter(step)
        config = self._sensor_config = step.sensor_config
        self._sensor_statistics = (
            SensorStatistics.from_config(config) if config else AVERAGE_SPEAKER
        )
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
        glottal_volume_db = output.controls[:, CONTROL_INDEX["glottal_volume"]]
        is_voiced = output.is_periodic & (glottal_volume_db > MIN_VOICED_VOLUME_DB)
        frames = Frames(
            stretches=_split_by_voice(output.voices, output.controls),
            f0_hz=np.where(is_voiced, semitones_to_hz(output.tracked_pitch), np.nan),
            sensors=output.sensors if self._sensor_config else None,
            sensor_statistics=self._sensor_statistics,
            start_index=self._frame_count,
        )
        self._frame_count += len(frames)
        return frames


def _split_by_voice(voices: np.ndarray, controls: np.ndarray) -> tuple[Utterance, ...]:
    """Return one utterance per run of equal rows in (frames, 25) `voices`, and at least one."""
    if not len(voices):
        return (Utterance(np.zeros(len(VOICE), voices.dtype), controls),)
    starts = np.flatnonzero((voices[1:] != voices[:-1]).any(axis=1)) + 1
    return tuple(map(Utterance, voices[[0, *starts]], np.split(controls, starts)))


def _convert_to_mono(samples: np.ndarray, channel: int | None) -> np.ndarray:
    """Return `channel`, counted from 1, as (samples,) float32. Without it, all must be equal."""
    channels = validate_sample_array(samples)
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
