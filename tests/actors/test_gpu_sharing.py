import json
import os
import subprocess
import sys

import pytest
import torch

from actors.trainer_actor import (
    RankLocation,
    TrainerActor,
    select_network_interface,
    share_node_gpus,
)
from learner.config import TrainingConfig
from trm.errors import InputError

LOCATIONS = [RankLocation("a", "3"), RankLocation("b", "0"), RankLocation("a", "0")]
# Ray assigns GPUs that are only declared, so this needs none.
DECLARED_GPUS_SCRIPT = """
import json, os
from actors.session import ray_session

os.environ |= {"CUDA_VISIBLE_DEVICES": "4,6", "RAY_OVERRIDE_RESOURCES": '{"GPU": 2}'}
with ray_session(0):
    import ray
    from actors.trainer_actor import TrainerActor

    actor_class = ray.remote(num_cpus=0, num_gpus=1)(TrainerActor)
    actors = [actor_class.remote("learner", rank, 2) for rank in range(2)]
    locations = ray.get([actor.get_location.remote() for actor in actors])
    ray.get([actor.select_device.remote(locations) for actor in actors])
    read_state = lambda actor: (actor._device, os.environ["CUDA_VISIBLE_DEVICES"])
    print(json.dumps(ray.get([actor.__ray_call__.remote(read_state) for actor in actors])))
"""


@pytest.mark.parametrize(
    "rank, expected_device, expected_gpu_ids",
    [(0, "cuda:0", "3,0"), (1, "cuda:0", "0"), (2, "cuda:1", "3,0")],
)
def test_rank_sees_the_gpus_of_its_node_and_selects_its_own(
    rank, expected_device, expected_gpu_ids, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", LOCATIONS[rank].gpu_id)
    assert share_node_gpus(LOCATIONS, rank) == expected_device
    assert os.environ["CUDA_VISIBLE_DEVICES"] == expected_gpu_ids


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no usable GPU")
def test_rank_with_an_unusable_gpu_gives_the_install_advice():
    actor = object.__new__(TrainerActor)  # its constructor needs Ray
    actor._device = "cuda:1"
    with pytest.raises(InputError, match="cuda:1 .*cu126"):
        actor.build_trainer(None, TrainingConfig(), None, [], [], {})


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize(
    "variables, expected", [({}, "=lo"), ({"NCCL_SOCKET_IFNAME": "ib0"}, "ib0")]
)
def test_nccl_uses_exactly_the_ray_interface_unless_one_is_set(variables, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(variables))
    select_network_interface("127.0.0.1")
    assert os.environ["NCCL_SOCKET_IFNAME"] == expected


@pytest.mark.slow
def test_ray_actors_keep_the_shared_gpus_in_later_calls():
    output = subprocess.check_output([sys.executable, "-c", DECLARED_GPUS_SCRIPT], timeout=200)
    devices, gpu_ids = zip(*json.loads(output.splitlines()[-1]))
    assert devices == ("cuda:0", "cuda:1")
    assert gpu_ids in [("4,6", "4,6"), ("6,4", "6,4")]
