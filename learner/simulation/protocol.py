"""The `ForwardProcess` protocol, and loading an implementation by name."""

import functools
import math
import os
import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import numpy as np

from learner.model_config import Range
from trm.errors import InputError


@dataclass(frozen=True)
class ParameterSpec:
    """The (low, high) range of each parameter by name, in the order of the arrays' columns."""

    controls: Mapping[str, Range]
    """Parameters with a value for each frame."""
    constants: Mapping[str, Range] = field(default_factory=dict)
    """Parameters with one value for a whole observation."""

    def __post_init__(self) -> None:
        if not self.controls:
            raise InputError("ParameterSpec.controls must have at least one parameter")
        for name, (low, high) in (*self.controls.items(), *self.constants.items()):
            if not -math.inf < low <= high < math.inf:
                raise InputError(f"the range of {name} must be finite and ordered: {low}, {high}")


@runtime_checkable
class ForwardProcess(Protocol):
    """A simulator, which need not be differentiable. Workers construct it without arguments."""

    parameter_spec: ParameterSpec

    def simulate(self, controls: np.ndarray, constants: np.ndarray) -> np.ndarray:
        """Map (frames, controls) and (constants,) values to a (frames, columns) observation."""

    def score(self, observation: np.ndarray, simulation: np.ndarray) -> float:
        """Return how well `simulation` matches `observation`. Higher is better."""


@functools.cache
def load_process(name: str) -> ForwardProcess:
    """Import and construct `module:Class`, from an installed package or the working directory.

    This runs the module's code, so `name` must come from the user and never from a model file.
    """
    is_imported = name.partition(".")[0] in sys.modules
    if not is_imported and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        process = pkgutil.resolve_name(name)()
    except Exception as error:
        raise InputError(
            f"`process` {name} cannot be constructed ({type(error).__name__}: {error}). "
            "Expected module:Class, such as examples.arm:Arm"
        ) from None
    if not isinstance(process, ForwardProcess):
        raise InputError(f"`process` {name} must have parameter_spec, simulate and score")
    if not isinstance(process.parameter_spec, ParameterSpec):
        raise InputError(f"`process` {name}: parameter_spec must be a tubetalk.ParameterSpec")
    return process
