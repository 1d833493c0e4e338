"""The Inverter protocol, which `loading.load_inverter` implements for a model file."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from learner.audio.frontend import AudioFeatures
from trm.utterance import Utterance


class Inversion(NamedTuple):
    """A model's prediction for one clip, with one frame per feature frame."""

    utterance: Utterance
    """At an arbitrary level."""
    sensors: np.ndarray | None
    """(frames, 12) positions in mm, in the order of SENSOR_CHANNELS; None without a sensor head."""
    phone_logits: np.ndarray | None = None
    """(frames, phones) in the order of the configuration's `phones`; None for `emjem`."""
    feature_logits: np.ndarray | None = None
    """(frames, features) in the order of the configuration's `phone_features`, if it has any."""


class Inverter(Protocol):
    """Maps the features of one clip to the tube's parameters."""

    @property
    def device(self) -> str:
        """The torch device on which the network runs, such as "cpu" or "cuda:0"."""

    @property
    def is_single_threaded(self) -> bool:
        """Whether a call uses one core, so that callers gain from running several at once."""

    def invert(self, features: AudioFeatures) -> Inversion:
        """Return the tube's parameters and the virtual sensors for a whole clip."""

    def invert_batch(self, clips: Sequence[AudioFeatures]) -> list[Inversion]:
        """Return what `invert` does for each clip, up to float32 rounding."""
