"""How narrow each place of articulation is drawn, and its frication, from the tube's controls."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Tracks = Mapping[str, np.ndarray]

# Each pair is the range over which a weight rises from 0 to 1.
FRICATION_VOLUMES_DB = (7, 13)
VOICELESS_FRICATION_RADII_CM = (0.8, 0.65)
VOICED_FRICATION_RADII_CM = (0.36, 0.28)
STOP_RADII_CM = (0.3, 0.22)
NASAL_STOP_RADII_CM = (0.45, 0.3)
PRIMARY_EXCESS_RADII_CM = (0.08, 0.02)  # over the narrowest radius
AIRFLOW_RADII_CM = (0.07, 0.13)
LATERAL_TIP_RADII_CM = (0.9, 0.7)
LATERAL_LIP_RADII_CM = (0.4, 0.6)
LATERAL_TIP_HEIGHTS_MM = (-10.5, -8.5)  # of the tip sensor
LATERAL_TIP_ELEVATIONS_MM = (-3, -1.5)  # of the tip sensor above the middle one
LATERAL_BLADE_RADII_CM = (0.8, 1.05)
APICAL_RADII_CM = (0.65, 0.5)

# The bounds on a drawn gap, as piecewise-linear functions of the tube's radius there.
# A negative gap presses soft tissue flat, so that contact has some length.
GAP_RADII_CM = (0.14, 0.22, 0.3, 0.5, 0.8, 1.5)
MIN_GAPS_MM = (-1, 0, 1.2, 2, 2.6, 4)
MAX_GAPS_MM = (-1.5, 0, 2.4, 6, 16, 40)
FRICATIVE_GAP_MM = 1.4


class Constriction(NamedTuple):
    """The (frames,) bounds in mm on the gap at one place of articulation, and its frication."""

    min_gap: np.ndarray
    max_gap: np.ndarray
    frication: np.ndarray  # from 0 to 1


def compute_ramp(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Return 0 at `limits[0]` and 1 at `limits[1]`, clipped to that range."""
    return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def interpolate_linearly(
    start: np.ndarray | float, end: np.ndarray | float, weight: np.ndarray
) -> np.ndarray:
    return start + weight * (end - start)


def compute_constrictions(
    tracks: Tracks, velum_opening: np.ndarray, positions: Tracks
) -> dict[str, Constriction]:
    """Return the constrictions "lips", "tip", "blade" and "body".

    `positions` has each sensor's (frames, 2) position in mm.
    """
    radii = {
        "lips": tracks["r8"],
        "tip": tracks["r7"],
        "blade": tracks["r6"],
        "body": np.minimum(tracks["r4"], tracks["r5"]),
    }
    # The tube's noise source also runs in sonorants, so frication needs a narrow oral channel too.
    narrowest = np.min(list(radii.values()), axis=0)
    frication = (
        compute_ramp(tracks["frication_volume"], FRICATION_VOLUMES_DB)
        * compute_ramp(narrowest, AIRFLOW_RADII_CM)
        * (1 - velum_opening)
        * np.where(
            tracks["voiced"],
            compute_ramp(narrowest, VOICED_FRICATION_RADII_CM),
            compute_ramp(narrowest, VOICELESS_FRICATION_RADII_CM),
        )
    )
    # A lateral is open in the tube but closed on the midline: a narrow tip before a low blade.
    # Either the radii or the sensors can show that shape.
    tube_shape = compute_ramp(tracks["r7"], APICAL_RADII_CM) * compute_ramp(
        np.minimum(tracks["r5"], tracks["r6"]), LATERAL_BLADE_RADII_CM
    )
    tip_height, middle_height = positions["tt"][:, 1], positions["tb"][:, 1]
    sensor_shape = compute_ramp(tip_height, LATERAL_TIP_HEIGHTS_MM) * compute_ramp(
        tip_height - middle_height, LATERAL_TIP_ELEVATIONS_MM
    )
    laterality = (
        np.maximum(tube_shape, sensor_shape)
        * compute_ramp(tracks["r7"], LATERAL_TIP_RADII_CM)
        * compute_ramp(tracks["r8"], LATERAL_LIP_RADII_CM)
        * (1 - frication)
        * tracks["voiced"]
    )
    # The tube's closures leak, so a very narrow channel without frication is a stop or a nasal.
    occlusion = (1 - frication) * np.maximum(
        compute_ramp(narrowest, STOP_RADII_CM),
        compute_ramp(narrowest, NASAL_STOP_RADII_CM) * velum_opening,
    )

    constrictions = {}
    for place, radius in radii.items():
        primacy = compute_ramp(radius - narrowest, PRIMARY_EXCESS_RADII_CM)
        local_frication = primacy * frication
        contact = np.maximum(primacy * occlusion, laterality if place == "tip" else 0)
        midline_radius = radius * (1 - contact)
        min_gap, max_gap = (
            interpolate_linearly(
                np.interp(midline_radius, GAP_RADII_CM, gaps), FRICATIVE_GAP_MM, local_frication
            )
            for gaps in (MIN_GAPS_MM, MAX_GAPS_MM)
        )
        constrictions[place] = Constriction(min_gap, max_gap, local_frication)
    return constrictions
