"""An utterance: one voice and a sequence of control frames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trm.errors import InputError, ParameterError
from trm.parameters import CONTROL_INDEX, CONTROLS, VOICE, VOICE_INDEX, Parameter

MAX_UTTERANCE_SECONDS = 4 * 3600
SPEED_OF_SOUND_AT_0C = 331.4  # m/s
SPEED_OF_SOUND_PER_DEGREE = 0.6  # m/s per °C

# (2, parameters): the lower and the upper bounds.
_VOICE_BOUNDS = np.array([(parameter.low, parameter.high) for parameter in VOICE]).T.copy()
_CONTROL_BOUNDS = np.array([(parameter.low, parameter.high) for parameter in CONTROLS]).T.copy()
_VOICE_IS_INTEGER = np.array([parameter.is_integer for parameter in VOICE])


def make_voice(**values: float) -> np.ndarray:
    """Return the 25 voice parameters in file order. Those not named default to a male voice."""
    voice = np.array([parameter.default for parameter in VOICE], dtype=np.float64)
    for name, value in values.items():
        if name not in VOICE_INDEX:
            raise ParameterError(name, None, f"is not one of {', '.join(VOICE_INDEX)}")
        voice[VOICE_INDEX[name]] = value
    return voice


def make_controls(frame_count: int, **tracks: float | np.ndarray) -> np.ndarray:
    """Return (frame_count, 16) controls. Those not named default to a silent tube at rest."""
    controls = np.tile([float(parameter.default) for parameter in CONTROLS], (frame_count, 1))
    for name, track in tracks.items():
        if name not in CONTROL_INDEX:
            raise ParameterError(name, None, f"is not one of {', '.join(CONTROL_INDEX)}")
        controls[:, CONTROL_INDEX[name]] = track
    return controls


def compute_ideal_tube_rate(length: float, temperature: float) -> float:
    """Return the tube's sample rate in Hz, before rounding to an integer count per frame.

    `length` is in cm and `temperature` in °C. Sound crosses one of ten sections per sample.
    """
    return 1000 * (SPEED_OF_SOUND_AT_0C + SPEED_OF_SOUND_PER_DEGREE * temperature) / length


@dataclass(frozen=True, eq=False)
class Utterance:
    """`voice` is (25,) and `controls` is (frames, 16), in the units of `trm.parameters`."""

    voice: np.ndarray
    controls: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a voice parameter's value, or a control's (frames,) track."""
        if name in VOICE_INDEX:
            return self.voice[VOICE_INDEX[name]]
        return self.controls[:, CONTROL_INDEX[name]]

    def replace(self, changes: Mapping[str, float | np.ndarray]) -> Utterance:
        """Return a copy with the named voice parameters and controls changed."""
        voice = self.voice.astype(np.float64)
        controls = self.controls.astype(np.float64)
        for name, value in changes.items():
            if name in VOICE_INDEX:
                voice[VOICE_INDEX[name]] = value
            elif name in CONTROL_INDEX:
                controls[:, CONTROL_INDEX[name]] = value
            else:
                raise ParameterError(name, None, "is not a parameter of the tube")
        return Utterance(voice, controls)

    def round_values(self, decimals: int) -> Utterance:
        """Return a float64 copy with every value rounded to `decimals` digits."""
        voice = self.voice.astype(np.float64).round(decimals)
        controls = self.controls.astype(np.float64).round(decimals)
        return Utterance(voice, controls)

    def resample_controls(self, control_rate: float) -> Utterance:
        """Return a copy interpolated linearly to `control_rate` frames per second."""
        frame_count = max(1, round(self.seconds * control_rate))
        old_positions = np.arange(len(self.controls))
        new_positions = np.arange(frame_count) * self["control_rate"] / control_rate
        tracks = [np.interp(new_positions, old_positions, track) for track in self.controls.T]
        resampled = Utterance(self.voice, np.stack(tracks, axis=1))
        return resampled.replace({"control_rate": control_rate})

    @property
    def seconds(self) -> float:
        return len(self.controls) / float(self["control_rate"])

    @property
    def samples_per_frame(self) -> int:
        ideal_rate = compute_ideal_tube_rate(float(self["length"]), float(self["temperature"]))
        return round(ideal_rate / float(self["control_rate"]))

    @property
    def tube_rate(self) -> float:
        """The tube's own sample rate, in Hz."""
        return self.samples_per_frame * float(self["control_rate"])

    def validate(self) -> None:
        """Raise an `InputError` for the first value that the tube cannot synthesize."""
        self._validate_shapes()
        self._validate_ranges()
        self._validate_frication_bandwidth()
        if self.seconds > MAX_UTTERANCE_SECONDS:
            problem = (
                f"is {self['control_rate']:g} Hz, which makes {len(self.controls)} frames "
                f"longer than {MAX_UTTERANCE_SECONDS // 3600} hours"
            )
            raise ParameterError("control_rate", None, problem)

    def _validate_shapes(self) -> None:
        if self.voice.shape != (len(VOICE),):
            raise InputError(f"voice has shape {self.voice.shape}, not ({len(VOICE)},)")
        if self.controls.shape[1:] != (len(CONTROLS),) or len(self.controls) == 0:
            raise InputError(
                f"controls have shape {self.controls.shape}, not (frames, {len(CONTROLS)})"
            )

    def _validate_ranges(self) -> None:
        is_valid = _is_within_bounds(self.voice, _VOICE_BOUNDS)
        is_valid &= ~_VOICE_IS_INTEGER | (self.voice == np.rint(self.voice))
        if not is_valid.all():
            column = np.flatnonzero(~is_valid)[0]
            raise _make_range_error(VOICE[column], None, self.voice[column])
        is_valid = _is_within_bounds(self.controls, _CONTROL_BOUNDS)
        if not is_valid.all():
            frame, column = np.argwhere(~is_valid)[0]
            raise _make_range_error(CONTROLS[column], int(frame), self.controls[frame, column])

    def _validate_frication_bandwidth(self) -> None:
        bandwidth_hz = self["frication_bandwidth"]
        nyquist_hz = self.tube_rate / 2
        unstable_frames = np.flatnonzero(bandwidth_hz >= nyquist_hz)
        if len(unstable_frames) > 0:
            frame = int(unstable_frames[0])
            problem = (
                f"is {bandwidth_hz[frame]:g} Hz, which is unstable: "
                f"with this tract length it must be under {nyquist_hz:g} Hz"
            )
            raise ParameterError("frication_bandwidth", frame, problem)


def _is_within_bounds(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return (values >= bounds[0]) & (values <= bounds[1])


def _make_range_error(parameter: Parameter, frame: int | None, value: float) -> ParameterError:
    problem = f"is {value:g}, but must be {parameter.describe_range()}"
    return ParameterError(parameter.name, frame, problem)
