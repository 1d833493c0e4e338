"""The Inverter protocol, and choosing its implementation for a model file and a device."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from learner.audio.frontend import AudioFeatures
from learner.model_config import ImitateModelConfig, SensorConfig
from learner.storage.model_file import ModelFile, read_model_file
from trm.utterance import Utterance

if TYPE_CHECKING:
    import torch


class Inversion(NamedTuple):
    """A model's prediction for one clip, with one frame per feature frame."""

    utterance: Utterance
    """At an arbitrary level."""
    sensors: np.ndarray | None
    """(frames, 12) positions in mm, in the order of SENSOR_CHANNELS; None without a sensor head."""
    phone_logits: np.ndarray | None = None
    """(frames, phones) in the order of the configuration's `phones`; None for `emjem`."""


class Inverter(Protocol):
    """Maps the features of one clip to the tube's parameters."""

    @property
    def network(self) -> "torch.nn.Module":
        """The inverse network, in evaluation mode. Reading it imports torch."""

    @property
    def device(self) -> str:
        """The torch device on which the network runs, such as "cpu" or "cuda:0"."""

    @property
    def is_single_threaded(self) -> bool:
        """Whether a call uses one core, so that callers gain from running several at once."""

    @property
    def supports_speaker_statistics(self) -> bool:
        """Whether `AudioFeatures.speaker_statistics` determines the voice."""

    @property
    def sensor_config(self) -> SensorConfig | None:
        """The coordinates of the predicted sensors, or None if the model has none."""

    def invert(self, features: AudioFeatures) -> Inversion:
        """Return the tube's parameters and the virtual sensors for a whole clip."""

    def invert_batch(self, clips: Sequence[AudioFeatures]) -> list[Inversion]:
        """Return what `invert` does for each clip, up to float32 rounding."""


def load_inverter(path: Path, device: "str | torch.device" = "cpu") -> tuple[Inverter, ModelFile]:
    """Read a model file or a run directory's best checkpoint, and build its inverter.

    On the CPU an `imitate` model runs on ONNX Runtime, because torch takes seconds to import.
    """
    model_file = read_model_file(path)
    if isinstance(model_file.model_config, ImitateModelConfig) and str(device) == "cpu":
        from learner.inference.onnx_inverter import OnnxInverter

        return OnnxInverter(model_file, path), model_file

    from learner.inference.devices import resolve_device
    from learner.inference.networks import NetworkInverter, load_network

    return NetworkInverter(load_network(model_file, path).to(resolve_device(device))), model_file
