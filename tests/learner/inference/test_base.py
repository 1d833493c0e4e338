"""Inverters reproduce the outputs of the releases that wrote their model files."""

import dataclasses

import numpy as np
import pytest

from learner.inference.loading import load_inverter
from learner.model_config import model_config_from_dict, model_config_to_dict
from learner.storage.model_file import read_model_file, write_model_file
from tests.helpers.model_files import (
    MODEL_NAMES,
    TOLERANCES,
    extract_model,
    load_expected_output,
    load_features,
)
from trm.errors import InputError


@pytest.fixture(scope="module")
def features():
    return load_features()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_outputs_match_the_stored_ones_before_and_after_conversion(name, features, tmp_path):
    path = extract_model(name, tmp_path)
    write_model_file(tmp_path / "converted", read_model_file(path))
    for model_path in (path, tmp_path / "converted"):
        inverter, _ = load_inverter(model_path)
        utterance = inverter.invert(features).utterance
        expected_voice = load_expected_output(name, "voice")
        expected_controls = load_expected_output(name, "controls")
        np.testing.assert_allclose(utterance.voice, expected_voice, **TOLERANCES)
        np.testing.assert_allclose(utterance.controls, expected_controls, **TOLERANCES)


def test_parameter_ranges_come_from_the_file(features, tmp_path):
    model_file = read_model_file(extract_model("format2-imitate", tmp_path))
    architecture = model_config_to_dict(model_file.model_config)
    architecture["articulatory_model"]["voice_ranges"]["breathiness"] = [9.0, 9.1]
    config = model_config_from_dict("imitate", architecture)
    write_model_file(tmp_path / "edited", dataclasses.replace(model_file, model_config=config))
    inverter, _ = load_inverter(tmp_path / "edited")
    assert 9.0 <= inverter.invert(features).utterance["breathiness"] <= 9.1


def test_missing_tensor_is_named(tmp_path):
    model_file = read_model_file(extract_model("format2-imitate", tmp_path))
    del model_file.weights["inverse.head.bias"]
    write_model_file(tmp_path / "incomplete", model_file)
    with pytest.raises(InputError, match="incomplete: .*Missing.*head.bias"):
        load_inverter(tmp_path / "incomplete")
