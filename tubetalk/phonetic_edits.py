"""Edits in a phonetician's terms. Each function returns the (frames,) tube controls to set."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import FRAME_TOLERANCE, Interval
from trm.babble import REFERENCE_LENGTHS_CM, REFERENCE_PITCHES
from trm.errors import InputError
from trm.parameters import CONTROL_INDEX, CONTROLS
from trm.postures import POSTURES
from tubetalk.editing import sample_tracks
from tubetalk.tracks import tract_variables
from tubetalk.tracks.sensors import (
    AVERAGE_SPEAKER,
    CHANNEL_INDEX,
    RADIUS_NAMES,
    SENSOR_RADIUS_NAMES,
    compute_radius_changes,
    stack_radii,
)
from tubetalk.tracks.table import TrackTable

Span = Interval | tuple[float, float] | None
"""A start and an end in seconds, a labeled interval, or None for the whole recording."""
Tracks = dict[str, np.ndarray]
Articulator = Literal["tongue", "lips", "velum"]
Constriction = Literal["lips", "tongue_tip", "tongue_body"]

ARTICULATORS: tuple[Articulator, ...] = get_args(Articulator)
FRICATION_SETTINGS = ("frication_position", "frication_centre", "frication_bandwidth")
ARTICULATOR_CONTROLS = {
    "tongue": ("r1", *RADIUS_NAMES[:-1], *FRICATION_SETTINGS),
    "lips": ("r8",),
    "velum": ("velum",),
}
CONSTRICTION_REGIONS = {
    "lips": {"r8": 0.5},
    "tongue_tip": tract_variables.TONGUE_TIP_REGIONS,
    "tongue_body": tract_variables.TONGUE_BODY_REGIONS,
}
EDGE_SECONDS = 0.04
MAX_DISPLACEMENT_MM = 30
MAX_RADIUS_CM = CONTROLS[CONTROL_INDEX["r8"]].high
NASAL_VOWEL_AREA_CM2 = 1.5
ROUNDED_LIP_RATIO = POSTURES["uw"].radii_cm[-1] / POSTURES["iy"].radii_cm[-1]
# Values are interpolated in log(value + offset). Formants then move in nearly equal steps, and
# the tract stays nearly closed between two closures at different places.
INTERPOLATION_OFFSET = 0.05
PLACE_SEARCH_STEP_COUNT = 33
# Two estimates of the tract's length that differ by less are taken to be of one speaker.
SAME_SPEAKER_LOG_RATIO = 0.06


def get_span_seconds(table: TrackTable, span: Span, name: str = "span") -> tuple[float, float]:
    """Return the start and end of `span`, after checking that it has a part in `table`."""
    duration_seconds = table.frame_count / FRAME_RATE
    if span is None:
        return 0.0, duration_seconds
    start, end = span[:2]
    if not (start <= end and end >= 0 and start <= duration_seconds and math.isfinite(end - start)):
        raise InputError(
            f"`{name}` is {start:g} to {end:g} s, but must be an ascending range that overlaps "
            f"the recording, from 0 to {duration_seconds:g} s"
        )
    return start, end


def compute_span_weights(table: TrackTable, span: Span, edge_seconds: float) -> np.ndarray:
    """Return (frames,) weights: 1 in `span`, with a raised cosine of `edge_seconds` on each side.

    A frame's filter reaches one frame period further, so the cosine ends that much earlier.
    """
    check_range("edge_seconds", edge_seconds, 0, 10)
    start, end = get_span_seconds(table, span)
    distances = np.maximum(start - table.times, table.times - end) * FRAME_RATE
    distances = np.maximum(distances - max(distances.min(), 0) - FRAME_TOLERANCE, 0)
    edge_frames = max(edge_seconds * FRAME_RATE - 1, FRAME_TOLERANCE)
    return np.where(distances < edge_frames, np.cos(np.pi / 2 * distances / edge_frames) ** 2, 0)


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"`{name}` is {value:g}, but must be from {low:g} to {high:g}")


def blend_controls(table: TrackTable, targets: Mapping[str, Any], weights: np.ndarray) -> Tracks:
    """Return each control of `targets`, interpolated from `table` by the (frames,) `weights`."""
    tracks = {}
    for name, target in targets.items():
        old, new = table[name] + INTERPOLATION_OFFSET, target + INTERPOLATION_OFFSET
        control = CONTROLS[CONTROL_INDEX[name]]
        blended = old * (new / old) ** weights - INTERPOLATION_OFFSET
        tracks[name] = np.where(weights == 0, table[name], blended.clip(control.low, control.high))
    return tracks


def make_displacement(sensor: str, x_mm: float, y_mm: float) -> np.ndarray:
    """Return the (12,) displacement in mm of one sensor, with NaN for the others."""
    _check_choice("sensor", sensor, SENSOR_RADIUS_NAMES)
    displacement_mm = np.full(len(CHANNEL_INDEX), np.nan)
    for axis, value in (("x", x_mm), ("y", y_mm)):
        check_range(f"{axis}_mm", value, -MAX_DISPLACEMENT_MM, MAX_DISPLACEMENT_MM)
        displacement_mm[CHANNEL_INDEX[f"{sensor}_{axis}"]] = value
    return displacement_mm


def follow_sensors(table: TrackTable, displacements_mm: np.ndarray) -> Tracks:
    """Return the radii after (frames, 12) sensor displacements. A NaN column is free to follow."""
    scale = AVERAGE_SPEAKER.std_mm / table.sensor_statistics.std_mm
    radii = stack_radii(table) + compute_radius_changes(displacements_mm * scale)
    return dict(zip(RADIUS_NAMES, radii.clip(0, MAX_RADIUS_CM).T, strict=True))


def compute_velum_targets(area_cm2: float) -> Tracks:
    check_range("area_cm2", area_cm2, 0, np.pi * MAX_RADIUS_CM**2)
    return {"velum": np.sqrt(area_cm2 / np.pi)}


def compute_rounding_targets(table: TrackTable, amount: float) -> Tracks:
    """The tube's length is fixed, so narrower lips stand in for protrusion."""
    check_range("amount", amount, -2, 2)
    return {"r8": table["r8"] * ROUNDED_LIP_RATIO**amount}


def compute_constriction_targets(
    table: TrackTable, constriction: Constriction, degree_cm: float | None, place_cm: float | None
) -> Tracks:
    """Return the radii of a constriction with this diameter and distance from the lips."""
    _check_choice("constriction", constriction, CONSTRICTION_REGIONS)
    if degree_cm is None and place_cm is None:
        raise InputError("`degree_cm` and `place_cm` are both None: pass at least one")
    regions = CONSTRICTION_REGIONS[constriction]
    radii = np.column_stack([table[name] for name in regions])
    narrowest_cm = radii.min(axis=1, keepdims=True)
    if degree_cm is not None:
        check_range("degree_cm", degree_cm, 0, 2 * MAX_RADIUS_CM)
        # The narrowest region moves most, so the constriction keeps its place.
        offset_radii = radii + INTERPOLATION_OFFSET
        closeness = (offset_radii.min(axis=1, keepdims=True) / offset_radii) ** 2
        radii = np.maximum(radii + (degree_cm / 2 - narrowest_cm) * closeness, degree_cm / 2)
    if place_cm is not None:
        if constriction == "lips":
            raise InputError(f"`place_cm` is {place_cm:g}, but the lips have no place to set")
        section_cm = table["length"] / 10
        distances = np.array(list(regions.values()))
        limits_cm = distances.min() * section_cm.min(), distances.max() * section_cm.max()
        check_range("place_cm", place_cm, *limits_cm)
        radii = _move_constriction(radii, distances, place_cm / section_cm)
    return dict(zip(regions, radii.T, strict=True))


def _move_constriction(radii: np.ndarray, distances: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (frames, regions) radii with the same minimum, and a constriction at `places`.

    `distances` of the regions and the (frames,) `places` are in tenths of the tract's length.
    """
    narrowest_cm = radii.min(axis=1, keepdims=True)
    depths_cm = np.maximum(np.ptp(radii, axis=1, keepdims=True), 0.5)
    best_radii, best_errors = radii, np.full(len(radii), np.inf)
    for center in np.linspace(distances.min(), distances.max(), PLACE_SEARCH_STEP_COUNT):
        profile = 1 - np.exp(-(((distances - center) / (np.ptp(distances) / 2)) ** 2))
        candidate = narrowest_cm + depths_cm * (profile - profile.min())
        errors = abs(tract_variables.locate_constriction(candidate, distances) - places)
        best_radii = np.where((errors < best_errors)[:, None], candidate, best_radii)
        best_errors = np.minimum(errors, best_errors)
    return best_radii


def map_span_frames(
    table: TrackTable, span: Span, other: TrackTable, other_span: Span
) -> np.ndarray:
    """Return the fractional frame of `other` at each frame of `table`.

    `other_span` is stretched linearly onto `span`. Outside them, both run at their own speed.
    """
    start, end = get_span_seconds(table, span)
    other_start, other_end = get_span_seconds(other, other_span, "other_span")
    inside = np.interp(table.times, [start, end], [other_start, other_end])
    return (inside + table.times - table.times.clip(start, end)) * FRAME_RATE


def sample_movements(
    other: TrackTable, positions: np.ndarray, articulators: Sequence[Articulator]
) -> Tracks:
    """Return the controls of `articulators` at the fractional frame `positions` of `other`."""
    if not articulators:
        raise InputError(f"`articulators` is empty: choose from {', '.join(ARTICULATORS)}")
    for articulator in articulators:
        _check_choice("articulators", articulator, ARTICULATORS)
    names = [name for articulator in articulators for name in ARTICULATOR_CONTROLS[articulator]]
    tracks = sample_tracks(np.column_stack([other[name] for name in names]), positions)
    return dict(zip(names, tracks.T, strict=True))


def estimate_formant_scale(table: TrackTable, other: TrackTable) -> float:
    """Return the factor that brings the formants of `other` to the speaker of `table`.

    A word's tube length is noisy, and pitch varies within a speaker, so both have to differ.
    """
    log_ratios = np.log(_estimate_lengths(other) / _estimate_lengths(table))
    if log_ratios.prod() <= 0 or abs(log_ratios).min() < SAME_SPEAKER_LOG_RATIO:
        return 1.0
    return math.exp(log_ratios.mean())


def _estimate_lengths(table: TrackTable) -> np.ndarray:
    """Return the tube's length in cm, and the length that is typical of its pitch."""
    is_voiced = table["voiced"] | ~table["voiced"].any()
    pitch = np.median(table["pitch"][is_voiced])
    typical_length_cm = np.interp(pitch, REFERENCE_PITCHES, REFERENCE_LENGTHS_CM)
    return np.array([np.median(table["length"]), typical_length_cm])


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` has {value!r}, which is not one of {', '.join(choices)}")
