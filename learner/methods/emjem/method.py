"""The presets, sampling and schedule of the `emjem` method."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from learner.config import (
    EmJEmConfig,
    HardwareResources,
    Settings,
    TrainingConfig,
    config_from_settings,
    config_to_settings,
    require_resolved,
)
from learner.corpus.examples import TrainingExample
from learner.corpus.observations import Observation
from learner.methods.base import (
    DefaultBatchSizes,
    Objective,
    ReplaySampler,
    TensorBatch,
    TrainingMethod,
    resolve_batch_sizes,
)
from learner.methods.emjem.objective import EmJEmObjective, ReplayTensors
from learner.model_config import EmJEmModelConfig, ModelConfig, ProcessConfig
from learner.simulation.execution import simulate_midpoint
from learner.simulation.protocol import load_process
from learner.simulation.records import (
    FixedGain,
    Level,
    Request,
    SynthesisRequest,
    TargetPeak,
    TargetRms,
)
from trm.errors import InputError
from trm.parameters import FULL_VOLUME_DB, VoiceColumn
from trm.synthesis import FULL_SCALE_PEAK

DEFAULT_LEARNING_RATE = 5e-4
ADAM_BETAS = (0.5, 0.999)
BATCH_SIZES = DefaultBatchSizes(cpu=24, per_gpu=90)
ACTIVATION_BYTES_PER_FRAME = 150_000  # what autograd saves at the paper's width, rounded up
STATISTICS_CLIP_COUNT = 32  # the clips that initialize batch norm
STATISTICS_MAX_FRAMES = 400
NOISE_KERNEL_RADIUS_STDS = 3

Example = TrainingExample | Observation


# The value of each automatic setting, by key. Without `clips` and `crop`, whole clips are sampled.
PRESETS: dict[str, Settings] = {
    "paper": {"width": 64, "epochs": 10, "samples": 1, "sigma": 0.1, "noise_frames": 0},
    "quick": {
        "width": 16,
        "epochs": 1,
        "clips": 384,
        "crop": 32,
        "batch": 32,
        "samples": 2,
        "sigma": 0.15,
        "noise_frames": 4,
        "learning_rate": 2e-3,
    },
}


class EmJEmMethod(TrainingMethod):
    """A round is one iteration of Algorithm 1: sample the clips, then train for some epochs."""

    objective: EmJEmObjective
    overlaps_synthesis = False
    size_setting_names = (*PRESETS["quick"], "at_once")
    min_micro_batch_size = 2  # for the batch norm of the utterance parameters

    @property
    def method_config(self) -> EmJEmConfig:
        return cast(EmJEmConfig, self.config.method)

    @classmethod
    def resolve_default_sizes(
        cls, config: TrainingConfig, hardware: HardwareResources, clip_frame_counts: Sequence[int]
    ) -> TrainingConfig:
        settings = config_to_settings(config)
        preset = PRESETS[settings["preset"]]
        automatic = {key: value for key, value in preset.items() if settings[key] is None}
        config = config_from_settings(settings | automatic)
        method = cast(EmJEmConfig, config.method)
        frame_count = min(max(clip_frame_counts), method.crop_frames or math.inf)
        relative_width = require_resolved(method.width, "width") / EmJEmModelConfig.width
        example_bytes = math.ceil(frame_count * relative_width * ACTIVATION_BYTES_PER_FRAME)
        return resolve_batch_sizes(config, hardware, BATCH_SIZES, example_bytes)

    @classmethod
    def adopt_architecture(
        cls, config: TrainingConfig, model_config: ModelConfig
    ) -> TrainingConfig:
        method = dataclasses.replace(config.method, width=model_config.width)
        return dataclasses.replace(config, method=method)

    @classmethod
    def build_model_config(cls, config: TrainingConfig) -> EmJEmModelConfig:
        width = require_resolved(config.method.width, "width")
        if (process_name := config.process_name) is None:
            return EmJEmModelConfig(width=width)
        spec = load_process(process_name).parameter_spec
        control_ranges, voice_ranges = (
            {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
            for ranges in (spec.controls, spec.constants)
        )
        observation_size = simulate_midpoint(process_name).shape[1]
        process = ProcessConfig(process_name, observation_size)
        return EmJEmModelConfig(control_ranges, voice_ranges, {}, width, 1, process)

    @classmethod
    def build_objective(cls, model_config: ModelConfig, config: TrainingConfig) -> Objective:
        model_config = cast(EmJEmModelConfig, model_config)
        if model_config.process is not None or config.process_name is not None:
            _check_same_process(model_config, cls.build_model_config(config))
        return EmJEmObjective(model_config, cast(EmJEmConfig, config.method))

    @classmethod
    def count_rounds(cls, config: TrainingConfig) -> int:
        return 1

    def set_training_examples(self, examples: Sequence[Example]) -> None:
        self.examples = examples

    def build_optimizers(self) -> list[torch.optim.Optimizer]:
        learning_rate = self.config.optimizer.learning_rate or DEFAULT_LEARNING_RATE
        parameters = self.objective.parameters()
        return [torch.optim.Adam(parameters, learning_rate, betas=ADAM_BETAS, fused=True)]

    def generate_requests(self, step: int) -> list[Request]:
        network, config = self.objective.inverse, self.method_config
        if step == 0 and self.config.start_from is None:
            indices = self.rng.integers(len(self.examples), size=STATISTICS_CLIP_COUNT)
            network.initialize_statistics(
                [self._crop_example(self.examples[i], STATISTICS_MAX_FRAMES) for i in indices]
            )
        crops = [self._crop_example(item, config.crop_frames) for item in self._select_examples()]
        requests: list[Request] = []
        for outputs in network.predict_outputs(crops):
            for _ in range(require_resolved(config.sample_count, "sample_count")):
                voice, controls = network.decode_parameters(*map(self._sample_around, outputs))
                requests.append(SynthesisRequest(voice, controls, self._get_sampling_level(voice)))
        return requests

    def iterate_batches(
        self, step: int, sample_replay: ReplaySampler, replay_size: int
    ) -> Iterator[list[TensorBatch]]:
        replay = ReplayTensors(sample_replay(0, 0, replay_size), self.objective.inverse)
        size = min(self.micro_batch_size, replay_size // self.micro_batch_count)
        size = max(size, self.min_micro_batch_size)
        step_count = math.ceil(replay_size / (self.micro_batch_count * size))
        for _ in range(require_resolved(self.method_config.epoch_count, "epoch_count")):
            # np.resize fills the last step from the start of the permutation.
            shape = (step_count, self.micro_batch_count, size)
            for step_indices in np.resize(self.rng.permutation(replay_size), shape):
                yield [replay.gather_batch(row_indices) for row_indices in step_indices]

    def invert_examples(self, examples: Sequence[Example]) -> list[SynthesisRequest]:
        network = self.objective.inverse
        outputs = network.predict_outputs([example.get_observation() for example in examples])
        return [
            SynthesisRequest(*network.decode_parameters(*output), _get_scoring_level(example))
            for example, output in zip(examples, outputs, strict=True)
        ]

    def _select_examples(self) -> list[Example]:
        """Return this rank's share of the round's clips. Every rank gets at least one."""
        clip_count = max(self.method_config.clip_count or len(self.examples), self.world_size)
        own_count = len(range(self.rank, clip_count, self.world_size))
        own_indices = np.arange(self.rank % len(self.examples), len(self.examples), self.world_size)
        return [self.examples[i] for i in np.resize(self.rng.permutation(own_indices), own_count)]

    def _crop_example(self, example: Example, frame_count: int | None) -> np.ndarray:
        observation = example.get_observation()
        if frame_count is None or frame_count >= len(observation):
            return observation
        start = self.rng.integers(len(observation) - frame_count + 1)
        return observation[start : start + frame_count]

    def _sample_around(self, outputs: np.ndarray) -> np.ndarray:
        """Return one sample of normalized parameters, given the network's `outputs`."""
        config = self.method_config
        if config.sampler == "uniform":
            return self.rng.uniform(-1, 1, outputs.shape)
        if config.sample_count == 1:
            return outputs
        smoothing_frames = config.noise_frames if outputs.ndim == 2 else None
        noise = draw_smooth_noise(self.rng, outputs.shape, smoothing_frames)
        return outputs + require_resolved(config.noise_std, "noise_std") * noise

    def _get_sampling_level(self, voice: np.ndarray) -> Level:
        model_config = self.objective.inverse.config
        if model_config.sampling_gain is not None:
            return FixedGain(model_config.sampling_gain)
        return TargetPeak(
            FULL_SCALE_PEAK * 10 ** ((voice[VoiceColumn.VOLUME] - FULL_VOLUME_DB) / 20)
        )


def draw_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], smoothing_frames: float | None
) -> np.ndarray:
    """Return normal noise of variance 1, smoothed along the first axis by a Gaussian kernel."""
    if not smoothing_frames:
        return rng.normal(size=shape)
    radius = math.ceil(NOISE_KERNEL_RADIUS_STDS * smoothing_frames)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / smoothing_frames) ** 2)
    white_noise = rng.normal(size=(shape[0] + 2 * radius, *shape[1:]))
    return sliding_window_view(white_noise, len(kernel), axis=0) @ (kernel / np.linalg.norm(kernel))


def _get_scoring_level(example: Example) -> Level:
    return FixedGain(1) if example.rms is None else TargetRms(example.rms)


def _check_same_process(stored: EmJEmModelConfig, current: EmJEmModelConfig) -> None:
    """Raise InputError unless the weights of `stored` mean the same for the current process."""

    def describe_interface(config: EmJEmModelConfig) -> tuple[Any, ...]:
        observation_size = config.process and config.process.observation_size
        return *config.control_ranges.items(), *config.voice_ranges.items(), observation_size

    if describe_interface(stored) != describe_interface(current):
        stored_name, current_name = (
            config.process.name if config.process else "the tube" for config in (stored, current)
        )
        raise InputError(
            f"the model was trained on {stored_name}, with other parameters, ranges or columns "
            f"than {current_name} has now: check `process`"
        )
