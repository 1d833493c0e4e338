"""Finding the edits to a trajectory table that synthesis ignores: those of its derived columns.

A table alone cannot show them. `f0_Hz` disagrees with `pitch_semitones` after an edit of either,
and the sensors follow from no other column. So the cache and the output directory keep a checksum
of every table that is written: linear, so that the effect of rounding has a bound, and found by the
table's content, so that a copy can have any name.
"""

import contextlib
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import trm
from learner.audio.pitch import semitones_to_hz
from learner.storage.atomic import write_atomically
from learner.storage.cache_directory import get_cache_directory
from learner.storage.generated_files import MANIFEST_DIRECTORY
from trm.errors import InputError
from trm.parameters import CONTROLS, VOICE
from trm.utterance import Utterance
from tubetalk.formats.tables import DECIMALS, TIME_COLUMN, format_column_name, read_numbers
from tubetalk.tracks.names import UNITS
from tubetalk.tracks.tract_variables import compute_tract_variables

logger = logging.getLogger(__name__)

# `stretch` and the tube's parameters decide the sound. `speech` is the key of the checksums.
_USED_TRACKS = {"stretch", "speech", *(parameter.name for parameter in (*CONTROLS, *VOICE))}
DERIVED_COLUMNS = tuple(
    format_column_name(name, unit) for name, unit in UNITS.items() if name not in _USED_TRACKS
)
CONTROL_COLUMNS = tuple(format_column_name(control.name, control.unit) for control in CONTROLS)
# The controls help to tell a table from the other versions of its recording.
CHECKED_COLUMNS = (*DERIVED_COLUMNS, *CONTROL_COLUMNS)
BLOCK_COUNT = 8  # of consecutive rows; each has its own checksums
MIN_SIGNIFICANT_DIGITS = 3  # that a spreadsheet is assumed to keep
MAX_SIGNIFICANT_DIGITS = 10
FLOAT_TOLERANCE = 1e-9
MAX_EDITED_FRACTION = 0.5  # of all columns, or else of the controls; more is another table
# Without checksums, these are compared with the radii. The sensors enter the other variables.
RECOMPUTED_TRACKS = ("lip_opening", "tongue_tip_degree", "tongue_tip_place", "tongue_body_degree")
TUBE_FORMANT_TRACKS = ("tube_F1", "tube_F2", "tube_F3")
MAX_DISTANCE_ERROR_CM = 0.15
MAX_FORMANT_ERROR_HZ = 0.01
MAX_PITCH_OFFSET_SEMITONES = 1.1  # the models' bound on pitch minus f0, with a margin for rounding
MAX_PITCH_ERROR_SEMITONES = 0.05  # between a rounded table and its `.trm` file


def store_checksums(table: Mapping[str, np.ndarray], output_directory: Path) -> None:
    """Store the checksums of a trajectory `table`, keyed by column name.

    Those in the cache serve a copy in any directory, and those in `output_directory` any user.
    """
    values = np.column_stack([table[name] for name in CHECKED_COLUMNS]).astype(float)
    content = _compute_checksums(values.round(DECIMALS)).astype("<f8").tobytes()
    name = hashlib.sha256(content).hexdigest()[:16]
    for directory in _list_checksum_directories(table["speech"], [output_directory]):
        with contextlib.suppress(InputError):  # a full cache disk must not fail the output
            write_atomically(directory / name, content, durable=False)


def warn_of_ignored_edits(
    path: Path, header: Sequence[str], utterances: Sequence[Utterance], used_columns: Sequence[str]
) -> None:
    """Name the edited derived columns of the table at `path`, whose `header` is in lower case.

    `used_columns` are the derived columns whose edits the caller applies.
    """
    names = [name for name in ("speech", *CHECKED_COLUMNS) if name.lower() in header]
    try:
        values, _ = read_numbers(path, [TIME_COLUMN, *names])
    except InputError:  # a derived column holds text, which does not prevent synthesis
        return
    columns = dict(zip(names, values[np.argsort(values[:, 0], kind="stable"), 1:].T))
    edited_names = _find_edited_columns(path, columns)
    if edited_names is None:
        logger.info(
            "%s: only the tube's parameters are synthesized. Most edits to other columns cannot be "
            "detected, because neither its directory nor the cache has checksums of these rows",
            path,
        )
        edited_names = _find_inconsistent_columns(columns, utterances)
        if _has_edited_f0(path, columns, utterances):
            edited_names.append("f0_Hz")
    ignored_columns = set(DERIVED_COLUMNS) - set(used_columns)
    if ignored_names := [name for name in edited_names if name in ignored_columns]:
        logger.warning(
            "%s: synthesis ignores the edit to %s. To change the sound, edit the tube's "
            "parameters, such as pitch_semitones or r2_cm to r8_cm. The sensors count only if "
            "tubetalk synth is given the recording",
            path,
            ", ".join(ignored_names),
        )


def _find_edited_columns(path: Path, columns: Mapping[str, np.ndarray]) -> list[str] | None:
    """Return the columns that differ from the closest written table, or None if none is close."""
    if "speech" not in columns:
        return None
    names = np.array([name for name in CHECKED_COLUMNS if name in columns])
    indices = [CHECKED_COLUMNS.index(name) for name in names]
    values = np.column_stack([columns[name] for name in names])
    checksums = _compute_checksums(values.round(DECIMALS))
    errors = np.column_stack([estimate_rounding_errors(column) for column in values.T])
    tolerances = _sum_blocks(errors) + FLOAT_TOLERANCE * (1 + abs(checksums).max(axis=0))
    is_control = np.isin(names, CONTROL_COLUMNS)
    candidates = []
    directories = _list_checksum_directories(columns["speech"], path.resolve().parents)
    for checksum_path in sorted(each for parent in directories for each in parent.glob("[!.]*")):
        with contextlib.suppress(OSError, ValueError):  # unreadable or truncated
            stored = np.frombuffer(checksum_path.read_bytes(), "<f8").reshape(2, BLOCK_COUNT, -1)
            is_edited = (abs(stored[..., indices] - checksums) > tolerances).any(axis=(0, 1))
            if min(is_edited.mean(), is_edited[is_control].mean()) <= MAX_EDITED_FRACTION:
                candidates.append(names[is_edited].tolist())
    return min(candidates, key=len, default=None)


def _find_inconsistent_columns(
    columns: Mapping[str, np.ndarray], utterances: Sequence[Utterance]
) -> list[str]:
    """Return the edited columns among those that can be recomputed, for a table without checksums.

    Only rows whose tube formants still match their radii count: no radius was edited in them.
    """
    parts = list(map(compute_tract_variables, utterances))
    mismatches = {}
    for track in (*RECOMPUTED_TRACKS, *TUBE_FORMANT_TRACKS):
        if (name := format_column_name(track, UNITS[track])) not in columns:
            return []
        difference = abs(columns[name] - np.concatenate([part[track] for part in parts]))
        limit = MAX_FORMANT_ERROR_HZ if track in TUBE_FORMANT_TRACKS else MAX_DISTANCE_ERROR_CM
        mismatches[name] = difference > limit + estimate_rounding_errors(columns[name])
    formant_mismatches = list(mismatches.values())[len(RECOMPUTED_TRACKS) :]
    has_original_radii = ~np.any(formant_mismatches, axis=0)
    return [name for name, flags in mismatches.items() if (flags & has_original_radii).any()]


def _has_edited_f0(
    path: Path, columns: Mapping[str, np.ndarray], utterances: Sequence[Utterance]
) -> bool:
    """Return whether f0_Hz is out of bounds in a row whose pitch equals that in `path`'s `.trm`."""
    pitch = np.concatenate([utterance["pitch"] for utterance in utterances])
    f0_hz = columns.get("f0_Hz", np.nan)
    ratio = 2 ** (MAX_PITCH_OFFSET_SEMITONES / 12)
    tube_f0_hz = semitones_to_hz(pitch)
    is_out_of_bounds = (f0_hz > tube_f0_hz * ratio) | (f0_hz < tube_f0_hz / ratio)
    if not is_out_of_bounds.any():
        return False
    numbered_suffixes = [f".{index + 1:03}.trm" for index in range(len(utterances))]
    suffixes = numbered_suffixes if len(utterances) > 1 else [".trm"]
    try:
        original = np.concatenate([trm.read(path.with_suffix(each))["pitch"] for each in suffixes])
    except InputError:  # absent or damaged
        return False
    return len(original) == len(pitch) and bool(
        (is_out_of_bounds & (abs(original - pitch) < MAX_PITCH_ERROR_SEMITONES)).any()
    )


def _list_checksum_directories(
    is_speech: np.ndarray, output_directories: Sequence[Path]
) -> list[Path]:
    """Return the directories of the tables with these (frames,) flags, which rounding preserves."""
    key = ",".join(CHECKED_COLUMNS).encode() + (is_speech > 0).tobytes()
    digest = hashlib.sha256(key).hexdigest()
    roots = [get_cache_directory(), *(each / MANIFEST_DIRECTORY for each in output_directories)]
    return [root / "tables" / digest[:2] / digest[:32] for root in roots]


def _compute_checksums(values: np.ndarray) -> np.ndarray:
    """Return (2, BLOCK_COUNT, columns) sums of (rows, columns) `values`, in which NaN counts as 0.

    The second sums have pseudorandom signs, to show edits that keep the mean, such as smoothing.
    """
    values = np.nan_to_num(values, posinf=0, neginf=0)
    random_bytes = np.frombuffer(hashlib.shake_128().digest(len(values)), np.int8)
    signs = np.where(random_bytes < 0, -1, 1)
    return np.stack([_sum_blocks(values), _sum_blocks(values * signs[:, None])])


def _sum_blocks(values: np.ndarray) -> np.ndarray:
    return np.stack([block.sum(axis=0) for block in np.array_split(values, BLOCK_COUNT)])


def estimate_rounding_errors(values: np.ndarray) -> np.ndarray:
    """Return a bound on how far rounding to fewer digits has moved each of (rows,) `values`."""
    is_number = np.isfinite(values)
    values = np.where(is_number, values, 0)
    magnitudes = 10 ** np.floor(np.log10(np.maximum(abs(values), FLOAT_TOLERANCE)))

    def find_coarsest_steps(candidates: Sequence[np.ndarray | float]) -> np.ndarray | float:
        for steps in candidates:
            if np.allclose(np.round(values / steps) * steps, values, rtol=1e-7, atol=0):
                return steps
        return 0

    digit_counts = range(MIN_SIGNIFICANT_DIGITS, MAX_SIGNIFICANT_DIGITS)
    steps = np.maximum(
        find_coarsest_steps([10.0**-count for count in range(DECIMALS)]),
        find_coarsest_steps([magnitudes * 10.0 ** (1 - count) for count in digit_counts]),
    )
    # A step of the stored precision or below has changed nothing.
    return np.where(is_number & (steps > 1.5 * 10.0**-DECIMALS), steps / 2, 0)
