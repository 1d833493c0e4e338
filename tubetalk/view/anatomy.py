"""The layers of a midsagittal section, in the coordinates that `outlines` defines.

The palate follows the upper envelope of the tongue sensors of USC-TIMIT's average speaker.
The rest of the head, which sensors do not measure, is schematic.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tubetalk.view.outlines import (
    JAW_ROTATION_SCALE_MM,
    POSE_FIELDS,
    POSE_SIZE,
    Landmark,
    Layer,
    Point,
    get_field_index,
    interpolate_landmarks,
    make_fixed_weights,
)

CAPTION = "Estimated from the sound, on an average speaker's anatomy; not imaged"
MARK_LEGEND = "Wavy line at the glottis: voicing. Dots: frication noise."
BOUNDS_MM = (-18, 98, -86, 46)  # left, right, bottom, top
LINE_WIDTH_MM = 0.5
COMPARISON_LINE_WIDTH_MM = 0.75
SKIN_COLOR = "#f0dccd"
BONE_COLOR = "#dcc3af"
TONGUE_COLOR = "#e5a39f"
TEETH_COLOR = "#fffdf6"
LINE_COLOR = "#33282a"
COMPARISON_COLOR = "#1668b8"

JAW_HINGE_MM = (88, 16)
PHARYNX_WALL_X_MM = 86
UPPER_INCISOR_EDGE_MM = (10.2, -10.4)
UPPER_LIP_REST_MM = (3.5, -8.3)
LOWER_LIP_REST_MM = (4.1, -13.5)
MAX_VELUM_DROP_MM = 8
HARD_PALATE_MM = ((16.3, -4.2), (21, -2.6), (26.5, 0), (32, 3.8), (38, 7.2), (45, 8.8), (53, 8.8))
# The velum's oral surface, to the tip of the uvula, and then its nasal surface.
RAISED_VELUM_MM = (
    *((62, 7.3), (70, 4.6), (76, 0.2), (79, -5.4), (81.3, -7.8)),
    *((83, -4.4), (84.8, 1.5), (86.6, 8), (83, 13.8), (69, 15.2)),
)
LOWERED_VELUM_MM = (
    *((61.5, 6.4), (68, 2.6), (73, -3), (75.6, -9), (78, -12)),
    *((80, -8.6), (79.6, -2.6), (77.4, 3.4), (73, 9), (65, 13.2)),
)
ORAL_VELUM_POINT_COUNT = 4
TONGUE_REST_MM = (
    *((20.6, -12.3), (22, -9), (30, -5), (36, -2), (42, 0), (49, 1), (55, 1)),
    *((62, -0.5), (68, -4.5), (72.5, -11), (75, -19), (76, -28), (74, -38), (68, -46)),
)

GLOTTIS_MM = (73.5, -74)
VOICING_WAVE_COUNT = 4
VOICING_WAVE_SIZE_MM = (13, 1.5)  # width and amplitude
FRICATION_DOT_COUNT = 26
FRICATION_DOT_RADIUS_MM = 0.36
FRICATION_SPREAD = 0.24  # the half-width of the turbulence at its end, relative to its length

_TONGUE_WEIGHTS = POSE_FIELDS["tongue"].reshape(-1, 2, POSE_SIZE)
_QUARTER_TURN = np.array([[0, -1], [1, 0]])


def _make_fixed(*points: Point) -> list[Landmark]:
    return [Landmark(np.array(point), make_fixed_weights(point)) for point in points]


def _mark_corner(landmarks: Sequence[Landmark]) -> list[Landmark]:
    return [landmark._replace(is_corner=True) for landmark in landmarks]


def _displace(landmarks: Sequence[Landmark], displacement: np.ndarray) -> list[Landmark]:
    """Add the (2, POSE_SIZE) `displacement`, which is 0 at rest, to each landmark."""
    return [landmark._replace(weights=landmark.weights + displacement) for landmark in landmarks]


def _compute_jaw_displacement(point: Point) -> np.ndarray:
    """Return the weights of the movement of a point that is rigid with the mandible."""
    arm = np.subtract(point, JAW_HINGE_MM)
    cosine, sine = POSE_FIELDS["jaw_rotation"] / JAW_ROTATION_SCALE_MM
    rotated_arm = np.outer(arm, cosine) + np.outer(_QUARTER_TURN @ arm, sine)
    return rotated_arm - make_fixed_weights(arm) + np.outer((1, 0), POSE_FIELDS["jaw_shift"])


def _attach_to_jaw(*points: Point, coupling: float = 1) -> list[Landmark]:
    """Return landmarks that follow the fraction `coupling` of the mandible's movement."""
    return [
        Landmark(
            np.array(point), make_fixed_weights(point) + coupling * _compute_jaw_displacement(point)
        )
        for point in points
    ]


def _attach_to_lip(
    lip: str, point: Point, coupling: float = 1, protrusion: float = 0
) -> list[Landmark]:
    """Return a landmark that follows `lip` by `coupling`, and otherwise the bone behind it."""
    is_lower = lip == "lower_lip"
    rest = LOWER_LIP_REST_MM if is_lower else UPPER_LIP_REST_MM
    lip_displacement = POSE_FIELDS[lip] - make_fixed_weights(rest)
    return _displace(
        _attach_to_jaw(point, coupling=(1 - coupling) * is_lower),
        coupling * lip_displacement + np.outer((-protrusion, 0), POSE_FIELDS["lip_protrusion"]),
    )


def _attach_to_larynx(*points: Point, coupling: float = 1) -> list[Landmark]:
    return _displace(_make_fixed(*points), np.outer((0, coupling), POSE_FIELDS["larynx_rise"]))


def _attach_to_tongue(index: int, point: Point, coupling: float = 1) -> list[Landmark]:
    """Return a landmark that follows the tongue's point `index` by `coupling`."""
    displacement = _TONGUE_WEIGHTS[index] - make_fixed_weights(TONGUE_REST_MM[index])
    return _displace(_make_fixed(point), coupling * displacement)


def _build_velum() -> list[Landmark]:
    drop = POSE_FIELDS["velum_drop"] / MAX_VELUM_DROP_MM
    return [
        Landmark(np.array(raised), make_fixed_weights(raised) + np.outer(offset, drop))
        for raised, offset in zip(RAISED_VELUM_MM, np.subtract(LOWERED_VELUM_MM, RAISED_VELUM_MM))
    ]


def _build_voicing_wave() -> np.ndarray:
    """Return a wavy line across the glottis, the usual symbol for vibrating vocal folds."""
    width, amplitude = VOICING_WAVE_SIZE_MM
    x_offsets = np.linspace(-width / 2, width / 2, 2 * VOICING_WAVE_COUNT + 1)
    x, y = GLOTTIS_MM
    points = [(x + offset, y + amplitude * (-1) ** index) for index, offset in enumerate(x_offsets)]
    return interpolate_landmarks(_attach_to_larynx(*points))


def _build_frication_dots() -> list[np.ndarray]:
    """Return dots in a cone that opens downstream of the constriction."""
    direction = POSE_FIELDS["frication_direction"]
    golden_ratio = (1 + 5**0.5) / 2  # its multiples spread evenly modulo 1
    # One Bézier segment with equal ends is a teardrop, so each dot is two segments.
    circle = np.array([(3, 0), (3, 4), (-3, 4), (-3, 0), (-3, -4), (3, -4), (3, 0)]) / 3
    dots = []
    for index in range(FRICATION_DOT_COUNT):
        distance = ((index + 0.5) / FRICATION_DOT_COUNT) ** 0.7
        offset = FRICATION_SPREAD * distance * (2 * (index * golden_ratio % 1) - 1)
        center = POSE_FIELDS["frication_source"] + distance * direction
        center = center + offset * _QUARTER_TURN @ direction
        dots.append(center + [make_fixed_weights(FRICATION_DOT_RADIUS_MM * xy) for xy in circle])
    return dots


def _make_layer(
    name: str, landmarks: Sequence[Landmark], fill_color: str | None, line_color: str | None
) -> Layer:
    return Layer(name, [interpolate_landmarks(landmarks)], fill_color, line_color)


_UPPER_LIP = [
    *_make_fixed((3.6, 12.6)),
    *_attach_to_lip("upper_lip", (2.6, 6.5), 0.4, protrusion=0.2),
    *_attach_to_lip("upper_lip", (-0.3, 0), 0.8, protrusion=0.8),
    *_attach_to_lip("upper_lip", (-1.2, -4.4), protrusion=1.2),
    *_attach_to_lip("upper_lip", (1.4, -7.9), protrusion=1),
    *_attach_to_lip("upper_lip", (6, -8.3), protrusion=0.3),
    *_attach_to_lip("upper_lip", (9, -5.4), 0.5),
    *_mark_corner(_make_fixed((10.6, -0.8))),
]
# (2, POSE_SIZE): the point midway between the velum's oral and nasal surfaces, near the uvula.
VELUM_CENTER_WEIGHTS = np.mean([_build_velum()[index].weights for index in (2, 6)], axis=0)
_VELUM = [*_make_fixed(HARD_PALATE_MM[-1]), *_build_velum(), *_make_fixed((53, 15.6))]
_PALATE = [
    *_UPPER_LIP,
    *_mark_corner(_make_fixed(HARD_PALATE_MM[0])),
    *_make_fixed(*HARD_PALATE_MM[1:-1]),
    *_VELUM,
    *_make_fixed((36, 16), (20, 16.6), (10, 16.8), (5, 15.4), (3.6, 12.6)),
]
_MAXILLA = _make_fixed(
    *((12.6, 1), (16.5, -1.8), (24, 1.2), (31, 6), (38, 9.4), (46, 10.8), (53, 11.4)),
    *((53, 13.2), (36, 14), (20, 14.4), (12, 14.2), (13, 8), (12.6, 1)),
)
_UPPER_INCISOR = [
    *_mark_corner(_make_fixed((18.2, 9.5))),
    *_make_fixed((13.6, 4.6), (10.6, -1.5), (9.5, -6.5), UPPER_INCISOR_EDGE_MM),
    *_make_fixed((12.2, -8.4), (14.6, -5.6), (16.4, -3.4), (17.6, 3), (18.2, 9.5)),
]

_LOWER_LIP = [
    *_mark_corner(_attach_to_jaw((13.2, -22.5))),
    *_attach_to_lip("lower_lip", (10.6, -17.4), 0.55),
    *_attach_to_lip("lower_lip", (7, -13.7), protrusion=0.3),
    *_attach_to_lip("lower_lip", (2.2, -13.9), protrusion=1),
    *_attach_to_lip("lower_lip", (-0.3, -17.6), protrusion=1.2),
    *_attach_to_lip("lower_lip", (1.4, -22.6), 0.85, protrusion=0.8),
    *_attach_to_lip("lower_lip", (6.4, -29), 0.3, protrusion=0.2),
]
_CHIN = _attach_to_jaw((5.6, -37), (5.4, -45), (11, -53), (22, -55.5))
_MOUTH_FLOOR = _attach_to_jaw((25.5, -25), (21.6, -24.2), (18.6, -21))
_TONGUE_SURFACE = [
    *_MOUTH_FLOOR[1::-1],
    *_displace(_attach_to_tongue(0, (26.4, -21), 0.35), 0.6 * _compute_jaw_displacement((27, -21))),
    *_attach_to_tongue(0, (23.2, -16.4), 0.85),
    *(Landmark(np.array(rest), weights) for rest, weights in zip(TONGUE_REST_MM, _TONGUE_WEIGHTS)),
]
_VALLECULA = _mark_corner(_TONGUE_SURFACE[-1:])
_TONGUE = [
    *_TONGUE_SURFACE[:-1],
    *_VALLECULA,
    *_attach_to_larynx((56, -48.5), coupling=0.5),
    *_attach_to_jaw((41, -45), coupling=0.6),
    *_attach_to_jaw((28.5, -37), (24.4, -29)),
    *_MOUTH_FLOOR[1:2],
]
_JAW = [
    *_LOWER_LIP,
    *_CHIN,
    *_attach_to_jaw((38, -57), coupling=0.6),
    *_attach_to_jaw((49, -61), coupling=0.4),
    *_make_fixed((55, -71)),
    *_mark_corner(_make_fixed((58, -110), (68, -110))),
    *_attach_to_larynx((66.5, -83), (65.5, -75), (66.5, -67)),
    *_displace(_attach_to_tongue(-1, (70.5, -55), 0.5), _attach_to_larynx((0, 0))[0].weights / 2),
    *_attach_to_tongue(-2, (76.6, -44.5), 0.9),
    *_attach_to_tongue(-2, (77.8, -37.5)),  # the tip of the epiglottis
    *_attach_to_tongue(-2, (74.8, -42)),
    *_VALLECULA,
    *_mark_corner(_attach_to_jaw((45, -35))),  # under the tongue
    *_mark_corner(_attach_to_jaw((27, -27))),
    *_mark_corner(_MOUTH_FLOOR[1:2]),
    *_mark_corner(_MOUTH_FLOOR[-1:]),
    *_LOWER_LIP[:1],
]
_MANDIBLE = _attach_to_jaw(
    *((15.4, -25), (19.4, -25.4), (22.2, -30.5), (25.4, -38), (25, -46), (19, -50.4)),
    *((13.2, -47), (13.4, -39), (15.4, -31), (15.4, -25)),
)
_LOWER_INCISOR = [
    *_attach_to_jaw((19.8, -33), (15.6, -27), (13.2, -21), (12.7, -16), (13.4, -12.8)),
    *_attach_to_jaw((15, -14.6), (16.8, -18), (18.6, -21), (19.6, -27), (19.8, -33)),
]
_HEAD = [
    *_make_fixed((4, 56), (-0.5, 43), (-7, 32), (-12, 24), (-11.6, 18.6), (-6, 15.2)),
    *_make_fixed((-1.6, 16.4), (0, 20.5), (6, 27), (17, 33), (34, 35.5), (52, 33), (68, 28)),
    *_make_fixed((80, 22.5), (85.2, 13), (PHARYNX_WALL_X_MM, 0), (PHARYNX_WALL_X_MM, -25)),
    *_attach_to_larynx((PHARYNX_WALL_X_MM, -50), (85.4, -61), (81.4, -65.5), (81, -75), (83, -85)),
    *_mark_corner(_make_fixed((85, -110), (120, -110), (120, 56))),
]

# In drawing order: a later layer hides tissue that is pressed into it.
LAYERS = (
    _make_layer("jaw", _JAW, SKIN_COLOR, LINE_COLOR),
    _make_layer("tongue", _TONGUE, TONGUE_COLOR, None),
    _make_layer("tongue surface", _TONGUE_SURFACE, None, LINE_COLOR),
    _make_layer("mandible", _MANDIBLE, BONE_COLOR, None),
    _make_layer("lower incisor", _LOWER_INCISOR, TEETH_COLOR, LINE_COLOR),
    _make_layer("palate", _PALATE, SKIN_COLOR, LINE_COLOR),
    _make_layer("maxilla", _MAXILLA, BONE_COLOR, None),
    _make_layer("upper incisor", _UPPER_INCISOR, TEETH_COLOR, LINE_COLOR),
    _make_layer("head", _HEAD, SKIN_COLOR, LINE_COLOR),
    Layer("voicing", [_build_voicing_wave()], None, LINE_COLOR, get_field_index("voicing")),
    Layer("frication", _build_frication_dots(), LINE_COLOR, None, get_field_index("frication")),
)
# The articulators of a second speaker.
COMPARISON_LAYERS = tuple(
    _make_layer(name, landmarks, None, COMPARISON_COLOR)
    for name, landmarks in {
        "upper lip": _UPPER_LIP,
        "lower lip and chin": _LOWER_LIP + _CHIN,
        "tongue surface": _TONGUE_SURFACE,
        "velum": _VELUM,
    }.items()
)


def serialize_anatomy() -> dict[str, Any]:
    """Return the JSON values from which assets/mouth.js draws any pose."""
    return {
        "caption": CAPTION,
        "mark_legend": MARK_LEGEND,
        "bounds_mm": BOUNDS_MM,
        "line_width_mm": LINE_WIDTH_MM,
        "comparison_color": COMPARISON_COLOR,
        "comparison_line_width_mm": COMPARISON_LINE_WIDTH_MM,
        "layers": [layer.serialize() for layer in LAYERS],
        "comparison_layers": [layer.serialize() for layer in COMPARISON_LAYERS],
    }
