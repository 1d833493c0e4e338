"""Guided PCA: a linear model between EMA sensor positions and articulatory parameters."""

from dataclasses import dataclass

import numpy as np

from learner.ema.readers import SENSORS

FORWARD_AXIS, UP_AXIS = 0, 1
AXIS_COUNT = 2
# A component with less than this fraction of the total variance gives a parameter of zero.
MIN_VARIANCE_FRACTION = 1e-12


def _get_columns(*sensors: str, axes: tuple[int, ...] = (FORWARD_AXIS, UP_AXIS)) -> list[int]:
    """Return the indices of `axes` of `sensors` in a flattened (sensors, 2) frame."""
    return [AXIS_COUNT * SENSORS.index(sensor) + axis for sensor in sensors for axis in axes]


@dataclass(frozen=True)
class Stage:
    """One parameter: the first principal component of the residual in `source_columns`.

    The parameter is then regressed out of `regressed_columns`. Its sign is chosen so that a
    positive value moves `reference_sensor` in `positive_direction`, as (forward, up).
    """

    name: str
    source_columns: list[int]
    regressed_columns: list[int]
    reference_sensor: str
    positive_direction: tuple[int, int]


_JAW = _get_columns("jaw")
_TONGUE_BODY = _get_columns("tongue_middle", "tongue_back")
_TONGUE = _get_columns("tongue_tip") + _TONGUE_BODY
_LIPS_FORWARD = _get_columns("upper_lip", "lower_lip", axes=(FORWARD_AXIS,))
_LIPS_UP = _get_columns("upper_lip", "lower_lip", axes=(UP_AXIS,))
_VELUM = _get_columns("velum")
STAGES = (
    Stage("jaw_height", _JAW, _JAW + _LIPS_FORWARD + _LIPS_UP + _TONGUE, "jaw", (0, 1)),
    Stage("tongue_body", _TONGUE_BODY, _TONGUE, "tongue_middle", (1, 1)),
    Stage("tongue_dorsum", _TONGUE_BODY, _TONGUE, "tongue_back", (-1, 1)),
    Stage("tongue_tip", _TONGUE, _TONGUE, "tongue_tip", (1, 1)),
    Stage("lip_protrusion", _LIPS_FORWARD, _LIPS_FORWARD, "lower_lip", (1, 0)),
    Stage("lip_height", _LIPS_UP, _LIPS_UP, "lower_lip", (0, -1)),
    Stage("velum", _VELUM, _VELUM, "velum", (0, -1)),
)


@dataclass(frozen=True)
class GuidedPca:
    """A fitted model. Parameters have zero mean and unit variance on the fitted frames."""

    names: list[str]
    mean: np.ndarray  # (2 × sensors,)
    encoder_matrix: np.ndarray  # (parameters, 2 × sensors): centered positions to parameters
    loadings: np.ndarray  # (parameters, 2 × sensors): parameters to centered positions

    @classmethod
    def fit(cls, positions: np.ndarray) -> "GuidedPca":
        """Fit (frames, sensors, 2) `positions`, ignoring frames in which a sensor is missing."""
        frames = _flatten_frames(select_complete_frames(positions))
        column_count = frames.shape[1]
        covariance = np.cov(frames, rowvar=False, bias=True)
        # Maps a centered frame to its residual after the stages so far.
        residual_map = np.eye(column_count)
        names, encoder_rows, loading_rows = [], [], []
        for stage in STAGES:
            source_columns = stage.source_columns
            if max(source_columns) >= column_count:  # there is no velum sensor
                continue
            residual_covariance = residual_map.T @ covariance @ residual_map
            source_covariance = residual_covariance[np.ix_(source_columns, source_columns)]
            variances, components = np.linalg.eigh(source_covariance)
            weights = np.zeros(column_count)
            if variances[-1] > MIN_VARIANCE_FRACTION * np.trace(covariance):
                weights[source_columns] = components[:, -1] / np.sqrt(variances[-1])
            slopes = residual_covariance @ weights
            loading = np.zeros(column_count)
            loading[stage.regressed_columns] = slopes[stage.regressed_columns]
            reference_loading = loading[_get_columns(stage.reference_sensor)]
            sign = np.copysign(1, reference_loading @ np.array(stage.positive_direction))

            names.append(stage.name)
            encoder_rows.append(sign * residual_map @ weights)
            loading_rows.append(sign * loading)
            residual_map = residual_map - np.outer(encoder_rows[-1], loading_rows[-1])
        return cls(names, frames.mean(axis=0), np.array(encoder_rows), np.array(loading_rows))

    def encode(self, positions: np.ndarray) -> np.ndarray:
        """Convert (frames, sensors, 2) `positions` to (frames, parameters)."""
        return (_flatten_frames(positions) - self.mean) @ self.encoder_matrix.T

    def decode(self, parameters: np.ndarray) -> np.ndarray:
        """Convert (frames, parameters) `parameters` to (frames, sensors, 2)."""
        return (self.mean + parameters @ self.loadings).reshape(len(parameters), -1, AXIS_COUNT)

    def compute_explained_variance(self, positions: np.ndarray) -> np.ndarray:
        """Return the fraction of the variance of `positions` that each parameter adds in turn."""
        complete_positions = select_complete_frames(positions)
        residual = _flatten_frames(complete_positions) - self.mean
        squared_errors = [np.square(residual).sum()]
        for parameter, loading in zip(self.encode(complete_positions).T, self.loadings):
            residual = residual - np.outer(parameter, loading)
            squared_errors.append(np.square(residual).sum())
        return -np.diff(squared_errors) / squared_errors[0]


def select_complete_frames(positions: np.ndarray) -> np.ndarray:
    """Return the frames of (frames, sensors, 2) `positions` in which every value is finite."""
    return positions[np.isfinite(positions).all(axis=(1, 2))]


def _flatten_frames(positions: np.ndarray) -> np.ndarray:
    frame_count, sensor_count, _ = positions.shape
    return positions.reshape(frame_count, sensor_count * AXIS_COUNT)
