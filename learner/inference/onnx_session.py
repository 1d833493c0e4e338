"""Running a model file's weights on ONNX Runtime. No other module may import that library."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from learner.audio.frontend import AudioFeatures
from learner.inference.base import Inversion
from learner.inference.graph_cache import GraphKind, load_graph
from learner.model_config import ImitateModelConfig
from learner.storage.model_file import ModelFile
from trm.utterance import Utterance

# Otherwise the library stores a device identifier and sends usage events, from its import on.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

FATAL_LOG_LEVEL = 4  # an error is raised, and need not be printed too


class OnnxSession:
    """A graph with the weights of `model_file`. Each call uses one core, and calls may overlap."""

    def __init__(
        self, model_file: ModelFile, path: Path, kind: GraphKind, graph_directory: Path | None
    ) -> None:
        assert isinstance(model_file.model_config, ImitateModelConfig)
        graph = load_graph(model_file.model_config, kind, graph_directory)
        # The session may refer to these buffers without owning them.
        self._weights = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(weight, np.float32))
            for name, weight in model_file.weights.items()
            if name.startswith("inverse.")
        }
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = FATAL_LOG_LEVEL
        options.enable_mem_pattern = False  # it would store a plan for every input length
        try:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
            self._session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception:  # the library's errors have no common base class
            from learner.inference.networks import load_network

            load_network(model_file, path)  # raises an InputError that names a wrong tensor
            raise
        self.input_shapes = {value.name: value.shape for value in self._session.get_inputs()}
        self._output_names = [value.name for value in self._session.get_outputs()]

    def run_graph(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the outputs by name. The graph's batch axis, of size 1, is added and removed."""
        batch = {name: np.asarray(array[None], np.float32) for name, array in inputs.items()}
        outputs = self._session.run(self._output_names, batch)
        return {name: array[0] for name, array in zip(self._output_names, outputs, strict=True)}


class OnnxInverter:
    """Runs each clip alone: a sentence already has enough frames for efficient matrix products."""

    device = "cpu"
    is_single_threaded = True

    def __init__(self, model_file: ModelFile, path: Path, graph_directory: Path | None) -> None:
        self._arguments = model_file, path, graph_directory
        self._session = OnnxSession(model_file, path, "clip", graph_directory)

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), self._arguments  # a session cannot be pickled

    def invert(self, features: AudioFeatures) -> Inversion:
        inputs = {name: getattr(features, name) for name in self._session.input_shapes}
        outputs = self._session.run_graph(inputs)
        utterance = Utterance(outputs["voice"], outputs["controls"])
        phone_logits, feature_logits = outputs["phone_logits"], outputs.get("feature_logits")
        return Inversion(utterance, outputs.get("sensors"), phone_logits, feature_logits)

    def invert_batch(self, clips: Sequence[AudioFeatures]) -> list[Inversion]:
        return [self.invert(clip) for clip in clips]
