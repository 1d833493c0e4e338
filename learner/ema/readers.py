"""Readers for electromagnetic articulography (EMA): MVIEW, EST, Carstens, NDI and tables."""

import logging
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learner.audio.io.codec import prepare_samples
from learner.ema import articulographs
from learner.ema.faults import find_failed_sensors
from learner.ema.matlab import load_mat_variables
from learner.labels.intervals import Interval, assign_alphabet
from learner.storage.delimited import find_header, read_numeric_columns
from trm.errors import InputError
from trm.file_format import read_file_bytes, read_text

logger = logging.getLogger(__name__)

_SENSOR_ALIASES = {
    "jaw": "jaw li lowerincisor linc chin",
    "tongue_tip": "tt t1 ttip tonguetip",
    "tongue_middle": "tm tb t2 tbo tmid tbody tblade tonguemiddle tonguemid tongueblade tonguebody",
    "tongue_back": "td tr t3 tdor tdorsum tback tongueback tonguedorsum tonguerear",
    "upper_lip": "ul ulip upperlip",
    "lower_lip": "ll llip lowerlip",
    "velum": "v vel velum",
}
SENSORS = tuple(_SENSOR_ALIASES)
TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
EMA_SUFFIXES = TABLE_SUFFIXES | {".mat", ".ema", ".est", articulographs.CARSTENS_SUFFIX}
MM_PER_UNIT = {"mm": 1, "cm": 10, "m": 1000}
SECONDS_PER_UNIT_BY_TIME_COLUMN = {"time": 1, "times": 1, "timesec": 1, "t": 1, "timems": 0.001}
MAX_INTERPOLATED_GAP_SECONDS = 0.1
MIN_FRAME_RATE_HZ = 10
EST_MAGIC = b"EST_File Track"
# MOCHA's channels, which its files do not always name.
MOCHA_CHANNELS = (
    "ui_x li_x ul_x ll_x tt_x ui_y li_y ul_y ll_y tt_y tb_x td_x v_x - bn_x tb_y td_y v_y - bn_y"
).split()

_SENSOR_BY_ALIAS = {
    alias: sensor for sensor, aliases in _SENSOR_ALIASES.items() for alias in aliases.split()
}
_SENSOR_COLUMN = re.compile(
    f"(?P<alias>{'|'.join(_SENSOR_BY_ALIAS)})p?(?P<axis>[xyz])(?P<unit>[mc]?m)?"
)
# Columns that mark tubetalk's tables. The sensor columns beside them are predictions.
_INFERRED_COLUMN = re.compile(
    "clipfit|tubef[123]hz|glottalvolumedb|r[1-8]cm|velumopeningcm2|tongue(tip|body)(degree|place)cm"
    "|labelsource"
)
_reported_faults: set[tuple[Path, str]] = set()  # directory and sensor

Columns = dict[str, np.ndarray]


class EmaRecording(NamedTuple):
    """Midsagittal sensor positions, with the audio and phones of formats that hold them.

    Attributes:
        times: (frames,) seconds, strictly increasing.
        positions: (frames, sensors, 2) forward and up, in mm, or in the file's unit if it names
            none. NaN in a dropout, and throughout for a sensor that failed. The sensors are
            SENSORS, in order. The velum may be absent.
        samples: 16 kHz audio.
    """

    times: np.ndarray
    positions: np.ndarray
    samples: np.ndarray | None = None
    phones: list[Interval] | None = None

    def interpolate_positions(self, times: np.ndarray) -> np.ndarray:
        """Return the (len(times), sensors, 2) positions at `times`; NaN outside the recording."""
        tracks = self.positions.reshape(len(self.times), -1).T
        resampled = [np.interp(times, self.times, track, np.nan, np.nan) for track in tracks]
        positions = np.stack(resampled, axis=1).reshape(len(times), *self.positions.shape[1:])
        # Rows that are missing from the file are a dropout too.
        gap_seconds = _measure_gaps(self.times, times)
        positions[(gap_seconds > MAX_INTERPOLATED_GAP_SECONDS) & ~np.isin(times, self.times)] = (
            np.nan
        )
        return positions


def is_measured_ema(path: Path) -> bool:
    """Return whether `path` holds measured EMA, and not labels, text or a model's predictions."""
    suffix = path.suffix.lower()
    if suffix == articulographs.CARSTENS_SUFFIX:
        return articulographs.is_carstens_file(path)
    if suffix not in TABLE_SUFFIXES:
        return suffix in EMA_SUFFIXES
    header = find_header(path, _is_sensor_column)
    if any(map(_is_sensor_column, header)):
        return not any(map(_is_inferred_column, header))
    return articulographs.is_ndi_file(path)


def read_ema(path: Path) -> EmaRecording:
    """Read an EMA file in any supported format. Raises an InputError that names `path`."""
    try:
        if path.suffix.lower() == ".mat":
            return _read_mview(path)
        if path.suffix.lower() == articulographs.CARSTENS_SUFFIX:
            return _build_recording(path, *_name_sensors(path, *articulographs.read_carstens(path)))
        with path.open("rb") as file:
            is_est = EST_MAGIC in file.read(2 * len(EST_MAGIC))  # after any byte order mark
        return _build_recording(path, *(_read_est(path) if is_est else _read_table(path)))
    except InputError as error:
        if articulographs.SENSOR_NAMES_FILE in str(error) or str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: is not usable EMA: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: is not usable EMA: {error}") from None


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_sensor_column(name: str) -> bool:
    return _SENSOR_COLUMN.fullmatch(_normalize_name(name)) is not None


def _is_inferred_column(name: str) -> bool:
    return _INFERRED_COLUMN.fullmatch(_normalize_name(name)) is not None


def _name_sensors(
    path: Path, times: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, Columns]:
    """Convert an articulograph's (frames, sensors, 3) `positions` to named columns."""
    names = articulographs.read_sensor_names(path, positions.shape[1])
    columns: Columns = {}
    for index, name in names.items():
        if (alias := _normalize_name(name)) in _SENSOR_BY_ALIAS:  # others are references
            if alias + "x" in columns:
                raise ValueError(f"{articulographs.SENSOR_NAMES_FILE} names two sensors {name}")
            columns |= {alias + axis: track for axis, track in zip("xyz", positions[:, index].T)}
    if missing_sensors := _list_missing_sensors(_group_columns_by_sensor(columns)):
        raise ValueError(
            f"{articulographs.find_sensor_names_file(path)} names {', '.join(names.values())}, "
            f"but not {', '.join(missing_sensors)}"
        )
    return times, columns


def _list_missing_sensors(tracks: Columns) -> list[str]:
    return [name for name in SENSORS if name not in tracks and name != "velum"]


def _read_mview(path: Path) -> EmaRecording:
    variables = load_mat_variables(read_file_bytes(path)).values()
    structs = [value for value in variables if "SIGNAL" in (np.asarray(value).dtype.names or ())]
    if not structs:
        raise ValueError("it has no MVIEW struct, with NAME, SRATE and SIGNAL")
    records = {_normalize_name(str(record["NAME"])): record for record in structs[0].ravel()}
    sensors = {name: record for name, record in records.items() if name in _SENSOR_BY_ALIAS}
    if not sensors:
        raise ValueError(f"no NAME is that of a known sensor: {', '.join(records)}")
    clocks = {name: (len(item["SIGNAL"]), float(item["SRATE"])) for name, item in sensors.items()}
    if len(set(clocks.values())) != 1:
        sizes = (f"{name} has {count} frames at {hz:g} Hz" for name, (count, hz) in clocks.items())
        raise ValueError(f"its sensors differ in length or rate: {', '.join(sizes)}")
    frame_count, frame_rate = next(iter(clocks.values()))
    if not frame_rate > 0:
        raise ValueError(f"its sensors have an SRATE of {frame_rate:g}")
    columns = {
        name + axis: track
        for name, record in sensors.items()
        for axis, track in zip("xyz", record["SIGNAL"].T)
    }
    recording = _build_recording(path, np.arange(frame_count) / frame_rate, columns)
    audio = records.get("audio")
    if audio is None:
        return recording
    samples = prepare_samples(audio["SIGNAL"], float(audio["SRATE"]))
    return recording._replace(samples=samples, phones=_parse_mview_phones(audio))


def _parse_mview_phones(audio: Any) -> list[Interval]:
    if "PHONES" not in audio.dtype.names:
        return []
    rows = [
        (float(phone["OFFS"][0]), float(phone["OFFS"][1]), str(phone["LABEL"]))
        for phone in np.atleast_1d(audio["PHONES"])
    ]
    for start, end, label in rows:
        if not -np.inf < start <= end < np.inf:
            raise ValueError(f"the phone {label} has the OFFS {start:g} to {end:g}")
    return assign_alphabet(rows)


def _read_est(path: Path) -> tuple[np.ndarray, Columns]:
    parts = re.split(rb"EST_Header_End[ \t]*(?:\r\n|\r|\n)", read_file_bytes(path), maxsplit=1)
    if len(parts) != 2:
        raise ValueError("its header has no EST_Header_End")
    header_lines, body = map(str.split, parts[0].decode("latin-1").splitlines()), parts[1]
    header = {cells[0]: cells[1] for cells in header_lines if len(cells) > 1}
    if missing_keys := sorted({"NumFrames", "NumChannels"} - header.keys()):
        raise ValueError(f"its header has no {' or '.join(missing_keys)}")
    frame_count, channel_count = int(header["NumFrames"]), int(header["NumChannels"])
    if header.get("DataType") == "binary":
        values = np.frombuffer(body, ">f4" if header.get("ByteOrder") == "10" else "<f4")
    else:
        values = np.array(body.replace(b",", b".").split(), float)
    # A row starts with its time, and a dropout flag if the key BreaksPresent has any value.
    has_flags = "BreaksPresent" in header and values.size != frame_count * (1 + channel_count)
    row_size = channel_count + (2 if has_flags else 1)
    if min(frame_count, channel_count) < 1 or values.size != frame_count * row_size:
        raise ValueError(
            f"its header declares {frame_count} frames of {row_size} values, "
            f"but it holds {values.size} values"
        )
    names = [header.get(f"Channel_{index}", "") for index in range(channel_count)]
    return _split_est_rows(values.reshape(frame_count, -1), names)


def _split_est_rows(rows: np.ndarray, names: list[str]) -> tuple[np.ndarray, Columns]:
    """Each row is a time, an optional flag that is 0 in a dropout, and the channels."""
    if not any(map(_is_sensor_column, names)) and len(names) == len(MOCHA_CHANNELS):
        names = MOCHA_CHANNELS
    values = rows[:, -len(names) :].astype(float)
    if rows.shape[1] > len(names) + 1:
        values[rows[:, 1] == 0] = np.nan
    return rows[:, 0].astype(float), dict(zip(names, values.T))


def _read_table(path: Path) -> tuple[np.ndarray, Columns]:
    header = find_header(path, _is_sensor_column)
    names = [name for name in header if _is_sensor_column(name)]
    if not names and path.suffix.lower() == ".ema":  # an EST track without its header
        lines = read_text(path).replace(",", ".").splitlines()
        if not any(map(str.strip, lines)):
            raise ValueError("it is empty")
        rows = np.loadtxt(lines, ndmin=2)
        return _split_est_rows(rows, [""] * (rows.shape[1] - 2))
    if not names and articulographs.is_ndi_file(path):
        return _name_sensors(path, *articulographs.read_ndi(path))
    if inferred_name := next(filter(_is_inferred_column, header), None):
        raise ValueError(f"its column {inferred_name} marks it as tubetalk's output, not measured")
    time_names = [
        name for name in header if _normalize_name(name) in SECONDS_PER_UNIT_BY_TIME_COLUMN
    ]
    if not time_names:
        raise ValueError(f"it has no column named time, in seconds, among {len(header)} column(s)")
    values, _ = read_numeric_columns(path, [time_names[0], *names])
    values = values[np.argsort(values[:, 0], kind="stable")]
    times = values[:, 0] * SECONDS_PER_UNIT_BY_TIME_COLUMN[_normalize_name(time_names[0])]
    return times, dict(zip(names, values[:, 1:].T))


def _build_recording(path: Path, times: np.ndarray, columns: Columns) -> EmaRecording:
    if invalid_count := np.count_nonzero(~np.isfinite(times)):
        raise ValueError(f"the time is missing or infinite in {invalid_count} of {len(times)} rows")
    if len(times) < 2:
        raise ValueError(f"it has {len(times)} row(s), and needs at least 2")
    if len(indices := np.flatnonzero(np.diff(times) <= 0)):
        earlier, later = times[indices[0] : indices[0] + 2]
        raise ValueError(f"its times must increase, but {later:g} s follows {earlier:g} s")
    if (frame_step := np.median(np.diff(times))) > 1 / MIN_FRAME_RATE_HZ:
        raise ValueError(
            f"its rows are {frame_step:g} s apart: times must be in seconds, or named time_ms"
        )
    tracks = {
        sensor: _interpolate_gaps(times, coordinates)
        for sensor, coordinates in _group_columns_by_sensor(columns).items()
    }
    if "velum" in tracks and np.isnan(tracks["velum"]).all():  # an unused channel
        del tracks["velum"]
    if missing_sensors := _list_missing_sensors(tracks):
        raise ValueError(f"these sensors are missing: {', '.join(missing_sensors)}")
    axis_count = max(2, *(track.shape[1] for track in tracks.values()))
    for sensor, track in tracks.items():
        if track.shape[1] < axis_count:
            raise ValueError(
                f"an axis of {sensor} is missing: it has {track.shape[1]} of {axis_count}"
            )
    positions = np.stack([tracks[sensor] for sensor in SENSORS if sensor in tracks], axis=1)
    positions = _orient_axes(positions)
    faults = find_failed_sensors(dict(zip(SENSORS, positions.swapaxes(0, 1))))
    for sensor, fault in faults.items():
        _report_fault(path, sensor, fault)
        positions[:, SENSORS.index(sensor)] = np.nan
    return EmaRecording(times, positions[:, :-1] if "velum" in faults else positions)


def _report_fault(path: Path, sensor: str, fault: str) -> None:
    """Warn once for each directory and sensor, since a sensor fails for the rest of a session."""
    if (path.parent, sensor) not in _reported_faults:
        _reported_faults.add((path.parent, sensor))
        logger.warning(
            "%s: the sensor %s %s. It is left out of each file of this directory in which it fails",
            path,
            sensor,
            fault,
        )


def _group_columns_by_sensor(columns: Columns) -> dict[str, np.ndarray]:
    """Return each sensor's (frames, axes) coordinates, with the axes in alphabetical order."""
    axes_by_alias: dict[str, Columns] = defaultdict(dict)
    for name, track in columns.items():
        if match := _SENSOR_COLUMN.fullmatch(_normalize_name(name)):
            axes_by_alias[match["alias"]][match["axis"]] = (
                track * MM_PER_UNIT[match["unit"] or "mm"]
            )
    if "tm" in axes_by_alias and "tb" in axes_by_alias:  # with a tongue middle, tb is the back
        axes_by_alias["tongueback"] = axes_by_alias.pop("tb")
    coordinates_by_sensor = {}
    for alias, axes in axes_by_alias.items():
        sensor = _SENSOR_BY_ALIAS[alias]
        if sensor in coordinates_by_sensor:
            aliases = [name for name in axes_by_alias if _SENSOR_BY_ALIAS[name] == sensor]
            raise ValueError(f"{' and '.join(aliases)} both name {sensor}: remove or rename one")
        coordinates_by_sensor[sensor] = np.column_stack([axes[axis] for axis in sorted(axes)])
    return coordinates_by_sensor


def _interpolate_gaps(times: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Interpolate short dropouts, which are stored as NaN or all zeros. Long ones become NaN."""
    is_valid = np.isfinite(coordinates).all(axis=1) & coordinates.any(axis=1)
    if not is_valid.any():
        return np.full(coordinates.shape, np.nan)
    valid_times = times[is_valid]
    filled = np.column_stack(
        [np.interp(times, valid_times, axis[is_valid]) for axis in coordinates.T]
    )
    gap_seconds = _measure_gaps(valid_times, times)
    filled[~is_valid & (gap_seconds > MAX_INTERPOLATED_GAP_SECONDS)] = np.nan
    return filled


def _measure_gaps(valid_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the seconds between the two `valid_times` that surround each of `times`."""
    gap_edges = np.concatenate([[-np.inf], valid_times, [np.inf]])
    return np.diff(gap_edges)[np.searchsorted(valid_times, times)]


def _orient_axes(positions: np.ndarray) -> np.ndarray:
    """Select and sign the forward and up axes from the anatomy, since corpora differ in both."""
    tracks = {
        sensor: track
        for sensor, track in zip(SENSORS, positions.swapaxes(0, 1))
        if np.isfinite(track).any()
    }
    back_sensor = "tongue_back" if "tongue_back" in tracks else "tongue_middle"
    if absent_sensors := sorted({"upper_lip", "lower_lip", back_sensor} - tracks.keys()):
        raise ValueError(
            f"its axes cannot be oriented without a valid position of {', '.join(absent_sensors)}"
        )
    mean_positions = {sensor: np.nanmean(track, axis=0) for sensor, track in tracks.items()}
    upward = mean_positions["upper_lip"] - mean_positions["lower_lip"]
    forward = mean_positions["lower_lip"] - mean_positions[back_sensor]
    distance = np.linalg.norm(forward)
    max_std = max(np.linalg.norm(np.nanstd(track, axis=0)) for track in tracks.values())
    if distance <= max_std:
        raise ValueError(
            f"the distance from lower_lip to {back_sensor} ({distance:.3g}) is below a sensor's "
            f"standard deviation ({max_std:.3g}), so the positions are centered or normalized and "
            "their axes cannot be oriented: use the measured positions"
        )
    up_axis = int(np.argmax(abs(upward))) if len(upward) == 3 else 1
    other_axes = [axis for axis in range(len(upward)) if axis != up_axis]
    forward_axis = max(other_axes, key=lambda axis: abs(forward[axis]))
    signs = np.copysign(1, [forward[forward_axis], upward[up_axis]])
    return positions[..., [forward_axis, up_axis]] * signs
