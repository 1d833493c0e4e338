import numpy as np
import pytest

from learner.ema.readers import read_ema
from tests.helpers.synthetic_ema import PARAMETER_MOVEMENTS, make_synthetic_ema
from tubetalk.studies.guided_pca import GuidedPca


@pytest.mark.parametrize("seed", range(3))
def test_known_factors_are_recovered_with_their_signs(seed):
    factors, positions = make_synthetic_ema(4000, seed)
    model = GuidedPca.fit(positions)
    parameters = model.encode(positions)
    assert model.names == list(PARAMETER_MOVEMENTS)
    correlations = np.diagonal(np.corrcoef(parameters.T, factors.T), offset=len(model.names))
    assert correlations.min() > 0.98
    assert abs(model.decode(parameters) - positions).mean() < 0.1
    assert 0.995 < model.compute_explained_variance(positions).sum() <= 1


def test_frames_with_a_dropout_do_not_affect_the_fit():
    _, positions = make_synthetic_ema(200)
    expected = GuidedPca.fit(positions[20:])
    positions[:20, 2] = np.nan
    np.testing.assert_allclose(GuidedPca.fit(positions).loadings, expected.loadings)


def test_the_velum_parameter_is_omitted_without_its_sensor():
    _, positions = make_synthetic_ema(200)
    assert GuidedPca.fit(positions[:, :-1]).names == list(PARAMETER_MOVEMENTS)[:-1]


@pytest.mark.parametrize("name", ["hprc/F01_B01_S01_R01_N.mat", "mocha/fsew0_001.ema"])
def test_most_variance_of_real_ema_is_explained(reference_data_directory, name):
    positions = read_ema(reference_data_directory / "speech/ema-samples" / name).positions
    assert GuidedPca.fit(positions).compute_explained_variance(positions).sum() > 0.9
