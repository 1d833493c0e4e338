"""The handles on the drawn mouth, and the edit of a result that dragging each one stands for.

Displacements are in the drawing's coordinates: mm, with x backward and y upward.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trm.errors import InputError
from tubetalk.phonetic_edits import NASAL_VOWEL_AREA_CM2
from tubetalk.result import Result
from tubetalk.view import anatomy
from tubetalk.view.outlines import POSE_FIELDS, TONGUE_POINT_COUNT
from tubetalk.view.poses import EXCURSION_GAIN, VELUM_OPENING_RADII_CM

MAX_TONGUE_DRAG_MM = 16
MAX_LIP_DRAG_MM = 12
FULL_ROUNDING_DRAG_MM = 6  # forward
VELUM_ONSET_DRAG_MM = 1  # downward, at which the drawn velum starts to open

TONGUE_WEIGHTS = POSE_FIELDS["tongue"].reshape(TONGUE_POINT_COUNT, 2, -1)


class Handle(NamedTuple):
    """`weights @ pose` is its position. A limit of 0 fixes that coordinate."""

    title: str
    weights: np.ndarray  # (2, POSE_SIZE)
    max_x_mm: float
    max_y_mm: float


# The tongue's handles are named after the sensors at which they lie.
HANDLES = {
    "lips": Handle("Lips", POSE_FIELDS["lower_lip"], FULL_ROUNDING_DRAG_MM, MAX_LIP_DRAG_MM),
    "tt": Handle("Tongue tip", TONGUE_WEIGHTS[2], MAX_TONGUE_DRAG_MM, MAX_TONGUE_DRAG_MM),
    "tb": Handle("Tongue body", TONGUE_WEIGHTS[4], MAX_TONGUE_DRAG_MM, MAX_TONGUE_DRAG_MM),
    "td": Handle("Tongue back", TONGUE_WEIGHTS[6], MAX_TONGUE_DRAG_MM, MAX_TONGUE_DRAG_MM),
    "velum": Handle("Velum", anatomy.VELUM_CENTER_WEIGHTS, 0, anatomy.MAX_VELUM_DROP_MM),
}


@dataclass(frozen=True)
class Drag:
    """The displacement of one of HANDLES, from `start` to `end` in seconds."""

    handle: str
    start: float
    end: float
    x_mm: float
    y_mm: float

    def __post_init__(self) -> None:
        if self.handle not in HANDLES:
            raise InputError(f"handle must be one of {', '.join(HANDLES)}, not {self.handle!r}")
        if not 0 <= self.start <= self.end < math.inf:
            raise InputError(f"start {self.start} and end {self.end} are not a span of seconds")
        title, _, max_x_mm, max_y_mm = HANDLES[self.handle]
        if not (abs(self.x_mm) <= max_x_mm and abs(self.y_mm) <= max_y_mm):
            raise InputError(
                f"{title}: x_mm and y_mm are limited to ±{max_x_mm} and ±{max_y_mm}, "
                f"but are {self.x_mm} and {self.y_mm}"
            )


def serialize_handles() -> list[dict[str, Any]]:
    return [
        handle._asdict() | {"name": name, "weights": handle.weights.tolist()}
        for name, handle in HANDLES.items()
    ]


def apply_drags(result: Result, drags: Iterable[Drag]) -> Result:
    for drag in drags:
        if drag.x_mm or drag.y_mm:
            result = _apply_drag(result, drag)
    return result


def _apply_drag(result: Result, drag: Drag) -> Result:
    span = (drag.start, drag.end)
    if drag.handle == "velum":
        return result.open_velum(_compute_velum_opening(result, drag), span=span)
    forward_mm, upward_mm = -drag.x_mm / EXCURSION_GAIN, drag.y_mm / EXCURSION_GAIN
    if drag.handle != "lips":
        return result.move_sensor(drag.handle, x_mm=forward_mm, y_mm=upward_mm, span=span)
    rounded = result.round_lips(-drag.x_mm / FULL_ROUNDING_DRAG_MM, span=span)
    return rounded.move_sensor("ll", y_mm=upward_mm, span=span)


def _compute_velum_opening(result: Result, drag: Drag) -> float:
    """Return the area in cm²: a nasal vowel's at the handle's lowest, and 0 at its highest."""
    current_cm2 = np.interp((drag.start + drag.end) / 2, result.times, result["velum_opening"])
    # The drawn velum follows the port's radius, from the first of VELUM_OPENING_RADII_CM upward.
    least_drawn_cm2 = np.pi * VELUM_OPENING_RADII_CM[0] ** 2
    opened_cm2 = np.maximum((NASAL_VOWEL_AREA_CM2, least_drawn_cm2), current_cm2)
    limit_mm = HANDLES["velum"].max_y_mm
    heights_mm = (-limit_mm, -VELUM_ONSET_DRAG_MM, 0, limit_mm)
    return float(np.interp(drag.y_mm, heights_mm, np.sqrt([*opened_cm2, current_cm2, 0])) ** 2)
