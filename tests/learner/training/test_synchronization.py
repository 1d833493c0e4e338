"""The host waits for the device once in a round, to read the losses, and never in a step."""

import copy
import importlib
import warnings
from contextlib import nullcontext

import pytest
import torch

from learner.corpus.dataset import load_dataset
from learner.training.trainer import Trainer
from tests.helpers.synchronization import record_synchronizations
from tests.helpers.trainers import make_config, start_worker_group

# Two steps of `imitate` are one of babble pretraining and one on speech.
METHOD_SETTINGS = {
    "imitate": {"steps": 2, "depth": 1, "guide": "phones", "variants": 1},
    # Short crops, because the meta device runs an LSTM frame by frame, in Python.
    "emjem": {"method": "emjem", "epochs": 1, "clips": 4, "batch": 2, "crop": 8},
}
each_method = pytest.mark.parametrize("settings", METHOD_SETTINGS.values(), ids=METHOD_SETTINGS)


@pytest.mark.parametrize(
    "operation, expected_count",
    [
        (lambda tensor: tensor.sum().item(), 1),
        (lambda tensor: bool(tensor.isfinite().all()), 1),
        (lambda tensor: tensor.tolist(), 1),
        (lambda tensor: tensor.cpu(), 1),
        (lambda tensor: tensor[[0, 2]], 1),
        (lambda tensor: tensor[torch.arange(2)], 1),
        (lambda tensor: tensor.new_tensor([1.0]), 1),
        (lambda tensor: torch.ones(3).to(tensor.device), 1),
        (lambda tensor: torch.ones(3).to(tensor.device, non_blocking=True), 0),
        (lambda tensor: tensor[1:] * torch.ones(3).sum().item(), 0),
    ],
)
def test_recorder_counts_planted_synchronizations(operation, expected_count):
    tensor = torch.ones(3, device="meta")
    with record_synchronizations() as events:
        operation(tensor)
    assert len(events) == expected_count


@each_method
def test_round_synchronizes_only_to_read_its_losses(clips_directory, settings, monkeypatch):
    workers, replay_size = start_worker_group(make_config(clips_directory, **settings))
    config = workers.trainer.method.config
    examples = load_dataset(config.data, config.seed).load_training_examples(
        config.data.corpus_megabytes
    )
    # torch refuses autocast and fused optimizers on the meta device.
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    adam_module = importlib.import_module("torch.optim.adam")
    monkeypatch.setattr(adam_module, "_device_dtype_check_for_fused", lambda *args: None)
    model = copy.deepcopy(workers.trainer.model)
    trainer = Trainer(model, examples, [], config, workers.replay_buffer.sample_batch, "meta")

    with record_synchronizations() as events:
        metrics = trainer.train_round(replay_size)
    assert metrics.step_count >= 2
    assert len(events) == 1, "\n".join(sorted(set(events)))
    assert "trainer.py" in events[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_method
def test_cuda_reports_one_synchronization_in_a_round(clips_directory, settings):
    workers, replay_size = start_worker_group(make_config(clips_directory, **settings), gpu_count=1)
    workers.train_round(replay_size)  # initializes cuDNN, the optimizers and the gradient scaler
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            workers.train_round(replay_size)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    events = [
        f"{item.filename}:{item.lineno}"
        for item in caught
        if "called a synchronizing" in str(item.message)
    ]
    assert len(events) == 1, "\n".join(sorted(set(events)))
