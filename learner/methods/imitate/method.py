"""The schedule, optimizers and exploration of the `imitate` method."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch

from learner.config import HardwareResources, ImitateConfig, TrainingConfig, require_resolved
from learner.corpus.examples import TrainingExample
from learner.methods.base import Objective, ReplaySampler, TensorBatch, TrainingMethod
from learner.methods.imitate.batch import CROP_FRAMES, BabbleCrops, ImitationBatch, ReplayCrops
from learner.methods.imitate.objective import ImitationObjective
from learner.methods.imitate.sampler import CropSampler, collate_babble, collate_replay
from learner.methods.imitate.sizes import resolve_sizes
from learner.model_config import (
    FrameLengthConfig,
    ImitateModelConfig,
    ModelConfig,
    SensorConfig,
    SourceLimitsConfig,
)
from learner.nn.articulatory_model import FrameOutput
from learner.nn.layers import to_module_tensor
from learner.optim.updates import build_muon_and_adam, compute_lr_multiplier, use_trained_weights
from learner.processes.tube import make_babble_requests
from learner.simulation.records import FixedGain, Request, SynthesisRequest, SynthesisResult
from trm.phonological_features import FEATURE_NAMES

STEPS_PER_ROUND = 8
MAX_BABBLE_STEPS = 40  # pretraining on babble alone, at the start of a new model
SPEECH_CROPS_PER_SYNTHETIC_CROP = 4  # in a step, for babble and for replay alike
MAX_SYNTHETIC_BATCH_SIZE = 32  # the forward model is small, and needs no more
REPLAY_USES_PER_SAMPLE = 2  # replay crops that a round trains on, per new exploration sample
BABBLE_PER_EXPLORATION_SAMPLE = 2
PRETRAINING_BABBLE_PER_EXPLORATION_SAMPLE = 8
REPLAY_ROWS_PER_CROP = 5  # rows that a round reads from the buffer, per replay crop that it needs
MAX_EXPLORATION_STD = 0.15  # of the noise on the inverse network's frame outputs
# With `guide` ema, exploration also opens the velum, and the inverse network learns from the
# results as it does from babble. Few corpora have enough nasal vowels to teach it.
NASALIZED_BLOCK_FRAMES = 16
NASALIZED_BLOCK_PROBABILITY = 0.2
OPEN_VELUM_OUTPUT_RANGE = (0.6, 1.8)  # 0.3 to 0.9 cm

ESTIMATED_LENGTH_FACTOR_RANGE = (1, 1)  # the voice outputs leave the estimate as it is
FRICATION_CENTRE_RANGE_HZ = (800, 7800)
FRICATION_BANDWIDTH_RANGE_HZ = (500, 6500)  # a narrower band is heard as a whistle
MIN_EMA_KERNEL_FRAMES = 11  # the labelers' targets depend on neighboring syllables

DEFAULT_LEARNING_RATE = 4e-3
ADAM_LEARNING_RATE_FACTOR = 0.5
WARMUP_STEPS = 30
MAX_WARMUP_FRACTION = 0.125  # of a short run
DECAY_FRACTION = 0.8  # the final fraction of the run, over which the learning rate falls linearly
FINAL_LR_MULTIPLIER = 0.01
# The time constant of the weights' average, at the peak learning rate.
AVERAGING_FRACTION = 0.125  # of the steps so far
MAX_AVERAGING_STEPS = 100


def _get_method_config(config: TrainingConfig) -> ImitateConfig:
    return cast(ImitateConfig, config.method)


def _get_steps_per_iteration(config: TrainingConfig) -> int:
    return require_resolved(_get_method_config(config).steps_per_iteration, "steps_per_iteration")


def _extend_for_ema(config: ImitateModelConfig) -> ImitateModelConfig:
    """Return `config` with the kernels, heads, source limits and recording model of `guide` ema."""
    model = config.articulatory_model
    articulatory_model = dataclasses.replace(
        model,
        voice_ranges=model.voice_ranges | {"length": ESTIMATED_LENGTH_FACTOR_RANGE},
        source_limits=SourceLimitsConfig(),
        min_frication_volume_db=model.min_volume_db,
        frication_centre_range_hz=FRICATION_CENTRE_RANGE_HZ,
        frication_bandwidth_range_hz=FRICATION_BANDWIDTH_RANGE_HZ,
    )
    return dataclasses.replace(
        config,
        articulatory_model=articulatory_model,
        sensors=config.sensors or SensorConfig(),
        phone_features=FEATURE_NAMES,
        length_estimator=None,
        frame_length=FrameLengthConfig(),
        has_recording_model=True,
        kernel_frames=max(config.kernel_frames, MIN_EMA_KERNEL_FRAMES),
    )


class ImitateMethod(TrainingMethod):
    """Each round synthesizes exploration samples and babble, and takes STEPS_PER_ROUND steps."""

    objective: ImitationObjective
    overlaps_synthesis = True
    size_setting_names = ("batch", "steps", "width", "depth", "at_once")
    max_gradient_norm = 3.0

    def __init__(
        self,
        objective: Objective,
        examples: Sequence[TrainingExample],
        config: TrainingConfig,
        rank: int,
        world_size: int,
    ) -> None:
        super().__init__(objective, examples, config, rank, world_size)
        self.steps_per_iteration = _get_steps_per_iteration(config)
        self.optimizers: list[torch.optim.Optimizer] = []
        reconstructed_count = self.micro_batch_size / self.objective.reconstruction_stride
        self.synthetic_batch_size = min(
            math.ceil(reconstructed_count / SPEECH_CROPS_PER_SYNTHETIC_CROP),
            MAX_SYNTHETIC_BATCH_SIZE,
        )
        self.replay_crops_per_round = (
            self.synthetic_batch_size * self.micro_batch_count * STEPS_PER_ROUND
        )
        if config.start_from is None:
            self.babble_step_count = min(MAX_BABBLE_STEPS, self.steps_per_iteration // 2)
        else:
            self.babble_step_count = 0
            # Without labels, only the starting model can keep the articulation realistic.
            if not config.data.supervision.uses_labels:
                self.objective.freeze_anchor()

    @classmethod
    def resolve_default_sizes(
        cls, config: TrainingConfig, hardware: HardwareResources, clip_frame_counts: Sequence[int]
    ) -> TrainingConfig:
        return resolve_sizes(config, hardware, sum(clip_frame_counts))

    @classmethod
    def adopt_architecture(
        cls, config: TrainingConfig, model_config: ModelConfig
    ) -> TrainingConfig:
        architecture = cast(ImitateModelConfig, model_config)
        method = dataclasses.replace(
            _get_method_config(config), width=architecture.width, depth=architecture.depth
        )
        return dataclasses.replace(config, method=method)

    @classmethod
    def build_model_config(cls, config: TrainingConfig) -> ModelConfig:
        method = _get_method_config(config)
        return ImitateModelConfig(
            require_resolved(method.width, "width"), require_resolved(method.depth, "depth")
        )

    @classmethod
    def build_objective(cls, model_config: ModelConfig, config: TrainingConfig) -> Objective:
        architecture = cast(ImitateModelConfig, model_config)
        is_ema_guided = config.data.supervision.uses_labelers
        if is_ema_guided and not (config.resume and architecture.sensors):
            architecture = _extend_for_ema(architecture)
        loss_weights = _get_method_config(config).loss_weights
        return ImitationObjective(architecture, loss_weights, is_ema_guided)

    @classmethod
    def count_rounds(cls, config: TrainingConfig) -> int:
        return math.ceil(_get_steps_per_iteration(config) / STEPS_PER_ROUND)

    def get_checkpoint_tensors(self) -> dict[str, torch.Tensor]:
        anchor = self.objective.anchor
        return {} if anchor is None else anchor.network.state_dict(prefix="anchor.")

    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        has_variants = self.config.data.variant_count > 0
        self.crop_sampler = CropSampler(
            examples,
            has_variants,
            self.objective.device,
            self.objective.inverse.config,
            self.objective.reconstruction_stride,
        )

    def build_optimizers(self) -> list[torch.optim.Optimizer]:
        """Return Muon for the matrices and AdamW for all other parameters."""
        learning_rate = self.config.optimizer.learning_rate or DEFAULT_LEARNING_RATE
        weights = [weight for weight in self.objective.parameters() if weight.requires_grad]
        matrices = [weight for weight in weights if weight.ndim == 2]
        others = [weight for weight in weights if weight.ndim != 2]
        adam_learning_rate = ADAM_LEARNING_RATE_FACTOR * learning_rate
        adam_groups = [{"params": others, "lr": adam_learning_rate}]
        self.optimizers = build_muon_and_adam(matrices, learning_rate, adam_groups)
        return self.optimizers

    def get_lr_multiplier(self, step: int) -> float:
        step_count = self.config.iteration_count * self.steps_per_iteration
        warmup_progress = (step + 1) / min(WARMUP_STEPS, MAX_WARMUP_FRACTION * step_count)
        return compute_lr_multiplier(
            warmup_progress, step / step_count, DECAY_FRACTION, FINAL_LR_MULTIPLIER
        )

    def generate_requests(self, step: int) -> list[Request]:
        sample_count = self.replay_crops_per_round // REPLAY_USES_PER_SAMPLE
        if step < self.babble_step_count:
            babble_count = sample_count * PRETRAINING_BABBLE_PER_EXPLORATION_SAMPLE
        else:
            babble_count = sample_count * BABBLE_PER_EXPLORATION_SAMPLE
        return [
            *self._generate_exploration_samples(sample_count),
            *make_babble_requests(self.rng, babble_count, CROP_FRAMES),
        ]

    def iterate_batches(
        self, step: int, sample_replay: ReplaySampler, replay_size: int
    ) -> Iterator[list[TensorBatch]]:
        """Yield a round's batches. Until it ends, the trained weights replace their average."""
        steps_left = self.steps_per_iteration - step % self.steps_per_iteration
        row_count = min(replay_size, self.replay_crops_per_round * REPLAY_ROWS_PER_CROP)
        # With its rank as the epoch, each rank reads its own shuffle of the buffer.
        results = sample_replay(self.rank, 0, row_count)
        babble = [result for result in results if result.is_babble]
        exploration_samples = [result for result in results if not result.is_babble]
        if self.objective.ema_guidance is not None and step >= self.babble_step_count:
            babble += exploration_samples
        step_count = min(STEPS_PER_ROUND, steps_left)
        is_pretraining = [step + index < self.babble_step_count for index in range(step_count)]
        babble_size = self.synthetic_batch_size
        if any(is_pretraining):
            babble_size = min(self.micro_batch_size, SPEECH_CROPS_PER_SYNTHETIC_CROP * babble_size)

        # The round's synthetic crops are collated and uploaded together.
        batch_count, device = step_count * self.micro_batch_count, self.objective.device
        babble_results = self._choose_results(babble, batch_count * babble_size)
        replay_results = self._choose_results(
            exploration_samples or babble, batch_count * self.synthetic_batch_size
        )
        babble_batches = collate_babble(self.rng, babble_results).to(device).split(babble_size)
        replay_batches = collate_replay(replay_results).to(device).split(self.synthetic_batch_size)
        with use_trained_weights(self.optimizers, self._get_update_fraction(step, step_count)):
            for is_babble_only in is_pretraining:
                yield [
                    self._build_batch(next(babble_batches), next(replay_batches), is_babble_only)
                    for _ in range(self.micro_batch_count)
                ]

    def _get_update_fraction(self, step: int, step_count: int) -> float:
        """Return how far a round of `step_count` steps moves the weights' average.

        The average shortens as the learning rate falls, so a run ends on its trained weights.
        """
        averaging_steps = min(AVERAGING_FRACTION * step, MAX_AVERAGING_STEPS)
        return step_count / max(averaging_steps * self.get_lr_multiplier(step), step_count)

    @torch.no_grad()
    def _generate_exploration_samples(self, count: int) -> list[SynthesisRequest]:
        """Imitate `count` crops with noise, so that the forward model learns the local slopes."""
        inverse = self.objective.inverse
        crops = self.crop_sampler.sample_batch(self.rng, count)
        output = inverse(crops.input_mel, crops.pitch, crops.speaker_statistics)
        noise_std = self.rng.uniform(0, MAX_EXPLORATION_STD, (count, 1, 1))
        noise = noise_std * self.rng.normal(size=output.frame_outputs.shape)
        noisy_outputs = output.frame_outputs + to_module_tensor(inverse, noise)
        if self.objective.ema_guidance is not None:
            self._open_velum_in_place(noisy_outputs)
        parameters = inverse.decode_parameters(
            dataclasses.replace(output, frame_outputs=noisy_outputs)
        )
        rows = zip(
            parameters.voices.cpu().numpy(),
            parameters.controls.cpu().numpy(),
            parameters.gains.tolist(),
            strict=True,
        )
        return [
            SynthesisRequest(voice, controls, FixedGain(gain)) for voice, controls, gain in rows
        ]

    def _open_velum_in_place(self, frame_outputs: torch.Tensor) -> None:
        """Open the velum in random blocks of (batch, CROP_FRAMES, outputs) `frame_outputs`."""
        shape = len(frame_outputs), CROP_FRAMES // NASALIZED_BLOCK_FRAMES, 1
        is_open = self.rng.random(shape) < NASALIZED_BLOCK_PROBABILITY
        blocks = np.where(is_open, self.rng.uniform(*OPEN_VELUM_OUTPUT_RANGE, shape), -np.inf)
        floors = to_module_tensor(self.objective, blocks.repeat(NASALIZED_BLOCK_FRAMES, axis=1))
        frame_outputs[..., FrameOutput.VELUM].clamp_(min=floors)

    def _build_batch(
        self, babble: BabbleCrops, replay: ReplayCrops, is_babble_only: bool
    ) -> ImitationBatch:
        if is_babble_only:
            return ImitationBatch(None, babble, replay)
        speech = self.crop_sampler.sample_batch(self.rng, self.micro_batch_size)
        return ImitationBatch(speech, next(babble.split(self.synthetic_batch_size)), replay)

    def _choose_results(self, results: list[SynthesisResult], count: int) -> list[SynthesisResult]:
        """Draw `count` results, repeating none until all have been drawn."""
        return [results[index] for index in np.resize(self.rng.permutation(len(results)), count)]
