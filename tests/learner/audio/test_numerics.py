import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d

from learner.audio.numerics import compute_medians, compute_running_maximum


@pytest.mark.parametrize("frame_count", [1, 2, 7, 200])
@pytest.mark.parametrize("radius_frames", [0, 1, 6, 40])
def test_running_maximum_matches_scipy(frame_count, radius_frames):
    track = np.random.default_rng(0).random(frame_count)
    expected = maximum_filter1d(track, 2 * radius_frames + 1, mode="nearest")
    np.testing.assert_array_equal(compute_running_maximum(track, radius_frames), expected)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_medians_ignore_nan():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3, 50, 4)) < 0.5, np.nan, rng.random((3, 50, 4)))
    np.testing.assert_allclose(compute_medians(values), np.nanmedian(values, axis=-1))
