"""A worker group of two DDP ranks without Ray: this process, and one other."""

import copy
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
from torch import distributed

from learner.config import HardwareResources
from learner.simulation.pool import InlineSynthesisPool
from learner.simulation.replay_buffer import merge_replay_updates
from learner.training.metrics import average_over_ranks
from learner.training.workers import LocalWorkerGroup

TIMEOUT = timedelta(seconds=200)


class Rank(LocalWorkerGroup):
    """One rank's trainer and replay shard. Only picklable values enter and leave it."""

    def __init__(self):
        super().__init__(InlineSynthesisPool(), HardwareResources())

    def join_process_group(self, store_path, rank):
        store = distributed.FileStore(str(store_path), 2)
        distributed.init_process_group("gloo", None, TIMEOUT, 2, rank, store)

    def leave_process_group(self):
        if distributed.is_initialized():
            distributed.destroy_process_group()

    def synthesize_round(self):
        return self.update_replay_buffer(self.submit_synthesis())

    def get_parameters(self):
        return [parameter.detach().numpy().copy() for parameter in self.trainer.parameters]


_PROCESS_RANK = Rank()


def call_rank(method_name, *arguments):
    return getattr(_PROCESS_RANK, method_name)(*arguments)


class TwoRankWorkerGroup:
    """Rank 0 runs in this process, and rank 1 in `executor`, a pool of one process."""

    hardware = HardwareResources()
    recoverable_errors = ()

    def __init__(self, executor):
        self.executor = executor

    def call_ranks(self, method_name, *arguments):
        """Call a method of `Rank` on both ranks concurrently."""
        future = self.executor.submit(call_rank, method_name, *copy.deepcopy(arguments))
        return [call_rank(method_name, *arguments), future.result()]

    def start_workers(self, *arguments):
        self.call_ranks("start_workers", *arguments)

    def submit_synthesis(self):
        # One rank at a time, because concurrent compilation can corrupt numba's cache.
        first_update = call_rank("synthesize_round")
        return [first_update, self.executor.submit(call_rank, "synthesize_round").result()]

    def update_replay_buffer(self, pending):
        return merge_replay_updates(pending)

    def train_round(self, replay_size):
        return average_over_ranks(self.call_ranks("train_round", replay_size))

    def validate(self):
        return np.concatenate(self.call_ranks("validate"))

    def get_state(self):
        """Return the state of rank 0, which stands for both only if their parameters are equal."""
        np.testing.assert_equal(*self.call_ranks("get_parameters"))
        return call_rank("get_state")

    def publish_metrics(self, metrics):
        pass


@contextmanager
def open_two_ranks(executor, store_path):
    """Yield a TwoRankWorkerGroup. `store_path` is a new file for the ranks' rendezvous."""
    future = executor.submit(call_rank, "join_process_group", store_path, 1)
    call_rank("join_process_group", store_path, 0)
    future.result()
    try:
        yield TwoRankWorkerGroup(executor)
    finally:
        call_rank("leave_process_group")
        executor.submit(call_rank, "leave_process_group").result()
