"""The variables that phoneticians use, from the controls and the virtual sensors."""

from collections.abc import Mapping

import numpy as np

from trm.formants import compute_formants
from trm.postures import TRACT_RADIUS_NAMES, compute_jaw_activation
from trm.utterance import Utterance
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX, INCISOR_RISE_MM_PER_JAW_UNIT

# The distance from the lips to the center of each region, in tenths of the tract's length.
TONGUE_BODY_REGIONS = {"r2": 8.5, "r3": 7.5, "r4": 6.0, "r5": 4.0}
TONGUE_TIP_REGIONS = {"r6": 2.5, "r7": 1.5}
JAW_REGIONS = tuple(name for name in TRACT_RADIUS_NAMES if name != "velum")
# A constriction's location is the mean of the regions' locations, weighted by
# (radius + offset) ** exponent, so that it moves continuously between regions.
CONSTRICTION_RADIUS_OFFSET_CM = 0.05
CONSTRICTION_WEIGHT_EXPONENT = -6
MM_PER_CM = 10

UNITS = {
    "lip_opening": "cm",
    "tongue_tip_degree": "cm",
    "tongue_tip_place": "cm",
    "tongue_body_degree": "cm",
    "tongue_body_place": "cm",
    "velum_opening": "cm2",
    "jaw": "",
    "tube_F1": "Hz",
    "tube_F2": "Hz",
    "tube_F3": "Hz",
}


def compute_tract_variables(utterance: Utterance) -> dict[str, np.ndarray]:
    """Return a (frames,) track for each name in UNITS."""
    tip_degree, tip_place = _compute_constriction(utterance, TONGUE_TIP_REGIONS)
    body_degree, body_place = _compute_constriction(utterance, TONGUE_BODY_REGIONS)
    f1, f2, f3 = compute_formants(utterance).T
    return {
        "lip_opening": 2 * utterance["r8"],
        "tongue_tip_degree": tip_degree,
        "tongue_tip_place": tip_place,
        "tongue_body_degree": body_degree,
        "tongue_body_place": body_place,
        "velum_opening": np.pi * utterance["velum"] ** 2,
        "jaw": compute_jaw_activation(np.column_stack([utterance[name] for name in JAW_REGIONS])),
        "tube_F1": f1,
        "tube_F2": f2,
        "tube_F3": f3,
    }


def compute_sensor_variables(
    sensors: np.ndarray, tube_variables: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the variables that the average speaker's (frames, 12) `sensors` add or improve.

    `tube_variables` is the output of `compute_tract_variables` for the same frames.
    """
    displacements_mm = sensors - AVERAGE_SPEAKER.mean_mm

    def average_channels(*names: str) -> np.ndarray:
        return displacements_mm[:, [CHANNEL_INDEX[name] for name in names]].mean(axis=1)

    # One region of the tube makes every velar closure. The sensors give the position within it.
    advancement_cm = average_channels("tb_x", "td_x") / MM_PER_CM
    return {
        "jaw": average_channels("li_y") / INCISOR_RISE_MM_PER_JAW_UNIT,
        "lip_protrusion": average_channels("ul_x", "ll_x") / MM_PER_CM,
        "tongue_body_place": tube_variables["tongue_body_place"] - advancement_cm,
    }


def compute_incisor_height(jaw: float) -> float:
    """Return the average speaker's `li_y` in mm at which the `jaw` variable has this value."""
    return AVERAGE_SPEAKER.mean_mm[CHANNEL_INDEX["li_y"]] + jaw * INCISOR_RISE_MM_PER_JAW_UNIT


def locate_constriction(radii: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the (frames,) place of (frames, regions) `radii`, in the unit of their `distances`."""
    weights = (radii + CONSTRICTION_RADIUS_OFFSET_CM) ** CONSTRICTION_WEIGHT_EXPONENT
    return weights @ distances / weights.sum(axis=1)


def _compute_constriction(
    utterance: Utterance, regions: dict[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the narrowest diameter among `regions` and its distance from the lips, in cm."""
    radii = np.stack([utterance[name] for name in regions], axis=1)
    distance_tenths = locate_constriction(radii, np.array(list(regions.values())))
    return 2 * radii.min(axis=1), distance_tenths * utterance["length"] / 10
