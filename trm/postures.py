"""The phone inventory, each phone's target posture, and the articulator basis.

The radii follow the textbook description of X-ray and MRI area functions: a front vowel has a wide
pharynx and a narrow palatal channel, a low back vowel the reverse, and rounding narrows the lips.
A consonant constrains only its critical regions; the others follow the neighboring vowels.
"""

from typing import NamedTuple

import numpy as np

from trm.phone_features import MANNER, PAUSE, VOICING

TRACT_RADIUS_NAMES = ("r2", "r3", "r4", "r5", "r6", "r7", "r8", "velum")
ARTICULATED_REGIONS = (2, 3, 4, 5, 6, 7, 8)
# A closure's target lies beyond contact, as in real speech, so that contact is made at speed.
CLOSURE_RADIUS_CM = -0.15
RELEASED_RADIUS_CM = 0.35
STOP_RELEASE_FRACTION = 0.6  # of a stop's duration, before the closure opens
VELUM_CLOSED_CM = 0.02
VELUM_OPEN_CM = 0.75
REST_RADII_CM = (1.05, 1.05, 1.1, 1.1, 1.15, 1.15, 1.0)


class Articulator(NamedTuple):
    """One mode of movement.

    `displacements_cm` is the change of r2-r8 at an activation of 1. `smoothing_passes` of a
    binomial filter bound the activation's velocity and jerk.
    """

    displacements_cm: tuple[float, ...]
    smoothing_passes: int


# The tongue's modes move tissue from one region into another.
ARTICULATORS = {
    "jaw": Articulator((-0.15, -0.15, -0.05, 0.15, 0.25, 0.35, 0.4), 3),
    "tongue_front": Articulator((0.7, 0.85, 0.7, -0.6, -0.9, -0.5, 0), 1),
    "tongue_arch": Articulator((0.35, 0.2, -0.55, -0.95, 0.45, 0.35, 0), 1),
    "tongue_root": Articulator((0.55, -0.35, -0.15, 0, 0, 0, 0), 1),
    "tongue_bunch": Articulator((-0.1, -0.4, 0.6, -0.55, 0.25, 0.1, 0), 1),
    "tongue_blade": Articulator((0, 0, 0.05, 0.1, -0.9, -0.15, 0), 1),
    "tongue_tip": Articulator((0, 0, 0, 0.05, -0.15, -1.35, 0), 1),
    "lips": Articulator((0, 0, 0, 0, 0, 0, 1.3), 1),
}


class Frication(NamedTuple):
    """The frication controls of a fricative, or of a stop's burst."""

    position: float
    center_hz: float
    bandwidth_hz: float
    volume_db: float


class Posture(NamedTuple):
    """`radii_cm` are r2-r8. `critical_regions` numbers those that the phone depends on."""

    radii_cm: tuple[float, ...]
    critical_regions: tuple[int, ...] = ARTICULATED_REGIONS
    frication: Frication = Frication(5.5, 2500, 2000, 0)
    manner: str = ""
    is_voiced: bool = True


def _make_obstruents(phones: str, place: str, frication: Frication) -> dict[str, Posture]:
    return dict.fromkeys(phones.split(), Posture(*_PLACES[place], frication))


def _add_features(phone: str, shape: Posture) -> Posture:
    """Set the voicing, and the manner as the tube produces it: an affricate is a stop."""
    manner = "breath" if phone == "hh" else MANNER[phone]
    return shape._replace(
        manner={"approximant": "glide", "affricate": "stop"}.get(manner, manner),
        is_voiced=manner not in ("pause", "breath") and VOICING.get(phone) != "voiceless",
    )


# The radii and critical regions of each place of articulation.
_PLACES = {
    "bilabial closure": ((1.05, 1.05, 1.1, 1.1, 1.2, 1.1, CLOSURE_RADIUS_CM), (8,)),
    "alveolar closure": ((1.2, 1.3, 1.35, 1.0, 0.45, CLOSURE_RADIUS_CM, 1.0), (6, 7, 8)),
    "postalveolar closure": ((1.35, 1.5, 1.45, 0.7, CLOSURE_RADIUS_CM, 0.6, 0.95), (5, 6, 8)),
    "velar closure": ((1.35, 1.45, 1.1, CLOSURE_RADIUS_CM, 0.9, 1.2, 1.1), (5, 7, 8)),
    "labiodental": ((1.05, 1.05, 1.1, 1.1, 1.15, 1.0, 0.28), (8,)),
    "dental": ((1.05, 1.05, 1.15, 1.15, 0.8, 0.25, 0.9), (7, 8)),
    "alveolar": ((1.2, 1.25, 1.35, 1.05, 0.5, 0.22, 0.85), (6, 7, 8)),
    "postalveolar": ((1.35, 1.5, 1.45, 0.7, 0.25, 0.8, 0.95), (5, 6, 7, 8)),
}

_SHAPES = {
    PAUSE: Posture(REST_RADII_CM),
    "iy": Posture((1.6, 1.8, 1.7, 0.55, 0.4, 0.75, 1.15)),
    "ih": Posture((1.3, 1.45, 1.45, 0.8, 0.7, 0.95, 1.2)),
    "e": Posture((1.25, 1.45, 1.45, 0.8, 0.75, 1.05, 1.4)),
    "eh": Posture((0.95, 1.1, 1.25, 1.05, 1.1, 1.25, 1.45)),
    "ae": Posture((0.7, 0.8, 1.1, 1.25, 1.35, 1.5, 1.7)),
    "aa": Posture((0.55, 0.5, 0.75, 1.55, 1.85, 1.7, 1.5)),
    "ao": Posture((0.65, 0.5, 0.65, 1.45, 1.9, 1.5, 0.9)),
    "ah": Posture((0.75, 0.7, 0.9, 1.3, 1.5, 1.4, 1.3)),
    "ax": Posture((1.05, 1.05, 1.1, 1.1, 1.15, 1.1, 1.05)),
    "o": Posture((0.85, 0.7, 0.7, 1.2, 1.7, 1.4, 0.7)),
    "uh": Posture((1.1, 1.0, 0.85, 0.95, 1.45, 1.3, 0.7)),
    "uw": Posture((1.5, 1.5, 1.1, 0.6, 1.15, 1.25, 0.45)),
    "er": Posture((0.85, 0.75, 1.3, 0.65, 0.95, 1.5, 0.75)),
    "r": Posture((0.85, 0.75, 1.3, 0.55, 0.9, 1.5, 0.55)),
    "l": Posture((0.9, 0.7, 0.8, 1.35, 1.2, 0.4, 1.05), (3, 4, 7, 8)),
    "w": Posture((1.3, 1.15, 0.65, 0.7, 1.55, 1.35, 0.3)),
    "y": Posture((1.6, 1.8, 1.7, 0.45, 0.3, 0.75, 1.05)),
    "hh": Posture(REST_RADII_CM, ()),
    "m": Posture(*_PLACES["bilabial closure"]),
    "n": Posture(*_PLACES["alveolar closure"]),
    "ng": Posture(*_PLACES["velar closure"]),
    **_make_obstruents("p b", "bilabial closure", Frication(7, 1200, 3000, 12)),
    **_make_obstruents("t d", "alveolar closure", Frication(6.6, 4500, 3000, 20)),
    **_make_obstruents("k g", "velar closure", Frication(4.6, 2000, 1500, 18)),
    **_make_obstruents("ch jh", "postalveolar closure", Frication(5.6, 3800, 1500, 25)),
    **_make_obstruents("f v", "labiodental", Frication(7, 4000, 5500, 14)),
    **_make_obstruents("th dh", "dental", Frication(7, 5000, 5500, 10)),
    **_make_obstruents("s z", "alveolar", Frication(6.6, 6000, 2000, 26)),
    **_make_obstruents("sh zh", "postalveolar", Frication(5.6, 3600, 1500, 23)),
}
POSTURES = {phone: _add_features(phone, shape) for phone, shape in _SHAPES.items()}
# The onset and offset posture of each diphthong.
DIPHTHONGS = {
    "ey": ("e", "iy"),
    "ay": ("aa", "ih"),
    "oy": ("ao", "ih"),
    "aw": ("ae", "o"),
    "ow": ("o", "uh"),
}
PHONES = (*POSTURES, *DIPHTHONGS)
PAUSE_INDEX = PHONES.index(PAUSE)
VOWELS = tuple(phone for phone in PHONES if MANNER[phone] == "vowel")


def _get_onset_and_offset(phone: str) -> list[Posture]:
    return [POSTURES[name] for name in DIPHTHONGS.get(phone, (phone, phone))]


def _get_tract_radii(phone: str) -> list[tuple[float, ...]]:
    velum_cm = VELUM_OPEN_CM if MANNER[phone] == "nasal" else VELUM_CLOSED_CM
    return [(*posture.radii_cm, velum_cm) for posture in _get_onset_and_offset(phone)]


def _get_critical_mask(posture: Posture) -> list[bool]:
    """Return which of TRACT_RADIUS_NAMES are critical. The velum always is."""
    return [region in posture.critical_regions for region in ARTICULATED_REGIONS] + [True]


# The first axis of each of these follows PHONES.
ONSET_POSTURES = tuple(_get_onset_and_offset(phone)[0] for phone in PHONES)
MANNERS = np.array([posture.manner for posture in ONSET_POSTURES])
# (phones, 2, 8): the onset and the offset.
TARGET_RADII_CM = np.array([_get_tract_radii(phone) for phone in PHONES])
IS_CRITICAL = np.array([_get_critical_mask(posture) for posture in ONSET_POSTURES])


def compute_tract_targets(phones: np.ndarray, phone_progress: np.ndarray) -> np.ndarray:
    """Return (..., 8) target radii in cm, in the order of TRACT_RADIUS_NAMES.

    `phones` indexes PHONES, and `phone_progress` runs from 0 to 1 through each phone.
    A closure's target is negative. A diphthong moves during the middle half of its duration.
    """
    offset_weight = np.clip(2 * phone_progress - 0.5, 0, 1)[..., None]
    onset_radii, offset_radii = TARGET_RADII_CM[phones, 0], TARGET_RADII_CM[phones, 1]
    targets = onset_radii * (1 - offset_weight) + offset_radii * offset_weight
    is_released = (MANNERS[phones] == "stop") & (phone_progress > STOP_RELEASE_FRACTION)
    return np.where(is_released[..., None] & (targets < 0), RELEASED_RADIUS_CM, targets)


def compute_jaw_activation(radii: np.ndarray) -> np.ndarray:
    """Return the jaw activation that alone best fits (..., 7) r2-r8, by least squares."""
    jaw_mode = np.array(ARTICULATORS["jaw"].displacements_cm)
    return (radii - REST_RADII_CM) @ jaw_mode / (jaw_mode @ jaw_mode)
