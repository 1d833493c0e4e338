"""The interfaces between a training method and the trainer, and the default batch sizes."""

import dataclasses
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from learner.audio.frontend import AudioFeatures
from learner.config import HardwareResources, TrainingConfig, require_resolved
from learner.corpus.examples import TrainingExample
from learner.model_config import ModelConfig
from learner.nn.emjem import EmJEmNetwork
from learner.nn.inverse import InverseNetwork
from learner.nn.layers import upload_tensor
from learner.simulation.protocol import load_process
from learner.simulation.records import Request, SynthesisRequest, SynthesisResult, TargetRms

# Returns `count` rows from `start` of the replay buffer's shuffle for `epoch`.
ReplaySampler = Callable[[int, int, int], list[SynthesisResult]]  # (epoch, start, count)
Losses = dict[str, Tensor]

MANY_CORES_THRESHOLD = 8
MANY_CORES_BATCH_SIZE = 48
ACTIVATION_BUDGET_BYTES = 8e9  # half of a 16 GB card; the rest holds weights, gradients and scratch
MIN_MICRO_BATCH_LIMIT = 2


@dataclass(frozen=True)
class TensorBatch:
    """Base of the batch dataclasses. Each field is a tensor, a nested batch or host data."""

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return a copy in which `function` has been applied to every tensor."""
        changes: dict[str, Tensor | TensorBatch] = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, TensorBatch):
                changes[field.name] = value.map_tensors(function)
            elif isinstance(value, Tensor):
                changes[field.name] = function(value)
        return dataclasses.replace(self, **changes)

    def to(self, device: torch.device | str) -> Self:
        return self.map_tensors(lambda tensor: upload_tensor(tensor, device))

    def split(self, row_count: int) -> Iterator[Self]:
        """Yield views of `row_count` consecutive rows each. Every field must have the same rows."""
        first_field = getattr(self, dataclasses.fields(self)[0].name)
        for start in range(0, len(first_field), row_count):
            yield self.map_tensors(operator.itemgetter(slice(start, start + row_count)))


class Objective(nn.Module):
    """All trainable networks of a method. Calling it on a batch returns the weighted losses.

    Only `inverse` is needed for inference. The trainer minimizes the sum of the losses.
    """

    inverse: InverseNetwork | EmJEmNetwork

    @property
    def model_config(self) -> ModelConfig:
        return self.inverse.config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def invert(self, features: AudioFeatures) -> SynthesisRequest:
        """Return the request that imitates a whole clip at the clip's RMS."""
        voice, controls = self.inverse.infer_parameters(features)
        return SynthesisRequest(voice, controls, TargetRms(float(features.rms)))

    def get_weights(self) -> dict[str, np.ndarray]:
        """Return a copy of `state_dict` as NumPy arrays."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


class TrainingMethod(ABC):
    """One rank's part of a method: the requests to synthesize, and the batches to train on.

    `config` has no automatic sizes left, and `objective` is already on its device.
    """

    overlaps_synthesis: ClassVar[bool]
    """Whether the next round is synthesized while the current round trains."""
    size_setting_names: ClassVar[tuple[str, ...]]
    """The keys in settings.json that describe the size of a run."""
    min_micro_batch_size: ClassVar[int] = 1
    max_gradient_norm: float = math.inf

    def __init__(
        self,
        objective: Objective,
        examples: Sequence[TrainingExample],
        config: TrainingConfig,
        rank: int,
        world_size: int,
    ) -> None:
        self.objective = objective
        self.config = config
        self.rank = rank
        self.world_size = world_size
        self.rng = np.random.default_rng([config.seed, rank])
        self.set_training_examples(examples)

        batch_size = require_resolved(config.optimizer.batch_size, "batch_size")
        local_batch_size = math.ceil(batch_size / world_size)
        max_micro_batch_size = config.optimizer.max_micro_batch_size or local_batch_size
        self.micro_batch_count = math.ceil(local_batch_size / max_micro_batch_size)
        self.micro_batch_size = max(
            math.ceil(local_batch_size / self.micro_batch_count), self.min_micro_batch_size
        )

    @classmethod
    @abstractmethod
    def resolve_default_sizes(
        cls, config: TrainingConfig, hardware: HardwareResources, clip_frame_counts: Sequence[int]
    ) -> TrainingConfig:
        """Return `config` with every automatic size chosen for the hardware and the corpus."""

    @classmethod
    def adopt_architecture(
        cls, config: TrainingConfig, model_config: ModelConfig
    ) -> TrainingConfig:
        """Return `config` with the network sizes of an existing model."""
        return config

    @classmethod
    @abstractmethod
    def build_model_config(cls, config: TrainingConfig) -> ModelConfig:
        """Describe a new model."""

    @classmethod
    @abstractmethod
    def build_objective(cls, model_config: ModelConfig, config: TrainingConfig) -> Objective:
        """Build the networks, with weights drawn from torch's global generator."""

    @classmethod
    @abstractmethod
    def count_rounds(cls, config: TrainingConfig) -> int:
        """Return the rounds of synthesis and training in one iteration."""

    @abstractmethod
    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        """Replace the examples that batches are drawn from."""

    def initialize_model(self, examples: Sequence[TrainingExample]) -> None:  # noqa: B027
        """Fit what a new run needs before its first step. Not called after a checkpoint."""

    def get_checkpoint_tensors(self) -> dict[str, Tensor]:
        """Return the state that is in neither the objective nor an optimizer, by name.

        A resumed run copies the stored values into these tensors.
        """
        return {}

    def reseed(self, step: int) -> None:
        """Start a new random stream, so that a resumed run does not repeat its first batches."""
        self.rng = np.random.default_rng([self.config.seed, self.rank, step])

    @abstractmethod
    def build_optimizers(self) -> list[torch.optim.Optimizer]:
        """Return optimizers that together cover every parameter of the objective."""

    def get_lr_multiplier(self, step: int) -> float:
        """Return the factor on each optimizer's learning rate at `step`."""
        return 1.0

    @abstractmethod
    def generate_requests(self, step: int) -> list[Request]:
        """Return this rank's synthesis requests for one round."""

    @abstractmethod
    def iterate_batches(
        self, step: int, sample_replay: ReplaySampler, replay_size: int
    ) -> Iterator[list[TensorBatch]]:
        """Yield the micro-batches of each step of a round. All ranks yield equally many."""

    def invert_examples(self, examples: Sequence[TrainingExample]) -> list[SynthesisRequest]:
        """Return the request that imitates each validation example."""
        return [self.objective.invert(example.features) for example in examples]

    def score_result(self, example: TrainingExample, result: SynthesisResult) -> float:
        """Return how well `result` imitates a validation example. Higher is better."""
        process = load_process(self.config.simulator_name)
        return float(process.score(example.get_observation(), result.observation))


class DefaultBatchSizes(NamedTuple):
    """A method's examples in one step."""

    cpu: int  # over all ranks, below MANY_CORES_THRESHOLD
    per_gpu: int


def count_training_gpus(config: TrainingConfig, hardware: HardwareResources) -> int:
    return min(config.runtime.world_size or hardware.gpu_count, hardware.gpu_count)


def resolve_batch_sizes(
    config: TrainingConfig,
    hardware: HardwareResources,
    defaults: DefaultBatchSizes,
    example_bytes: int,
) -> TrainingConfig:
    """Fill in automatic batch sizes. `example_bytes` is what autograd saves for one example."""
    if gpu_count := count_training_gpus(config, hardware):
        default_batch_size = gpu_count * defaults.per_gpu
    elif hardware.core_count >= MANY_CORES_THRESHOLD:
        default_batch_size = MANY_CORES_BATCH_SIZE
    else:
        default_batch_size = defaults.cpu
    default_limit = max(int(ACTIVATION_BUDGET_BYTES / example_bytes), MIN_MICRO_BATCH_LIMIT)
    optimizer = dataclasses.replace(
        config.optimizer,
        batch_size=config.optimizer.batch_size or default_batch_size,
        max_micro_batch_size=config.optimizer.max_micro_batch_size or default_limit,
    )
    return dataclasses.replace(config, optimizer=optimizer)
