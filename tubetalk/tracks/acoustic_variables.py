"""The variables that are measured from the recording, and how edits to the tube change them."""

from collections.abc import Mapping, Sequence

import numpy as np

from learner.audio.formants import measure_formants
from learner.audio.pitch import semitones_to_hz
from trm.babble import REFERENCE_LENGTHS_CM, REFERENCE_PITCHES
from trm.formants import compute_formants
from trm.parameters import ControlColumn
from trm.utterance import Utterance

FORMANT_NAMES = ("F1", "F2", "F3")
UNITS = {"f0": "Hz", "voiced": ""} | dict.fromkeys(FORMANT_NAMES, "Hz")
COLUMNS = tuple(f"{name}_Hz" for name in ("f0", *FORMANT_NAMES))

MAX_LENGTH_CORRECTION = 1.08  # the factor by which the pitch may change the analysis ceiling
TRANSPOSITION_TOLERANCE_SEMITONES = 1e-3  # covers the rounding of stored controls
VOICING_RANGE_DB = 25  # an edited glottal volume this far below its maximum is unvoiced
# The tube's rigid walls let F1 fall to 0 Hz in a closure. Soft walls keep a man's near 200 Hz,
# which is this fraction of his tube's sample rate.
CLOSED_F1_FRACTION = 0.01
UNIFORM_TUBE_FRACTIONS = (0.025, 0.075, 0.125)
MIN_RESONANT_RADIUS_CM = 0.05  # below it, F1 can turn into two real poles
MAX_FILL_RATIO = 1.25


def measure_segment_formants(
    samples: np.ndarray,
    is_voiced: np.ndarray,
    utterance: Utterance,
    tube_formants_hz: np.ndarray,
    ceiling_hz: float | None = None,
) -> np.ndarray:
    """Return the (frames, 3) formants in Hz of one segment's `samples`, which have no hum.

    Without `ceiling_hz`, the analysis ceiling follows `estimate_analysis_length`.
    """
    length_cm = estimate_analysis_length(utterance, is_voiced)
    return measure_formants(samples, is_voiced, length_cm, tube_formants_hz, ceiling_hz)


def estimate_analysis_length(utterance: Utterance, is_voiced: np.ndarray) -> float:
    """Return the tube's length in cm, moved halfway to the length that is typical of its pitch.

    The two estimates have largely separate errors.
    """
    length_cm = float(utterance["length"])
    if is_voiced.any():
        median_pitch = np.median(utterance["pitch"][is_voiced])
        typical_length_cm = np.interp(median_pitch, REFERENCE_PITCHES, REFERENCE_LENGTHS_CM)
        correction = np.sqrt(typical_length_cm / length_cm)
        length_cm *= np.clip(correction, 1 / MAX_LENGTH_CORRECTION, MAX_LENGTH_CORRECTION)
    return length_cm


def apply_edit_to_f0(f0_hz: np.ndarray, original: Utterance, edited: Utterance) -> np.ndarray:
    """Return a segment's (frames,) f0 after an edit, NaN where unvoiced.

    A transposition scales the measured contour. Any other change of pitch replaces it.
    """
    shifts = edited["pitch"] - original["pitch"]
    if np.ptp(shifts) < TRANSPOSITION_TOLERANCE_SEMITONES:
        edited_f0_hz = f0_hz * 2 ** (shifts / 12)
    else:
        edited_f0_hz = np.where(np.isnan(f0_hz), np.nan, semitones_to_hz(edited["pitch"]))
    volume_db = edited["glottal_volume"]
    is_silent = volume_db <= max(volume_db.max() - VOICING_RANGE_DB, 0)
    return np.where(is_silent & (volume_db != original["glottal_volume"]), np.nan, edited_f0_hz)


def apply_edit_to_formants(
    formants_hz: np.ndarray, original: Utterance, edited: Utterance
) -> np.ndarray:
    """Return a segment's (frames, 3) formants, scaled as the edit scales the tube's resonances."""
    return formants_hz * (compute_resonances(edited) / compute_resonances(original))


def compute_resonances(utterance: Utterance) -> np.ndarray:
    """Return the tube's (frames, 3) F1 to F3 in Hz, made continuous through closures.

    One that is too broad to find is a uniform tube's.
    """
    controls = utterance.controls.copy()
    radii = controls[:, ControlColumn.ORAL_RADII]
    np.maximum(radii, MIN_RESONANT_RADIUS_CM, out=radii)
    fractions = compute_formants(Utterance(utterance.voice, controls)) / utterance.tube_rate
    fractions = np.where(np.isnan(fractions), UNIFORM_TUBE_FRACTIONS, fractions)
    return np.maximum(fractions, CLOSED_F1_FRACTION) * utterance.tube_rate


def fill_formants(formants_hz: np.ndarray, resonances_hz: np.ndarray) -> np.ndarray:
    """Return a segment's (frames, 3) formants, with the tube's `resonances_hz` in place of NaN.

    Those are scaled by the ratio of the speaker's to the tube's in the nearest measured frames.
    """
    filled_hz = resonances_hz.copy()
    for track_hz, measured_hz in zip(filled_hz.T, formants_hz.T, strict=True):
        if len(indices := np.flatnonzero(np.isfinite(measured_hz))):
            ratios = (measured_hz / track_hz)[indices].clip(1 / MAX_FILL_RATIO, MAX_FILL_RATIO)
            track_hz *= np.interp(np.arange(len(track_hz)), indices, ratios)
    return np.where(np.isfinite(formants_hz), formants_hz, filled_hz)


def parse_columns(
    columns: Mapping[str, np.ndarray], is_voiced: np.ndarray, utterances: Sequence[Utterance]
) -> tuple[np.ndarray, np.ndarray]:
    """Return (frames,) f0 and (frames, 3) formants from those of COLUMNS that a table has."""
    absent_track = np.full(len(is_voiced), np.nan)
    f0_hz, *formants_hz = (columns.get(name, absent_track) for name in COLUMNS)
    tube_f0_hz = semitones_to_hz(np.concatenate([utterance["pitch"] for utterance in utterances]))
    f0_hz = np.where(np.isnan(f0_hz), tube_f0_hz, f0_hz)
    return np.where(is_voiced, f0_hz, np.nan), np.column_stack(formants_hz)
