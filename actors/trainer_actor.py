"""The actor that hosts one DDP rank."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

import psutil
import ray

from actors.monitoring import start_title_updates
from actors.resources import get_current_node_id, lock_kernel_cache

if TYPE_CHECKING:
    import pyarrow as pa
    from ray.actor import ActorProxy

    from actors.simulation_actors import ReplayActor
    from learner.config import TrainingConfig
    from learner.corpus.examples import TrainingExample
    from learner.methods.base import Objective
    from learner.simulation.records import SynthesisShard
    from learner.storage.array_cache import Arrays
    from learner.training.metrics import StepMetrics
    from learner.training.trainer import Trainer, TrainerState

PROCESS_GROUP_TIMEOUT = timedelta(minutes=5)
SocketAddress = tuple[str, int]


class RankLocation(NamedTuple):
    node_id: str
    gpu_id: str | None
    """The rank's entry of the node's CUDA_VISIBLE_DEVICES, or None without a GPU."""


def share_node_gpus(locations: Sequence[RankLocation], rank: int) -> str:
    """Set CUDA_VISIBLE_DEVICES, before CUDA is initialized. Return the torch device of `rank`.

    Ray shows each actor only its own GPU. NCCL needs to see a peer's GPU to reach it directly, over
    NVLink or PCIe, so a node's ranks see all of their GPUs, as in Ray Train.
    """
    node_id, gpu_id = locations[rank]
    if gpu_id is None:
        return "cpu"
    gpu_ids = [item.gpu_id for item in locations if item.node_id == node_id and item.gpu_id]
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu_ids)
    return f"cuda:{gpu_ids.index(gpu_id)}"


class TrainerActor:
    """Forwards calls to a `Trainer`, which documents them. Call `select_device` and
    `build_trainer` first.

    torch is imported after construction, so that the driver's scheduling timeout does not
    mistake a slow import for a lack of resources.
    """

    trainer: Trainer
    _device: str
    _replay_actor: ActorProxy[ReplayActor]  # the shard that the current round reads

    def __init__(self, name: str, rank: int, world_size: int) -> None:
        self._rank = rank
        self._world_size = world_size
        self._node_ip = ray.util.get_node_ip_address()
        self._rendezvous_fd: int | None = None
        self._status = "starting"
        start_title_updates(name, lambda: self._status)

    @ray.method
    def get_location(self) -> RankLocation:
        gpu_ids = ray.get_gpu_ids()
        return RankLocation(get_current_node_id(), str(gpu_ids[0]) if gpu_ids else None)

    @ray.method
    def select_device(self, locations: Sequence[RankLocation]) -> None:
        """Call this before any method whose arguments import torch. `locations` is by rank."""
        self._device = share_node_gpus(locations, self._rank)

    @ray.method
    def open_rendezvous(self) -> SocketAddress:
        """On rank 0, listen for the other ranks on this node's Ray address only."""
        listener = socket.create_server((self._node_ip, 0))
        address = listener.getsockname()
        self._rendezvous_fd = listener.detach()
        return address

    @ray.method
    def build_trainer(
        self,
        rendezvous_address: SocketAddress | None,
        config: TrainingConfig,
        model: Objective,
        training_examples: Sequence[TrainingExample],
        validation_examples: Sequence[TrainingExample],
        training_state: Arrays,
    ) -> None:
        """Join the process group, unless `rendezvous_address` is None, and build the trainer."""
        from learner.training.device_check import check_cuda
        from learner.training.trainer import Trainer

        has_gpu = self._device != "cpu"
        if has_gpu:
            with lock_kernel_cache():
                check_cuda(self._device, config.method.name)
        if rendezvous_address is not None:
            self._join_process_group(rendezvous_address, backend="nccl" if has_gpu else "gloo")
        self.trainer = Trainer(
            model,
            training_examples,
            validation_examples,
            config,
            self._sample_replay,
            self._device,
            training_state,
        )

    @ray.method
    def set_training_examples(self, examples: Sequence[TrainingExample]) -> None:
        self.trainer.set_training_examples(examples)

    @ray.method
    def generate_requests(self) -> pa.Table:
        return self.trainer.generate_requests()

    @ray.method
    def train_round(self, replay_size: int, replay_actor: ActorProxy[ReplayActor]) -> StepMetrics:
        self._replay_actor = replay_actor
        return self.trainer.train_round(replay_size)

    @ray.method
    def invert_validation_set(self) -> pa.Table:
        return self.trainer.invert_validation_set()

    @ray.method
    def score_validation_set(self, *shards: SynthesisShard) -> list[float]:
        return self.trainer.score_validation_set(*shards)

    @ray.method
    def state_dict(self) -> TrainerState:
        return self.trainer.state_dict()

    @ray.method
    def set_status(self, status: str) -> None:
        """Set the text that follows the actor's name in its process title."""
        self._status = status

    def _sample_replay(self, epoch: int, start: int, count: int) -> pa.Table:
        return ray.get(self._replay_actor.sample_batch.remote(epoch, start, count))

    def _join_process_group(self, address: SocketAddress, backend: str) -> None:
        from torch import distributed

        select_network_interface(self._node_ip)
        host, port = address
        store = distributed.TCPStore(
            host,
            port,
            self._world_size,
            is_master=self._rank == 0,
            timeout=PROCESS_GROUP_TIMEOUT,
            master_listen_fd=self._rendezvous_fd,
            use_libuv=False,  # Windows builds lack the libuv server, and ignore USE_LIBUV here
        )
        distributed.init_process_group(
            backend,
            timeout=PROCESS_GROUP_TIMEOUT,
            world_size=self._world_size,
            rank=self._rank,
            store=store,
        )


def select_network_interface(ip_address: str) -> None:
    """Bind gloo and NCCL to the interface of `ip_address`, not to that of the host name."""
    if os.name == "nt":
        return
    for interface_name, entries in psutil.net_if_addrs().items():
        if any(entry.address == ip_address for entry in entries):
            os.environ["GLOO_SOCKET_IFNAME"] = interface_name
            # A site may name a faster interface. Without "=", NCCL reads a name as a prefix.
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface_name}")
