"""Virtual EMA sensors: their coordinates, and a fixed linear map from the tube's radii to them."""

import functools
import json
from typing import NamedTuple, Protocol

import numpy as np

from learner.model_config import SENSOR_CHANNELS, SensorConfig
from trm.postures import ARTICULATORS, REST_RADII_CM
from tubetalk.shipped import SENSOR_MAP_PATH

RADIUS_NAMES = ("r2", "r3", "r4", "r5", "r6", "r7", "r8")
CHANNEL_INDEX = {name: index for index, name in enumerate(SENSOR_CHANNELS)}
# The radii on which each sensor depends, so that an edit of the lips leaves the tongue in place.
SENSOR_RADIUS_NAMES = {
    "ul": ("r8",),
    "ll": ("r8",),
    "li": RADIUS_NAMES,
    "tt": RADIUS_NAMES[:-1],
    "tb": RADIUS_NAMES[:-1],
    "td": RADIUS_NAMES[:-1],
}
# The ridge penalty equals this much noise on each radius. It keeps the weights of correlated
# radii from canceling each other, which matters when only one of them is edited.
RADIUS_NOISE_CM = 0.1
SENSOR_MAP_DECIMALS = 3
# The ridge penalty of the inverse map, for tongue modes whose activations have unit variance.
SENSOR_NOISE_MM = 0.7
LIP_RADIUS_CM_PER_PROTRUSION_MM = -0.07  # for each lip; both by 5 mm round /i/ to /u/
# The lower incisor's rise per unit of `jaw`, which increases as the mouth opens.
INCISOR_RISE_MM_PER_JAW_UNIT = -5


class Tracks(Protocol):
    """A result, an utterance or a mapping of (frames,) tracks."""

    def __getitem__(self, name: str, /) -> np.ndarray: ...


class SensorStatistics(NamedTuple):
    """One speaker's (12,) mean and standard deviation, in the order of SENSOR_CHANNELS."""

    mean_mm: np.ndarray
    std_mm: np.ndarray

    @classmethod
    def from_config(cls, config: SensorConfig) -> "SensorStatistics":
        return cls(np.array(config.mean_mm, dtype=float), np.array(config.std_mm, dtype=float))

    @property
    def is_average(self) -> bool:
        return np.array_equal(self, AVERAGE_SPEAKER)

    def convert_positions(self, positions: np.ndarray, target: "SensorStatistics") -> np.ndarray:
        """Map this speaker's (frames, 12) `positions` to those with equal z-scores in `target`."""
        return target.mean_mm + (positions - self.mean_mm) * (target.std_mm / self.std_mm)


AVERAGE_SPEAKER = SensorStatistics.from_config(SensorConfig())


class SensorMap(NamedTuple):
    """positions = rest_mm + (radii - REST_RADII_CM) @ weights, for the average speaker."""

    rest_mm: np.ndarray  # (12,)
    weights: np.ndarray  # (7, 12) in mm per cm

    def apply(self, radii: np.ndarray) -> np.ndarray:
        return self.rest_mm + (radii - REST_RADII_CM) @ self.weights


def stack_radii(tracks: Tracks) -> np.ndarray:
    """Return the (frames, 7) radii in cm, in the order of RADIUS_NAMES."""
    return np.column_stack([tracks[name] for name in RADIUS_NAMES])


def estimate_sensors(radii: np.ndarray) -> np.ndarray:
    """Return the average speaker's (frames, 12) positions that are typical of (frames, 7) `radii`.

    The estimate serves drawings and edits. It is not a model's prediction.
    """
    return read_sensor_map().apply(radii)


def move_sensors(
    positions: np.ndarray, statistics: SensorStatistics, radius_changes: np.ndarray
) -> np.ndarray:
    """Return a speaker's (frames, 12) `positions` after (frames, 7) `radius_changes` in cm."""
    scale = statistics.std_mm / AVERAGE_SPEAKER.std_mm
    return positions + radius_changes @ read_sensor_map().weights * scale


def compute_radius_changes(displacements_mm: np.ndarray) -> np.ndarray:
    """Return the (frames, 7) changes in cm that follow the average speaker's sensors.

    `displacements_mm` is (frames, 12), with NaN in the columns that are free to follow. The jaw
    follows `li_y`, and then the tongue's modes move as little as they can. The lips follow the
    change of their distance, and narrow as they protrude. The tube has no counterpart of `li_x`.
    """
    weights = read_sensor_map().weights
    is_given = np.isfinite(displacements_mm).all(axis=0)
    jaw_mode = np.array(ARTICULATORS["jaw"].displacements_cm)
    incisor = CHANNEL_INDEX["li_y"]
    jaw_changes = np.nan_to_num(displacements_mm[:, incisor]) / INCISOR_RISE_MM_PER_JAW_UNIT
    changes = np.outer(jaw_changes, jaw_mode)
    remaining_mm = np.where(is_given, displacements_mm - changes @ weights, 0)

    is_tongue = is_given & [name.startswith("t") for name in SENSOR_CHANNELS]
    modes = np.array(
        [mode.displacements_cm for name, mode in ARTICULATORS.items() if name.startswith("tongue")]
    )
    responses_mm = modes @ weights[:, is_tongue]
    gram = responses_mm.T @ responses_mm + SENSOR_NOISE_MM**2 * np.eye(is_tongue.sum())
    changes += remaining_mm[:, is_tongue] @ np.linalg.solve(gram, responses_mm.T) @ modes

    upper_x, upper_y, lower_x, lower_y = (
        CHANNEL_INDEX[name] for name in ("ul_x", "ul_y", "ll_x", "ll_y")
    )
    lip_weights = weights[RADIUS_NAMES.index("r8")]
    opening_mm = remaining_mm[:, upper_y] - remaining_mm[:, lower_y]
    protrusion_mm = remaining_mm[:, upper_x] + remaining_mm[:, lower_x]
    changes[:, -1] += opening_mm / (lip_weights[upper_y] - lip_weights[lower_y])
    changes[:, -1] += protrusion_mm * LIP_RADIUS_CM_PER_PROTRUSION_MM
    return changes


def fit_sensor_map(radii: np.ndarray, positions: np.ndarray) -> SensorMap:
    """Regress the average speaker's (frames, 12) `positions` on (frames, 7) `radii`."""
    radius_offsets = radii.mean(axis=0) - REST_RADII_CM
    covariance = np.cov(radii, positions, rowvar=False)
    radius_count = len(RADIUS_NAMES)
    weights = np.zeros((radius_count, len(SENSOR_CHANNELS)))
    for channel, name in enumerate(SENSOR_CHANNELS):
        rows = [RADIUS_NAMES.index(radius) for radius in SENSOR_RADIUS_NAMES[name.split("_")[0]]]
        gram = covariance[np.ix_(rows, rows)] + RADIUS_NOISE_CM**2 * np.eye(len(rows))
        weights[rows, channel] = np.linalg.solve(gram, covariance[rows, radius_count + channel])
    return SensorMap(positions.mean(axis=0) - radius_offsets @ weights, weights)


@functools.cache
def read_sensor_map() -> SensorMap:
    """Read the shipped map, which `tubetalk.assets` builds."""
    rows = json.loads(SENSOR_MAP_PATH.read_text(encoding="utf-8"))
    return SensorMap(np.array(rows["rest_mm"]), np.array([rows[name] for name in RADIUS_NAMES]))


def encode_sensor_map(sensor_map: SensorMap) -> bytes:
    """Return the content of SENSOR_MAP_PATH: a JSON object with one row of 12 values per line."""
    rows = {"rest_mm": sensor_map.rest_mm} | dict(zip(RADIUS_NAMES, sensor_map.weights))
    lines = [f'  "{name}": {row.round(SENSOR_MAP_DECIMALS).tolist()}' for name, row in rows.items()]
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()
