"""The splits and figures of `experiments`. The test that trains on Ray is in tests/actors."""

import json
import shutil
from types import SimpleNamespace

import pytest

import tubetalk
from learner.storage.model_file import BEST_CHECKPOINT
from tests.helpers.cli import run_cli
from tubetalk.commands.experiments import ExperimentOptions
from tubetalk.studies.experiment_figures import plot_experiment_training, plot_experiment_transfer
from tubetalk.studies.experiments import ExperimentRunner, make_splits

HISTORY = [
    {"iteration": 0, "valid_snr": 9.0},
    {"iteration": 1, "valid_snr": 15.0, "jerk_loss": 1.0},
]


def test_splits_are_disjoint_and_hold_out_every_speaker(tmp_path):
    for speaker in ("a", "b"):
        (tmp_path / speaker).mkdir()
        for index in range(24):
            (tmp_path / speaker / f"{index}.wav").touch()
    options = ExperimentOptions(
        out=tmp_path / "out", single=(tmp_path / "a",), many=(tmp_path,), adapt=(tmp_path / "b",)
    )
    splits = make_splits(options)
    expected_sizes = {"single": [20, 2, 2], "many": [40, 4, 4], "adapt-1-b": [16, 4, 4]}
    for name, sizes in expected_sizes.items():
        assert [len(paths) for paths in splits[name].values()] == sizes
        assert len(set().union(*splits[name].values())) == sum(sizes)
    assert {path.parent.name for path in splits["many"]["test"]} == {"a", "b"}


def test_experiments_need_a_corpus_and_an_empty_directory(input_directory, tmp_path):
    with pytest.raises(SystemExit, match="--single or --many"):
        run_cli("experiments", "--out", tmp_path / "out")
    with pytest.raises(SystemExit, match="is not an empty directory"):
        run_cli("experiments", "--single", input_directory, "--out", input_directory)
    with pytest.raises(SystemExit, match="at least 3 recordings"):
        run_cli("experiments", "--single", input_directory, "--out", tmp_path / "out")


def test_adaptation_runs_once_for_each_positive_clip_count(clips_directory, tmp_path):
    clip_counts = []

    def run_training(config):
        """Record the number of clips, and give the shipped model as the run's result."""
        clip_counts.append(len(config.data.training_paths))
        config.output_directory.mkdir()
        shutil.copy(tubetalk.SHIPPED_MODEL, config.output_directory / BEST_CHECKPOINT)
        return SimpleNamespace(history=HISTORY, directory=config.output_directory)

    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for path in sorted(clips_directory.glob("*.wav"))[:5]:
        shutil.copy(path, corpus)
    options = ExperimentOptions(
        out=tmp_path / "out", single=(corpus,), adapt=(corpus,), adapt_clips=(0, 2, 2, 99)
    )
    ExperimentRunner(options, run_training, run_training).run_all()
    results = json.loads((options.out / "results.json").read_text())
    assert clip_counts == [3, 2]
    assert list(results["adaptation"]["adapt-1-corpus"]) == ["0", "2"]


def test_experiment_figures_plot_each_speaker_and_adaptation():
    history = [row | {"speaker_snr": {"a": 1.0, "b": 2.0}} for row in HISTORY]
    unseen = {"speakers": {"c": {"snr": 12.0, "snr_deviation": 1.0}}}
    results = {
        "models": {"many": {"history": history, "unseen": unseen}},
        "adaptation": {"adapt-1-c": {"0": {}, "20": {"history": HISTORY}}},
    }
    training_axes = plot_experiment_training(results).axes[0]
    assert [line.get_label() for line in training_axes.lines] == ["all", "a", "b"]
    unseen_axes, adaptation_axes = plot_experiment_transfer(results).axes
    assert list(unseen_axes.lines[0].get_ydata()) == [12.0]
    assert [line.get_label() for line in adaptation_axes.lines] == ["20 clips"]
