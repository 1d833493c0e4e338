"""Guided PCA: a linear model between EMA sensors and articulatory parameters."""

from typing import NamedTuple

import numpy as np

from tubetalk.studies.ema import SENSORS

FORWARD, UP = 0, 1


def _columns(*sensors: str, axes: tuple[int, ...] = (FORWARD, UP)) -> list[int]:
    return [2 * list(SENSORS).index(sensor) + axis for sensor in sensors for axis in axes]


_BODY, _LIPS = ("tongue_middle", "tongue_back"), ("upper_lip", "lower_lip")
_TONGUE = _columns("tongue_tip", *_BODY)
# Each parameter is the first component of some columns, and is then regressed out of others.
# The last entry is a sensor and the direction in which a positive value moves it.
STAGES = {
    "jaw_height": (_columns("jaw"), _columns("jaw", *_LIPS) + _TONGUE, ("jaw", (0, 1))),
    "tongue_body": (_columns(*_BODY), _TONGUE, ("tongue_middle", (1, 1))),
    "tongue_dorsum": (_columns(*_BODY), _TONGUE, ("tongue_back", (-1, 1))),
    "tongue_tip": (_TONGUE, _TONGUE, ("tongue_tip", (1, 1))),
    "lip_protrusion": (_columns(*_LIPS, axes=(FORWARD,)),) * 2 + (("lower_lip", (1, 0)),),
    "lip_height": (_columns(*_LIPS, axes=(UP,)),) * 2 + (("lower_lip", (0, -1)),),
    "velum": (_columns("velum"), _columns("velum"), ("velum", (0, -1))),
}


class GuidedPca(NamedTuple):
    """Parameters have unit variance. `reading` and `loadings` are (parameters, 2 × sensors)."""

    names: list[str]
    mean: np.ndarray
    reading: np.ndarray
    loadings: np.ndarray

    @classmethod
    def fit(cls, positions: np.ndarray) -> "GuidedPca":
        """From (frames, sensors, 2). Frames with a lost sensor are left out."""
        rows = complete_rows(positions)
        mean, size = rows.mean(axis=0), rows.shape[1]
        covariance = np.cov(rows, rowvar=False, bias=True)
        remainder = np.eye(size)  # maps a frame to what the parameters so far leave of it
        names, reading, loadings = [], [], []
        for name, (source, explained, (sensor, direction)) in STAGES.items():
            if max(source) >= size:  # type: ignore[arg-type]
                continue
            left = remainder.T @ covariance @ remainder
            variances, components = np.linalg.eigh(left[np.ix_(source, source)])  # type: ignore[arg-type]
            weights, loading = np.zeros(size), np.zeros(size)
            if variances[-1] > 1e-12 * np.trace(covariance):
                weights[source] = components[:, -1] / np.sqrt(variances[-1])
            loading[explained] = (left @ weights)[explained]
            sign = np.copysign(1, loading[_columns(sensor)] @ direction)  # type: ignore[arg-type]
            names.append(name)
            reading.append(sign * remainder @ weights)
            loadings.append(sign * loading)
            remainder = remainder - np.outer(reading[-1], loadings[-1])
        return cls(names, mean, np.array(reading), np.array(loadings))

    def encode(self, positions: np.ndarray) -> np.ndarray:
        """(frames, sensors, 2) to (frames, parameters)."""
        return (positions.reshape(len(positions), -1) - self.mean) @ self.reading.T

    def decode(self, parameters: np.ndarray) -> np.ndarray:
        """(frames, parameters) to (frames, sensors, 2)."""
        return (self.mean + parameters @ self.loadings).reshape(len(parameters), -1, 2)

    def explained(self, positions: np.ndarray) -> np.ndarray:
        """The share of these frames' variance that each parameter adds, in turn."""
        centred = complete_rows(positions) - self.mean
        parts = (centred @ self.reading.T).T[:, :, None] * self.loadings[:, None]
        errors = [np.square(centred - summed).sum() for summed in (0, *parts.cumsum(axis=0))]
        return -np.diff(errors) / errors[0]


def complete_rows(positions: np.ndarray) -> np.ndarray:
    rows = positions.reshape(len(positions), -1)
    return rows[np.isfinite(rows).all(axis=1)]
