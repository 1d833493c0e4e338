import numpy as np
import pytest

from trm.roots import find_polynomial_roots


@pytest.mark.parametrize("polynomial_count", [1, 7, 16, 101])
def test_planted_roots_are_found(polynomial_count):
    rng = np.random.default_rng(polynomial_count)
    shape = polynomial_count, 4
    upper = rng.uniform(0.5, 1, shape) * np.exp(1j * rng.uniform(0.1, 3, shape))
    expected = np.hstack([upper, upper.conj(), rng.uniform(-1, 1, (polynomial_count, 3))])
    roots = find_polynomial_roots(np.array([np.poly(row).real for row in expected]).T)
    assert roots.shape == expected.shape
    assert abs(roots[:, None] - expected[..., None]).min(axis=2).max() < 1e-7
