"""The training methods by name."""

from collections.abc import Mapping

import numpy as np
import torch

from learner.config import EmJEmConfig, ImitateConfig, TrainingConfig
from learner.methods.base import Objective, TrainingMethod
from learner.methods.emjem.method import EmJEmMethod
from learner.methods.imitate.method import ImitateMethod
from learner.model_config import ModelConfig

METHODS: dict[str, type[TrainingMethod]] = {
    ImitateConfig.name: ImitateMethod,
    EmJEmConfig.name: EmJEmMethod,
}


def build_objective(
    config: TrainingConfig,
    model_config: ModelConfig | None = None,
    weights: Mapping[str, np.ndarray] | None = None,
) -> Objective:
    """Build a new model from `config.seed`, or a stored one from `model_config` and `weights`."""
    method = METHODS[config.method.name]
    torch.manual_seed(config.seed)
    objective = method.build_objective(model_config or method.build_model_config(config), config)
    if weights is not None:
        objective.load_weights(weights)
    return objective.eval()
