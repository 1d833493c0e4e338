"""The stored model files of earlier formats, and the outputs that their own releases computed.

tests/data/model_files holds:

- `format{1,2}-{imitate,emjem}.safetensors.xz`, written by commits a492b17 and 1aaab1c. Each
  parameter repeats its own 61 random values, so that the files compress. The optimizers took one
  step at learning rate 0 with each gradient equal to its parameter, so a parameter's first moment
  is proportional to the parameter itself.
- `features.npz`: the features of 1.2 seconds of the tube's babble, from commit 1aaab1c.
- `expected_outputs.npz`: `<model>/voice` and `<model>/controls` for those features, from the commit
  that wrote the model. For the four stored files, also `<model>/weights_digest` as commit 1aaab1c
  put it in manifests.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

import tubetalk

DATA_DIRECTORY = Path(__file__).parents[1] / "data/model_files"
STORED_MODEL_NAMES = ["format1-imitate", "format1-emjem", "format2-imitate", "format2-emjem"]
SHIPPED_MODEL_PATHS = {
    "english": tubetalk.SHIPPED_MODEL,
    "english-unguided": tubetalk.UNGUIDED_MODEL,
}
MODEL_NAMES = [*STORED_MODEL_NAMES, *SHIPPED_MODEL_PATHS]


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


def read_raw_file(path):
    """Return the card and tensors as they are stored."""
    with safetensors.safe_open(path, "np") as file:
        card = json.loads(file.metadata()["tubetalk"])
    return card, safetensors.numpy.load(path.read_bytes())


def write_raw_file(path, card, tensors):
    path.write_bytes(safetensors.numpy.save(tensors, {"tubetalk": json.dumps(card)}))
