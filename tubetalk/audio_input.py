"""The forms in which the Python API accepts audio: paths, arrays, tensors and lists of them."""

import numbers
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard, Union

import numpy as np

from learner.audio.io.codec import MAX_CHANNEL_COUNT, prepare_samples, read_recording
from trm.errors import InputError
from tubetalk.rendering.native_audio import NativeAudio
from tubetalk.result import DEFAULT_NAME

if TYPE_CHECKING:
    import torch

# Union accepts the forward reference, and other annotations can still extend it with `|`.
Audio: TypeAlias = Union[str, os.PathLike[str], np.ndarray, "torch.Tensor"]


class Recording(NamedTuple):
    samples: np.ndarray
    """(samples,) float32 at 16 kHz."""
    name: str
    path: Path | None = None
    native_audio: NativeAudio | None = None
    """A copy of an input array. A file is decoded again if its own sample rate is needed."""


def is_audio_list(audio: object) -> TypeGuard[Sequence[Audio]]:
    """Return whether `audio` is a list of recordings. A list of numbers is one recording."""
    if not isinstance(audio, list | tuple):
        return False
    return len(audio) == 0 or not isinstance(audio[0], numbers.Number | list | tuple)


def load_recording(
    audio: Audio | Sequence[object],
    sample_rate: float | None,
    channel: int | None,
    index: int | None = None,
) -> Recording:
    """Decode or convert `audio`. An error about an array in a list names its `index`."""
    if isinstance(audio, str | os.PathLike):
        path = Path(audio)
        return Recording(read_recording(path, channel), path.stem, path.absolute())
    if sample_rate is None:
        raise InputError("an array needs its `sample_rate`: pass it in Hz, after the samples")
    if _is_tensor(audio):
        # NumPy has no bfloat16.
        audio = (audio.float() if audio.is_floating_point() else audio).numpy(force=True)
    array = np.asarray(audio)
    if array.ndim == 2 and len(array) <= MAX_CHANNEL_COUNT < array.shape[1]:
        array = array.T  # torchaudio's and librosa's (channels, samples)
    try:
        samples = prepare_samples(array, sample_rate, channel)
    except InputError as error:
        if index is None:
            raise
        raise InputError(f"recording {index}: {error}") from None
    return Recording(samples, DEFAULT_NAME, None, NativeAudio(array.copy(), sample_rate))


def _is_tensor(audio: object) -> TypeGuard["torch.Tensor"]:
    """Test without importing torch: a caller who has a tensor has imported it."""
    return isinstance(audio, getattr(sys.modules.get("torch"), "Tensor", ()))
