"""Writing, reading and validating model files."""

import dataclasses

import numpy as np
import pytest

from learner.storage.model_file import compute_weights_digest, read_model_file, write_model_file
from tests.helpers.model_files import extract_model, read_raw_file, write_raw_file
from trm.errors import InputError

BIAS = "inverse.head.bias"


@pytest.fixture
def model_file(tmp_path):
    return read_model_file(extract_model("format2-imitate", tmp_path))


@pytest.fixture
def path(model_file, tmp_path):
    write_model_file(tmp_path / "best.safetensors", model_file)
    return tmp_path / "best.safetensors"


def test_round_trip_through_a_run_directory(model_file, path):
    loaded = read_model_file(path.parent)
    assert loaded.model_config == model_file.model_config
    assert loaded.card["settings"] == model_file.card["settings"]
    assert read_raw_file(path)[0]["format_version"] == 5
    np.testing.assert_equal(loaded.weights, model_file.weights)
    np.testing.assert_equal(loaded.training_state, model_file.training_state)


def test_non_contiguous_tensors_keep_their_values(model_file, path):
    weights = {name: np.asfortranarray(weight) for name, weight in model_file.weights.items()}
    write_model_file(path, dataclasses.replace(model_file, weights=weights))
    np.testing.assert_equal(read_model_file(path).weights, model_file.weights)


def test_float16_tensors_load_as_float32(model_file, path):
    weights = {name: weight.astype(np.float16) for name, weight in model_file.weights.items()}
    write_model_file(path, dataclasses.replace(model_file, weights=weights))
    assert read_raw_file(path)[1][BIAS].dtype == np.float16
    loaded = read_model_file(path)
    assert {weight.dtype.name for weight in loaded.weights.values()} == {"float32"}
    np.testing.assert_equal(loaded.weights, weights)


@pytest.mark.parametrize("stored_name", ["best", "format2-imitate"])
@pytest.mark.parametrize(
    ("section", "key", "value", "message"),
    [
        ("features", "sample_rate", 8000, "sample_rate is 8000 in the file and 16000 here"),
        ("features", "dither", 0.1, "dither is 0.1 in the file and unknown here"),
        ("architecture", "attention_heads", 4, "unknown.*attention_heads"),
    ],
)
def test_unsupported_setting_is_named(path, stored_name, section, key, value, message):
    path = path.with_stem(stored_name)
    card, tensors = read_raw_file(path)
    card[section][key] = value
    write_raw_file(path, card, tensors)
    with pytest.raises(InputError, match=f"{path.name}: .*{message}"):
        read_model_file(path)


@pytest.mark.parametrize("stored_name", ["best", "format2-imitate"])
def test_unknown_method_is_named(path, stored_name):
    path = path.with_stem(stored_name)
    card, tensors = read_raw_file(path)
    write_raw_file(path, card | {"method": "diffusion"}, tensors)
    with pytest.raises(InputError, match="method.*diffusion"):
        read_model_file(path)


@pytest.mark.parametrize("name", [BIAS, f"training/optimizer/{BIAS}/exp_avg"])
def test_checksum_detects_one_flipped_bit(path, name):
    card, tensors = read_raw_file(path)
    tensors[name].view(np.uint32)[0] ^= 1
    write_raw_file(path, card, tensors)
    with pytest.raises(InputError, match="checksum"):
        read_model_file(path)


def test_checksum_detects_a_reordered_phone_inventory(path):
    card, tensors = read_raw_file(path)
    card["architecture"]["phones"].reverse()
    write_raw_file(path, card, tensors)
    with pytest.raises(InputError, match="checksum"):
        read_model_file(path)


def test_non_finite_weight_is_named(model_file, path):
    model_file.weights[BIAS][0] = np.nan
    write_model_file(path, model_file)
    with pytest.raises(InputError, match=f"{BIAS} has values that are not finite"):
        read_model_file(path)


def test_truncated_file_is_refused(path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        read_model_file(path)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ({"format_version": 99}, "newer tubetalk .format 99"),
        ({"format_version": 0}, "not a tubetalk model"),
        ({"format_version": "3"}, "not a tubetalk model"),
        ({"format_version": 3}, "not a tubetalk model"),
        ([], "not a tubetalk model"),
    ],
)
def test_newer_or_malformed_card_is_refused(tmp_path, card, message):
    write_raw_file(tmp_path / "model", card, {})
    with pytest.raises(InputError, match=message):
        read_model_file(tmp_path / "model")


def test_missing_checkpoint_is_named(tmp_path):
    with pytest.raises(InputError, match="best.safetensors: no such model file"):
        read_model_file(tmp_path)


def test_digest_depends_on_weights_and_config_but_not_on_the_card(model_file):
    config = model_file.model_config
    variants = [
        {"weights": model_file.weights | {BIAS: model_file.weights[BIAS] + 1}},
        {"model_config": dataclasses.replace(config, phones=config.phones[::-1])},
    ]
    digest = compute_weights_digest(model_file)
    assert compute_weights_digest(dataclasses.replace(model_file, card={})) == digest
    for changes in variants:
        assert compute_weights_digest(dataclasses.replace(model_file, **changes)) != digest
