"""Proving that a device can train, before a run depends on it."""

import numpy as np
import torch

from learner.audio.frontend import extract_features
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.config import HardwareResources, config_from_settings
from learner.corpus.examples import ClipAnnotations, TrainingExample
from learner.labels.intervals import UNLABELED
from learner.methods.registry import METHODS, build_objective
from learner.nn.precision import CUDA_INSTALL_ADVICE
from learner.simulation.pool import InlineSynthesisPool
from learner.simulation.replay_buffer import ReplayBuffer
from learner.training.trainer import Trainer
from trm.babble import generate_babble
from trm.errors import InputError, summarize_exception
from trm.synthesis import synthesize

# The first step pretrains on babble. The second imitates, and so runs every loss.
TRIAL_SETTINGS = {"iters": 1, "steps": 2, "batch": 4, "width": 32, "depth": 2}
TRIAL_CLIP_SECONDS = 2


def check_cuda() -> None:
    """Disable torch's run-time kernel compilation, and raise InputError unless the GPU trains.

    Call this before the process group is initialized. torch only warns if its build has no
    kernels for the GPU, and a missing library fails only in the operator that needs it.
    """
    disable_jit_kernels()
    try:
        matrix = torch.ones(8, 8, device="cuda", dtype=torch.float16)
        (matrix @ matrix).sum().item()
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"torch cannot use the GPU ({summarize_exception(error)}). {CUDA_INSTALL_ADVICE}"
        ) from None
    check_training_step("cuda")
    torch.cuda.empty_cache()


def disable_jit_kernels() -> None:
    """Use only precompiled kernels in this process.

    Eager torch sends some operators to Triton, which fails without a C compiler and `Python.h`.
    """
    # The module is absent from torch versions that have no such kernels.
    if python_native := getattr(torch.backends, "python_native", None):
        for language in python_native.available_dsls:
            getattr(python_native, language).disable()


def check_training_step(device: str) -> None:
    """Train a tiny model on `device`, or raise InputError. torch's CPU generator is restored."""
    try:
        with torch.random.fork_rng(devices=[]):
            _train_trial_round(device)
    except Exception as error:  # Drivers, libraries and compilers raise many different types.
        raise InputError(
            f"a training step failed on the device {device} ({summarize_exception(error)})"
        ) from error


def _train_trial_round(device: str) -> None:
    example = _synthesize_example()
    config = config_from_settings(TRIAL_SETTINGS)
    method_class = METHODS[config.method.name]
    config = method_class.resolve_default_sizes(config, HardwareResources(), [len(example)])
    buffer = ReplayBuffer(config.replay.drop_fraction, config.replay.max_bytes, config.seed)
    trainer = Trainer(build_objective(config), [example], [], config, buffer.sample_batch, device)
    (future,) = InlineSynthesisPool().submit(trainer.generate_requests())
    # `train_round` reads the losses back, which raises any asynchronous CUDA error.
    trainer.train_round(buffer.update(1, future.result()).row_count)


def _synthesize_example() -> TrainingExample:
    babble = generate_babble(np.random.default_rng(0), TRIAL_CLIP_SECONDS * FRAME_RATE)
    (waveform,) = synthesize([babble], SAMPLE_RATE)
    features = extract_features(waveform.astype(np.float32))
    frame_count = len(features)
    annotations = ClipAnnotations(
        phones=np.full(frame_count, UNLABELED), phone_progress=np.zeros(frame_count, np.float32)
    )
    return TrainingExample(features, features, annotations, np.arange(frame_count, dtype=np.int32))
