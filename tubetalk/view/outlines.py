"""The layout of a pose vector, and Bézier curves that are linear functions of it.

Coordinates are in mm from the upper lip's mean position, with x backward and y upward, so that
the head faces left. Everything nonlinear is in `poses.compute_poses`. A renderer only multiplies
each curve by the pose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

TONGUE_POINT_COUNT = 14  # from the apex to the vallecula

# The number of values in each field of a pose, in order. All have magnitudes like those of
# coordinates in mm, so that one quantization step suits them.
POSE_FIELD_SIZES = {
    "constant": 1,  # always 1
    "voicing": 1,  # opacity
    "frication": 1,  # opacity
    "velum_drop": 1,  # mm
    "larynx_rise": 1,  # mm
    "jaw_rotation": 2,  # the cosine and sine, times JAW_ROTATION_SCALE_MM
    "jaw_shift": 1,  # mm backward
    "upper_lip": 2,  # the point at which the lip meets the other one
    "lower_lip": 2,
    "lip_protrusion": 1,  # mm forward
    "frication_source": 2,
    "frication_direction": 2,  # from the source to the end of the turbulence
    "tongue": 2 * TONGUE_POINT_COUNT,
}
POSE_SIZE = sum(POSE_FIELD_SIZES.values())
JAW_ROTATION_SCALE_MM = 100
JSON_DECIMALS = 5

# (size, POSE_SIZE) for each field: multiplying by a pose selects the field's values.
POSE_FIELDS = dict(
    zip(POSE_FIELD_SIZES, np.split(np.eye(POSE_SIZE), np.cumsum(list(POSE_FIELD_SIZES.values()))))
)

Point = tuple[float, float]


class Landmark(NamedTuple):
    """A point on a curve. `weights @ pose` is its position, which is near `rest_mm`."""

    rest_mm: np.ndarray  # (2,)
    weights: np.ndarray  # (2, POSE_SIZE)
    is_corner: bool = False


@dataclass(frozen=True)
class Layer:
    """Curves that share a style. Each is (1 + 3 * segments, 2, POSE_SIZE) cubic Bézier points."""

    name: str
    curves: Sequence[np.ndarray]
    fill_color: str | None
    line_color: str | None
    opacity_index: int | None = None  # into a pose

    def serialize(self) -> dict[str, Any]:
        """Return JSON values, with each coordinate as a list of [pose index, weight]."""
        curves = [
            [
                [[int(index), float(weights[index])] for index in np.flatnonzero(weights)]
                for weights in curve.reshape(-1, POSE_SIZE).round(JSON_DECIMALS)
            ]
            for curve in self.curves
        ]
        return vars(self) | {"curves": curves}


def get_field_index(name: str) -> int:
    return int(POSE_FIELDS[name][0].argmax())


def make_fixed_weights(point: Point | np.ndarray) -> np.ndarray:
    """Return the (2, POSE_SIZE) weights of a point that does not move."""
    return np.outer(point, POSE_FIELDS["constant"])


def interpolate_landmarks(landmarks: Sequence[Landmark]) -> np.ndarray:
    """Return the Bézier points of a smooth open curve through `landmarks`.

    Tangents are scaled by the spacing at rest, which keeps the curve linear in the pose.
    """
    points = np.array([landmark.weights for landmark in landmarks])
    rest_points = np.array([landmark.rest_mm for landmark in landmarks])
    lengths = np.linalg.norm(np.diff(rest_points, axis=0), axis=1)[:, None, None]
    slopes = np.diff(points, axis=0) / lengths
    start_tangents, end_tangents = slopes.copy(), slopes.copy()
    for index in range(1, len(slopes)):
        if not landmarks[index].is_corner:
            start_tangents[index] = end_tangents[index - 1] = slopes[index - 1 : index + 1].mean(0)
    segments = np.stack(
        [
            points[:-1] + start_tangents * lengths / 3,
            points[1:] - end_tangents * lengths / 3,
            points[1:],
        ],
        axis=1,
    )
    return np.concatenate([points[:1], segments.reshape(-1, 2, POSE_SIZE)])
