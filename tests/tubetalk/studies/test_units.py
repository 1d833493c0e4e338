import numpy as np
import pytest

import tubetalk
from tests.helpers.studies import (
    make_consonant_utterances,
    parametrize_shuffling,
    run_study_command,
)
from tubetalk.studies.data import add_control_movements, standardize_movements
from tubetalk.studies.units import compare_conditions


@parametrize_shuffling
def test_units_separate_the_contrast_that_their_input_encodes(is_shuffled):
    utterances = make_consonant_utterances(np.random.default_rng(0), 40, is_shuffled)
    train, test = utterances[:25], utterances[25:]
    add_control_movements(train, test)
    standardize_movements(train, test)
    abx = compare_conditions(train, test, seed_count=2, step_count=40)["abx"]
    if is_shuffled:
        assert max(row["overall"]["mean"] for row in abx.values()) < 0.57
    else:
        assert abx["articulation"]["place"]["mean"] > 0.9
        assert abx["articulation"]["manner"]["mean"] < 0.62
        assert abx["acoustics"]["manner"]["mean"] > 0.9
        assert abx["acoustics"]["place"]["mean"] < 0.62
        assert abx["late fusion"]["overall"]["mean"] > 0.95
        assert abx["late fusion, control"]["overall"]["mean"] < 0.95


def test_a_model_trained_with_phone_labels_is_rejected(clips_directory, tmp_path):
    arguments = (clips_directory, "--model", tubetalk.SHIPPED_MODEL, "--steps", 3)
    with pytest.raises(SystemExit, match="leak"):
        run_study_command("units", *arguments, output_directory=tmp_path)
