"""The inverter of an `imitate` model on the CPU, which needs no torch."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from learner.audio.frontend import AudioFeatures
from learner.inference.base import Inversion
from learner.inference.onnx_session import OnnxSession
from learner.model_config import ImitateModelConfig
from learner.storage.model_file import ModelFile
from trm.utterance import Utterance

if TYPE_CHECKING:
    import torch


class OnnxInverter:
    """Runs each clip alone: a sentence already has enough frames for efficient matrix products."""

    device = "cpu"
    is_single_threaded = True
    supports_speaker_statistics = True

    def __init__(self, model_file: ModelFile, path: Path) -> None:
        assert isinstance(model_file.model_config, ImitateModelConfig)
        self.sensor_config = model_file.model_config.sensors
        self._model_file, self._path = model_file, path
        self._session = OnnxSession(model_file, path, "clip")

    def __reduce__(self) -> tuple[type, tuple[ModelFile, Path]]:
        return type(self), (self._model_file, self._path)  # a session cannot be pickled

    @functools.cached_property
    def network(self) -> "torch.nn.Module":
        """A torch copy of the network. Changing it does not change `invert`."""
        from learner.inference.networks import load_network

        return load_network(self._model_file, self._path)

    def invert(self, features: AudioFeatures) -> Inversion:
        inputs = {name: getattr(features, name) for name in self._session.input_shapes}
        outputs = self._session.run_graph(inputs)
        utterance = Utterance(outputs["voice"], outputs["controls"])
        return Inversion(utterance, outputs.get("sensors"), outputs["phone_logits"])

    def invert_batch(self, clips: Sequence[AudioFeatures]) -> list[Inversion]:
        return [self.invert(clip) for clip in clips]
