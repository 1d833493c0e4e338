"""`evaluate`, `calibrate` and `study` on recordings whose EMA is a known model's output."""

import json
import shutil

import numpy as np
import pandas
import pytest

import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.ema.channels import find_ema
from learner.model_config import SENSOR_CHANNELS, SensorConfig
from tests.helpers.cli import run_cli
from tests.helpers.sensor_models import (
    write_ema_corpus,
    write_model_with_random_sensors,
    write_model_without_sensors,
    write_sensor_table,
)
from tests.helpers.studies import run_study_command
from tubetalk.formats.tables import encode_csv
from tubetalk.tracks.sensors import AVERAGE_SPEAKER


@pytest.fixture(scope="module")
def lab_model_path(tmp_path_factory):
    config = SensorConfig(mean_mm=tuple((AVERAGE_SPEAKER.mean_mm + 50).tolist()))
    return write_model_with_random_sensors(tmp_path_factory.mktemp("lab") / "model", config, seed=1)


@pytest.fixture(scope="module")
def ema_directory(lab_model_path, clips_directory):
    return write_ema_corpus(lab_model_path.with_name("speaker"), clips_directory, lab_model_path)


def evaluate_paths(paths, output_directory, *arguments):
    run_cli("evaluate", *paths, "--out", output_directory, "--no-wer", *arguments)
    return json.loads((output_directory / "summary.json").read_text())


def test_evaluate_scores_the_ema_beside_the_audio(
    ema_directory, lab_model_path, tmp_path, capsys, request
):
    paths = sorted(ema_directory.glob("*.csv"))[:4]
    clean = evaluate_paths(paths, tmp_path / "clean", "--model", lab_model_path)["ema"]["all"]
    assert clean["sensors"] == pytest.approx(1, abs=1e-4)
    assert clean["tract_probe"] == pytest.approx(clean["consistency_probe"], abs=1e-3)
    assert clean["velum"] is None
    assert (tmp_path / "clean/ema-tracks.png").is_file()
    assert "agreement with EMA" in capsys.readouterr().out
    request.getfixturevalue("no_report_figures")
    noisy = evaluate_paths(
        paths, tmp_path / "noisy", "--model", lab_model_path, "--room", "noise-10"
    )
    assert noisy["ema"]["all"]["sensors"] < 0.99


@pytest.mark.usefixtures("no_report_figures")
def test_result_table_is_not_taken_for_ema(input_directory, lab_model_path, tmp_path):
    tubetalk.load(lab_model_path).invert(input_directory / "00.wav").save(
        input_directory / "00.csv"
    )
    (input_directory / "01.mat").write_text("not EMA")
    summary = evaluate_paths([input_directory], tmp_path / "out")
    assert "ema" not in summary
    assert summary["all"]["clips"] == 2


@pytest.mark.usefixtures("no_report_figures")
def test_streamed_and_token_tables_are_not_taken_for_ema(
    input_directory, clips_directory, tmp_path
):
    stream = tubetalk.load("english-streaming").stream(SAMPLE_RATE)
    frames = stream.push(read_recording(input_directory / "00.wav"))
    (input_directory / "00.csv").write_bytes(encode_csv(frames.get_table()))
    shutil.copy(clips_directory / "phones.tsv", input_directory)
    arguments = ("--out", input_directory / "01.csv", "--curves", "--variables", *SENSOR_CHANNELS)
    run_cli("measure", input_directory / "01.wav", *arguments)
    assert [find_ema(path) for path in input_directory.glob("*.wav")] == [None, None]
    assert "ema" not in evaluate_paths([input_directory], tmp_path / "out")
    with pytest.raises(SystemExit, match="with EMA, but found 0"):
        run_cli("calibrate", input_directory, "--out", tmp_path / "calibrated")


@pytest.mark.usefixtures("no_report_figures")
def test_evaluate_reads_audio_from_mview_files(reference_data_directory, tmp_path):
    model_path = write_model_without_sensors(tmp_path / "model")
    directory = reference_data_directory / "speech/ema-samples/hprc"
    scores = evaluate_paths([directory], tmp_path / "out", "--model", model_path)["ema"]
    assert list(scores["speakers"]) == ["hprc/F01", "hprc/M01"]
    assert scores["all"]["lips"] > 0.3
    assert "sensors" not in scores["all"]


@pytest.mark.parametrize(
    "write_model", [write_model_with_random_sensors, write_model_without_sensors]
)
def test_calibrate_recovers_the_lab_coordinates(
    write_model, ema_directory, lab_model_path, tmp_path
):
    *paths, test_path = sorted(ema_directory.glob("*.wav"))
    model_path = write_model(tmp_path / "model")
    run_cli("calibrate", *paths, "--model", model_path, "--out", tmp_path / "calibrated")
    calibrated = tubetalk.load(tmp_path / "calibrated")
    assert calibrated.card["calibration"]["held_out_correlation"] > 0.9
    actual, expected = calibrated.invert(test_path), tubetalk.load(lab_model_path).invert(test_path)
    assert np.median(abs(actual.sensors - expected.sensors)) < 0.5
    np.testing.assert_array_equal(actual["r5"], expected["r5"])


@pytest.mark.usefixtures("no_report_figures")
def test_centimeters_are_converted_and_a_frozen_sensor_is_left_out(
    ema_directory, lab_model_path, tmp_path, capsys
):
    directory = shutil.copytree(ema_directory, tmp_path / "speaker")
    rng = np.random.default_rng(0)
    for path in directory.glob("*.csv"):
        table = pandas.read_csv(path, index_col="time")
        tip = table[["tt_x", "tt_y"]]
        table[tip.columns] = rng.normal(tip.mean(), 0.02, tip.shape)
        (table / 10).add_suffix("_cm").to_csv(path)
    *paths, test_path = sorted(directory.glob("*.wav"))
    run_cli("calibrate", *paths, "--out", tmp_path / "calibrated")
    output = capsys.readouterr().out
    assert "the sensor tongue_tip" in output and "tt_x and tt_y are not calibrated" in output
    calibrated = tubetalk.load(tmp_path / "calibrated")
    assert calibrated.card["calibration"]["uncalibrated_channels"] == ["tt_x", "tt_y"]
    actual, expected = calibrated.invert(test_path), tubetalk.load(lab_model_path).invert(test_path)
    assert np.median(abs(actual["tb_y"] - expected["tb_y"])) < 0.5
    original_tip = tubetalk.load().invert(test_path)["tt_y"]
    assert np.corrcoef(actual["tt_y"], original_tip)[0, 1] > 0.9
    assert actual["tt_y"].mean() == pytest.approx(original_tip.mean() + 50, abs=10)

    scores = evaluate_paths(paths[:2], tmp_path / "out", "--model", lab_model_path)["ema"]["all"]
    assert scores["tip"] is None and scores["sensor_tt_y"] is None
    assert scores["sensors"] == pytest.approx(1, abs=1e-3)


def test_calibrate_reports_no_correlation_with_unrelated_ema(clips_directory, tmp_path):
    directory = shutil.copytree(clips_directory, tmp_path / "speaker")
    rng = np.random.default_rng(0)
    for path in directory.glob("*.wav"):
        write_sensor_table(
            path.with_suffix(".csv"), rng.normal(AVERAGE_SPEAKER.mean_mm, 1, (400, 12))
        )
    run_cli("calibrate", directory, "--out", tmp_path / "calibrated")
    assert tubetalk.load(tmp_path / "calibrated").card["calibration"]["held_out_correlation"] < 0.1


def test_calibrate_refuses_unusable_input(ema_directory, clips_directory, tmp_path):
    output_path = tmp_path / "calibrated"
    with pytest.raises(SystemExit, match="at least 5 sentences with EMA, but found 0"):
        run_cli("calibrate", clips_directory, "--out", output_path)
    with pytest.raises(SystemExit, match="is an input"):
        run_cli("calibrate", ema_directory, "--out", ema_directory / "00.csv", "--overwrite")
    (tmp_path / "other").mkdir()
    shutil.copy(clips_directory / "00.wav", tmp_path / "other")
    positions = pandas.read_csv(ema_directory / "00.csv", index_col="time").to_numpy()
    write_sensor_table(tmp_path / "other/00.csv", positions - 49)
    with pytest.raises(SystemExit, match="different mean sensor positions"):
        run_cli("calibrate", ema_directory, tmp_path / "other", "--out", output_path)
    assert not output_path.exists()


def test_studies_select_measured_or_inferred_articulation(ema_directory, lab_model_path, tmp_path):
    def run_study(name, source, *arguments):
        arguments = ("--articulation", source, "--model", lab_model_path, *arguments)
        output_directory = tmp_path / name / source
        return run_study_command(name, ema_directory, *arguments, output_directory=output_directory)

    measured, inferred = run_study("pca", "measured"), run_study("pca", "inferred")
    assert inferred["articulation"].startswith("virtual sensors")
    expected = measured["speakers"]["speaker"]["explained"]
    assert inferred["speakers"]["speaker"]["explained"] == pytest.approx(expected, abs=1e-3)
    assert run_study("denoise", "inferred", "--steps", 2)["articulation"].startswith("inferred")


def test_study_refuses_measured_articulation_without_ema(clips_directory, tmp_path):
    with pytest.raises(SystemExit, match="has no EMA files"):
        run_cli(
            "study", "denoise", clips_directory, "--articulation", "measured", "--out", tmp_path
        )
