"""EmJEm on forward processes other than the tube."""

import dataclasses
import sys

import numpy as np
import pytest

import tubetalk
from examples.arm import Arm, draw_strokes
from learner.config import config_from_settings
from learner.model_config import ProcessConfig
from learner.simulation.execution import simulate_requests
from learner.simulation.protocol import load_process
from learner.simulation.records import (
    SynthesisRequest,
    SynthesisResult,
    decode_results,
    encode_requests,
    select_shard,
)
from learner.storage.model_file import read_model_file, write_model_file
from learner.training.run import run_training
from learner.training.workers import open_inline_workers
from trm.errors import InputError
from tubetalk.commands.train import train_in_process
from tubetalk.commands.train_options import TrainOptions

ARM = "examples.arm:Arm"


class Gauge:
    """Has a known inverse, and outputs that float16 cannot hold."""

    parameter_spec = tubetalk.ParameterSpec({"signal": (0, 2)}, {"offset": (-1, 3)})

    def simulate(self, controls, constants):
        return np.hstack([1e6 * controls, np.full_like(controls, constants[0])])

    def score(self, observation, simulation):
        return -abs(observation - simulation).mean()


class UnstableGauge(Gauge):
    def simulate(self, controls, constants):
        return super().simulate(controls, constants) * (np.nan if constants[0] < 0 else 1)


class FailingGauge(Gauge):
    def simulate(self, controls, constants):
        raise ZeroDivisionError("planted")


class TruncatingGauge(Gauge):
    def simulate(self, controls, constants):
        return controls[1:]


def train_process(directory, observations, process_name=ARM, **settings):
    np.save(directory / "data.npy", observations)
    defaults = {"data": [directory / "data.npy"], "out": directory / "run", "preset": "quick"}
    defaults |= {"method": "emjem", "process": process_name, "iters": 1, "epochs": 1, "clips": 8}
    return run_training(config_from_settings(defaults | settings), open_inline_workers)


def score_model(model_path, strokes):
    arm, parameters = Arm(), tubetalk.load_process_model(model_path).invert_batch(strokes)
    return np.mean([arm.score(s, arm.simulate(*p)) for s, p in zip(strokes, parameters)])


@pytest.fixture(scope="module")
def arm_run(tmp_path_factory):
    return train_process(tmp_path_factory.mktemp("arm"), draw_strokes(20, seed=0))


def test_arm_learns_more_than_from_as_many_uniform_simulations(tmp_path, capsys):
    np.save(tmp_path / "strokes.npy", draw_strokes(200, seed=0))
    options = TrainOptions(process=ARM, data=(tmp_path,), preset="quick", iters=6, clips=32)
    options = dataclasses.replace(options, epochs=2, batch=16, learning_rate=4e-3)
    errors_mm = {}
    for sampler in ("posterior", "uniform"):
        sampler_options = dataclasses.replace(options, sampler=sampler, out=tmp_path / sampler)
        run = train_in_process(sampler_options.to_config())
        assert [row["spoken_seconds"] for row in run.history[1:]] == [64 * 32] * 6
        errors_mm[sampler] = -score_model(run.directory, draw_strokes(30, seed=1))
    assert errors_mm["posterior"] < 0.8 * errors_mm["uniform"]
    assert "dB" not in capsys.readouterr().out


def test_known_controls_and_constants_are_recovered(tmp_path):
    rng = np.random.default_rng(0)
    signals, offsets = rng.uniform(0.5, 1.5, (120, 8, 1)), rng.uniform(0, 2, (120, 1))
    observations = np.array(list(map(Gauge().simulate, signals, offsets)))
    settings = {"iters": 4, "epochs": 2, "clips": 96, "batch": 32, "learning_rate": 1e-2}
    settings |= {"noise_frames": 0}
    run = train_process(tmp_path, observations[20:], f"{__name__}:Gauge", loss_weight=1, **settings)
    model = tubetalk.load_process_model(run.directory)
    assert (model.control_names, model.constant_names) == (("signal",), ("offset",))
    controls, constants = zip(*model.invert_batch(observations[:20]))
    assert abs(np.array(controls) - signals[:20]).mean() < 0.4 * signals.std()
    assert abs(np.array(constants) - offsets[:20]).mean() < 0.4 * offsets.std()


def test_python_inversion_gives_the_validation_score(arm_run):
    strokes = [clip.values for clip in arm_run.dataset.validation_clips]
    expected = arm_run.best_metrics["valid_snr"]
    assert score_model(arm_run.directory, strokes) == pytest.approx(expected, rel=1e-4)


def test_loading_a_model_never_imports_the_module_that_it_names(arm_run, tmp_path, monkeypatch):
    (tmp_path / "planted_process.py").write_text("class Arm: pass")
    monkeypatch.syspath_prepend(tmp_path)
    model_file = read_model_file(arm_run.directory)
    name, path = "planted_process:Arm", tmp_path / "model.safetensors"
    config = dataclasses.replace(model_file.model_config, process=ProcessConfig(name, 2))
    card = model_file.card | {"settings": model_file.card["settings"] | {"process": name}}
    write_model_file(path, dataclasses.replace(model_file, model_config=config, card=card))

    assert tubetalk.load_process_model(path).invert(np.zeros((5, 2))).controls.shape == (5, 2)
    with pytest.raises(InputError, match="inverts planted_process:Arm, not speech"):
        tubetalk.load(path)
    train_process(tmp_path, draw_strokes(20, seed=0), start_from=path)
    assert "planted_process" not in sys.modules


def test_run_resumes_only_with_the_same_process_and_data(tmp_path, monkeypatch):
    strokes = draw_strokes(20, seed=0)
    history = train_process(tmp_path, strokes).history
    assert train_process(tmp_path, strokes, iters=2, resume=True).history[:-1] == history
    with pytest.raises(InputError, match="differ from those in"):
        train_process(tmp_path, strokes + 0.01, resume=True)
    changed_spec = tubetalk.ParameterSpec({"shoulder": (-1, 1), "elbow": (-1, 1)})
    monkeypatch.setattr(Arm, "parameter_spec", changed_spec)
    with pytest.raises(InputError, match="other parameters, ranges or columns"):
        train_process(tmp_path, strokes, resume=True)


@pytest.mark.parametrize(
    ("process_name", "observations", "message"),
    [
        ("absent_module:Arm", np.eye(2), "cannot be constructed .ModuleNotFoundError"),
        ("examples.arm", np.eye(2), "Expected module:Class"),
        ("builtins:dict", np.eye(2), "must have parameter_spec, simulate and score"),
        (f"{__name__}:FailingGauge", np.eye(2), "simulate raised ZeroDivisionError..planted"),
        (f"{__name__}:TruncatingGauge", np.eye(2), r"shape \(1, 1\), expected \(2, columns\)"),
        (ARM, np.eye(3), "simulates 2 columns, but the observations have 3"),
        (ARM, np.eye(2) * np.nan, "data.npy: has values that are not finite"),
        (ARM, np.ones((2, 2, 2)), "data.npy: expected real numbers of shape"),
        (ARM, np.eye(2).astype(object), "data.npy: cannot be read as a numeric .npy file"),
    ],
)
def test_invalid_process_or_data_is_named(tmp_path, process_name, observations, message):
    with pytest.raises(InputError, match=message):
        train_process(tmp_path, np.stack([observations, 2 * observations]), process_name)


@pytest.mark.parametrize("shape", [(5,), (5, 3), (0, 2)])
def test_observation_of_another_shape_is_refused(arm_run, shape):
    with pytest.raises(InputError, match=r"shape \(frames, 2\)"):
        tubetalk.load_process_model(arm_run.directory).invert(np.zeros(shape))


class BatchGauge(Gauge):
    frame_rate = 4
    observation_dtype = np.float64

    def simulate_batch(self, requests):
        return [
            SynthesisResult(constants, controls, 1, self.simulate(controls, constants))
            for constants, controls, _ in map(dataclasses.astuple, requests)
        ]


def test_batch_process_reports_seconds_at_its_frame_rate(tmp_path):
    observations = np.random.default_rng(0).uniform(0, 2, (4, 6, 2))
    run = train_process(tmp_path, observations, f"{__name__}:BatchGauge")
    assert run.history[1]["spoken_seconds"] == 16 * 6 / 4


def test_shard_keeps_its_process_and_skips_non_finite_rows():
    requests = [SynthesisRequest(np.array([x]), np.ones((3, 1))) for x in (0, -1, 2)]
    table = encode_requests([*requests, *requests], f"{__name__}:UnstableGauge")
    shard = simulate_requests(select_shard(table, 1, 2))
    assert shard.skipped_count == 1
    assert [item.observation[0].tolist() for item in decode_results(shard.results)] == [
        [1e6, 0],
        [1e6, 2],
    ]


def test_tube_is_a_forward_process(tmp_path):
    name = "learner.processes.tube:TubeProcess"
    tube, rng = load_process(name), np.random.default_rng(0)
    controls, constants = (
        np.array(list(ranges.values())).T
        for ranges in (tube.parameter_spec.controls, tube.parameter_spec.constants)
    )
    mels = [tube.simulate(rng.uniform(*controls, (16, 16)), rng.uniform(*constants)) for _ in "abc"]
    assert mels[0].shape == (16, 80)
    assert tube.score(mels[0], 0.9 * mels[0]) == pytest.approx(20, abs=0.05)
    assert train_process(tmp_path, mels, name).history[1]["replay_pairs"] == 16
