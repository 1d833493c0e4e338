"""`synth --recording` and `continuum`."""

import shutil

import numpy as np
import pandas
import pytest
import soundfile

import tubetalk
from learner.model_config import SENSOR_CHANNELS
from tests.helpers.cli import run_cli
from tests.helpers.sensor_models import write_ema_corpus, write_sensor_table
from tests.tubetalk.rendering.conftest import VOWEL_FORMANTS_HZ
from tubetalk.continuum.stimuli import compute_loudness_gains
from tubetalk.continuum.token_alignment import align_tokens
from tubetalk.resynthesis.measured_ema import apply_measured_ema
from tubetalk.resynthesis.tract_regression import (
    TractExample,
    TractRegression,
    fit_tract_regression,
)

SPAN = (0.25, 0.45)


@pytest.fixture
def render_table(vowel_paths, tmp_path):
    def render(table, *arguments, float_format=None, recording="back"):
        table = table.assign(time_s=table["time_s"].map(str))
        table.to_csv(tmp_path / "edited.csv", index=False, float_format=float_format)
        arguments += ("--recording", vowel_paths[recording], "--out", tmp_path)
        run_cli("synth", tmp_path / "edited.csv", *arguments)
        return soundfile.read(tmp_path / "edited.wav", dtype="float32")[0]

    return render


@pytest.mark.parametrize("float_format", [None, "%.2f", "%.3g"])
def test_an_unedited_table_gives_the_recording(back, render_table, float_format):
    samples = render_table(back.to_dataframe(), float_format=float_format)
    np.testing.assert_array_equal(samples, back.render())


def test_a_sensor_column_is_rendered_without_a_warning(back, render_table, tmp_path, capsys):
    back.save(tmp_path / "original.csv")
    table = back.to_dataframe()
    table.loc[20:36, "tb_y_mm"] += 3
    displacements_mm = np.full((back.frame_count, 12), np.nan)
    displacements_mm[:, SENSOR_CHANNELS.index("tb_y")] = table["tb_y_mm"] - back["tb_y"]
    expected = back.displace_sensors(displacements_mm).render()
    assert abs(expected - back.render()).max() > 0.02
    samples = render_table(table, "--original", tmp_path / "original.csv")
    np.testing.assert_allclose(samples, expected, atol=1e-3)
    assert "ignores" not in "".join(capsys.readouterr())


def test_a_radius_column_is_rendered_with_scaled_formants(back, render_table):
    samples = render_table(back.to_dataframe().assign(r8_cm=0.5))
    np.testing.assert_allclose(samples, back.edit(r8=0.5).render(), atol=1e-3)


def test_a_saved_edit_is_rendered_as_in_python(back, front, render_table):
    edited = (
        back.change_tempo(0.8).replace_movements(front, SPAN, SPAN).move_sensor("tt", 1, 0, SPAN)
    )
    samples, expected = render_table(edited.to_dataframe()), edited.render()
    assert np.std(samples - expected) < 0.05 * np.std(expected)


@pytest.mark.parametrize(("row_count", "recording"), [(None, "front"), (40, "back")])
def test_another_recording_or_missing_rows_are_refused(
    back, render_table, capsys, row_count, recording
):
    with pytest.raises(SystemExit):
        render_table(back.to_dataframe()[:row_count], recording=recording)
    assert "edited.csv: is not an edit of the inversion of" in capsys.readouterr().err


def test_the_recording_is_never_replaced(back, vowel_paths, tmp_path):
    recording = shutil.copy(vowel_paths["back"], tmp_path)
    back.save(tmp_path / "back.csv")
    with pytest.raises(SystemExit, match="back.wav: is an input"):
        run_cli(
            "synth",
            tmp_path / "back.csv",
            "--recording",
            recording,
            "--out",
            tmp_path,
            "--overwrite",
        )


def test_uncalibrated_ema_moves_the_lips_and_keeps_the_source(model, back, vowel_paths, tmp_path):
    sensors = back.sensors.mean(axis=0) + np.random.default_rng(0).normal(0, 1, back.sensors.shape)
    is_closed = back.times > 0.35
    sensors[:, SENSOR_CHANNELS.index("ll_y")] += 15 * is_closed
    write_sensor_table(tmp_path / "ema.csv", sensors)
    spoken = apply_measured_ema(tmp_path / "ema.csv", back, model)
    assert spoken["r8"][is_closed].mean() < spoken["r8"][~is_closed].mean() - 0.5
    np.testing.assert_array_equal(spoken["glottal_volume"], back["glottal_volume"])
    run_cli(
        "synth", tmp_path / "ema.csv", "--recording", vowel_paths["back"], "--out", tmp_path / "a"
    )
    np.testing.assert_allclose(
        soundfile.read(tmp_path / "a/ema.wav")[0], spoken.synthesize(), atol=1e-4
    )


def test_the_tract_regression_learns_a_nonlinear_map_and_survives_the_card():
    sensors = np.random.default_rng(0).normal(size=(3000, 2))
    controls = np.ones((3000, 16))
    controls[:, 14] = abs(sensors[:, 0])
    sensors[100] = np.nan
    fitted = fit_tract_regression([TractExample(sensors[:2500], controls[:2500])])
    regression = TractRegression.from_card(fitted.to_card())
    tract = regression.predict_tract(sensors[2500:], controls[2500:, 1:4])
    assert np.corrcoef(tract[:, 10], controls[2500:, 14])[0, 1] > 0.95


@pytest.mark.slow
def test_calibrated_ema_gives_the_tract_of_an_unseen_clip(clips_directory, tmp_path):
    directory = write_ema_corpus(tmp_path / "speaker", clips_directory, tubetalk.SHIPPED_MODEL)
    *paths, path = sorted(directory.glob("*.wav"))
    run_cli("calibrate", *paths, "--out", tmp_path / "calibrated")
    model = tubetalk.load(tmp_path / "calibrated")
    result = model.invert(path)
    spoken = apply_measured_ema(path.with_suffix(".csv"), result.hold("r5"), model)
    assert np.corrcoef(spoken["r5"], result["r5"])[0, 1] > 0.8
    write_sensor_table(tmp_path / "moved.csv", result.sensors + 40)
    with pytest.raises(ValueError, match="moved.csv: its sensors lie"):
        apply_measured_ema(tmp_path / "moved.csv", result, model)


def test_continuum_steps_between_the_planted_formants(vowel_paths, tmp_path):
    arguments = (*vowel_paths.values(), "--span", *SPAN, "--other-span", *SPAN, "--out", tmp_path)
    run_cli("continuum", *arguments, "--steps", 4)
    table = pandas.read_csv(tmp_path / "continuum.csv")
    formants_hz = table[["F1_Hz", "F2_Hz"]].to_numpy()
    expected_hz = [each[:2] for each in VOWEL_FORMANTS_HZ.values()]
    np.testing.assert_allclose(formants_hz[[0, -1]], expected_hz, rtol=0.05)
    assert (np.diff(formants_hz, axis=0) * (-1, 1) > 0).all()
    stimuli = [soundfile.read(tmp_path / name)[0] for name in table["file"]]
    np.testing.assert_allclose(compute_loudness_gains(stimuli, 16000), 1, atol=1e-3)
    assert (tmp_path / "continuum.png").is_file()
    with pytest.raises(SystemExit, match="step-04.wav: would be mistaken"):
        run_cli("continuum", *arguments, "--steps", 3, "--overwrite")


def test_loudness_is_a_weighted_and_never_clips():
    tones = [0.5 * np.sin(2 * np.pi * hz * np.arange(16000) / 16000) for hz in (1000, 100)]
    gains = compute_loudness_gains(tones, 16000)
    assert 20 * np.log10(gains[1] / gains[0]) == pytest.approx(19.1, abs=0.2)
    assert gains[1] * 0.5 == pytest.approx(0.95)


@pytest.mark.slow
def test_tokens_of_different_vowels_align_at_their_onsets_and_offsets(back, front):
    delayed = np.concatenate(
        [front.recording[:1600], front.recording[:6000], front.recording[4400:]]
    )
    positions = align_tokens(back.recording, delayed)
    np.testing.assert_allclose(positions[[8, 48]], (16, 64), atol=1.5)
