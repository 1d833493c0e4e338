"""Each consonant's articulator, and the table columns that describe its gesture."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from learner.model_config import SENSOR_CHANNELS
from trm.phone_features import index_by_member
from tubetalk.token_tables.landmarks import ConstrictionTrack, Gesture
from tubetalk.token_tables.tokens import VOWEL_MANNER, Token, are_adjacent

if TYPE_CHECKING:
    from tubetalk.result import Result

MM_PER_CM = 10
# No sensor follows a constriction in the pharynx or at the glottis.
ARTICULATOR_BY_PLACE = index_by_member(
    lips="bilabial labiodental labiovelar labiopalatal",
    tongue_tip="dental alveolar lateral rhotic postalveolar retroflex alveolopalatal",
    tongue_body="palatal",
    tongue_dorsum="velar uvular",
)
_TUBE_TRACK_BY_ARTICULATOR = {
    "lips": "lip_opening",
    "tongue_tip": "tongue_tip_degree",
    "tongue_body": "tongue_body_degree",
    "tongue_dorsum": "tongue_body_degree",
}
LANDMARK_COLUMNS = ("onset_s", "target_s", "release_s", "offset_s")  # times in the recording
GESTURE_COLUMNS: dict[str, Callable[[Gesture], float]] = {
    "onset_s": attrgetter("closing.start_seconds"),
    "target_s": attrgetter("closing.end_seconds"),
    "release_s": attrgetter("opening.start_seconds"),
    "offset_s": attrgetter("opening.end_seconds"),
} | {
    f"{movement}_{column}": attrgetter(f"{movement}.{field}")
    for movement in Gesture._fields
    for column, field in {
        "duration_s": "duration_seconds",
        "displacement_mm": "displacement_mm",
        "peak_velocity_mm_per_s": "peak_velocity_mm_per_second",
        "stiffness_per_s": "stiffness_per_second",
    }.items()
}

# For each articulator, a (frames,) track in mm that rises as it closes.
Constrictions = Mapping[str, np.ndarray]


def compute_sensor_constrictions(sensors_mm: np.ndarray) -> Constrictions:
    """Return minus the lip aperture, and each tongue sensor's height, from (frames, 12) sensors."""
    tracks = dict(zip(SENSOR_CHANNELS, sensors_mm.T.astype(float)))
    return {
        "lips": -np.hypot(tracks["ul_x"] - tracks["ll_x"], tracks["ul_y"] - tracks["ll_y"]),
        "tongue_tip": tracks["tt_y"],
        "tongue_body": tracks["tb_y"],
        "tongue_dorsum": tracks["td_y"],
    }


def compute_constrictions(result: "Result") -> Constrictions:
    """Use the virtual sensors, or else the tube's narrowest diameter at each articulator."""
    if result.sensors is not None:
        return compute_sensor_constrictions(result.sensors)
    return {
        articulator: -MM_PER_CM * result[track_name]
        for articulator, track_name in _TUBE_TRACK_BY_ARTICULATOR.items()
    }


def measure_gestures(
    tokens: Sequence[Token], constrictions: Constrictions
) -> dict[str, np.ndarray]:
    """Return (tokens,) columns: `articulator`, `cluster_size` and GESTURE_COLUMNS.

    Adjacent consonants with the same articulator, as in /nt/, form a cluster with one gesture.
    A token without an articulator has an empty one, and NaN elsewhere.
    """
    articulators = [
        "" if token.manner == VOWEL_MANNER else ARTICULATOR_BY_PLACE.get(token.place, "")
        for token in tokens
    ]
    clusters: list[list[int]] = []
    for index, articulator in enumerate(articulators):
        if not articulator:
            continue
        has_same_articulator = index > 0 and articulators[index - 1] == articulator
        if has_same_articulator and are_adjacent(tokens[index - 1], tokens[index]):
            clusters[-1].append(index)
        else:
            clusters.append([index])

    tracks = {name: ConstrictionTrack(positions) for name, positions in constrictions.items()}
    values = np.full((len(tokens), 1 + len(GESTURE_COLUMNS)), np.nan)
    for cluster in clusters:
        track = tracks[articulators[cluster[0]]]
        gesture = track.find_gesture(tokens[cluster[0]].start, tokens[cluster[-1]].end)
        values[cluster] = len(cluster), *(select(gesture) for select in GESTURE_COLUMNS.values())
    columns = dict(zip(("cluster_size", *GESTURE_COLUMNS), values.T))
    return {"articulator": np.array(articulators, object)} | columns
