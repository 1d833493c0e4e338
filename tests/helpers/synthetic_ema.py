"""Synthetic EMA recordings with known articulatory parameters."""

import numpy as np
import scipy.io

SENSOR_NAMES = ("jaw", "tt", "tb", "td", "ul", "ll", "v")
# (sensors, 2): forward and up, in mm.
REST_POSITIONS = np.array(
    [[-4, -24], [-16, -8], [-34, -2], [-48, -5], [9, 4], [6, -22], [-70, 10]], float
)
# The displacement of each sensor per unit of each parameter, forward and up, in mm.
PARAMETER_MOVEMENTS = {
    "jaw_height": {"jaw": (0.5, 3), "tt": (0.5, 2), "tb": (0, 2), "td": (0, 1), "ll": (0, 3)},
    "tongue_body": {"tt": (2, 1), "tb": (4, 2), "td": (4, 2)},
    "tongue_dorsum": {"tt": (0, -1), "tb": (-1, 2), "td": (-1, 2)},
    "tongue_tip": {"tt": (1, 3)},
    "lip_protrusion": {"ul": (1, 0), "ll": (1.5, 0)},
    "lip_height": {"ul": (0, 1), "ll": (0, -2)},
    "velum": {"v": (0.5, -1)},
}
LOADINGS = np.array(
    [
        [movement.get(name, (0, 0)) for name in SENSOR_NAMES]
        for movement in PARAMETER_MOVEMENTS.values()
    ]
)
NOISE_STD_MM = 0.03


def make_synthetic_ema(frame_count, seed=0):
    """Return (frames, parameters) factors and the (frames, sensors, 2) positions they produce."""
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(frame_count, len(PARAMETER_MOVEMENTS)))
    noise = rng.normal(0, NOISE_STD_MM, (frame_count, *REST_POSITIONS.shape))
    return factors, REST_POSITIONS + np.tensordot(factors, LOADINGS, 1) + noise


def write_ema_table(path, positions, frame_rate=100):
    """Write (frames, sensors, 2) `positions` to `path` as CSV, and return `path`."""
    header = ",".join(["time", *(f"{name}_{axis}" for name in SENSOR_NAMES for axis in "xy")])
    times = np.arange(len(positions)) / frame_rate
    rows = np.column_stack([times, positions.reshape(len(positions), -1)])
    np.savetxt(path, rows, "%.5f", ",", header=header, comments="")
    return path


def write_est_track(path, positions, header_lines, dtype=None, has_flags=True):
    """Write text, or binary values of `dtype`."""
    frame_count = len(positions)
    leading_columns = [np.arange(frame_count) / 100, np.ones(frame_count)][: 2 if has_flags else 1]
    rows = np.column_stack([*leading_columns, positions.reshape(frame_count, -1)])
    names = [f"{name}_{axis}" for name in SENSOR_NAMES for axis in "xy"]
    lines = ["EST_File Track", f"DataType {'binary' if dtype else 'ascii'}", *header_lines]
    lines += [f"NumFrames {frame_count}", f"NumChannels {len(names)}"]
    lines += [f"Channel_{index} {name}" for index, name in enumerate(names)]
    text_rows = "\n".join(" ".join(f"{value:.5f}" for value in row) for row in rows)
    body = rows.astype(dtype).tobytes() if dtype else text_rows.encode()
    path.write_bytes("\n".join([*lines, "EST_Header_End\n"]).encode() + body)
    return path


def write_mview_file(path, positions, do_compression=False, samples=None, phones=()):
    """Write sensors at 100 Hz and, given 16 kHz `samples`, audio with (start, end, label) rows."""
    phone_records = np.zeros(len(phones), [("LABEL", "O"), ("OFFS", "O")])
    for index, (start, end, label) in enumerate(phones):
        phone_records[index] = label, np.array([start, end])
    rows = [
        (name.upper(), 100, np.insert(positions[:, index], 1, 0.5, axis=1), [])
        for index, name in enumerate(SENSOR_NAMES)
    ]
    if samples is not None:
        rows.append(("AUDIO", 16000, samples[:, None], phone_records))
    records = np.array(rows, [(name, "O") for name in ("NAME", "SRATE", "SIGNAL", "PHONES")])
    scipy.io.savemat(path, {"any_name": records}, do_compression=do_compression)
    return path
