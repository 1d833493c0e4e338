"""Selecting a device, and checking that it can train before a run depends on it."""

import logging

import numpy as np
import torch

from learner.audio.frontend import extract_features
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.config import HardwareResources, ImitateConfig, Settings, config_from_settings
from learner.corpus.examples import ClipAnnotations, TrainingExample
from learner.labels.intervals import UNLABELED
from learner.methods.registry import METHODS, build_objective
from learner.nn.precision import CUDA_INSTALL_ADVICE
from learner.simulation.execution import simulate_requests
from learner.simulation.replay_buffer import ReplayBuffer
from learner.training.trainer import Trainer
from trm.babble import generate_babble
from trm.errors import InputError, summarize_exception
from trm.synthesis import synthesize

logger = logging.getLogger(__name__)

TRIAL_SETTINGS: dict[str, Settings] = {
    # The first step pretrains on babble. The second imitates, and so runs every loss.
    "imitate": {"iters": 2, "steps": 2, "batch": 4, "width": 32, "depth": 2},
    "emjem": {"preset": "quick", "clips": 2, "batch": 4, "width": 8},
}
TRIAL_CLIP_SECONDS = 2
GPU_ADVICE = f"{CUDA_INSTALL_ADVICE} To use the CPU, set CUDA_VISIBLE_DEVICES= (an empty value)."


def select_device(method_name: str = ImitateConfig.name) -> torch.device:
    """Return the first GPU once it has passed `check_cuda`, or the CPU if none is available."""
    if torch.cuda.is_available():
        check_cuda("cuda:0", method_name)
        return torch.device("cuda:0")
    if torch.cuda.device_count():  # NVML also counts a GPU whose driver is too old for torch
        logger.warning("torch cannot initialize the GPU, and uses the CPU. %s", CUDA_INSTALL_ADVICE)
    return torch.device("cpu")


def check_cuda(device: str = "cuda:0", method_name: str = ImitateConfig.name) -> None:
    """Make `device` the current GPU, and raise InputError unless it trains with the method.

    Call this before any other CUDA call, and before the process group is initialized. torch only
    warns if its build has no kernels for the GPU, and a missing library fails only in the operator
    that needs it. This also disables torch's run-time kernel compilation.
    """
    disable_jit_kernels()
    try:
        matrix = torch.ones(8, 8, device=device, dtype=torch.float16)
        torch.cuda.set_device(device)
        (matrix @ matrix).sum().item()
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"torch cannot use the GPU {device} ({summarize_exception(error)}). {GPU_ADVICE}"
        ) from None
    check_training_step(device, method_name)
    torch.cuda.empty_cache()


def disable_jit_kernels() -> None:
    """Use only precompiled kernels in this process.

    Eager torch sends some operators to Triton, which fails without a C compiler and `Python.h`.
    """
    # The module is absent from torch versions that have no such kernels.
    if python_native := getattr(torch.backends, "python_native", None):
        for language in python_native.available_dsls:
            getattr(python_native, language).disable()


def check_training_step(device: str, method_name: str = ImitateConfig.name) -> None:
    """Train a tiny model on `device`, or raise InputError. torch's CPU generator is restored."""
    try:
        with torch.random.fork_rng(devices=[]):
            _train_trial_rounds(device, method_name)
    except Exception as error:  # Drivers, libraries and compilers raise many different types.
        raise InputError(
            f"a training step failed on the device {device} ({summarize_exception(error)})"
        ) from error


def _train_trial_rounds(device: str, method_name: str) -> None:
    """Train for one round, and for another after restoring the first one's state."""
    example = _synthesize_example()
    config = config_from_settings(TRIAL_SETTINGS[method_name] | {"method": method_name})
    config = METHODS[method_name].resolve_default_sizes(config, HardwareResources(), [len(example)])
    buffer = ReplayBuffer(config.replay.drop_fraction, config.replay.max_bytes, config.seed)
    trainer = Trainer(build_objective(config), [example], [], config, buffer.sample_batch, device)
    buffer.update(1, simulate_requests(trainer.generate_requests()))
    # `train_round` reads the losses back, which raises any asynchronous CUDA error.
    trainer.train_round(len(buffer))
    trainer.load_state_dict(trainer.state_dict().training_state)
    trainer.train_round(len(buffer))


def _synthesize_example() -> TrainingExample:
    babble = generate_babble(np.random.default_rng(0), TRIAL_CLIP_SECONDS * FRAME_RATE)
    (waveform,) = synthesize([babble], SAMPLE_RATE)
    features = extract_features(waveform.astype(np.float32))
    frame_count = len(features)
    annotations = ClipAnnotations(
        phones=np.full(frame_count, UNLABELED), phone_progress=np.zeros(frame_count, np.float32)
    )
    return TrainingExample(features, features, annotations, np.arange(frame_count, dtype=np.int32))
