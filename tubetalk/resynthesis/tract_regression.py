"""One speaker's map from measured EMA to the tube's tract, which `calibrate` fits.

It is a ridge regression on the inputs and on a fixed random layer of them. The inputs are the
sensors and the source levels, each at three adjacent times. The model card stores it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from trm.parameters import ControlColumn

SENSOR_OFFSETS_FRAMES = (-4, 0, 4)
LEVEL_OFFSETS_FRAMES = (-2, 0, 2)
HIDDEN_UNIT_COUNT = 512
RIDGE_PENALTY = 0.01  # per frame
MAX_Z_SCORE = 4  # of an input; limits the effect of a faulty sensor
MAX_FRAME_COUNT = 40_000  # that are fitted; bounds the memory
STORED_DECIMALS = 5
# The frication's position, center and bandwidth, the radii and the velum.
TRACT_COLUMNS = slice(ControlColumn.FRICATION_POSITION, None)
LOG_COLUMNS = slice(1, 3)  # of those, the frequencies


class TractExample(NamedTuple):
    sensors: np.ndarray
    """(frames, channels) measured positions; NaN in a dropout."""
    controls: np.ndarray
    """(frames, 16) the model's inversion of the same frames."""


class TractRegression(NamedTuple):
    input_mean: np.ndarray
    input_std: np.ndarray
    weights: np.ndarray
    """(inputs + HIDDEN_UNIT_COUNT, 12)"""
    bias: np.ndarray

    @classmethod
    def from_card(cls, entry: Mapping[str, Any]) -> "TractRegression":
        return cls(*(np.array(entry[name], dtype=float) for name in cls._fields))

    def to_card(self) -> dict[str, Any]:
        return {name: each.round(STORED_DECIMALS).tolist() for name, each in self._asdict().items()}

    def predict_tract(self, sensors: np.ndarray, volumes_db: np.ndarray) -> np.ndarray:
        """Map (frames, channels) `sensors` and (frames, 3) volumes to the TRACT_COLUMNS."""
        inputs = (_stack_inputs(sensors, volumes_db) - self.input_mean) / self.input_std
        blocks = np.split(inputs, range(MAX_FRAME_COUNT, len(inputs), MAX_FRAME_COUNT))
        tract = np.concatenate([_expand_inputs(block) @ self.weights for block in blocks])
        tract += self.bias
        tract[:, LOG_COLUMNS] = np.exp(tract[:, LOG_COLUMNS])
        return tract


def fit_tract_regression(examples: Sequence[TractExample]) -> TractRegression:
    """Fit the frames of `examples` whose inputs are complete."""
    inputs = np.concatenate(
        [_stack_inputs(each.sensors, each.controls[:, ControlColumn.VOLUMES]) for each in examples]
    )
    targets = np.concatenate([each.controls[:, TRACT_COLUMNS] for each in examples], dtype=float)
    targets[:, LOG_COLUMNS] = np.log(targets[:, LOG_COLUMNS])
    rows = np.flatnonzero(np.isfinite(inputs).all(axis=1))
    rows = rows[:: len(rows) // MAX_FRAME_COUNT + 1]
    inputs, targets = inputs[rows], targets[rows]
    mean, std = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 10.0**-STORED_DECIMALS)
    features = _expand_inputs((inputs - mean) / std)
    feature_mean, target_mean = features.mean(axis=0), targets.mean(axis=0)
    features -= feature_mean
    gram = features.T @ features + RIDGE_PENALTY * len(rows) * np.eye(features.shape[1])
    weights = np.linalg.solve(gram, features.T @ (targets - target_mean))
    return TractRegression(mean, std, weights, target_mean - feature_mean @ weights)


def _stack_inputs(sensors: np.ndarray, volumes_db: np.ndarray) -> np.ndarray:
    indices = np.arange(len(sensors))
    groups = ((sensors, SENSOR_OFFSETS_FRAMES), (volumes_db.clip(min=0), LEVEL_OFFSETS_FRAMES))
    columns = [
        tracks.take(indices + offset, axis=0, mode="clip")
        for tracks, offsets in groups
        for offset in offsets
    ]
    return np.hstack(columns, dtype=float)


def _expand_inputs(z_scores: np.ndarray) -> np.ndarray:
    """Append the random layer. Stored maps depend on it, and NumPy never changes RandomState."""
    z_scores = z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    input_count = z_scores.shape[1]
    layer = np.random.RandomState(0).standard_normal((input_count + 1, HIDDEN_UNIT_COUNT))
    hidden = np.maximum(z_scores @ layer[1:] / np.sqrt(input_count) + layer[0], 0)
    return np.hstack([z_scores, hidden])
