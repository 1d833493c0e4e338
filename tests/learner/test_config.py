import dataclasses
import json
from pathlib import Path

import pytest

from learner.config import (
    DataConfig,
    EmJEmConfig,
    ImitateConfig,
    LossWeights,
    ReplayConfig,
    RuntimeConfig,
    TrainingConfig,
    config_from_settings,
    config_to_settings,
)
from trm.errors import InputError

FORMAT_2_SETTINGS = Path(__file__).parents[1] / "data/format2-run/run/settings.json"


@pytest.mark.parametrize(
    "method",
    [
        ImitateConfig(width=64, loss_weights=LossWeights(jerk=2.0)),
        EmJEmConfig(sample_count=3, noise_std=0, lesser_loss="control"),
    ],
)
def test_config_round_trips_through_json(method):
    config = TrainingConfig(
        output_directory=Path("runs/first"),
        data=DataConfig(training_paths=(Path("a"), Path("b")), channel=2),
        replay=ReplayConfig(drop_fraction=0),
        method=method,
        runtime=RuntimeConfig(cluster=Path("cluster.yaml"), world_size=2),
    )
    assert config_from_settings(json.loads(json.dumps(config_to_settings(config)))) == config


@pytest.mark.parametrize("method", [ImitateConfig(), EmJEmConfig()])
def test_settings_keep_every_key_of_format_2(method):
    released_keys = json.loads(FORMAT_2_SETTINGS.read_text())["settings"].keys()
    settings = config_to_settings(TrainingConfig(method=method))
    added_keys = {"loss_weights", "process", "sampler", "preset", "clips", "crop", "noise_frames"}
    assert settings.keys() == released_keys | added_keys


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"iters": 0}, "`iters` must be above 0, not 0"),
        ({"batch": 0}, "`batch` must be above 0"),
        ({"seed": -1}, "`seed` must be 0 or more"),
        ({"learning_rate": float("nan")}, "`learning_rate` must be above 0"),
        ({"gamma": 1.5}, "`gamma` must be from 0 to 1"),
        ({"method": "emjem", "variants": 1}, "`variants` and `guide`"),
        ({"method": "emjem", "guide": "phones"}, "`variants` and `guide`"),
        ({"preset": "quick"}, "`preset` does not apply to `method` imitate"),
        ({"process": "module:Class"}, "`process` does not apply to `method` imitate"),
        ({"method": "emjem", "process": "module:Class"}, "`process` needs its observations"),
        ({"method": "other"}, "`method` must be imitate or emjem"),
        ({"without_ray": True, "ranks": 2}, "contradict `without_ray`"),
        ({"resume": True}, "`resume` needs"),
        ({"batch_size": 4}, "unknown settings: batch_size"),
    ],
)
def test_invalid_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        config_from_settings(settings)


def test_field_without_a_settings_key_is_rejected():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class ExtendedDataConfig(DataConfig):
        undeclared: int = 1

    with pytest.raises(TypeError, match="undeclared"):
        config_to_settings(TrainingConfig(data=ExtendedDataConfig()))
