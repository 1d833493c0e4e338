"""The pose of the articulators in each frame, from the virtual sensors and the tube's controls.

The sensors place the jaw, the lips and the front of the tongue. The tube places what sensors do
not reach, which is the pharynx and the velum, and it bounds each gap, so that a closure in the
tube is drawn as contact. Frames are independent. Coordinates are those of `outlines`.
"""

from collections.abc import Mapping

import numpy as np

from learner.model_config import SENSOR_NAMES
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, estimate_sensors, stack_radii
from tubetalk.view import anatomy
from tubetalk.view.constrictions import (
    FRICATIVE_GAP_MM,
    Constriction,
    Tracks,
    compute_constrictions,
    compute_ramp,
    interpolate_linearly,
)
from tubetalk.view.outlines import JAW_ROTATION_SCALE_MM, POSE_FIELD_SIZES
from tubetalk.view.tongue import (
    clear_uvula,
    compute_roof_height,
    compute_tongue_surface,
    constrict_tongue,
    locate_places,
)

POSE_TRACK_NAMES = (
    *(f"r{region}" for region in range(1, 9)),
    *("velum", "length", "frication_volume", "voiced"),
)

# A regression shrinks its predictions toward the mean. This restores their range.
EXCURSION_GAIN = 1.25

VELUM_OPENING_RADII_CM = (0.22, 0.5)
LABIODENTAL_UPPER_LIP_HEIGHTS_MM = (-1.4, -0.4)

JAW_ANGLE_RANGE = (-0.05, 0.2)  # radians; the teeth meet at the lower limit
REFERENCE_LENGTH_CM = 17
LARYNX_RISE_MM_PER_CM = 3
LARYNX_RISE_RANGE_MM = (-4, 10)
PROTRUSION_GAIN = 1.2  # a lip's edge moves this much more, on top of its sensor's movement
PROTRUSION_RANGE_MM = (-0.5, 2.6)
LABIODENTAL_UPPER_LIP_RISE_MM = 1.5
LABIODENTAL_OFFSET_MM = (-3, -0.9)  # of the lower lip from the upper incisor's edge
FRICATION_LENGTH_MM = 17
INCISOR_GAP_MM = (10, -11.5)  # toward which a lingual fricative's jet is directed


def compute_poses(tracks: Tracks, sensors: np.ndarray | None = None) -> np.ndarray:
    """Return (frames, POSE_SIZE) poses.

    Args:
        tracks: a (frames,) array for each of POSE_TRACK_NAMES.
        sensors: (frames, SENSOR_CHANNELS) in mm in the average speaker's frame. By default they
            are estimated from the radii.
    """
    if sensors is None:
        sensors = estimate_sensors(stack_radii(tracks))
    mean_mm = AVERAGE_SPEAKER.mean_mm
    rest_positions = _split_sensors(mean_mm)
    positions = _split_sensors(mean_mm + EXCURSION_GAIN * (sensors - mean_mm))
    offsets = {name: positions[name] - rest_positions[name] for name in positions}

    velum_opening = compute_ramp(tracks["velum"], VELUM_OPENING_RADII_CM)
    larynx_rise = np.clip(
        LARYNX_RISE_MM_PER_CM * (REFERENCE_LENGTH_CM - tracks["length"]), *LARYNX_RISE_RANGE_MM
    )
    constrictions = compute_constrictions(tracks, velum_opening, positions)
    fields = _compute_jaw(positions["li"], rest_positions["li"])
    fields |= _compute_lips(offsets, constrictions["lips"])

    surface = compute_tongue_surface(positions, tracks, larynx_rise)
    places = locate_places(surface)
    surface = constrict_tongue(surface, places, constrictions, velum_opening)
    surface = clear_uvula(surface, velum_opening)
    fields |= _locate_frication(places, constrictions, fields["lower_lip"])
    fields |= {
        "constant": np.ones(len(surface)),
        "voicing": tracks["voiced"],
        "velum_drop": anatomy.MAX_VELUM_DROP_MM * velum_opening,
        "larynx_rise": larynx_rise,
        "tongue": surface,
    }
    return np.hstack(
        [np.reshape(fields[name], (-1, size)) for name, size in POSE_FIELD_SIZES.items()]
    )


def _split_sensors(sensors: np.ndarray) -> dict[str, np.ndarray]:
    """Convert (..., SENSOR_CHANNELS) to each sensor's (..., 2) position, with x backward."""
    return {
        name: sensors[..., 2 * index : 2 * index + 2] * (-1, 1)
        for index, name in enumerate(SENSOR_NAMES)
    }


def _compute_jaw(incisor: np.ndarray, rest_incisor: np.ndarray) -> dict[str, np.ndarray]:
    """Rotate the mandible to the incisor sensor's height, and slide it to the sensor's x."""
    rest_x, rest_y = rest_incisor - anatomy.JAW_HINGE_MM
    x, y = (incisor - anatomy.JAW_HINGE_MM).T
    radius = np.hypot(rest_x, rest_y)
    angle = np.arcsin(rest_y / radius) - np.arcsin(np.clip(y / radius, -1, 1))
    angle = np.clip(angle, *JAW_ANGLE_RANGE)
    cosine, sine = np.cos(angle), np.sin(angle)
    return {
        "jaw_rotation": JAW_ROTATION_SCALE_MM * np.column_stack([cosine, sine]),
        "jaw_shift": x - (rest_x * cosine - rest_y * sine),
    }


def _compute_lips(offsets: Tracks, constriction: Constriction) -> dict[str, np.ndarray]:
    """`offsets` are the sensors' (frames, 2) displacements from rest."""
    upper = anatomy.UPPER_LIP_REST_MM + offsets["ul"]
    lower = anatomy.LOWER_LIP_REST_MM + offsets["ll"]
    gap = upper[:, 1] - lower[:, 1]
    correction = np.clip(gap, constriction.min_gap, constriction.max_gap) - gap
    upper[:, 1] += correction / 4
    lower[:, 1] -= correction * 3 / 4

    # The upper lip comes down for a bilabial, but not for a labiodental.
    labiodental_weight = constriction.frication * compute_ramp(
        offsets["ul"][:, 1], LABIODENTAL_UPPER_LIP_HEIGHTS_MM
    )
    labiodental_target = np.add(anatomy.UPPER_INCISOR_EDGE_MM, LABIODENTAL_OFFSET_MM)
    raised_height = anatomy.UPPER_LIP_REST_MM[1] + LABIODENTAL_UPPER_LIP_RISE_MM
    upper[:, 1] = interpolate_linearly(upper[:, 1], raised_height, labiodental_weight)
    protrusion = -PROTRUSION_GAIN * (offsets["ul"][:, 0] + offsets["ll"][:, 0]) / 2
    return {
        "upper_lip": upper,
        "lower_lip": interpolate_linearly(lower, labiodental_target, labiodental_weight[:, None]),
        "lip_protrusion": np.clip(protrusion, *PROTRUSION_RANGE_MM) * (1 - labiodental_weight),
    }


def _locate_frication(
    places: Tracks, constrictions: Mapping[str, Constriction], lower_lip: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the turbulence that leaves the constriction with the most frication."""
    sources = [
        np.column_stack([x, compute_roof_height(x, 0) - FRICATIVE_GAP_MM / 2])
        for x in places.values()
    ]
    targets = [np.broadcast_to(INCISOR_GAP_MM, lower_lip.shape)] * len(sources)
    sources.append(lower_lip + (0, FRICATIVE_GAP_MM))
    targets.append(sources[-1] - (1, 0))
    strengths = np.array([constrictions[place].frication for place in (*places, "lips")])
    selection = strengths.argmax(axis=0), np.arange(len(lower_lip))
    source = np.array(sources)[selection]
    direction = np.array(targets)[selection] - source
    direction *= FRICATION_LENGTH_MM / np.linalg.norm(direction, axis=1, keepdims=True)
    # Zero without frication, so that a page compresses these columns well.
    is_active = strengths.max(axis=0)[:, None] > 0
    return {
        "frication": strengths.max(axis=0),
        "frication_source": source * is_active,
        "frication_direction": direction * is_active,
    }
