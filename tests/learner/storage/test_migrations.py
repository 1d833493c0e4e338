"""Files of formats 1 and 2, as their own releases wrote them, open in the current format."""

import dataclasses

import numpy as np
import pytest

from learner.config import LossWeights, config_from_settings
from learner.methods.registry import build_objective
from learner.storage.migrations import LOSS_RENAMES, MIGRATIONS
from learner.storage.model_file import (
    FORMAT_VERSION,
    compute_weights_digest,
    read_model_file,
    write_model_file,
)
from tests.helpers.model_files import (
    FORMAT_4_MODEL_NAMES,
    STORED_MODEL_NAMES,
    extract_model,
    read_raw_file,
    write_raw_file,
)

# After one step, a first moment is (1 - beta) times the gradient. Keyed by method and state name.
FIRST_MOMENT_FACTORS = {
    ("imitate", "momentum"): 0.08,
    ("imitate", "exp_avg"): 0.1,
    ("emjem", "exp_avg"): 0.5,
}


def test_every_earlier_format_has_a_migration():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))


@pytest.mark.parametrize("name", STORED_MODEL_NAMES)
def test_weights_and_optimizer_state_reach_the_right_parameters(name, tmp_path):
    path = extract_model(name, tmp_path)
    model_file = read_model_file(path)
    assert len(model_file.weights) + len(model_file.training_state) == len(read_raw_file(path)[1])
    assert model_file.training_state["step"] == 1

    config = config_from_settings(model_file.card["settings"])
    objective = build_objective(config, model_file.model_config, model_file.weights)
    for parameter_name, parameter in objective.named_parameters():
        if name == "format1-imitate" and parameter_name.startswith("phone_classifier."):
            continue
        uses_muon = model_file.method == "imitate" and parameter.ndim == 2
        state_name = "momentum" if uses_muon else "exp_avg"
        first_moment = model_file.training_state[f"optimizer/{parameter_name}/{state_name}"]
        expected = FIRST_MOMENT_FACTORS[model_file.method, state_name] * parameter.detach().numpy()
        np.testing.assert_allclose(first_moment, expected, rtol=1e-5, err_msg=parameter_name)


@pytest.mark.parametrize("name", FORMAT_4_MODEL_NAMES)
def test_rewriting_a_format_4_file_keeps_its_digest(name, tmp_path):
    model_file = read_model_file(extract_model(name, tmp_path))
    expected = compute_weights_digest(model_file)
    write_model_file(tmp_path / "converted", model_file)
    assert compute_weights_digest(read_model_file(tmp_path / "converted")) == expected


def test_flat_settings_become_a_config(tmp_path):
    settings = read_model_file(extract_model("format1-imitate", tmp_path)).card["settings"]
    config = config_from_settings(settings)
    assert (config.method.width, config.method.depth, config.optimizer.batch_size) == (16, 2, 4)
    assert config.optimizer.max_micro_batch_size is None  # stored as 0
    assert settings["loss_weights"]["label_posture"] == 26


def test_loss_keys_are_renamed_in_every_ancestor_card(tmp_path):
    path = extract_model("format2-imitate", tmp_path)
    card, tensors = read_raw_file(path)
    metrics = dict.fromkeys(LOSS_RENAMES, 0.5)
    card |= {"metrics": metrics}
    write_raw_file(path, card | {"started_from": card | {"started_from": card}}, tensors)

    current_keys = {f"{field.name}_loss" for field in dataclasses.fields(LossWeights)}
    current_keys.add("nasalization_loss")  # no longer trained on, but old histories keep it
    card, card_count = read_model_file(path).card, 0
    while card:
        assert card["metrics"].keys() <= current_keys
        assert list(card["metrics"].values()) == list(metrics.values())
        card, card_count = card.get("started_from"), card_count + 1
    assert card_count == 3


@pytest.mark.parametrize(
    ("settings", "expected_key"),
    [
        ({"start_from": "model", "guide": "phones"}, "label_posture_loss"),
        ({"start_from": None, "guide": "none"}, "label_posture_loss"),
        ({"start_from": "model", "guide": "none"}, "teacher_posture_loss"),
    ],
)
def test_guide_loss_in_the_history_is_renamed_by_its_meaning(tmp_path, settings, expected_key):
    path = extract_model("format2-imitate", tmp_path)
    card, tensors = read_raw_file(path)
    card["settings"] |= settings
    card["history"] = [{"iteration": 1, "guide_loss": 0.5, "doubt_loss": 0.25}]
    write_raw_file(path, card, tensors)
    assert read_model_file(path).card["history"] == [
        {"iteration": 1, expected_key: 0.5, "variance_calibration_loss": 0.25}
    ]
