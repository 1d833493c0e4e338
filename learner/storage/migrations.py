"""The migration table: each entry converts a model file from one format to the next."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from learner.storage.format_2 import BATCH_NORM_BUFFERS, list_tensor_names, load_constants
from trm.errors import InputError

Card = dict[str, Any]
Tensors = dict[str, np.ndarray]
# Takes and returns the card, the weights and the training state.
Migration = Callable[[Card, Tensors, Tensors], tuple[Card, Tensors, Tensors]]

# Format 2 to format 3. Tensor names change by these (pattern, replacement) pairs, in order.
TENSOR_RENAMES = {
    "imitate": (
        (r"^ear\.", "phone_classifier."),
        (r"\.over_time\.", ".depthwise_conv."),
        (r"^inverse\.speaker\.", "inverse.speaker_encoder."),
        (r"^inverse\.voice\.", "inverse.voice_head."),
    ),
    "emjem": (
        (r"^onward\.", "lstm_forward."),
        (r"^backward\.", "lstm_backward."),
        (r"^", "inverse."),
    ),
}
LOSS_RENAMES = {
    "doubt_loss": "variance_calibration_loss",
    "chance_loss": "expected_variance_loss",
    "effort_loss": "frame_output_l2_loss",
    "voice_loss": "voice_output_l2_loss",
    "length_loss": "tract_length_prior_loss",
    "belief_loss": "pseudo_label_posture_loss",
    "pause_loss": "pause_closure_loss",
    "nasal_leak_loss": "nasalization_loss",
    "guide_loss": "label_posture_loss",
    "guide_jerk_loss": "supervised_jerk_loss",
    "guide_phones_loss": "phone_cross_entropy_loss",
    "room_loss": "degradation_consistency_loss",
    "misheard_loss": "phone_distillation_loss",
    "babble_loss": "babble_posture_loss",
    "babble_hiss_loss": "babble_frication_loss",
    "babble_phones_loss": "phone_classifier_loss",
}
ADAPTATION_LOSS_RENAMES = LOSS_RENAMES | {"guide_loss": "teacher_posture_loss"}
FEATURE_RENAMES = {"window": "window_length", "hop": "hop_length", "bins": "mel_bin_count"}
# Format 2 stored "automatic" as 0 for these settings, and format 3 stores it as null.
AUTOMATIC_SIZE_SETTINGS = ("batch", "at_once", "steps", "width", "depth")

# Format 3 to format 4: what every model, and every `emjem` run, implied.
FORMAT_3_ARCHITECTURES: dict[str, Card] = {
    "imitate": {"kernel_frames": 5},
    "emjem": {"width": 64, "sampling_gain": None, "process": None},
}
FORMAT_3_LENGTH_ESTIMATOR = {"smoothing_hz": 0}
EMJEM_FORMAT_3_SETTINGS = {
    "width": 64,
    "process": None,
    "sampler": "posterior",
    "preset": "paper",
    "clips": None,
    "crop": None,
    "noise_frames": 0,
}

# Format 4 to format 5: the new parts, and the losses that would otherwise apply to a resumed run.
FORMAT_4_ARCHITECTURE: Card = {
    "phone_features": [],
    "frame_length": None,
    "has_recording_model": False,
}
FORMAT_4_LOSS_WEIGHTS = dict.fromkeys(
    ("token_sensor", "stray_frication", "stray_aspiration", "fricative"), 0.0
)


def _migrate_format_1(
    card: Card, weights: Tensors, training_state: Tensors
) -> tuple[Card, Tensors, Tensors]:
    """Format 2 only appended the phone classifier, which training initializes if it is absent."""
    return card | {"format_version": 2}, weights, training_state


def _migrate_format_2(
    card: Card, weights: Tensors, training_state: Tensors
) -> tuple[Card, Tensors, Tensors]:
    """Rename tensors and losses, key optimizer state by name, and store the implied constants."""
    method = card["method"]
    if method not in TENSOR_RENAMES:
        raise InputError(f"unknown method {method!r}")
    constants = load_constants()
    weights = {_rename_tensor(name, method): weight for name, weight in weights.items()}
    stored_features = _rename_keys(card.get("features", {}), FEATURE_RENAMES)
    card = _migrate_provenance(card, constants["loss_weights"]) | {
        "format_version": 3,
        "architecture": constants["architectures"][method] | card["architecture"],
        "features": constants["features"] | stored_features,
    }
    return card, weights, _key_optimizer_state_by_name(training_state, method, weights)


def _migrate_format_3(
    card: Card, weights: Tensors, training_state: Tensors
) -> tuple[Card, Tensors, Tensors]:
    """Store the sizes that were fixed, and that an `emjem` model's forward process is the tube."""
    architecture = card["architecture"] | FORMAT_3_ARCHITECTURES.get(card["method"], {})
    if length_estimator := architecture.get("length_estimator"):
        architecture["length_estimator"] = length_estimator | FORMAT_3_LENGTH_ESTIMATOR
    card = card | {"format_version": 4, "architecture": architecture}
    if card["method"] == "emjem" and "settings" in card:
        card["settings"] = card["settings"] | EMJEM_FORMAT_3_SETTINGS
    return card, weights, training_state


def _migrate_format_4(
    card: Card, weights: Tensors, training_state: Tensors
) -> tuple[Card, Tensors, Tensors]:
    """Store that an `imitate` model has none of the parts that format 5 added."""
    card = card | {"format_version": 5}
    if card["method"] == "imitate":
        architecture = card["architecture"] | FORMAT_4_ARCHITECTURE
        architecture["articulatory_model"] = architecture["articulatory_model"] | {
            "source_limits": None
        }
        card["architecture"] = architecture
        if "loss_weights" in card.get("settings", {}):
            loss_weights = card["settings"]["loss_weights"] | FORMAT_4_LOSS_WEIGHTS
            card["settings"] = card["settings"] | {"loss_weights": loss_weights}
    return card, weights, training_state


# Keyed by the version that the migration reads.
MIGRATIONS: dict[int, Migration] = {
    1: _migrate_format_1,
    2: _migrate_format_2,
    3: _migrate_format_3,
    4: _migrate_format_4,
}


def _rename_tensor(name: str, method: str) -> str:
    for pattern, replacement in TENSOR_RENAMES[method]:
        name = re.sub(pattern, replacement, name)
    return name


def _rename_keys(values: dict[str, Any], renames: dict[str, str]) -> dict[str, Any]:
    return {renames.get(key, key): value for key, value in values.items()}


def _migrate_provenance(card: Card, loss_weights: dict[str, float]) -> Card:
    """Migrate the settings and metrics of `card`, and of the cards that it was started from."""
    card = dict(card)
    settings = card.get("settings", {})
    # When adapting without labels, `guide_loss` measured the distance from the teacher. The
    # settings of a resumed run may lack `start_from`, but only adaptation has `misheard_loss`.
    is_adaptation = bool(settings.get("start_from")) and settings.get("guide") == "none"
    is_adaptation |= any("misheard_loss" in row for row in card.get("history", []))
    is_adaptation |= "misheard_loss" in card.get("metrics", {})
    loss_renames = ADAPTATION_LOSS_RENAMES if is_adaptation else LOSS_RENAMES

    if "settings" in card:
        sizes = {name: settings.get(name) or None for name in AUTOMATIC_SIZE_SETTINGS}
        card["settings"] = settings | sizes | {"loss_weights": loss_weights}
    if "metrics" in card:
        card["metrics"] = _rename_keys(card["metrics"], loss_renames)
    if "history" in card:
        card["history"] = [_rename_keys(row, loss_renames) for row in card["history"]]
    if "started_from" in card:
        card["started_from"] = _migrate_provenance(card["started_from"], loss_weights)
    return card


def _key_optimizer_state_by_name(training_state: Tensors, method: str, weights: Tensors) -> Tensors:
    """Replace `<optimizer index>/<parameter index>/` with `optimizer/<parameter name>/`."""
    parameter_names = [
        name
        for name in list_tensor_names(method, weights)
        if name in weights and not name.endswith(BATCH_NORM_BUFFERS)
    ]
    if method == "imitate":  # Muon had the matrices, and AdamW the other parameters
        names_by_optimizer = [
            [name for name in parameter_names if weights[name].ndim == 2],
            [name for name in parameter_names if weights[name].ndim != 2],
        ]
    else:
        names_by_optimizer = [parameter_names]

    migrated_state = {}
    for key, tensor in training_state.items():
        if key == "step":
            migrated_state[key] = tensor
            continue
        optimizer_index, parameter_index, state_name = key.split("/")
        parameter_name = names_by_optimizer[int(optimizer_index)][int(parameter_index)]
        migrated_state[f"optimizer/{parameter_name}/{state_name}"] = tensor
    return migrated_state
