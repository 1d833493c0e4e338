"""The speech channel of a recording at its own sample rate. Inversion keeps only 16 kHz."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from learner.audio.io.codec import MAX_RECORDING_SECONDS, infer_full_scale, validate_sample_array
from learner.audio.mel import SAMPLE_RATE
from trm.errors import InputError

# Of a channel's energy at 16 kHz. It allows for the resampler's transients at both ends.
MAX_RELATIVE_ERROR = 0.01
MAX_LENGTH_ERROR_SAMPLES = 16


class NativeAudio(NamedTuple):
    samples: np.ndarray
    """(samples,) or (samples, channels), of floats or PCM integers."""
    sample_rate: float

    def resample(self, sample_rate: float) -> "NativeAudio":
        if sample_rate == self.sample_rate:
            return self
        return NativeAudio(soxr.resample(self.samples, self.sample_rate, sample_rate), sample_rate)


def read_native_audio(path: Path) -> NativeAudio:
    """Decode all channels of a file. If its sample rate changes, the first rate is used."""
    from learner.audio.io.decoding import FileDecoder  # PyAV is slow to import

    chunks = FileDecoder(path, MAX_RECORDING_SECONDS).iterate_chunks()
    try:
        parts = [
            NativeAudio(np.concatenate([chunk.samples for chunk in group]), sample_rate)
            for sample_rate, group in itertools.groupby(chunks, lambda chunk: chunk.sample_rate)
        ]
    except (InputError, OSError) as error:
        raise InputError(f"{path}: the recording cannot be read again: {error}") from None
    if not parts:
        raise InputError(f"{path}: it contains no audio samples")
    sample_rate = parts[0].sample_rate
    samples = np.concatenate([part.resample(sample_rate).samples for part in parts])
    return NativeAudio(samples, sample_rate)


def select_inverted_channel(audio: NativeAudio, recording: np.ndarray, name: str) -> NativeAudio:
    """Return the (samples,) float32 channel of `audio` that became the 16 kHz `recording`."""
    channels = _convert_to_floats(validate_sample_array(audio.samples))
    errors = [
        _compute_error(NativeAudio(channel, audio.sample_rate), recording) for channel in channels.T
    ]
    if min(errors) > MAX_RELATIVE_ERROR * np.square(recording, dtype=float).sum() + 1e-9:
        raise InputError(f"{name}: the recording has changed since it was inverted")
    return NativeAudio(np.ascontiguousarray(channels[:, np.argmin(errors)]), audio.sample_rate)


def _convert_to_floats(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    offset = 1 if samples.dtype.kind == "u" else 0
    return (samples / infer_full_scale(samples) - offset).astype(np.float32)


def _compute_error(channel: NativeAudio, recording: np.ndarray) -> float:
    """Return the energy of the difference at 16 kHz, without DC; inf if the lengths differ."""
    centered = channel._replace(samples=channel.samples - channel.samples.mean())
    samples = centered.resample(SAMPLE_RATE).samples
    if abs(len(samples) - len(recording)) > MAX_LENGTH_ERROR_SAMPLES:
        return np.inf
    difference = samples[: len(recording)] - recording[: len(samples)]
    return float(difference.var(dtype=float) * len(difference))
