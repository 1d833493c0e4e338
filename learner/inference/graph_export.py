"""Exporting the torch definition of an inverse network as ONNX graphs that hold no weights."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from learner.audio.frontend import SPEAKER_STATISTICS_SIZE
from learner.audio.mel import MEL_BIN_COUNT
from learner.model_config import ImitateModelConfig
from learner.nn.inverse import InverseNetwork
from learner.nn.layers import FrameHistory

OPSET_VERSION = 18
EXAMPLE_FRAME_COUNT = 20  # of the traced input; the graphs accept any number


def export_graph(config: ImitateModelConfig, kind: str, key: str) -> bytes:
    """Return the "clip" or "step" graph, with `key` as its doc string.

    Its weights are external tensors, named as in a model file.
    """
    with torch.random.fork_rng(devices=[]):  # initializing weights must not affect the caller
        network = InverseNetwork(config).requires_grad_(False)
    module = (_ClipModule if kind == "clip" else _StepModule)(network).eval()
    inputs = module.make_example_inputs()
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the batch size is fixed on purpose
        torch.onnx.register_custom_op_symbolic("aten::exp2", _translate_exp2, OPSET_VERSION)
        # The dynamo exporter takes ten times as long, and a user waits for this one.
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=module.output_names,
            dynamic_axes={name: {1: "frames"} for name in module.per_frame_input_names},
            opset_version=OPSET_VERSION,
            export_params=False,
            keep_initializers_as_inputs=True,  # otherwise, equal weights are merged
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(content.getvalue())
    model.doc_string = key
    _declare_external_weights(model.graph, module.state_dict())
    return model.SerializeToString()


def _translate_exp2(graph: Any, exponent: torch.Value) -> torch.Value:
    return graph.op("Pow", graph.op("Constant", value_t=torch.tensor(2.0)), exponent)


def _declare_external_weights(graph: onnx.GraphProto, weights: Mapping[str, Tensor]) -> None:
    """Turn the weights from inputs into constants, which a runtime can pack and fuse."""
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
    for name, weight in weights.items():
        tensor = graph.initializer.add(
            name=name,
            dims=weight.shape,
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value="model-file")  # required, but never read
    for node in graph.node:
        node.doc_string = ""  # a stack trace, with this machine's paths


class _ClipModule(nn.Module):
    """Inverts one whole clip, as `NetworkInverter.invert` does."""

    per_frame_input_names: Sequence[str] = ("input_mel", "pitch")

    def __init__(self, network: InverseNetwork) -> None:
        super().__init__()
        self.inverse = network
        sensor_names = ["sensors"] if network.sensor_head else []
        feature_names = ["feature_logits"] if network.feature_head else []
        self.output_names = ["voice", "controls", "phone_logits", *sensor_names, *feature_names]

    def make_example_inputs(self) -> dict[str, Tensor]:
        return {
            "input_mel": torch.zeros(1, EXAMPLE_FRAME_COUNT, MEL_BIN_COUNT),
            "pitch": torch.zeros(1, EXAMPLE_FRAME_COUNT),
            "speaker_statistics": torch.zeros(1, SPEAKER_STATISTICS_SIZE),
        }

    def forward(self, mel: Tensor, pitch: Tensor, speaker_statistics: Tensor) -> list[Tensor]:
        network = self.inverse
        output = network(*network.pad_context(mel, pitch), speaker_statistics, trims_context=True)
        parameters = network.decode_parameters(output)
        outputs = [parameters.voices, parameters.controls, output.phone_logits]
        optional_outputs = network.decode_sensors(output), network.decode_features(output)
        return outputs + [item for item in optional_outputs if item is not None]


class _StepModule(nn.Module):
    """Advances a causal network. The input `state_N` is the last step's output `next_state_N`.

    The outputs describe the frames `lookahead_frames` before the inputs, except `voices`.
    """

    per_frame_input_names: Sequence[str] = ("input_mel", "pitch", "is_voiced", "speaker_statistics")

    def __init__(self, network: InverseNetwork) -> None:
        super().__init__()
        self.inverse = network
        self.features = {
            "input_mel": torch.zeros(1, EXAMPLE_FRAME_COUNT, MEL_BIN_COUNT),
            "pitch": torch.zeros(1, EXAMPLE_FRAME_COUNT),
            "is_voiced": torch.zeros(1, EXAMPLE_FRAME_COUNT),
            "speaker_statistics": torch.zeros(1, EXAMPLE_FRAME_COUNT, SPEAKER_STATISTICS_SIZE),
        }
        self.history = FrameHistory()
        outputs = self._compute_outputs(list(self.features.values()), self.history)
        state_names = [f"next_state_{index}" for index in range(len(self.history.frames))]
        self.output_names = [*outputs, *state_names]

    def make_example_inputs(self) -> dict[str, Tensor]:
        states = enumerate(self.history.frames.values())
        return self.features | {f"state_{index}": state.clone() for index, state in states}

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        features, state = inputs[: len(self.features)], inputs[len(self.features) :]
        history = FrameHistory(dict(zip(self.history.frames, state, strict=True)))
        outputs = self._compute_outputs(features, history)
        return [*outputs.values(), *history.frames.values()]

    def _compute_outputs(
        self, features: Sequence[Tensor], history: FrameHistory
    ) -> dict[str, Tensor]:
        network, (mel, pitch, is_voiced, speaker_statistics) = self.inverse, features
        output = network(mel, pitch, speaker_statistics, history)
        voices, _ = network.articulatory_model.compute_voice(
            output.voice_outputs[0], output.reference_length_cm[0]
        )
        controls, _ = network.articulatory_model.compute_controls(
            output.frame_outputs, output.pitch, output.level_db
        )
        outputs = {
            "voices": voices[None],
            "controls": controls,
            "is_periodic": history.delay_frames("voiced", is_voiced, network.lookahead_frames) > 0,
            "tracked_pitch": output.pitch,
        }
        sensors = network.decode_sensors(output)
        return outputs if sensors is None else outputs | {"sensors": sensors}
