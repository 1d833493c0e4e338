import json

import pytest

from learner.audio.mel import SAMPLE_RATE
from learner.model_config import (
    OUTPUT_RATE_HZ,
    EmJEmModelConfig,
    ImitateModelConfig,
    model_config_from_dict,
    model_config_to_dict,
)
from trm.errors import InputError


@pytest.mark.parametrize("config", [ImitateModelConfig(32, 2), EmJEmModelConfig()])
def test_config_survives_json(config):
    values = json.loads(json.dumps(model_config_to_dict(config)))
    assert model_config_from_dict(config.method, values) == config


def test_default_output_rate_is_the_sample_rate_of_the_features():
    assert OUTPUT_RATE_HZ == SAMPLE_RATE


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"causal": True}, "unknown keys: causal"),
        ({"width": "32"}, "architecture.width has the invalid value '32'"),
        ({"depth": True}, "architecture.depth"),
        ({"articulatory_model": {}}, "articulatory_model lacks the keys: .*rest_radii_cm"),
    ],
)
def test_invalid_values_are_named(changes, message):
    values = model_config_to_dict(ImitateModelConfig(32, 2)) | changes
    with pytest.raises(InputError, match=message):
        model_config_from_dict("imitate", values)


@pytest.mark.parametrize("limits", [[1], [1, 2, 3], [1, float("nan")], 5])
def test_invalid_range_is_named(limits):
    values = model_config_to_dict(EmJEmModelConfig())
    values["voice_ranges"]["loss"] = limits
    with pytest.raises(InputError, match="voice_ranges.loss"):
        model_config_from_dict("emjem", values)
