"""The actor that runs the synthesizer. It imports no torch, so it starts quickly."""

import pyarrow as pa
import ray

from actors.kernel_cache import lock_kernel_cache
from actors.monitoring import start_title_updates
from actors.resources import get_current_node_id
from learner.processes.tube import warm_up_kernel
from learner.simulation.execution import simulate_requests
from learner.simulation.records import SynthesisShard, select_shard


class SynthesisActor:
    def __init__(self, name: str) -> None:
        self._request_count = 0
        start_title_updates(name, lambda: f"{self._request_count} trajectories synthesized")

    @ray.method
    def warm_up(self) -> str:
        """Compile the kernel, and return the ID of this actor's node."""
        with lock_kernel_cache():
            warm_up_kernel()
        return get_current_node_id()

    @ray.method(num_returns=2)
    def synthesize(
        self, requests: pa.Table, shard_index: int, shard_count: int
    ) -> tuple[SynthesisShard, None]:
        """Synthesize one shard of `requests`.

        The second return value is an empty completion marker. The driver fetches it to learn the
        task's outcome without fetching the results.
        """
        shard_requests = select_shard(requests, shard_index, shard_count)
        self._request_count += len(shard_requests)
        return simulate_requests(shard_requests), None
