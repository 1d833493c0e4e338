import json

import numpy as np

from tests.helpers.studies import run_study_command
from tests.helpers.synthetic_ema import make_synthetic_ema, write_ema_table
from tubetalk.studies.pca import cross_validate_pca


def compute_gain_over_baseline(positions):
    metrics = cross_validate_pca(positions, seed_count=3)
    return metrics["held_out_total"]["mean"] - metrics["shuffled_total"]["mean"]


def test_pca_beats_its_baseline_only_if_sensors_are_correlated():
    _, positions = make_synthetic_ema(2000)
    shuffled_positions = np.random.default_rng(1).permuted(positions, axis=0)
    assert compute_gain_over_baseline(positions) > 0.2
    assert abs(compute_gain_over_baseline(shuffled_positions)) < 0.02


def test_study_writes_parameters_and_the_model_that_gives_them(tmp_path):
    factors, positions = make_synthetic_ema(400)
    ema_path = write_ema_table(tmp_path / "a.csv", positions)
    metrics = run_study_command("pca", ema_path, output_directory=tmp_path / "out")
    (speaker_metrics,) = metrics["speakers"].values()
    assert len(speaker_metrics["held_out_total"]["seeds"]) == 3

    table = np.loadtxt(tmp_path / "out/parameters/a.csv", delimiter=",", skiprows=1)
    parameters = table[:, 1:]
    assert np.corrcoef(parameters[:, 0], factors[:, 0])[0, 1] > 0.99
    (model,) = json.loads((tmp_path / "out/models.json").read_text()).values()
    centered_positions = positions.reshape(len(positions), -1) - model["mean"]
    expected = centered_positions @ np.transpose(model["encoder_matrix"])
    np.testing.assert_allclose(parameters, expected, atol=1e-3)
