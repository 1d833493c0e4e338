"""The stored model files of earlier formats, and the outputs that their own releases computed.

tests/data/model_files holds:

- `format{1,2}-{imitate,emjem}.safetensors.xz`, written by commits a492b17 and 1aaab1c. Each
  parameter repeats its own 61 random values, so that the files compress. The optimizers took one
  step at learning rate 0 with each gradient equal to its parameter, so a parameter's first moment
  is proportional to the parameter itself.
- `format4-{imitate,emjem}.safetensors.xz`: small inverse networks with random weights, written by
  commit cf42a7d.
- `features.npz`: the features of 1.2 seconds of the tube's babble, from commit 1aaab1c.
- `expected_outputs.npz`: `<model>/voice` and `<model>/controls` for those features, from the commit
  that wrote the model. For format 4, also `<model>/weights_digest`.
"""

import dataclasses
import json
import lzma
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

import tubetalk
from learner.audio.frontend import AudioFeatures
from learner.inference.networks import NetworkInverter, load_network
from learner.inference.onnx_session import OnnxInverter
from learner.storage.model_file import read_model_file

DATA_DIRECTORY = Path(__file__).parents[1] / "data/model_files"
TOLERANCES = {"rtol": 2e-4, "atol": 2e-4}  # for float32 rounding, which differs between CPUs
STORED_MODEL_NAMES = ["format1-imitate", "format1-emjem", "format2-imitate", "format2-emjem"]
FORMAT_4_MODEL_NAMES = ["format4-imitate", "format4-emjem"]
SHIPPED_MODEL_PATHS = {
    "english": tubetalk.SHIPPED_MODEL,
    "english-unguided": tubetalk.UNGUIDED_MODEL,
}
MODEL_NAMES = [*STORED_MODEL_NAMES, *FORMAT_4_MODEL_NAMES, *SHIPPED_MODEL_PATHS]


def extract_model(name, directory):
    """Return the path of the model called `name`, decompressed into `directory` if necessary."""
    if name in SHIPPED_MODEL_PATHS:
        return SHIPPED_MODEL_PATHS[name]
    path = directory / f"{name}.safetensors"
    path.write_bytes(lzma.decompress((DATA_DIRECTORY / f"{path.name}.xz").read_bytes()))
    return path


def load_expected_output(model_name, output_name):
    with np.load(DATA_DIRECTORY / "expected_outputs.npz") as outputs:
        return outputs[f"{model_name}/{output_name}"]


def load_features():
    with np.load(DATA_DIRECTORY / "features.npz") as arrays:
        return AudioFeatures.from_arrays(dict(arrays))


def assert_clip_graph_matches_torch(path, features, graph_directory=None):
    """Compare on clips of one and two frames, and on one with digital silence."""
    model_file = read_model_file(path)
    onnx_inverter = OnnxInverter(model_file, path, graph_directory)
    torch_inverter = NetworkInverter(load_network(model_file, path))
    silent_mel = features.input_mel.copy()
    silent_mel[30:60] = 0
    for mel, count in [(features.input_mel, 1), (features.input_mel, 2), (silent_mel, None)]:
        clip = dataclasses.replace(features, input_mel=mel[:count], pitch=features.pitch[:count])
        actual, expected = onnx_inverter.invert(clip), torch_inverter.invert(clip)
        np.testing.assert_allclose(actual.utterance.voice, expected.utterance.voice, **TOLERANCES)
        np.testing.assert_allclose(
            actual.utterance.controls, expected.utterance.controls, **TOLERANCES
        )
        np.testing.assert_allclose(actual.phone_logits, expected.phone_logits, **TOLERANCES)
        assert (actual.sensors is None) == (expected.sensors is None)
        if expected.sensors is not None:
            np.testing.assert_allclose(actual.sensors, expected.sensors, **TOLERANCES)


def read_raw_file(path):
    """Return the card and tensors as they are stored."""
    with safetensors.safe_open(path, "np") as file:
        card = json.loads(file.metadata()["tubetalk"])
    return card, safetensors.numpy.load(path.read_bytes())


def write_raw_file(path, card, tensors):
    path.write_bytes(safetensors.numpy.save(tensors, {"tubetalk": json.dumps(card)}))
