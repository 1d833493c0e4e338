"""Synthesis pools that need no Ray."""

import multiprocessing
import os
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Protocol

import pyarrow as pa

from learner.parallel.lifetime import initialize_worker
from learner.simulation.execution import simulate_midpoint, simulate_requests
from learner.simulation.records import SynthesisShard, get_process_name, select_shard


class SynthesisPool(Protocol):
    def submit(self, requests: pa.Table) -> list[Future[SynthesisShard]]:
        """Start synthesizing `requests`. The shards are in row order."""

    def close(self) -> None:
        """Stop any worker processes. A later `submit` starts new ones."""


class InlineSynthesisPool:
    """Synthesizes in the calling thread."""

    def submit(self, requests: pa.Table) -> list[Future[SynthesisShard]]:
        future: Future[SynthesisShard] = Future()
        future.set_result(simulate_requests(requests))
        return [future]

    def close(self) -> None:
        pass


class ProcessSynthesisPool:
    """Synthesizes in spawned processes, which never import torch."""

    def __init__(self, process_count: int) -> None:
        self.process_count = process_count
        self._executor: ProcessPoolExecutor | None = None

    def submit(self, requests: pa.Table) -> list[Future[SynthesisShard]]:
        if self._executor is None:
            # Compile in the parent: concurrent compilation can corrupt numba's cache.
            simulate_midpoint(get_process_name(requests))
            os.environ["OPENBLAS_NUM_THREADS"] = "1"
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self.process_count, context, initialize_worker)
        shard_count = min(self.process_count, len(requests))
        return [
            self._executor.submit(simulate_requests, select_shard(requests, index, shard_count))
            for index in range(shard_count)
        ]

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None
