"""The committed ONNX graphs, and `python -m tubetalk.assets`.

If a graph differs from torch, the network has changed. Increment GRAPH_VERSION, and then run
`python -m tubetalk.assets --steps graphs`.
"""

import json
import os

import numpy as np
import pytest
import torch

from learner.inference.graph_cache import GRAPH_SUFFIX, read_graph, write_graph
from learner.inference.networks import load_inverse_network
from learner.inference.streaming import CausalStep
from learner.nn.layers import FrameHistory
from learner.storage.model_file import read_model_file
from tests.helpers.model_files import (
    TOLERANCES,
    assert_clip_graph_matches_torch,
    extract_model,
    load_features,
)
from trm.errors import InputError
from tubetalk import shipped
from tubetalk.assets.__main__ import BuildOptions, build_assets
from tubetalk.assets.onnx_graphs import list_graphs, update_graphs


def test_committed_graphs_are_those_of_the_shipped_models():
    keys = list_graphs(shipped.ASSET_DIRECTORY)
    assert set(os.listdir(shipped.GRAPH_DIRECTORY)) == {key + GRAPH_SUFFIX for key in keys}
    for key in keys:
        assert b"site-packages" not in read_graph(shipped.GRAPH_DIRECTORY, key)


@pytest.mark.parametrize("name", shipped.SHIPPED_MODELS)
def test_committed_clip_graph_matches_torch(name):
    path = shipped.SHIPPED_MODELS[name]
    assert_clip_graph_matches_torch(path, load_features(), shipped.GRAPH_DIRECTORY)


@torch.no_grad()
def test_committed_step_graph_matches_torch():
    path, features = shipped.STREAMING_MODEL, load_features()
    model_file = read_model_file(path)
    step = CausalStep(model_file, path, shipped.GRAPH_DIRECTORY)
    network = load_inverse_network(model_file, path)
    inputs = {
        "input_mel": features.input_mel,
        "pitch": features.pitch,
        "speaker_statistics": np.tile(features.speaker_statistics, (len(features), 1)),
    }
    state, history = step.make_initial_state(), FrameHistory()
    for frames in (slice(40), slice(40, None)):
        chunk = {name: array[frames] for name, array in inputs.items()}
        actual = step.session.run_graph(chunk | state | {"is_voiced": features.is_voiced[frames]})
        state = {name: actual[f"next_{name}"] for name in state}
        output = network(*(torch.tensor(array[None]).float() for array in chunk.values()), history)
        voices, _ = network.articulatory_model.compute_voice(
            output.voice_outputs[0], output.reference_length_cm[0]
        )
        controls, _ = network.articulatory_model.compute_controls(
            output.frame_outputs, output.pitch, output.level_db
        )
        sensors = network.decode_sensors(output)
        for name, expected in {
            "voices": voices,
            "controls": controls[0],
            "sensors": sensors[0],
        }.items():
            np.testing.assert_allclose(actual[name], expected, **TOLERANCES, err_msg=name)


def test_update_keeps_the_graphs_of_this_version_and_deletes_others(tmp_path):
    extract_model("format4-imitate", tmp_path)
    (key,) = list_graphs(tmp_path)
    for name in (key, "obsolete"):
        write_graph(tmp_path / "graphs", name, name.encode())
    update_graphs(tmp_path, tmp_path / "graphs")
    assert os.listdir(tmp_path / "graphs") == [key + GRAPH_SUFFIX]
    assert read_graph(tmp_path / "graphs", key) == key.encode()


def test_steps_run_in_dependency_order(input_directory, tmp_path):
    extract_model("format4-imitate", tmp_path).rename(tmp_path / shipped.SHIPPED_MODEL.name)
    options = BuildOptions(
        steps=("sensor-map", "graphs", "streaming"),
        directory=tmp_path,
        distillation_data=(input_directory,),
        distillation_steps=1,
        sensor_map_data=(input_directory,),
    )
    build_assets(options)
    assert sorted(name[:4] for name in os.listdir(tmp_path / "graphs")) == ["clip", "clip", "step"]
    assert len(json.loads((tmp_path / "sensor_map.json").read_text())["rest_mm"]) == 12


def test_missing_data_is_reported_before_any_step_runs(tmp_path):
    extract_model("format4-imitate", tmp_path)
    with pytest.raises(InputError, match="thresholds requires `readings`"):
        build_assets(BuildOptions(steps=("graphs", "thresholds"), directory=tmp_path))
    assert not (tmp_path / "graphs").exists()
