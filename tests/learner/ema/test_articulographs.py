import numpy as np
import pytest

from learner.ema.channels import find_audio_paths, find_ema
from learner.ema.readers import read_ema
from tests.helpers.synthetic_ema import SENSOR_NAMES, make_synthetic_ema
from trm.errors import InputError

POSITIONS = make_synthetic_ema(40)[1]
# Sensor 1 is a reference on the nose.
NAMES_TEXT = "1 nose\n" + "".join(f"{n} {name}\n" for n, name in enumerate(SENSOR_NAMES, 2))


def make_device_positions(sensor_count):
    """Return (frames, sensors, 3) positions whose axes are backward, lateral and up."""
    positions = np.zeros((len(POSITIONS), sensor_count, 3))
    positions[:, 0] = -20, 1, 40
    positions[:, 1:8] = np.insert(POSITIONS * (-1, 1), 1, 0.5, axis=2)
    return positions


def write_carstens(path, sensor_count=16, header_bytes=4096):
    header = f"AG50xDATA_V003\n{header_bytes:08}\nNumberOfChannels={sensor_count}\n"
    header = f"{header}SamplingFrequencyHz=250\n".encode().ljust(header_bytes, b"\0")
    values = np.pad(make_device_positions(sensor_count), ((0, 0), (0, 0), (0, 4)))
    path.write_bytes(header[:header_bytes] + values.astype("<f4").tobytes())
    return path


def write_ndi(path, invalid_frames=()):
    sensor_columns = "SensorID Status State Q0 Qx Qy Qz Tx Ty Tz".split()
    rows = [["audio time", "MeasId", "WavId", *sensor_columns * 8]]
    for frame, positions in enumerate(make_device_positions(8)):
        rows.append([frame / 100, frame, 0])
        for index, position in enumerate(positions):
            is_valid = index != 2 or frame not in invalid_frames
            rows[-1] += [index, 0, "OK" if is_valid else "Out of Volume", 1, 0, 0, 0, *position]
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture
def names_path(tmp_path):
    (tmp_path / "ema-sensors.txt").write_text(NAMES_TEXT)
    return tmp_path / "ema-sensors.txt"


@pytest.mark.parametrize(
    ("sensor_count", "header_bytes", "frame_rate"), [(16, 4096, 250), (8, 70, 250), (12, 0, 200)]
)
def test_carstens_files_are_read(tmp_path, names_path, sensor_count, header_bytes, frame_rate):
    write_carstens(tmp_path / "a.pos", sensor_count, header_bytes)
    recording = find_ema(tmp_path / "a.wav")
    np.testing.assert_allclose(recording.positions, POSITIONS, atol=1e-4)
    np.testing.assert_allclose(recording.times, np.arange(40) / frame_rate)


def test_carstens_session_directories_are_paired(tmp_path, names_path):
    for name in ("pos", "wav"):
        (tmp_path / name).mkdir()
    position_path, audio_path = write_carstens(tmp_path / "pos/1.pos"), tmp_path / "wav/1.wav"
    audio_path.touch()
    assert find_audio_paths([position_path]) == [audio_path]
    np.testing.assert_allclose(find_ema(audio_path).positions, POSITIONS, atol=1e-4)


def test_truncated_carstens_file_is_refused(tmp_path, names_path):
    path = write_carstens(tmp_path / "a.pos")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="a.pos.*not whole frames of 16 sensors"):
        read_ema(path)


def test_part_of_speech_tags_are_not_ema(tmp_path):
    (tmp_path / "a.pos").write_text("I/PRP had/VBD faith/NN\n")
    assert find_ema(tmp_path / "a.wav") is None


def test_ndi_frames_without_a_valid_state_are_a_dropout(tmp_path, names_path):
    write_ndi(tmp_path / "a.tsv", invalid_frames=range(10, 25))
    expected = POSITIONS.copy()
    expected[10:25, 1] = np.nan
    recording = find_ema(tmp_path / "a.wav")
    np.testing.assert_allclose(recording.positions, expected)
    np.testing.assert_allclose(recording.times, np.arange(40) / 100)


@pytest.mark.parametrize("separator", ["\t", ",", " = ", ": "])
def test_sensor_names_have_any_separator_and_case(tmp_path, names_path, separator):
    text = f"channel name\n{NAMES_TEXT.upper()}".replace(" ", separator)
    names_path.write_text(f"# 2nd session\n{text}\n", encoding="utf-16")
    np.testing.assert_allclose(read_ema(write_ndi(tmp_path / "a.tsv")).positions, POSITIONS)


def test_missing_sensor_names_give_the_remedy(tmp_path):
    for path in (write_ndi(tmp_path / "a.tsv"), write_carstens(tmp_path / "b.pos")):
        with pytest.raises(InputError, match=f"{path.name}: .* no names. Write ema-sensors.txt"):
            find_ema(path.with_suffix(".wav"))


@pytest.mark.parametrize(
    ("new_line", "message"),
    [
        ("3 tips", "ema-sensors.txt names .*tips.* but not tongue_tip"),
        ("9 tt", "line 3: .*a.tsv has sensors 1 to 8, not 9"),
        ("2 tt", "line 3: sensor 2 is both jaw and tt"),
        ("3 jaw", "names two sensors jaw"),
        ("3", "line 3: expected"),
    ],
)
def test_errors_in_sensor_names_are_located(tmp_path, names_path, new_line, message):
    names_path.write_text(NAMES_TEXT.replace("3 tt", new_line))
    with pytest.raises(InputError, match=message):
        read_ema(write_ndi(tmp_path / "a.tsv"))
