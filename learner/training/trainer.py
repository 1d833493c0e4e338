"""One trainer rank: it generates synthesis requests, takes optimizer steps and validates."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from learner.config import TrainingConfig
from learner.corpus.examples import TrainingExample
from learner.methods.base import Objective, TensorBatch
from learner.methods.registry import METHODS
from learner.nn.precision import make_gradient_scaler
from learner.optim.updates import apply_gradients
from learner.simulation.records import (
    SynthesisResult,
    SynthesisShard,
    decode_results,
    encode_requests,
)
from learner.storage.array_cache import Arrays
from learner.training.metrics import StepMetrics
from trm.errors import InputError

STEP_KEY = "step"
OPTIMIZER_PREFIX = "optimizer/"  # followed by "<parameter name>/<state name>"
METHOD_PREFIX = "method/"  # followed by a key of `get_checkpoint_tensors`


class TrainerState(NamedTuple):
    weights: Arrays
    training_state: Arrays
    """The step count and the state of the optimizers and the method, which only a resume needs."""


class StepRecord(NamedTuple):
    """The losses of one step. They stay on the device until a whole round is read at once."""

    loss_names: list[str]
    values: Tensor
    """(1 + losses,): 1 if the step was skipped and otherwise 0, then each weighted loss."""


def read_step_records(records: Sequence[StepRecord]) -> StepMetrics:
    """Return the sums over `records`, with a single transfer from the device."""
    values = iter(torch.cat([record.values for record in records]).tolist())
    totals = StepMetrics()
    for record in records:
        is_skipped, *losses = islice(values, len(record.values))
        if is_skipped:
            totals += StepMetrics(counters={"skipped_steps": 1})
        else:
            totals += StepMetrics(dict(zip(record.loss_names, losses, strict=True)), {"steps": 1})
    return totals


class _AttachParameters(torch.autograd.Function):
    """Returns a loss unchanged, with every parameter in its graph and no gradient added.

    DDP waits until the backward pass has visited each trainable parameter, but a step may leave
    some unused. DDP then reduces their preallocated zero gradients. Its `find_unused_parameters`
    would cost a graph traversal and a GPU synchronization in each step.
    """

    @staticmethod
    def forward(context: Any, loss: Tensor, *parameters: Tensor) -> Tensor:
        return loss.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return gradients[0], *(None for _ in context.needs_input_grad[1:])


class Trainer:
    """Trains `model` in place, with DDP if torch's process group is initialized.

    `sample_replay(epoch, start, count)` is `ReplayBuffer.sample_batch`, or a remote call to it,
    on this rank's shard of the buffer. `training_state` is that of a checkpoint, if there is one.
    """

    def __init__(
        self,
        model: Objective,
        training_examples: Sequence[TrainingExample],
        validation_examples: Sequence[TrainingExample],
        config: TrainingConfig,
        sample_replay: Callable[[int, int, int], pa.Table],
        device: str = "cpu",
        training_state: Arrays | None = None,
    ) -> None:
        is_distributed = distributed.is_initialized()
        rank = distributed.get_rank() if is_distributed else 0
        world_size = distributed.get_world_size() if is_distributed else 1
        shard_start = len(validation_examples) * rank // world_size
        shard_end = len(validation_examples) * (rank + 1) // world_size
        self.validation_examples = validation_examples[shard_start:shard_end]
        self._sample_replay_table = sample_replay

        self.model = model.to(device).eval()
        method_class = METHODS[config.method.name]
        self.method = method_class(model, training_examples, config, rank, world_size)
        if not training_state:
            self.method.initialize_model(training_examples)
        self.ddp_model = DistributedDataParallel(model) if is_distributed else None
        self.parameters = list(model.parameters())
        for parameter in self.parameters:
            # Muon and DDP read all gradients, including those that a batch does not compute.
            parameter.grad = torch.zeros_like(parameter)
        self.optimizers = self.method.build_optimizers()
        self.gradient_scaler = make_gradient_scaler(model.device)
        self.step = 0
        if training_state:
            self.load_state_dict(training_state)

    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        self.method.set_training_examples(examples)

    def generate_requests(self) -> pa.Table:
        """Return this rank's synthesis requests for one round."""
        return encode_requests(
            self.method.generate_requests(self.step), self.method.config.simulator_name
        )

    def sample_replay(self, epoch: int, start: int, count: int) -> list[SynthesisResult]:
        return decode_results(self._sample_replay_table(epoch, start, count))

    def train_round(self, replay_size: int) -> StepMetrics:
        """Take one round's steps.

        `replay_size` is the row count of the largest shard. It is the same on all ranks, so that
        they take equally many steps; a smaller shard repeats some rows.
        """
        self.model.train()
        steps = self.method.iterate_batches(self.step, self.sample_replay, replay_size)
        records = [self.train_step(*micro_batches) for micro_batches in steps]
        self.model.eval()
        return read_step_records(records)

    def train_step(self, *micro_batches: TensorBatch) -> StepRecord:
        """Apply the mean gradient of `micro_batches`, or skip the step if it is not finite.

        No value is read from the device, so the host can queue further steps while a GPU works.
        """
        for optimizer in self.optimizers:
            optimizer.zero_grad(set_to_none=False)
        loss_names, mean_losses = self._accumulate_gradients(micro_batches)

        # The schedule is a function of `step` alone, so it has no state to checkpoint.
        lr_multiplier = self.method.get_lr_multiplier(self.step)
        # Gradients are already averaged, so all ranks skip the same steps.
        is_skipped = apply_gradients(
            self.optimizers, self.gradient_scaler, self.method.max_gradient_norm, lr_multiplier
        )
        self.step += 1
        return StepRecord(loss_names, torch.cat([is_skipped[None], mean_losses]))

    def _accumulate_gradients(
        self, micro_batches: Sequence[TensorBatch]
    ) -> tuple[list[str], Tensor]:
        """Run the forward and backward passes. Return the losses' names and mean values."""
        module = self.model if self.ddp_model is None else self.ddp_model
        contributions = []
        for index, batch in enumerate(micro_batches):
            is_last = index == len(micro_batches) - 1  # only this one runs DDP's all-reduce
            with nullcontext() if self.ddp_model is None or is_last else self.ddp_model.no_sync():
                losses = module(batch.to(self.model.device))
                contribution = torch.stack(list(losses.values())) / len(micro_batches)
                loss = self.gradient_scaler.scale(contribution.sum())
                if self.ddp_model is not None:
                    loss = _AttachParameters.apply(loss, *self.parameters)
                loss.backward()
            contributions.append(contribution.detach())
        return list(losses), torch.stack(contributions).sum(dim=0)

    def invert_validation_set(self) -> pa.Table:
        """Return a synthesis request for each of this rank's validation examples."""
        requests = self.method.invert_examples(self.validation_examples)
        return encode_requests(requests, self.method.config.simulator_name)

    def score_validation_set(self, *shards: SynthesisShard) -> list[float]:
        """Return each validation example's SNR in dB, or one NaN if any request was invalid."""
        results = [result for shard in shards for result in decode_results(shard.results)]
        if len(results) != len(self.validation_examples):
            return [math.nan]
        return [
            self.method.score_result(example, result)
            for example, result in zip(self.validation_examples, results, strict=True)
        ]

    def state_dict(self) -> TrainerState:
        """Return copies of the weights and of the training state."""
        training_state = {STEP_KEY: np.array(self.step, np.int64)}
        for parameter_name, parameter in self.model.named_parameters():
            for optimizer in self.optimizers:
                for state_name, value in optimizer.state.get(parameter, {}).items():
                    key = f"{OPTIMIZER_PREFIX}{parameter_name}/{state_name}"
                    training_state[key] = value.cpu().numpy().copy()
        for name, tensor in self.method.get_checkpoint_tensors().items():
            training_state[METHOD_PREFIX + name] = tensor.cpu().numpy().copy()
        return TrainerState(self.model.get_weights(), training_state)

    def load_state_dict(self, training_state: Arrays) -> None:
        """Restore the training state. A tensor that it lacks keeps its initial value."""
        self.step = int(training_state[STEP_KEY])
        self.method.reseed(self.step)
        for name, tensor in self.method.get_checkpoint_tensors().items():
            if METHOD_PREFIX + name in training_state:
                tensor.copy_(torch.tensor(training_state[METHOD_PREFIX + name]))

        parameters_by_name = dict(self.model.named_parameters())
        states: dict[Tensor, dict[str, Tensor]] = defaultdict(dict)
        for key in (key for key in training_state if key.startswith(OPTIMIZER_PREFIX)):
            parameter_name, _, state_name = key.removeprefix(OPTIMIZER_PREFIX).rpartition("/")
            if parameter_name not in parameters_by_name:
                raise InputError(f"the optimizer state {key} matches no parameter of the model")
            parameter = parameters_by_name[parameter_name]
            value = torch.tensor(training_state[key])
            if value.shape == parameter.shape:
                # Fused Adam assumes the parameter's strides, which may be channels-last.
                value = torch.empty_like(parameter).copy_(value)
            states[parameter][state_name] = value

        for optimizer in self.optimizers:
            # torch keys an optimizer's state by the parameter's index across its groups.
            parameters = [item for group in optimizer.param_groups for item in group["params"]]
            state = {index: states[item] for index, item in enumerate(parameters) if item in states}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
