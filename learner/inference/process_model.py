"""Inverting the observations of a forward process other than the tube."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learner.inference.networks import load_weights
from learner.nn.emjem import EmJEmNetwork
from learner.storage.model_file import read_model_file
from trm.errors import InputError


class ProcessParameters(NamedTuple):
    """The arguments of `ForwardProcess.simulate`."""

    controls: np.ndarray
    """(frames, controls)"""
    constants: np.ndarray
    """(constants,)"""


class ProcessModel:
    """A model from `train --process`. Loading it never imports the process.

    Attributes:
        process_name: the `module:Class` that it was trained on, as information only.
        control_names, constant_names: the names of the columns of `ProcessParameters`.
        card: its settings, data and validation metrics.
    """

    def __init__(self, path: Path) -> None:
        model_file = read_model_file(path)
        config = model_file.model_config
        if config.process is None:
            raise InputError(f"{path}: this is a model of the tube: open it with tubetalk.load")
        self.process_name = config.process.name
        self.control_names = tuple(config.control_ranges)
        self.constant_names = tuple(config.voice_ranges)
        self.card = model_file.card
        self._observation_size = config.process.observation_size
        self._network = load_weights(EmJEmNetwork(config), model_file, "inverse.", path)

    def invert(self, observation: ArrayLike) -> ProcessParameters:
        """Return the parameters that should reproduce a (frames, columns) `observation`."""
        return self.invert_batch([observation])[0]

    def invert_batch(self, observations: Sequence[ArrayLike]) -> list[ProcessParameters]:
        """Return what `invert` does for each observation. Their lengths may differ."""
        arrays = [np.asarray(observation, np.float32) for observation in observations]
        for array in arrays:
            if array.shape[1:] != (self._observation_size,) or len(array) == 0:
                raise InputError(
                    f"expected an observation of shape (frames, {self._observation_size}), "
                    f"but got {array.shape}"
                )
            if not np.isfinite(array).all():
                raise InputError(f"{(~np.isfinite(array)).sum()} observation values are not finite")
        outputs = self._network.predict_outputs(arrays)
        parameters = [self._network.decode_parameters(*output) for output in outputs]
        return [ProcessParameters(controls, constants) for constants, controls in parameters]
