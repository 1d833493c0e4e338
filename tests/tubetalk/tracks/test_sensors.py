"""Virtual sensors in results, tables and edits."""

import numpy as np
import pytest

import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.model_config import SENSOR_CHANNELS, SensorConfig
from tests.helpers.sensor_models import write_model_with_random_sensors, write_model_without_sensors
from trm.errors import InputError
from tubetalk.tracks.names import SENSOR_TRACKS
from tubetalk.tracks.sensors import (
    AVERAGE_SPEAKER,
    CHANNEL_INDEX,
    estimate_sensors,
    fit_sensor_map,
    read_sensor_map,
    stack_radii,
)

LAB_CONFIG = SensorConfig(
    mean_mm=tuple((AVERAGE_SPEAKER.mean_mm + 40).round(4).tolist()),
    std_mm=tuple((2 * AVERAGE_SPEAKER.std_mm).tolist()),
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tubetalk.load(write_model_with_random_sensors(tmp_path_factory.mktemp("model") / "m"))


@pytest.fixture(scope="module")
def results(model, clips_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    models = {
        "average": model,
        "lab": tubetalk.load(write_model_with_random_sensors(directory / "lab", LAB_CONFIG)),
        "none": tubetalk.load(write_model_without_sensors(directory / "none")),
    }
    return {name: item.invert(clips_directory / "00.wav") for name, item in models.items()}


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("name", ["average", "lab", "none"])
def test_table_round_trip(results, name, suffix, tmp_path):
    results[name].save(tmp_path / f"table{suffix}")
    expected, actual = results[name].get_table(), tubetalk.read(tmp_path / f"table{suffix}")
    assert (actual.sensors is None) == (name == "none")
    assert list(actual.get_table()) == list(expected)
    for column, track in actual.get_table().items():
        np.testing.assert_allclose(track, expected[column], atol=1e-4, err_msg=column)


def test_model_without_sensors_reports_none(results, tmp_path):
    result = results["none"]
    assert result.sensors is None
    assert result.hold("jaw").change_tempo(2).sensors is None
    assert all(np.isnan(result[name]).all() for name in SENSOR_TRACKS)
    for name, has_sensors in (("none", False), ("average", True)):
        results[name].save(tmp_path / f"{name}.Collection")
        assert ('"tt_y_mm"' in (tmp_path / f"{name}.Collection").read_text()) == has_sensors


def test_table_without_sensor_columns_opens_but_a_partial_one_is_refused(results, tmp_path):
    table = results["none"].to_dataframe()
    table.dropna(axis=1, how="all").to_csv(tmp_path / "old.csv", index=False)
    np.testing.assert_allclose(tubetalk.read(tmp_path / "old.csv")["jaw"], table["jaw"])
    table = results["average"].to_dataframe()
    table.drop(columns="tt_y_mm").to_csv(tmp_path / "partial.csv", index=False)
    with pytest.raises(InputError, match="partial.csv: tt_y_mm needs a number"):
        tubetalk.read(tmp_path / "partial.csv")


def test_tract_variables_do_not_depend_on_the_sensor_coordinates(results):
    average, lab = results["average"], results["lab"]
    assert (lab.sensors - average.sensors).mean() > 30
    for edit in (lambda result: result, lambda result: result.hold("jaw", 0.3).hold("r5")):
        np.testing.assert_allclose(edit(lab).standard_sensors, edit(average).sensors, atol=1e-2)
        for name in ("jaw", "lip_protrusion"):
            np.testing.assert_allclose(edit(lab)[name], edit(average)[name], atol=1e-3)


def test_jaw_follows_the_lower_incisor(results):
    result = results["average"]
    assert np.corrcoef(result["jaw"], result["li_y"])[0, 1] == pytest.approx(-1)
    closed, opened = result.hold("jaw", -0.2), result.hold("jaw", 0.4)
    np.testing.assert_allclose(opened["jaw"], 0.4)
    assert opened["lip_opening"].mean() > closed["lip_opening"].mean()
    assert (opened["ll_y"] < closed["ll_y"]).mean() > 0.9


def test_velar_place_follows_the_tongue_sensors(results):
    closure = results["average"].edit(r2=1, r3=1, r4=1, r5=0)
    advancement_mm = closure["tb_x"] + closure["td_x"]
    assert np.ptp(closure["tongue_body_place"]) > 0.1
    assert np.corrcoef(closure["tongue_body_place"], advancement_mm)[0, 1] < -0.99


def test_edits_move_only_the_related_sensors(results):
    result = results["average"]
    opened = result.edit(r8=result["r8"] + 0.5)
    assert (opened["ll_y"] < result["ll_y"] - 1).all()
    np.testing.assert_array_equal(opened["tt_y"], result["tt_y"])
    assert (result.edit(r5=result["r5"] + 0.5)["td_y"] < result["td_y"]).all()
    np.testing.assert_array_equal(result.shift_pitch(3).sensors, result.sensors)
    np.testing.assert_allclose(result.change_tempo(0.5).sensors[::2], result.sensors)


def test_refinement_moves_the_sensors_with_the_radii(model, results, clips_directory):
    result, refined = results["average"], model.invert(clips_directory / "00.wav", refine=True)
    expected = estimate_sensors(stack_radii(refined)) - estimate_sensors(stack_radii(result))
    assert abs(expected).max() > 0.05
    np.testing.assert_allclose(refined.sensors - result.sensors, expected, atol=0.01)


def test_long_recording_has_sensors_in_every_segment(model, clips_directory):
    samples = np.resize(read_recording(clips_directory / "00.wav"), 65 * SAMPLE_RATE)
    result = model.invert(samples, SAMPLE_RATE)
    assert len(result.stretches) > 1
    for item in (result, result.change_tempo(1.7)):
        assert item.sensors.shape == (item.frame_count, len(SENSOR_CHANNELS))
    assert np.isfinite(result.to_dataframe()["td_y_mm"]).all()


def test_fit_recovers_a_synthetic_map():
    radii = np.random.default_rng(0).normal(1, 2, (5000, 7))
    expected = read_sensor_map()
    actual = fit_sensor_map(radii, expected.apply(radii))
    np.testing.assert_allclose(actual.weights, expected.weights, atol=0.05)
    np.testing.assert_allclose(actual.rest_mm, expected.rest_mm, atol=0.05)
    assert actual.weights[-1, CHANNEL_INDEX["tt_y"]] == 0
