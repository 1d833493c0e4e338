"""`run_training`: callbacks, the run directory, resuming and worker restarts."""

import json
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest

from learner.config import TrainingConfig
from learner.storage.model_file import read_model_file
from learner.training.checkpoints import LAST_CHECKPOINT, lock_run_directory
from learner.training.errors import TrainingError, WorkerError
from learner.training.metrics import StepMetrics
from learner.training.run import MAX_RESTARTS_PER_ITERATION, TrainingCallback, run_training
from learner.training.workers import LocalWorkerGroup, open_inline_workers
from tests.helpers.trainers import make_config
from trm.errors import InputError


@pytest.fixture
def run_tiny_training(clips_directory, tmp_path):
    def run(callbacks=(), **settings):
        config = make_config(clips_directory, **{"out": tmp_path} | settings)
        return run_training(config, open_inline_workers, callbacks)

    return run


class RecordingCallback(TrainingCallback):
    def __init__(self):
        self.events = []

    def on_dataset_loaded(self, dataset):
        self.events.append("dataset")

    def on_training_start(self, run, workers):
        self.events.append("start")

    def on_iteration_end(self, run, metrics):
        saved_history = read_model_file(run.directory / LAST_CHECKPOINT).card["history"]
        assert saved_history[-1] == metrics
        self.events.append(metrics["iteration"])

    def on_training_end(self, run):
        self.events.append("end")

    def close(self):
        self.events.append("close")


def test_emjem_stores_l_samples_per_clip_and_lowers_its_loss(run_tiny_training, clips_directory):
    paths = sorted(clips_directory.glob("*.wav"))[:4]
    run = run_tiny_training(iters=2, data=paths, method="emjem", samples=2, epochs=4, batch=3)
    _, first, second = run.history
    assert (first["replay_pairs"], second["replay_pairs"]) == (6, 4 + 6)
    assert (first["steps"], second["steps"]) == (8, 16)
    assert second["control_loss"] < first["control_loss"]


def test_run_is_never_overwritten_and_resumes_only_unchanged(
    run_tiny_training, clips_directory, tmp_path
):
    settings = {"guide": "phones", "steps": 16}
    first_history = run_tiny_training(**settings).history
    assert first_history[1]["label_posture_loss"] > 0
    with pytest.raises(InputError, match="add `resume`"):
        run_tiny_training(**settings)
    with pytest.raises(InputError, match="`guide` was phones, and is now none"):
        run_tiny_training(iters=2, resume=True, steps=16)
    with pytest.raises(InputError, match="`loss_weights.jerk` was 0.3, and is now 1"):
        run_tiny_training(resume=True, loss_weights={"jerk": 1}, **settings)
    with pytest.raises(InputError, match="the recordings differ"):
        run_tiny_training(resume=True, data=sorted(clips_directory.glob("*.wav"))[1:], **settings)

    callback = RecordingCallback()
    run_tiny_training([callback], iters=3, resume=True, **settings)
    assert callback.events == ["dataset", "start", 2, 3, "end", "close"]
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["iteration"] for row in rows] == [0, 1, 2, 3]
    assert rows[:2] == first_history
    assert read_model_file(tmp_path / LAST_CHECKPOINT).training_state["step"] == 48
    best_snr = read_model_file(tmp_path).card["metrics"]["valid_snr"]
    assert best_snr == max(row["valid_snr"] for row in rows)


def test_start_from_inherits_the_weights_and_rejects_other_sizes(run_tiny_training, tmp_path):
    source = run_tiny_training(out=tmp_path / "source")
    settings = {"out": tmp_path / "adapted", "start_from": source.directory}
    with pytest.raises(InputError, match="has `width` 32"):
        run_tiny_training(width=16, **settings)
    with pytest.raises(InputError, match="needs `method` imitate"):
        run_tiny_training(method="emjem", **settings)
    adapted = run_tiny_training(width=None, depth=None, **settings)
    assert adapted.history[0]["valid_snr"] == pytest.approx(source.best_metrics["valid_snr"])
    assert adapted.card["started_from"]["id"] == source.card["id"]


def test_two_drivers_cannot_share_a_directory(tmp_path):
    config = TrainingConfig(output_directory=tmp_path)
    with lock_run_directory(config), pytest.raises(InputError, match="another driver"):
        lock_run_directory(config).__enter__()


def test_worker_failure_restarts_from_the_last_checkpoint(run_tiny_training, monkeypatch):
    train_round, initial_steps = LocalWorkerGroup.train_round, []

    def fail_second_round(workers, replay_size):
        initial_steps.append(workers.trainer.step)
        metrics = train_round(workers, replay_size)
        if len(initial_steps) == 2:
            raise BrokenProcessPool("injected")
        return metrics

    monkeypatch.setattr(LocalWorkerGroup, "train_round", fail_second_round)
    run = run_tiny_training(iters=2)
    assert initial_steps == [0, 8, 8]
    assert [row["iteration"] for row in run.history] == [0, 1, 2]


def test_repeated_worker_failure_raises_worker_error(run_tiny_training, monkeypatch):
    def fail_validation(workers):
        raise BrokenProcessPool("injected")

    monkeypatch.setattr(LocalWorkerGroup, "validate", fail_validation)
    callback = RecordingCallback()
    message = f"failed {MAX_RESTARTS_PER_ITERATION + 1} times in iteration 0: injected"
    with pytest.raises(WorkerError, match=message):
        run_tiny_training([callback])
    assert callback.events == ["dataset", "start", "close"]


@pytest.mark.parametrize("cause", ["gradient", "validation SNR"])
def test_divergence_keeps_the_last_checkpoint(run_tiny_training, tmp_path, monkeypatch, cause):
    def train_diverging_round(workers, replay_size):
        if cause == "gradient":
            return StepMetrics(counters={"skipped_steps": 8})
        for parameter in workers.trainer.parameters:
            parameter.data.fill_(np.nan)
        return StepMetrics(counters={"steps": 8})

    monkeypatch.setattr(LocalWorkerGroup, "train_round", train_diverging_round)
    with pytest.raises(TrainingError, match=f"diverged in iteration 1: .*{cause}"):
        run_tiny_training()
    assert len(read_model_file(tmp_path / LAST_CHECKPOINT).card["history"]) == 1
