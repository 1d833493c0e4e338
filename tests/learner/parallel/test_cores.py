import os

import pytest

from learner.parallel.cores import count_available_cores


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_core_count_follows_the_affinity(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "128")
    original_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_cores)})
    try:
        assert count_available_cores() == 1
    finally:
        os.sched_setaffinity(0, original_cores)


@pytest.mark.parametrize(
    ("variables", "expected_count"),
    [
        ({}, 128),
        ({"SLURM_CPUS_ON_NODE": "8"}, 8),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "4"}, 4),
    ],
)
def test_core_count_follows_the_slurm_allocation(monkeypatch, variables, expected_count):
    monkeypatch.setattr("joblib.cpu_count", lambda: 128)
    monkeypatch.setattr(os, "environ", variables)
    assert count_available_cores() == expected_count
