"""What formats 1 and 2 implied without storing it: constants and the order of the tensors.

Everything here describes files that already exist. It must not follow later changes to the
networks or their defaults, so it is written as literals and imports none of them.
"""

import json
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import numpy as np

BATCH_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")
BLOCK_LAYERS = ("depthwise_conv", "norm", "expand", "project")


def load_constants() -> dict[str, Any]:
    """Return the implied `features`, `loss_weights`, and `architectures` by method."""
    return json.loads(resources.files(__package__).joinpath("format_2_constants.json").read_bytes())


def list_tensor_names(method: str, weights: Mapping[str, np.ndarray]) -> list[str]:
    """Return the format 3 name of each tensor, in the order of the format 2 state dict.

    `weights`, under their format 3 names, give the depth of an `imitate` model.
    """
    if method == "emjem":
        return [f"inverse.{name}" for name in _iterate_emjem_names()]
    depth = sum(
        name.startswith("inverse.blocks.") and name.endswith(".expand.bias") for name in weights
    )
    return [*_iterate_imitate_names(depth), *_iterate_phone_classifier_names()]


def _iterate_phone_classifier_names() -> Iterator[str]:
    blocks = [f"{index}.{name}" for index in (1, 2, 3) for name in BLOCK_LAYERS]
    for layer in ("0", *blocks, "4", "5"):
        yield f"phone_classifier.layers.{layer}.weight"
        yield f"phone_classifier.layers.{layer}.bias"


def _iterate_imitate_names(depth: int) -> Iterator[str]:
    """Yield the tensor names of the inverse network and the forward model."""
    inverse_layers = ["speaker_encoder.0", "speaker_encoder.2", "voice_head", "condition", "embed"]
    inverse_layers += [f"blocks.{index}.{name}" for index in range(depth) for name in BLOCK_LAYERS]
    inverse_layers += [f"blocks.{depth}", "head"]
    forward_layers = ["embed", *(f"block.{name}" for name in BLOCK_LAYERS), "head"]
    for network, layers in (("inverse", inverse_layers), ("forward_model", forward_layers)):
        for layer in layers:
            yield f"{network}.{layer}.weight"
            yield f"{network}.{layer}.bias"


def _iterate_emjem_names() -> Iterator[str]:
    batch_norm_tensors = ("weight", "bias", *BATCH_NORM_BUFFERS)
    branches = ("path.0", "path.2", "shortcut")
    convolutions = [f"down.{index}.{branch}" for index in range(4) for branch in branches]
    convolutions += [f"up.{index}" for index in range(3)]
    for layer in convolutions:
        yield f"{layer}.0.weight"
        yield from (f"{layer}.1.{name}" for name in batch_norm_tensors)
    for lstm in ("lstm_forward", "lstm_backward"):
        yield from (
            f"{lstm}.{name}_l0" for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
    for head in ("control_head", "utterance_head"):
        yield from (f"{head}.0.weight", f"{head}.0.bias")
        yield from (f"{head}.1.{name}" for name in batch_norm_tensors)
