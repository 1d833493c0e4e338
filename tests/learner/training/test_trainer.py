"""Default sizes, gradient accumulation, mixed precision, optimizer state and the CUDA path."""

import dataclasses

import numpy as np
import pytest
import torch

from learner.audio.mel import SAMPLE_RATE
from learner.config import (
    DataConfig,
    HardwareResources,
    TrainingConfig,
    config_to_settings,
)
from learner.corpus.dataset import Dataset, load_dataset
from learner.nn import precision
from learner.training.device_check import check_cuda
from learner.training.settings import resolve_default_sizes
from learner.training.trainer import read_step_records
from tests.helpers.trainers import (
    TINY_SETTINGS,
    make_config,
    make_imitation_batches,
    start_worker_group,
    take_step,
)
from trm.errors import InputError

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ONE_GPU = HardwareResources(gpu_count=1)


def make_dataset(clips_directory, hours):
    """Return a dataset that declares `hours` of audio, as repeats of one 10 s clip."""
    clip = load_dataset(DataConfig(training_paths=(clips_directory,)), 0).training_clips[0]
    clip = dataclasses.replace(clip, span=slice(0, 10 * SAMPLE_RATE))
    return Dataset([clip] * round(hours * 360), [])


def freeze_parameters(trainer):
    trainer.method.get_lr_multiplier = lambda step: 0


def compute_gradient(trainer, *micro_batches):
    assert take_step(trainer, *micro_batches).step_count == 1
    return torch.cat([parameter.grad.flatten() for parameter in trainer.parameters])


def measure_activation_bytes(model, batch):
    """Return the size of the tensors that autograd saves, apart from the parameters."""
    bytes_by_address = {}

    def record_tensor(tensor):
        storage = tensor.untyped_storage()
        bytes_by_address[storage.data_ptr()] = storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        model.train()(batch)
    parameter_bytes = sum(parameter.nbytes for parameter in model.parameters())
    return sum(bytes_by_address.values()) - parameter_bytes


def test_automatic_sizes_follow_the_hardware_and_the_corpus(clips_directory):
    def resolve_sizes(hardware, hours, config=None):
        dataset = make_dataset(clips_directory, hours)
        resolved = resolve_default_sizes(config or TrainingConfig(), hardware, dataset)
        settings = config_to_settings(resolved)
        return {key: settings[key] for key in ("batch", "steps", "width", "depth")}

    laptop, server = HardwareResources(0, 2), HardwareResources(2, 16)
    laptop_sizes, server_sizes = resolve_sizes(laptop, 0.6), resolve_sizes(server, 24)
    assert laptop_sizes == {"batch": 12, "steps": 128, "width": 192, "depth": 6}
    assert server_sizes["batch"] == 256
    assert server_sizes["width"] > laptop_sizes["width"]
    assert server_sizes["steps"] > 1000
    assert resolve_sizes(server, 0.6)["width"] < server_sizes["width"]
    assert resolve_sizes(server, 24, make_config(clips_directory)).items() <= TINY_SETTINGS.items()


@pytest.mark.parametrize("method", ["imitate", "emjem"])
def test_large_batch_is_accumulated_in_micro_batches_that_fit(clips_directory, method, monkeypatch):
    monkeypatch.setattr(precision, "get_autocast_dtype", lambda _: torch.float32)
    # Quarters are exact in floating point; the tract's resonances would amplify a third's rounding.
    config = make_config(clips_directory, method=method, batch=8, at_once=2)
    trainer, micro_batches = make_imitation_batches(*start_worker_group(config))
    rows = [
        batch.speech.target_mel if method == "imitate" else batch.frame_counts
        for batch in micro_batches
    ]
    assert list(map(len, rows)) == [2] * 4

    freeze_parameters(trainer)
    trainer.method.max_gradient_norm = float("inf")
    expected = sum(compute_gradient(trainer, batch) for batch in micro_batches) / 4
    accumulated = compute_gradient(trainer, *micro_batches)
    torch.testing.assert_close(accumulated, expected, atol=1e-5, rtol=1e-5)

    automatic = make_config(clips_directory, method=method, batch=8)
    resolved = resolve_default_sizes(automatic, ONE_GPU, load_dataset(config.data, config.seed))
    bytes_per_example = measure_activation_bytes(trainer.model, micro_batches[0]) / 2
    assert 1e9 < bytes_per_example * resolved.optimizer.max_micro_batch_size < 10e9


def test_float16_matches_float32_and_recovers_from_overflow(clips_directory, monkeypatch):
    """Runs the GPU's arithmetic on the CPU."""
    gradients, micro_batches = [], []
    for dtype in (torch.float32, torch.float16):
        monkeypatch.setattr(precision, "get_autocast_dtype", lambda _, dtype=dtype: dtype)
        trainer, sampled = make_imitation_batches(*start_worker_group(make_config(clips_directory)))
        micro_batches = micro_batches or sampled
        gradients.append(compute_gradient(trainer, *micro_batches))
    assert 0 < (gradients[1] - gradients[0]).norm() < 0.01 * gradients[0].norm()

    trainer.gradient_scaler.update(2.0**16)
    step_counts = [take_step(trainer, *micro_batches).step_count for _ in range(10)]
    assert (step_counts[0], step_counts[-1]) == (0, 1)
    assert all(parameter.isfinite().all() for parameter in trainer.parameters)


@pytest.mark.parametrize("gpu_count", [0, pytest.param(1, marks=requires_gpu)], ids=["cpu", "gpu"])
@pytest.mark.parametrize("method", ["imitate", "emjem"])
@pytest.mark.parametrize("factor", [torch.nan, torch.inf])
def test_non_finite_step_changes_no_parameter_or_optimizer_state(
    clips_directory, method, gpu_count, factor
):
    config = make_config(clips_directory, method=method, batch=2, epochs=1)
    trainer, micro_batches = make_imitation_batches(*start_worker_group(config, gpu_count))

    def copy_state():
        states = [state for item in trainer.optimizers for state in item.state.values()]
        tensors = [*trainer.parameters, *(value for state in states for value in state.values())]
        return [tensor.detach().clone() for tensor in tensors]

    trainer.model.train()
    records = [trainer.train_step(*micro_batches)]
    expected_state = copy_state()
    with trainer.parameters[0].register_hook(lambda gradient: gradient * factor):
        records.append(trainer.train_step(*micro_batches))
    torch.testing.assert_close(copy_state(), expected_state, atol=0, rtol=0)

    metrics = read_step_records(records)
    assert metrics.counters == {"steps": 1, "skipped_steps": 1}
    assert metrics.losses == read_step_records(records[:1]).losses
    assert take_step(trainer, *micro_batches).step_count == 1
    assert not all(map(torch.equal, trainer.parameters, expected_state))


def test_optimizer_state_is_restored_by_name_when_parameters_are_reordered(clips_directory):
    config = make_config(clips_directory)
    source, micro_batches = make_imitation_batches(*start_worker_group(config))
    source.train_step(*micro_batches)
    training_state = source.state_dict().training_state

    target = start_worker_group(config)[0].trainer
    for optimizer in target.optimizers:
        optimizer.param_groups[0]["params"].reverse()
    target.load_state_dict(training_state)
    assert target.step == 1
    for source_optimizer, optimizer in zip(source.optimizers, target.optimizers, strict=True):
        for source_parameter, parameter in zip(source.parameters, target.parameters, strict=True):
            expected = source_optimizer.state.get(source_parameter, {})
            torch.testing.assert_close(optimizer.state.get(parameter, {}), expected, atol=0, rtol=0)

    with pytest.raises(InputError, match="optimizer/removed.weight/momentum matches no parameter"):
        target.load_state_dict(training_state | {"optimizer/removed.weight/momentum": np.zeros(1)})


@requires_gpu
@pytest.mark.parametrize("method", ["imitate", "emjem"])
def test_gpu_training_raises_validation_snr(clips_directory, method):
    check_cuda()
    config = make_config(clips_directory, iters=8, method=method)
    workers, replay_size = start_worker_group(config, gpu_count=1)
    initial_snr = workers.validate().mean()
    for _ in range(8):
        metrics = workers.train_round(replay_size)
        replay_size = workers.update_replay_buffer(workers.submit_synthesis()).row_count
    assert metrics.step_count > metrics.counters.get("skipped_steps", 0)
    assert workers.validate().mean() > initial_snr


@requires_gpu
def test_nccl_accumulates_the_same_gradient_as_the_unwrapped_model(clips_directory):
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        config = make_config(clips_directory, batch=8, at_once=2)
        trainer, micro_batches = make_imitation_batches(*start_worker_group(config, gpu_count=1))
        freeze_parameters(trainer)
        assert trainer.ddp_model is not None
        ddp_gradient = compute_gradient(trainer, *micro_batches)
        trainer.ddp_model = None
        expected = compute_gradient(trainer, *micro_batches)
    finally:
        torch.distributed.destroy_process_group()
    assert (ddp_gradient - expected).norm() < 0.01 * expected.norm()


@requires_gpu
def test_largest_default_micro_batch_fits_a_16_gb_gpu(clips_directory):
    automatic = make_config(clips_directory, width=None, depth=None, batch=None)
    config = resolve_default_sizes(automatic, ONE_GPU, make_dataset(clips_directory, 24))
    optimizer = dataclasses.replace(
        config.optimizer, batch_size=config.optimizer.max_micro_batch_size
    )
    config = dataclasses.replace(config, optimizer=optimizer)
    workers, replay_size = start_worker_group(config, gpu_count=1)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    workers.train_round(replay_size)
    assert 2e9 < torch.cuda.max_memory_reserved() < 14e9
