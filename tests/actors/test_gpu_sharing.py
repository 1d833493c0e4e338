import json
import os
import subprocess
import sys

import pytest

from actors.trainer_actor import RankLocation, share_node_gpus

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


@pytest.mark.slow
def test_ray_actors_keep_the_shared_gpus_in_later_calls():
    output = subprocess.check_output([sys.executable, "-c", DECLARED_GPUS_SCRIPT], timeout=200)
    devices, gpu_ids = zip(*json.loads(output.splitlines()[-1]))
    assert devices == ("cuda:0", "cuda:1")
    assert gpu_ids in [("4,6", "4,6"), ("6,4", "6,4")]
