"""`train` without Ray, its options, and its callbacks."""

import dataclasses
import re
import shlex
from pathlib import Path

import pytest

from learner.config import EmJEmConfig, LossWeights, TrainingConfig
from tests.helpers.cli import run_cli
from tests.helpers.driver_process import read_metrics
from tests.helpers.python_process import run_cli_without_importing
from tests.helpers.synthetic_clips import write_interview
from tubetalk.commands.callbacks import format_iteration_timing, plot_learning_curves
from tubetalk.commands.main import parse_arguments
from tubetalk.commands.train import train_in_process
from tubetalk.commands.train_options import TrainOptions

TINY_OPTIONS = TrainOptions(width=32, depth=2, steps=8, batch=4)
OPTIONAL_MODULES = ["ray", "librosa", "wandb", "pooch", "pystoi"]


def train_tiny_model(**changes):
    return train_in_process(dataclasses.replace(TINY_OPTIONS, **changes).to_config())


def test_default_options_give_the_default_config():
    assert TrainOptions().to_config() == TrainingConfig()


def test_losses_flag_sets_only_the_named_weights():
    config = parse_arguments("train --losses acceleration=600 jerk_loss=0".split()).to_config()
    assert config.method.loss_weights == LossWeights(acceleration=600, jerk=0)


@pytest.mark.parametrize("assignment", ["speed=1", "jerk", "jerk=-1", "jerk=nan", "jerk=1,5"])
def test_invalid_loss_weight_names_the_flag(assignment):
    with pytest.raises(SystemExit, match="--losses"):
        run_cli("train", "--without-ray", "--losses", assignment)


def test_flat_options_map_onto_the_grouped_config():
    arguments = "train --method emjem --batch 8 --at-once 0 --gamma 0.5 --epochs 3 --ranks 2"
    config = parse_arguments(arguments.split()).to_config()
    assert config.optimizer.batch_size == 8
    assert config.optimizer.max_micro_batch_size is None
    assert config.replay.drop_fraction == 0.5
    assert config.method == EmJEmConfig(epoch_count=3)
    assert config.runtime.world_size == 2


def test_arguments_parse_back_to_the_same_options():
    options = TrainOptions(data=(Path("a b"), Path("c")), out=Path("run"), resume=True, gamma=0.0)
    arguments = options.to_arguments()
    assert arguments == ["--data", "a b", "c", "--out", "run", "--resume", "--gamma", "0.0"]
    assert parse_arguments(["train", *arguments]) == options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--iters 0", "--iters must be"),
        ("--at-once -1", "--at-once must be"),
        ("--gamma 2", "--gamma must be from 0 to 1"),
        ("--resume", "--resume needs .* --out"),
        ("--method emjem --variants 2", "--variants"),
        ("--ranks 2", "--ranks .* --without-ray"),
    ],
)
def test_invalid_option_is_reported_by_its_flag(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        run_cli("train", "--without-ray", *arguments.split())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_training_without_ray_resumes_and_needs_no_optional_module(clips_directory, tmp_path):
    options = TrainOptions(
        data=(clips_directory,),
        out=tmp_path,
        without_ray=True,
        width=64,
        depth=3,
        steps=24,
        batch=8,
    )
    for changes in ({"iters": 1}, {"iters": 3, "resume": True}):
        arguments = dataclasses.replace(options, **changes).to_arguments()
        run_cli_without_importing(OPTIONAL_MODULES, "train", *arguments)
    rows = read_metrics(tmp_path)
    assert len(rows) == 4
    assert rows[-1]["valid_snr"] > rows[0]["valid_snr"] + 1
    assert (tmp_path / "listen/1-imitation.wav").exists()


@pytest.mark.slow
def test_long_recording_above_the_memory_budget_trains(tmp_path):
    write_interview(tmp_path / "talk.flac")
    run = train_tiny_model(
        iters=2,
        data=(tmp_path / "talk.flac",),
        out=tmp_path / "run",
        width=16,
        depth=1,
        batch=2,
        variants=2,
        corpus_megabytes=1,
    )
    assert not run.dataset.fits_in_memory(1)
    assert run.history[2]["valid_snr"] > run.history[0]["valid_snr"]


def test_timing_line_names_the_bottleneck_and_nonzero_counters():
    metrics = {"training_seconds": 2, "waiting_seconds": 7, "validating_seconds": 1}
    metrics |= {"skipped_steps": 0, "skipped_pairs": 3}
    assert format_iteration_timing(metrics) == (
        "2.0 s training, 7.0 s waiting, 1.0 s validating: synthesis is the limit; skipped pairs: 3"
    )
    assert "training is the limit" in format_iteration_timing(metrics | {"waiting_seconds": 0})


def test_wandb_receives_metrics_and_media_under_one_run_id(clips_directory, tmp_path, monkeypatch):
    for name in ("DATA", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / ".home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    for iteration_count in (1, 2):
        run = train_tiny_model(
            iters=iteration_count, data=(clips_directory,), out=tmp_path, resume=True, wandb=True
        )
    log_paths = list(tmp_path.glob(".wandb/wandb/offline-run-*/*.wandb"))
    assert [path.name for path in log_paths] == [f"run-{run.card['id']}.wandb"] * 2
    for log_path in log_paths:
        assert b"valid_snr" in log_path.read_bytes()
        assert b"replay_megabytes" in log_path.read_bytes()
        media_suffixes = {path.suffix for path in log_path.parent.glob("files/media/*/*")}
        assert media_suffixes >= {".png", ".wav"}


@pytest.mark.parametrize("failing_function", ["wandb.init", "wandb.Audio"])
@pytest.mark.slow
def test_wandb_failure_does_not_stop_training(
    clips_directory, tmp_path, monkeypatch, caplog, failing_function
):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setattr(failing_function, lambda *_, **__: 1 / 0)
    train_tiny_model(iters=2, data=(clips_directory,), out=tmp_path, wandb=True)
    assert len(read_metrics(tmp_path)) == 3
    assert "wandb failed" in caplog.text


def test_console_explains_the_score_and_ends_with_a_command_that_runs(
    clips_directory, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "tubetalk.commands.train.train_on_this_machine", lambda config, _: train_in_process(config)
    )
    options = dataclasses.replace(
        TINY_OPTIONS, iters=1, data=(clips_directory,), out=Path("my run"), without_ray=True
    )
    run_cli("train", *options.to_arguments())
    output = capsys.readouterr().out
    assert "signal-to-noise ratio" in output
    assert re.search(r"Best: .* dB (above|below) the baseline", output)
    run_cli(*shlex.split(output.splitlines()[-1])[1:])
    assert len(list(tmp_path.glob("*.html"))) == 1


def test_learning_curves_plot_the_snr_with_its_baseline_and_each_loss_separately():
    history = [
        {"iteration": 0, "valid_snr": 9.0},
        {"iteration": 1, "valid_snr": 15.0, "jerk_loss": 1.0, "power_loss": 2.0, "steps": 64},
        {"iteration": 2, "valid_snr": 17.0, "jerk_loss": 0.5, "power_loss": 1.0, "steps": 64},
    ]
    snr_axes, *loss_axes = plot_learning_curves(history, baseline_snr=14.5).axes
    assert snr_axes.lines[0].get_xydata().tolist() == [[0, 9], [1, 15], [2, 17]]
    assert list(snr_axes.lines[1].get_ydata()) == [14.5, 14.5]
    assert [(axes.get_title(), list(axes.lines[0].get_ydata())) for axes in loss_axes] == [
        ("power_loss", [2, 1]),
        ("jerk_loss", [1, 0.5]),
    ]
