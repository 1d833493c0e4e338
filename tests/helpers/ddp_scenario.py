"""Compares two DDP ranks on Ray with one rank on both batches, and prints the results as JSON.

Usage: python -m tests.helpers.ddp_scenario CLIPS_DIRECTORY

It runs in its own process, because Ray reads its environment variables on first import.
"""

import contextlib
import dataclasses
import json
import sys
from pathlib import Path

import numpy as np
import torch

from actors.factory import open_ray_workers
from learner.config import DEFAULT_SIMULATOR_NAME
from learner.corpus.dataset import load_dataset
from learner.methods.imitate.batch import CROP_FRAMES
from learner.methods.registry import build_objective
from learner.nn import precision
from learner.processes.tube import make_babble_requests
from learner.simulation.records import SynthesisRequest, TargetRms, encode_requests
from learner.training.settings import resolve_default_sizes
from tests.helpers.batches import concatenate_batches
from tests.helpers.trainers import make_config, start_worker_group, take_step
from trm.babble import generate_babble

SGD_LEARNING_RATE = 0.001  # at 0.01 the steps diverge, which amplifies rounding errors
TIMEOUT_SECONDS = 200


def configure_plain_sgd(trainer):
    # An adaptive optimizer would hide a sum in place of the mean, and amplify rounding errors.
    trainer.optimizers = [torch.optim.SGD(trainer.parameters, SGD_LEARNING_RATE, fused=True)]
    trainer.method.max_gradient_norm = float("inf")
    precision.get_autocast_dtype = lambda _: torch.float32


def compute_distance(first_weights, second_weights):
    squares = [
        np.square(first_weights[name] - second_weights[name]).sum() for name in first_weights
    ]
    return float(np.sqrt(sum(squares)))


def call_trainers(workers, function, *arguments_by_rank):
    """Return `function(trainer, *arguments)` from every rank, run concurrently."""
    import ray

    def call_in_actor(actor, *arguments):
        return function(actor.trainer, *arguments)

    result_refs = [
        actor.__ray_call__.remote(call_in_actor, *arguments)
        for actor, *arguments in zip(workers.trainer_actors, *arguments_by_rank, strict=True)
    ]
    return ray.get(result_refs, timeout=TIMEOUT_SECONDS)


def step_ranks(workers, batches):
    return call_trainers(workers, take_step, batches)


def replace_target_with_nan(batch):
    speech = dataclasses.replace(batch.speech, target_mel=batch.speech.target_mel * torch.nan)
    return dataclasses.replace(batch, speech=speech)


def fill_only_the_first_shard(workers):
    """Give rank 0 two valid requests and an invalid one, and rank 1 only an invalid one."""
    import ray

    rng = np.random.default_rng(0)
    utterance = generate_babble(rng, 30).replace({"r5": np.nan})
    invalid = SynthesisRequest(utterance.voice, utterance.controls, TargetRms(0.1))
    requests_by_rank = [[*make_babble_requests(rng, 2, CROP_FRAMES), invalid], [invalid]]
    requests_refs = [
        ray.put(encode_requests(requests, DEFAULT_SIMULATOR_NAME)) for requests in requests_by_rank
    ]
    return workers.update_replay_buffer(workers.synthesis_pool.submit_tables(requests_refs))


def count_round_steps(workers, replay_update):
    """Train for one round, and return the number of steps that each rank took."""
    first_steps = call_trainers(workers, lambda trainer: trainer.step)
    workers.train_round(max(replay_update.shard_row_counts))
    return np.subtract(call_trainers(workers, lambda trainer: trainer.step), first_steps).tolist()


def is_killed_shard_recoverable(workers):
    """Kill rank 1's shard before a round, in which rank 0 then waits for rank 1's gradients."""
    import ray

    replay_update = workers.update_replay_buffer(workers.submit_synthesis())
    ray.kill(workers.replay_actors[1])
    with contextlib.suppress(ray.exceptions.RayActorError):
        while True:  # `ray.kill` is asynchronous
            ray.get(workers.replay_actors[1].__ray_ready__.remote())
    try:
        workers.train_round(max(replay_update.shard_row_counts))
    except workers.recoverable_errors:
        return True
    return False


def run_scenario(clips_directory):
    config = make_config(clips_directory, ranks=2, guide="phones")
    local_workers, replay_size = start_worker_group(config)
    reference = local_workers.trainer
    reference.method.babble_step_count = 0
    steps = reference.method.iterate_batches(0, reference.sample_replay, replay_size)
    batches = [batch for (batch,) in steps]
    initial_weights = reference.state_dict().weights
    dataset = load_dataset(config.data, config.seed)

    with open_ray_workers(config, 0) as workers:
        config = resolve_default_sizes(config, workers.hardware, dataset)
        examples = dataset.load_training_examples(config.data.corpus_megabytes)
        validation_examples = dataset.load_validation_examples()
        workers.start_workers(config, build_objective(config), examples, validation_examples, {})
        call_trainers(workers, configure_plain_sgd)
        configure_plain_sgd(reference)
        for batch_pair in zip(batches[::2], batches[1::2], strict=True):
            step_ranks(workers, batch_pair)
            reference.train_step(concatenate_batches(*batch_pair))
        rank_weights = call_trainers(workers, lambda trainer: trainer.state_dict().weights)
        nan_metrics = step_ranks(workers, [batches[0], replace_target_with_nan(batches[1])])
        weights_after_nan = workers.get_state().weights
        replay_update = fill_only_the_first_shard(workers)
        step_counts = count_round_steps(workers, replay_update)
        is_recoverable = is_killed_shard_recoverable(workers)

    final_weights = rank_weights[0]
    return {
        "distance_between_ranks": compute_distance(*rank_weights),
        "distance_to_one_rank": compute_distance(final_weights, reference.state_dict().weights),
        "distance_to_initial": compute_distance(final_weights, initial_weights),
        "distance_after_nan": compute_distance(final_weights, weights_after_nan),
        "nan_step_counters": [metrics.counters for metrics in nan_metrics],
        "shard_row_counts": replay_update.shard_row_counts,
        "step_counts": step_counts,
        "is_killed_shard_recoverable": is_recoverable,
        "skipped_request_count": replay_update.skipped_count,
    }


if __name__ == "__main__":
    print(json.dumps(run_scenario(Path(sys.argv[1]))))
