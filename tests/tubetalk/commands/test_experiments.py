"""The splits of `experiments`. The test that trains on Ray is in tests/actors."""

from types import SimpleNamespace

import pytest

import tubetalk
from tests.helpers.cli import run_cli
from tubetalk.commands.experiments import ExperimentOptions
from tubetalk.studies import experiments as experiment_runner
from tubetalk.studies.experiments import ExperimentRunner, make_splits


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


def test_adaptation_runs_once_for_each_positive_clip_count(clips_directory, tmp_path, monkeypatch):
    clip_counts = []

    def record_clip_count(config):
        clip_counts.append(len(config.data.training_paths))
        return SimpleNamespace(history=[], directory=tmp_path)

    monkeypatch.setattr(experiment_runner, "train_in_process", record_clip_count)
    monkeypatch.setattr(experiment_runner, "_score_model", lambda *_: {})
    options = ExperimentOptions(out=tmp_path, adapt=(clips_directory,), adapt_clips=(0, 2, 2, 99))
    runner = ExperimentRunner(options)
    results = runner._adapt_model(tubetalk.SHIPPED_MODEL, f"adapt-1-{clips_directory.name}")
    assert clip_counts == [2]
    assert list(results) == ["0", "2"]
