import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.io
from scipy.ndimage import gaussian_filter1d

from learner.ema.readers import SENSORS, is_measured_ema, read_ema
from tests.helpers.synthetic_ema import (
    REST_POSITIONS,
    make_synthetic_ema,
    write_ema_table,
    write_est_track,
    write_mview_file,
)
from trm.errors import InputError
from tubetalk.studies.guided_pca import GuidedPca


def test_tables_and_mview_files_agree_for_any_axis_orientation(tmp_path):
    _, positions = make_synthetic_ema(50)
    text = write_ema_table(tmp_path / "plain.csv", positions).read_text()
    spreadsheet_text = "A title\n" + text.upper().replace(",", ";").replace(".", ",")
    (tmp_path / "spreadsheet.csv").write_text(spreadsheet_text, encoding="utf-8-sig")
    write_ema_table(tmp_path / "mirrored.csv", positions * (-1, 1))
    write_mview_file(tmp_path / "mview.mat", positions)
    for path in tmp_path.iterdir():
        recording = read_ema(path)
        np.testing.assert_allclose(recording.positions, positions, atol=1e-4)
        np.testing.assert_allclose(recording.times, np.arange(50) / 100)


@pytest.mark.skipif(not shutil.which("ch_track"), reason="needs Edinburgh's speech-tools")
@pytest.mark.parametrize("output_type", ["est", "est_binary"])
def test_est_tracks_written_by_speech_tools_are_read(tmp_path, output_type):
    _, positions = make_synthetic_ema(50)
    mngu0_names = ("jaw", "T1", "T2", "T3", "upperlip", "lowerlip", "v")
    channel_names = [f"{name}_p{axis}\n" for name in mngu0_names for axis in "yz"]
    (tmp_path / "names").write_text("".join(channel_names))
    np.savetxt(tmp_path / "raw", positions.reshape(50, -1), "%.5f")
    command = f"ch_track raw -itype ascii -s 0.005 -track_names names -otype {output_type} -o a.ema"
    subprocess.run(command.split(), cwd=tmp_path, check=True, timeout=30)
    path = tmp_path / "a.ema"
    recording = read_ema(path)
    np.testing.assert_allclose(recording.positions, positions, atol=1e-3)
    np.testing.assert_allclose(np.diff(recording.times), 0.005, atol=1e-6)
    path.write_bytes(path.read_bytes()[:-64])
    with pytest.raises(InputError, match="a.ema"):
        read_ema(path)


def test_short_dropouts_are_interpolated_and_long_ones_are_nan(tmp_path):
    expected = REST_POSITIONS + np.arange(100)[:, None, None] / 10
    expected[50:80, 3] = np.nan
    stored = expected.copy()
    stored[10:13, 1] = np.nan
    stored[20:22, 2] = 0
    positions = read_ema(write_ema_table(tmp_path / "a.csv", stored)).positions
    np.testing.assert_allclose(positions, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tt_", "other_", "missing: tongue_tip"),
        ("time", "clock", "column named time"),
        ("0.02000", "soon", "row 4"),
        ("0.02000", "inf", "time is missing or infinite"),
    ],
)
def test_table_errors_name_the_file_and_cause(tmp_path, old, new, message):
    path = write_ema_table(tmp_path / "a.csv", make_synthetic_ema(5)[1])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        read_ema(path)


def test_invalid_mat_file_is_named(tmp_path):
    (tmp_path / "b.mat").write_text("not MATLAB's")
    with pytest.raises(InputError, match="b.mat"):
        read_ema(tmp_path / "b.mat")


@pytest.mark.parametrize("name", ["hprc/F01_B01_S01_R01_N.mat", "mocha/fsew0_001.ema"])
def test_real_corpora_have_the_same_orientation(reference_data_directory, name):
    positions = read_ema(reference_data_directory / "speech/ema-samples" / name).positions
    jaw, tip, middle, back, upper_lip, lower_lip = np.nanmean(positions, axis=0)[:6]
    assert back[0] < middle[0] < tip[0] < jaw[0] < upper_lip[0]
    assert lower_lip[1] < upper_lip[1]
    assert GuidedPca.fit(positions).compute_explained_variance(positions).sum() > 0.9


@pytest.mark.parametrize(
    ("header_lines", "dtype", "has_flags"),
    [
        (["BreaksPresent 1"], "<f4", True),
        (["BreaksPresent true", "ByteOrder 10"], ">f4", True),
        (["BreaksPresent false"], None, False),
        ([], None, False),
    ],
)
def test_est_header_variants(tmp_path, header_lines, dtype, has_flags):
    _, positions = make_synthetic_ema(20)
    path = write_est_track(tmp_path / "a.ema", positions, header_lines, dtype, has_flags)
    np.testing.assert_allclose(read_ema(path).positions, positions, atol=1e-4)


def test_ema2wav_sensor_names(tmp_path):
    _, positions = make_synthetic_ema(20)
    text = write_ema_table(tmp_path / "a.csv", positions).read_text()
    for old, new in {"tt": "ttip", "tb": "tbo", "td": "tdor", "ul": "ulip", "ll": "llip"}.items():
        text = text.replace(f"{old}_", f"{new}_")
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_allclose(read_ema(tmp_path / "a.csv").positions, positions, atol=1e-4)


def test_normalized_positions_are_refused(tmp_path):
    _, positions = make_synthetic_ema(200)
    z_scores = (positions - positions.mean(axis=0)) / positions.std(axis=0)
    with pytest.raises(InputError, match="a.csv.*normalized"):
        read_ema(write_ema_table(tmp_path / "a.csv", z_scores[:50]))


def test_unnamed_milliseconds_are_refused(tmp_path):
    path = write_ema_table(tmp_path / "a.csv", make_synthetic_ema(20)[1], frame_rate=0.2)
    with pytest.raises(InputError, match="a.csv.*5 s apart"):
        read_ema(path)
    path.write_text(path.read_text().replace("time", "time_ms"))
    assert read_ema(path).times[1] == 0.005


def test_missing_rows_are_a_dropout(tmp_path):
    path = write_ema_table(tmp_path / "a.csv", make_synthetic_ema(100)[1])
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:21] + lines[61:]))
    positions = read_ema(path).interpolate_positions(np.array([0.105, 0.4, 0.6, 0.805]))
    assert np.isnan(positions).any(axis=(1, 2)).tolist() == [False, True, False, False]


def test_matlab_73_error_names_the_remedy(tmp_path):
    (tmp_path / "a.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400))
    with pytest.raises(InputError, match="a.mat.*-v7"):
        read_ema(tmp_path / "a.mat")


@pytest.mark.parametrize("field", ["NAME", "SRATE", "SIGNAL", "PHONES"])
@pytest.mark.parametrize("record_index", [0, -1], ids=["sensor", "audio"])
def test_mview_fields_of_any_type_are_read_or_named(tmp_path, field, record_index):
    path = write_mview_file(tmp_path / "a.mat", make_synthetic_ema(4)[1], samples=np.zeros(99))
    records = scipy.io.loadmat(path)["any_name"]
    for value in ("four", 0, np.nan, [], 1j * np.ones((4, 3)), np.ones((4, 3, 2)), {"OFFS": 1}):
        records[field][0, record_index] = value
        scipy.io.savemat(path, {"any_name": records})
        try:
            assert read_ema(path).positions.shape == (4, 7, 2)
        except InputError as error:
            assert str(path) in str(error)


def test_mview_phones_need_valid_times(tmp_path):
    _, positions = make_synthetic_ema(4)
    write_mview_file(tmp_path / "a.mat", positions, False, np.zeros(99), [(0, np.nan, "T")])
    with pytest.raises(InputError, match="a.mat.*phone T"):
        read_ema(tmp_path / "a.mat")


def make_smooth_positions(frame_count=200):
    """Return (frames, 7, 2) positions that change slowly, as articulators do."""
    _, positions = make_synthetic_ema(frame_count)
    return REST_POSITIONS + 4 * gaussian_filter1d(positions - REST_POSITIONS, 4, axis=0)


@pytest.mark.parametrize(("suffix", "mm_per_unit"), [("_mm", 1), ("_cm", 10), (" (m)", 1000)])
def test_named_units_are_converted_to_mm(tmp_path, suffix, mm_per_unit):
    positions = make_smooth_positions()
    path = write_ema_table(tmp_path / "a.csv", positions / mm_per_unit)
    path.write_text(re.sub("_[xy]", rf"\g<0>{suffix}", path.read_text()))
    np.testing.assert_allclose(read_ema(path).positions, positions, atol=0.006)


@pytest.mark.parametrize("sensor_index", [1, 3])
@pytest.mark.parametrize(
    ("noise_std_mm", "fault"),
    [(0, "does not move"), (0.02, "does not move"), (2, "reports noise"), (np.nan, "has no valid")],
)
def test_a_failed_sensor_is_named_once_and_left_out(
    tmp_path, caplog, sensor_index, noise_std_mm, fault
):
    positions = make_smooth_positions()
    noise = noise_std_mm * np.random.default_rng(0).normal(size=(len(positions), 2))
    positions[:, sensor_index] = REST_POSITIONS[sensor_index] + noise
    recordings = [read_ema(write_ema_table(tmp_path / f"{name}.csv", positions)) for name in "ab"]
    positions[:, sensor_index] = np.nan
    for recording in recordings:
        np.testing.assert_allclose(recording.positions, positions, atol=1e-4)
    (message,) = caplog.messages
    assert f"a.csv: the sensor {SENSORS[sensor_index]} {fault}" in message


@pytest.mark.parametrize(
    "column", ["clip_fit", "tube_F1_Hz", "r8_cm", "velum_opening_cm2", "label_source"]
)
def test_a_table_of_inferred_sensors_is_not_measured_ema(tmp_path, column):
    path = write_ema_table(tmp_path / "a.csv", make_smooth_positions())
    assert is_measured_ema(path)
    path.write_text(path.read_text().replace("v_x,v_y", f"other,{column}"))
    assert not is_measured_ema(path)
    with pytest.raises(InputError, match=f"a.csv.*{column.lower()}.*tubetalk's output"):
        read_ema(path)
