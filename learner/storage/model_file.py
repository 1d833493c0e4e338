"""Model files: tensors and JSON only, so that loading one never runs code from it.

A file is a safetensors archive whose metadata holds one JSON document, the card. The card's
`method`, `architecture` and `features` give the weights their meaning, and `checksum` covers
those and every tensor. docs/model-card.md describes the format.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from learner.audio.mel import FEATURE_CONFIG
from learner.model_config import ModelConfig, model_config_from_dict, model_config_to_dict
from learner.storage.atomic import write_atomically
from learner.storage.migrations import MIGRATIONS, Card, Tensors
from trm.errors import InputError

FORMAT_VERSION = 5
FIRST_CHECKSUM_VERSION = 3
BEST_CHECKPOINT = "best.safetensors"
METADATA_KEY = "tubetalk"
TRAINING_STATE_PREFIX = "training/"
CHECKSUM_CARD_KEYS = ("method", "architecture", "features")
# What safetensors, the JSON parser and a migration raise on content that we did not write.
MALFORMED_FILE_ERRORS = (
    safetensors.SafetensorError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelFile:
    """The content of a model file, in the current format.

    Attributes:
        weights: the training objective's state dict. Inference needs only `inverse.*`.
        card: how the model was made: its settings, data and metrics.
        training_state: `step` and `optimizer/<parameter name>/<state name>`. Only a run's last
            checkpoint has them.
    """

    model_config: ModelConfig
    weights: Tensors
    card: Card = dataclasses.field(default_factory=dict)
    training_state: Tensors = dataclasses.field(default_factory=dict)

    @property
    def method(self) -> str:
        return self.model_config.method


def write_model_file(path: Path, model_file: ModelFile) -> None:
    """Write `model_file` atomically. Tensors keep their dtype, so weights may be float16."""
    tensors = model_file.weights | {
        TRAINING_STATE_PREFIX + name: tensor for name, tensor in model_file.training_state.items()
    }
    # safetensors ignores strides, and convolution weights are channels-last.
    tensors = {name: tensor.copy(order="C") for name, tensor in tensors.items()}
    card = model_file.card | {"format_version": FORMAT_VERSION} | _describe_model(model_file)
    card["checksum"] = _compute_checksum(card, tensors)
    write_atomically(path, safetensors.numpy.save(tensors, {METADATA_KEY: json.dumps(card)}))


def read_model_file(path: Path) -> ModelFile:
    """Read a model file of any released format, or the best checkpoint of a run directory.

    Raises InputError if the file is damaged, has a newer format, or needs features or an
    architecture that this version does not implement. Float16 tensors are returned as float32.
    """
    if path.is_dir():
        path = path / BEST_CHECKPOINT
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with safetensors.safe_open(path, "np") as file:
            card = json.loads(file.metadata()[METADATA_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}
        return _parse_model_file(card, tensors)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    except MALFORMED_FILE_ERRORS:
        raise InputError(f"{path}: this is not a tubetalk model, or it is damaged") from None


def check_not_distilled(model_file: ModelFile, path: Path) -> None:
    """Raise InputError for a distilled model, which lacks the networks that only training needs."""
    if "distillation" in model_file.card:
        raise InputError(
            f"{path}: a distilled model cannot be refined, adapted or trained. Use its teacher"
        )


def compute_weights_digest(model_file: ModelFile) -> str:
    """Return a SHA-256 digest of what determines the model's outputs, whatever its file format."""
    return _compute_checksum(_describe_model(model_file), model_file.weights)


def _parse_model_file(card: Card, tensors: Tensors) -> ModelFile:
    version = card["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"made by a newer tubetalk (format {version}; this one reads up to {FORMAT_VERSION})"
        )
    has_checksum = version >= FIRST_CHECKSUM_VERSION or "checksum" in card
    is_corrupt = has_checksum and card["checksum"] != _compute_checksum(card, tensors)

    weights, training_state = {}, {}
    for name, tensor in tensors.items():
        widened = tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor
        if name.startswith(TRAINING_STATE_PREFIX):
            training_state[name.removeprefix(TRAINING_STATE_PREFIX)] = widened
        else:
            weights[name] = widened
    for source_version in range(version, FORMAT_VERSION):
        card, weights, training_state = MIGRATIONS[source_version](card, weights, training_state)

    # A checksum mismatch is reported after these, whose errors name the value that is wrong.
    _check_features(card["features"])
    model_config = model_config_from_dict(card["method"], card["architecture"])
    if is_corrupt:
        raise InputError("the model file is damaged: its checksum does not match its content")
    for name, weight in weights.items():
        if not np.isfinite(weight).all():
            raise InputError(f"the model file is damaged: {name} has values that are not finite")
    return ModelFile(
        model_config=model_config, weights=weights, card=card, training_state=training_state
    )


def _describe_model(model_file: ModelFile) -> Card:
    """Return the card entries that give the weights their meaning."""
    return {
        "method": model_file.method,
        "architecture": model_config_to_dict(model_file.model_config),
        "features": dataclasses.asdict(FEATURE_CONFIG),
    }


def _check_features(features: Mapping[str, Any]) -> None:
    """Raise InputError unless `features` are the settings that the front end implements."""
    supported = dataclasses.asdict(FEATURE_CONFIG)
    differences = [
        f"{name} is {features.get(name, 'absent')} in the file and "
        f"{supported.get(name, 'unknown')} here"
        for name in {**supported, **features}
        if name not in features or name not in supported or features[name] != supported[name]
    ]
    if differences:
        raise InputError(
            f"the model needs features that this version does not compute: {'; '.join(differences)}"
        )


def _compute_checksum(card: Card, tensors: Tensors) -> str:
    """Return the SHA-256 digest of the card's CHECKSUM_CARD_KEYS and of every tensor."""
    digest = hashlib.sha256(json.dumps([card[key] for key in CHECKSUM_CARD_KEYS]).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()
