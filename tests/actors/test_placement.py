"""Where actors run, on a real Ray cluster whose three nodes are processes of this machine."""

import subprocess
import sys

import pytest

ACTOR_COUNT = 8  # At random, all would run on the expected node once in 6,561 runs.
ZERO_CPU_ACTORS_SCRIPT = f"""
import os
from actors.session import configure_ray_environment

os.environ["RAY_AUTH_MODE"] = "disabled"
configure_ray_environment(is_local=True)
import ray
from ray.cluster_utils import Cluster
from actors.ray_internals import make_node_affinity
from actors.resources import get_current_node_id

@ray.remote(num_cpus=0)
class Actor:
    def get_node_id(self):
        return get_current_node_id()

cluster = Cluster()
options = dict(num_cpus=1, object_store_memory=10**8, include_dashboard=False)
expected_id = [cluster.add_node(**options) for _ in range(3)][-1].node_id
ray.init(cluster.address)
actor_class = Actor.options(scheduling_strategy=make_node_affinity(expected_id, reserved_cpus=0))
actors = [actor_class.remote() for _ in range({ACTOR_COUNT})]
print(ray.get([actor.get_node_id.remote() for actor in actors]).count(expected_id))
"""


@pytest.mark.slow
def test_actors_that_reserve_no_cpu_run_on_the_requested_node():
    output = subprocess.check_output([sys.executable, "-c", ZERO_CPU_ACTORS_SCRIPT], timeout=200)
    assert int(output.splitlines()[-1]) == ACTOR_COUNT
