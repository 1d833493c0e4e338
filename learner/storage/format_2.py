"""What formats 1 and 2 implied without storing it: constants and the order of the tensors.

Everything here describes files that already exist. It must not follow later changes to the
networks or their defaults, so it is written as literals and imports none of them.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import numpy as np

SIZE_KEYS = ("width", "depth")  # the only architecture entries that these formats stored
BATCH_NORM_BUFFERS = ("running_mean", "running_var", "num_batches_tracked")
PHONE_CLASSIFIER_PREFIX = "phone_classifier."

Shape = tuple[int, ...]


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
    return [*_iterate_imitate_names(depth), *_get_phone_classifier_shapes()]


def compute_format_2_digest(
    description: Mapping[str, Any], weights: Mapping[str, np.ndarray]
) -> str | None:
    """Return the digest under which existing manifests know a model: that of its tensors in order.

    `description` has the model's `method`, `architecture` and `features`. The result is None for
    a model that format 2 cannot represent, since its tensors alone do not identify it.
    """
    constants, method = load_constants(), description["method"]
    architecture = {
        key: value for key, value in description["architecture"].items() if key not in SIZE_KEYS
    }
    if architecture != constants["architectures"].get(method):
        return None
    if description["features"] != constants["features"]:
        return None
    has_classifier = any(name.startswith(PHONE_CLASSIFIER_PREFIX) for name in weights)
    if method == "imitate" and not has_classifier:
        weights = {**weights, **_make_placeholder_phone_classifier()}
    names = list_tensor_names(method, weights)
    if set(names) != set(weights):
        return None
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in names)).hexdigest()


def _make_placeholder_phone_classifier() -> dict[str, np.ndarray]:
    """Return the seeded weights that the digest of a format 1 model includes."""
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in _get_phone_classifier_shapes().items():
        is_norm_scale = len(shape) == 1 and name.endswith(".weight")
        weights[name] = rng.normal(1.0 if is_norm_scale else 0.0, 0.05, shape).astype(np.float32)
    return weights


def _get_phone_classifier_shapes() -> dict[str, Shape]:
    input_count, width, kernel_size = 21, 96, 5
    phone_count = len(load_constants()["architectures"]["imitate"]["phones"])
    weight_shapes: dict[str, Shape] = {"0": (width, input_count)}
    for index in (1, 2, 3):
        weight_shapes |= {
            f"{index}.depthwise_conv": (width, 1, 1, kernel_size),
            f"{index}.norm": (width,),
            f"{index}.expand": (2 * width, width),
            f"{index}.project": (width, 2 * width),
        }
    weight_shapes |= {"4": (width,), "5": (phone_count, width)}
    shapes = {}
    for layer, shape in weight_shapes.items():
        shapes[f"{PHONE_CLASSIFIER_PREFIX}layers.{layer}.weight"] = shape
        shapes[f"{PHONE_CLASSIFIER_PREFIX}layers.{layer}.bias"] = shape[:1]
    return shapes


def _iterate_imitate_names(depth: int) -> Iterator[str]:
    """Yield the tensor names of the inverse network and the forward model."""
    block_layers = ("depthwise_conv", "norm", "expand", "project")
    inverse_layers = ["speaker_encoder.0", "speaker_encoder.2", "voice_head", "condition", "embed"]
    inverse_layers += [f"blocks.{index}.{name}" for index in range(depth) for name in block_layers]
    inverse_layers += [f"blocks.{depth}", "head"]
    forward_layers = ["embed", *(f"block.{name}" for name in block_layers), "head"]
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
