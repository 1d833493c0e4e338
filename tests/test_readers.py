"""Seeded property tests of the readers of every input format."""

import numpy as np
import pytest

from tests.helpers.mutations import check_reader_on_mutations
from tests.helpers.random_files import GENERATORS

SEED_COUNT = 20
MUTATION_COUNT = 200
TOLERANCE = 1e-4  # tables have four decimals


def assert_same_content(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for actual_item, expected_item in zip(actual, expected):
            assert_same_content(actual_item, expected_item)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("format_name", GENERATORS)
def test_random_files_round_trip(tmp_path, format_name):
    for seed in range(SEED_COUNT):
        file = GENERATORS[format_name](tmp_path, np.random.default_rng(seed))
        assert_same_content(file.read(), file.expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # damaged values overflow
@pytest.mark.parametrize("format_name", GENERATORS)
def test_damaged_files_are_read_or_named(tmp_path, format_name):
    file = GENERATORS[format_name](tmp_path, np.random.default_rng(0))
    check_reader_on_mutations(file.path, file.read, MUTATION_COUNT)
