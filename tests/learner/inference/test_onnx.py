"""The exported graphs: equality with torch, and the cache."""

import dataclasses

import numpy as np
import pytest
import torch

from learner.inference import graph_cache, graph_export
from learner.inference.loading import load_inverter
from learner.inference.networks import NetworkInverter
from learner.nn.inverse import InverseNetwork
from learner.storage.model_file import ModelFile, read_model_file, write_model_file
from tests.helpers.model_files import (
    TOLERANCES,
    assert_clip_graph_matches_torch,
    extract_model,
    load_expected_output,
    load_features,
)
from tests.helpers.python_process import run_python
from trm.errors import InputError


@pytest.fixture(scope="module")
def features():
    return load_features()


@pytest.fixture
def exported_keys(monkeypatch, tmp_path):
    """The keys that a mock exporter was called with, on an empty cache."""
    keys = []
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        graph_export, "export_graph", lambda _, __, key: keys.append(key) or key.encode() * 9
    )
    return keys


@pytest.fixture
def config(tmp_path):
    return read_model_file(extract_model("format2-imitate", tmp_path)).model_config


def test_exported_graph_matches_torch(features, tmp_path):
    assert_clip_graph_matches_torch(extract_model("format4-imitate", tmp_path), features)


def test_failed_export_falls_back_to_torch(features, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delattr(torch.onnx, "export")
    inverter, _ = load_inverter(extract_model("format4-imitate", tmp_path))
    expected = load_expected_output("format4-imitate", "controls")
    np.testing.assert_allclose(inverter.invert(features).utterance.controls, expected, **TOLERANCES)
    assert "format4-imitate.safetensors: cannot export the ONNX graph" in caplog.text


def test_wide_kernel_gives_the_outputs_of_an_untrimmed_network(config, features, tmp_path):
    torch.manual_seed(0)
    network = InverseNetwork(dataclasses.replace(config, depth=2, kernel_frames=11))
    weights = {f"inverse.{name}": value.numpy() for name, value in network.state_dict().items()}
    write_model_file(tmp_path / "wide", ModelFile(model_config=network.config, weights=weights))
    assert weights["inverse.blocks.0.depthwise_conv.weight"].shape[-1] == 11
    (expected,) = NetworkInverter(network).invert_batch([features])
    actual = load_inverter(tmp_path / "wide")[0].invert(features)
    np.testing.assert_allclose(actual.phone_logits, expected.phone_logits, atol=1e-4)


def test_graph_is_exported_once_per_architecture_and_version(config, exported_keys, monkeypatch):
    for architecture in (config, config, dataclasses.replace(config, depth=7), config):
        graph_cache.load_graph(architecture, "clip")
    assert len(exported_keys) == 2
    monkeypatch.setattr(graph_cache, "GRAPH_VERSION", graph_cache.GRAPH_VERSION + 1)
    graph_cache.load_graph(config, "clip")
    assert len(set(exported_keys)) == 3


def test_damaged_cache_entry_is_replaced(config, exported_keys, tmp_path):
    expected = graph_cache.load_graph(config, "clip")
    (path,) = (tmp_path / "cache/graphs").iterdir()
    content = path.read_bytes()
    graph_cache.write_graph(tmp_path, "other", b"another graph")
    flipped = content[:30] + bytes([content[30] ^ 1]) + content[31:]
    for damaged in (b"", content[:-9], flipped, (tmp_path / "other.onnx.gz").read_bytes()):
        path.write_bytes(damaged)
        assert graph_cache.load_graph(config, "clip") == expected
        assert path.read_bytes() == content


def test_unwritable_cache_only_costs_an_export(config, exported_keys, tmp_path):
    (tmp_path / "cache").touch()
    assert graph_cache.load_graph(config, "clip") == exported_keys[0].encode() * 9


def test_export_leaves_the_random_state_unchanged(config):
    state = torch.get_rng_state()
    graph_export.export_graph(dataclasses.replace(config, depth=1), "clip", "key")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("name", ["inverse.head.bias", "inverse.extra"])
def test_misshapen_or_unexpected_tensor_is_named(name, tmp_path):
    model_file = read_model_file(extract_model("format2-imitate", tmp_path))
    model_file.weights[name] = np.zeros(1, np.float32)
    write_model_file(tmp_path / "wrong", model_file)
    with pytest.raises(InputError, match=f"wrong: .*{name.removeprefix('inverse.')}"):
        load_inverter(tmp_path / "wrong")


def test_runtime_starts_without_telemetry(tmp_path, monkeypatch):
    """The mock module reports the setting that the library would find when it is imported."""
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    (tmp_path / "onnxruntime.py").write_text(
        "import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    code = "import sys; sys.path.insert(0, sys.argv[1]); import learner.inference.onnx_session"
    assert run_python(code, tmp_path) == "1\n"
