"""The landmarks of one constriction gesture, by a threshold on the articulator's velocity."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from learner.audio.mel import FRAME_RATE

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

VELOCITY_THRESHOLD = 0.2  # of each movement's own peak velocity
MIN_DISPLACEMENT_MM = 0.5  # A smaller movement, or reversal of a movement, counts as noise.
BOUNDARY_TOLERANCE_SECONDS = 0.025  # how far outside its phone the maximum constriction may lie
SEARCH_MARGIN_SECONDS = 0.3  # how far outside its phone a movement may start or end
UPSAMPLING_FACTOR = 10
MIN_WINDOW_FRAMES = 4


class Movement(NamedTuple):
    """A closing or an opening movement. All fields are NaN if there is none.

    It starts and ends where the speed crosses VELOCITY_THRESHOLD of its peak.
    """

    start_seconds: float = np.nan
    end_seconds: float = np.nan
    displacement_mm: float = np.nan
    peak_velocity_mm_per_second: float = np.nan

    @property
    def duration_seconds(self) -> float:
        return self.end_seconds - self.start_seconds

    @property
    def stiffness_per_second(self) -> float:
        """The kinematic stiffness: peak velocity divided by displacement."""
        return self.peak_velocity_mm_per_second / self.displacement_mm


class Gesture(NamedTuple):
    """`closing` runs from the onset to the target, and `opening` from the release to the offset."""

    closing: Movement = Movement()
    opening: Movement = Movement()


class ConstrictionTrack:
    """A (frames,) track in mm that rises as an articulator closes, and its cubic spline."""

    def __init__(self, positions_mm: np.ndarray) -> None:
        self.is_valid = np.isfinite(positions_mm)
        self.positions_mm = positions_mm

    @functools.cached_property
    def _spline(self) -> "CubicSpline":
        from scipy.interpolate import CubicSpline  # deferred: most tables have no gestures

        times = np.flatnonzero(self.is_valid) / FRAME_RATE
        return CubicSpline(times, self.positions_mm[self.is_valid])

    def find_gesture(self, start_seconds: float, end_seconds: float) -> Gesture:
        """Return the gesture around the highest local maximum between the two times."""
        first_frame = max(int((start_seconds - SEARCH_MARGIN_SECONDS) * FRAME_RATE), 0)
        last_frame = max(int((end_seconds + SEARCH_MARGIN_SECONDS) * FRAME_RATE), 0)
        is_valid = self.is_valid[first_frame : last_frame + 1]
        if len(is_valid) < MIN_WINDOW_FRAMES or not is_valid.all():
            return Gesture()
        frame_offsets = np.arange((len(is_valid) - 1) * UPSAMPLING_FACTOR + 1) / UPSAMPLING_FACTOR
        times = (first_frame + frame_offsets) / FRAME_RATE
        positions, velocities = self._spline(times), self._spline(times, 1)

        is_candidate = np.zeros(len(times), bool)
        is_candidate[1:-1] = positions[1:-1] >= np.maximum(positions[:-2], positions[2:])
        is_candidate &= times >= start_seconds - BOUNDARY_TOLERANCE_SECONDS
        is_candidate &= times <= end_seconds + BOUNDARY_TOLERANCE_SECONDS
        if not is_candidate.any():
            return Gesture()
        peak_index = int(np.where(is_candidate, positions, -np.inf).argmax())
        before, after = slice(peak_index, None, -1), slice(peak_index, None)
        return Gesture(
            closing=_find_movement(times[before], positions[before], velocities[before]),
            opening=_find_movement(times[after], positions[after], -velocities[after]),
        )


def _find_movement(times: np.ndarray, positions: np.ndarray, speeds: np.ndarray) -> Movement:
    """Return the fastest descent of `positions` before they rise again.

    The arrays start at the maximum constriction and lead away from it, forward or backward in
    time. `speeds` is positive where `positions` descends along the array.
    """
    has_reversed = positions - np.minimum.accumulate(positions) > MIN_DISPLACEMENT_MM
    search_length = int(has_reversed.argmax()) if has_reversed.any() else len(positions)
    peak_index = int(speeds[:search_length].argmax())
    threshold = VELOCITY_THRESHOLD * speeds[peak_index]
    slow_indices = np.flatnonzero(speeds < threshold)
    inner_indices = slow_indices[slow_indices < peak_index]
    outer_indices = slow_indices[slow_indices > peak_index]
    if threshold <= 0 or not len(inner_indices) or not len(outer_indices):
        return Movement()

    def interpolate_crossing(slow_index: int, fast_index: int) -> tuple[float, float]:
        pair = [slow_index, fast_index]
        return (
            float(np.interp(threshold, speeds[pair], times[pair])),
            float(np.interp(threshold, speeds[pair], positions[pair])),
        )

    inner_time, inner_position = interpolate_crossing(inner_indices[-1], inner_indices[-1] + 1)
    outer_time, outer_position = interpolate_crossing(outer_indices[0], outer_indices[0] - 1)
    displacement_mm = inner_position - outer_position
    if displacement_mm < MIN_DISPLACEMENT_MM:
        return Movement()
    start_seconds, end_seconds = sorted((inner_time, outer_time))
    return Movement(start_seconds, end_seconds, displacement_mm, float(speeds[peak_index]))
