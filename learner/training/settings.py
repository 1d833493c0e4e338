"""Resolving a config's automatic sizes, and checking it against a stored model or run."""

import dataclasses
from pathlib import Path

from learner.config import (
    HardwareResources,
    LossWeights,
    Settings,
    TrainingConfig,
    config_from_settings,
    config_to_settings,
    get_resumable_keys,
)
from learner.corpus.observations import AnyDataset
from learner.methods.registry import METHODS
from learner.model_config import ModelConfig
from learner.storage.model_file import read_model_file
from trm.errors import InputError

# Adaptation has few clips, so `imitate` takes fewer, smaller steps than it does in training.
# At a higher learning rate it forgets how other voices move.
ADAPTATION_SETTINGS: dict[str, Settings] = {
    "imitate": {"learning_rate": 5e-4, "batch": 8, "steps": 16},
    "emjem": {},
}


def build_adaptation_config(model_path: Path, **settings: object) -> TrainingConfig:
    """Return the config that adapts the model at `model_path`, with `settings` by their keys."""
    method = read_model_file(model_path).method
    defaults = ADAPTATION_SETTINGS[method] | {"method": method, "start_from": model_path}
    return config_from_settings(defaults | settings)


def resolve_default_sizes(
    config: TrainingConfig, hardware: HardwareResources, dataset: AnyDataset
) -> TrainingConfig:
    """Return `config` with every automatic size chosen from the hardware and the corpus."""
    clip_frame_counts = [clip.frame_count for clip in dataset.training_clips]
    return METHODS[config.method.name].resolve_default_sizes(config, hardware, clip_frame_counts)


def inherit_stored_sizes(config: TrainingConfig, stored_settings: Settings) -> TrainingConfig:
    """Take automatic sizes and loss weights from a resumed run, whatever today's defaults are.

    `start_from` is always the stored one: a resume does not read it, but it selects the losses.
    """
    settings = config_to_settings(config)
    settings["start_from"] = stored_settings.get("start_from")
    size_keys = set(METHODS[config.method.name].size_setting_names) - get_resumable_keys(config)
    for key in size_keys:
        if settings[key] is None:
            settings[key] = stored_settings.get(key)
    weights, stored_weights = settings["loss_weights"], stored_settings["loss_weights"]
    for name, default in dataclasses.asdict(LossWeights()).items():
        if weights[name] == default:
            weights[name] = stored_weights.get(name, default)
    return config_from_settings(settings)


def inherit_architecture(
    config: TrainingConfig, model_config: ModelConfig, model_path: Path
) -> TrainingConfig:
    """Fill in the sizes of the model that training starts from. Explicit sizes must match them."""
    if model_config.method != config.method.name:
        raise InputError(
            f"{model_path}: needs `method` {model_config.method}, not {config.method.name}"
        )
    inherited = METHODS[config.method.name].adopt_architecture(config, model_config)
    requested_settings = config_to_settings(config)
    for key, value in config_to_settings(inherited).items():
        if requested_settings[key] not in (None, value):
            raise InputError(f"{model_path}: has `{key}` {value}, not {requested_settings[key]}")
    return inherited


def describe_setting_changes(stored_settings: Settings, config: TrainingConfig) -> list[str]:
    """Return a message for each difference that prevents a resume.

    A key that only one side has is a difference, so a renamed setting cannot escape the check.
    The exception is the weight of a loss that has been added or removed since the run began.
    """
    resumable_keys = get_resumable_keys(config)
    stored = _flatten_settings(stored_settings, resumable_keys)
    current = _flatten_settings(config_to_settings(config), resumable_keys)
    changes = []
    for key in stored | current:
        if key.startswith("loss_weights.") and (key not in stored or key not in current):
            continue
        if key not in stored:
            changes.append(f"`{key}` was not recorded, and is now {current[key]}")
        elif key not in current:
            changes.append(f"`{key}` was {stored[key]}, and is not a setting of this version")
        elif stored[key] != current[key]:
            changes.append(f"`{key}` was {stored[key]}, and is now {current[key]}")
    return changes


def _flatten_settings(settings: Settings, excluded_keys: set[str]) -> Settings:
    """Return `settings` without `excluded_keys`, and with nested values as `outer.inner`."""
    flattened: Settings = {}
    for key, value in settings.items():
        if key in excluded_keys:
            continue
        if isinstance(value, dict):
            flattened |= {f"{key}.{inner_key}": item for inner_key, item in value.items()}
        else:
            flattened[key] = value
    return flattened
