"""The tongue's surface as (frames, TONGUE_POINT_COUNT, 2) points, from apex to vallecula."""

from collections.abc import Mapping

import numpy as np

from tubetalk.view import anatomy
from tubetalk.view.constrictions import Constriction, Tracks, compute_ramp, interpolate_linearly

# The tip sensor lies behind the apex, which continues the blade's slope and curves down.
APEX_DISTANCE_MM = 9
APEX_DROOP_RADIANS = 0.12
APEX_FRONT_OFFSET_MM = (-1.5, -3.2)
MIN_APEX_X_MM = 18
MIN_SENSOR_SPACING_MM = 7
PHARYNX_MM_PER_RADIUS_CM = 9.5
PHARYNX_WIDTH_RANGE_MM = (4, 18)
PHARYNX_HEIGHTS_MM = (-28, -38, -46)  # of the tongue at r3, at r2 and at the vallecula
MIN_ROOT_WIDTH_MM = 8  # the clearance for the epiglottis
MIN_DORSUM_DEPTH_MM = 17  # from the back sensor to the tongue's rearmost point
DORSUM_ARC_FRACTIONS = np.array([0.2, 0.4, 0.6, 0.8])
# The length of the arc's Bézier handles, relative to its size, by the radius r4.
DORSUM_FULLNESS = ((0.3, 1.5), (0.74, 0.52))
DORSUM_START_SLOPE = -0.08  # added to the slope between the last two sensors
MIN_VELAR_X_MM = 60
VELAR_OFFSET_MM = 6  # behind the back sensor
# How far along the tongue a constriction's lift and its clearance spread, as standard deviations.
CONSTRICTION_WIDTHS_MM = {"body": 11, "blade": 11, "tip": 9}
CLEARANCE_WIDTH_MM = 5
DEFAULT_CLEARANCE_MM = 2
UVULA_CLEARANCE_MM = 3.5
UVULAR_REGION_X_MM = (64, 71)
EPSILON = 1e-9
RAISED_ROOF_MM, LOWERED_ROOF_MM = (
    np.array([*anatomy.HARD_PALATE_MM, *velum[: anatomy.ORAL_VELUM_POINT_COUNT]])
    for velum in (anatomy.RAISED_VELUM_MM, anatomy.LOWERED_VELUM_MM)
)


def compute_tongue_surface(
    positions: Tracks, tracks: Tracks, larynx_rise: np.ndarray
) -> np.ndarray:
    """Return (frames, TONGUE_POINT_COUNT, 2) points through the three tongue sensors."""
    tip, middle, back = (positions[name].copy() for name in ("tt", "tb", "td"))
    tip[:, 0] = np.maximum(tip[:, 0], MIN_APEX_X_MM + APEX_DISTANCE_MM / 2)
    middle[:, 0] = np.maximum(middle[:, 0], tip[:, 0] + MIN_SENSOR_SPACING_MM)
    back[:, 0] = np.maximum(back[:, 0], middle[:, 0] + MIN_SENSOR_SPACING_MM)

    blade_angle = np.arctan2(*(middle - tip).T[::-1]) + APEX_DROOP_RADIANS
    apex = tip - APEX_DISTANCE_MM * np.column_stack([np.cos(blade_angle), np.sin(blade_angle)])
    apex[:, 0] = np.maximum(apex[:, 0], MIN_APEX_X_MM)
    # The midpoints of the parabola through the sensors.
    blade = (3 * tip + 6 * middle - back) / 8
    front = (3 * back + 6 * middle - tip) / 8

    pharynx = _compute_pharynx(tracks, back[:, 0], larynx_rise)
    dorsum = _compute_dorsum(back, back - middle, pharynx[:, 0], tracks["r4"])
    oral_points = [apex + APEX_FRONT_OFFSET_MM, apex, tip, blade, middle, front, back]
    return np.concatenate([np.stack(oral_points, axis=1), dorsum, pharynx], axis=1)


def _compute_pharynx(tracks: Tracks, back_x: np.ndarray, larynx_rise: np.ndarray) -> np.ndarray:
    """Return the tongue's (frames, 3, 2) points at PHARYNX_HEIGHTS_MM."""
    upper_width, lower_width = (
        np.clip(PHARYNX_MM_PER_RADIUS_CM * tracks[name], *PHARYNX_WIDTH_RANGE_MM)
        for name in ("r3", "r2")
    )
    wall_x = anatomy.PHARYNX_WALL_X_MM
    upper_x = np.clip(
        back_x + MIN_DORSUM_DEPTH_MM, wall_x - upper_width, wall_x - PHARYNX_WIDTH_RANGE_MM[0]
    )
    # The root is convex: it never lies behind the point above it.
    root_x = np.minimum((upper_x + wall_x - lower_width) / 2, upper_x) - 1.5
    root_x = np.minimum(root_x, wall_x - MIN_ROOT_WIDTH_MM)
    rest_x = np.array(anatomy.TONGUE_REST_MM)[-2:, 0]
    vallecula_x = rest_x[1] + 0.7 * (root_x - rest_x[0])
    heights = PHARYNX_HEIGHTS_MM + np.outer(larynx_rise, (0.4, 0.5, 0.6))
    return np.stack([np.column_stack([upper_x, root_x, vallecula_x]), heights], axis=2)


def _compute_dorsum(
    start: np.ndarray, start_direction: np.ndarray, end: np.ndarray, radius_cm: np.ndarray
) -> np.ndarray:
    """Return (frames, DORSUM_ARC_FRACTIONS, 2) points of an arc that ends vertically at `end`."""
    handles = (end - start) * np.interp(radius_cm, *DORSUM_FULLNESS)[:, None]
    start_slope = start_direction[:, 1] / start_direction[:, 0] + DORSUM_START_SLOPE
    start_handle = handles[:, :1] * np.column_stack([np.ones(len(start)), start_slope])
    control_points = np.stack([start, start + start_handle, end - handles * (0, 1), end], axis=1)
    fractions = DORSUM_ARC_FRACTIONS[:, None]
    bernstein_basis = (
        (1, 3, 3, 1) * fractions ** np.arange(4) * (1 - fractions) ** np.arange(4)[::-1]
    )
    return bernstein_basis @ control_points


def compute_roof_height(x: np.ndarray, velum_opening: np.ndarray | float) -> np.ndarray:
    """Return the height of the palate or the velum above each `x`."""
    raised, lowered = (
        np.interp(x, roof[:, 0], roof[:, 1]) for roof in (RAISED_ROOF_MM, LOWERED_ROOF_MM)
    )
    return raised + velum_opening * (lowered - raised)


def locate_places(surface: np.ndarray) -> dict[str, np.ndarray]:
    """Return the (frames,) x of each lingual place of articulation."""
    _, apex_x, tip_x, blade_x, _, _, back_x, *_ = surface[..., 0].T
    return {
        "body": np.maximum(back_x + VELAR_OFFSET_MM, MIN_VELAR_X_MM),
        "blade": (tip_x + blade_x) / 2,
        "tip": apex_x,
    }


def constrict_tongue(
    surface: np.ndarray,
    places: Tracks,
    constrictions: Mapping[str, Constriction],
    velum_opening: np.ndarray,
) -> np.ndarray:
    """Move `surface` vertically until the gap at each x in `places` is within its bounds."""
    # The front of the apex, point 0, keeps its offset from point 1.
    x, y = surface[:, 1:, 0], surface[:, 1:, 1].copy()
    roof = compute_roof_height(x, velum_opening[:, None])
    is_oral = np.arange(x.shape[1]) < x.shape[1] - len(PHARYNX_HEIGHTS_MM)
    clearance = np.full(x.shape, float(DEFAULT_CLEARANCE_MM))
    for place, place_x in places.items():
        constriction = constrictions[place]
        distances = x - place_x[:, None]
        nearness = is_oral * np.exp(-0.5 * (distances / CLEARANCE_WIDTH_MM) ** 2)
        clearance = np.minimum(
            clearance,
            interpolate_linearly(DEFAULT_CLEARANCE_MM, constriction.min_gap[:, None], nearness),
        )
        weights = is_oral * np.exp(-0.5 * (distances / CONSTRICTION_WIDTHS_MM[place]) ** 2)
        local_gap = np.average(roof - y, axis=1, weights=nearness**2 + EPSILON)
        local_weight = np.average(weights, axis=1, weights=nearness**2 + EPSILON)
        lift = np.maximum(local_gap - constriction.max_gap, 0) / local_weight
        y += lift[:, None] * weights
    y = np.minimum(y, roof - clearance)
    apex_front = np.column_stack([surface[:, 0, 0], y[:, 0] + APEX_FRONT_OFFSET_MM[1]])
    return np.concatenate([apex_front[:, None], np.stack([x, y], axis=2)], axis=1)


def clear_uvula(surface: np.ndarray, velum_opening: np.ndarray) -> np.ndarray:
    """Move the back of the tongue down and forward, so that it forms no false uvular closure."""
    normal = np.full(2, 0.5**0.5)
    raised, lowered = RAISED_ROOF_MM[-1] @ normal, LOWERED_ROOF_MM[-1] @ normal
    limit = interpolate_linearly(raised, lowered, velum_opening) - UVULA_CLEARANCE_MM
    excess = np.maximum(surface @ normal - limit[:, None], 0)
    excess *= compute_ramp(surface[..., 0], UVULAR_REGION_X_MM)
    return surface - excess[..., None] * normal
