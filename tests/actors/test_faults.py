"""Recovery from faults, on a real local Ray."""

import signal
import sys

import numpy as np
import psutil
import pytest

from learner.storage.model_file import read_model_file
from tests.helpers.driver_process import (
    SMALL_MODEL_OPTIONS,
    TINY_MODEL_OPTIONS,
    find_surviving_processes,
    read_metrics,
    run_driver,
    start_driver,
)

# Sends itself SIGKILL between writing the fourth checkpoint and renaming it.
KILL_DURING_SAVE_SCRIPT = """
import itertools, os, signal, sys
from tubetalk.commands.main import main

save_numbers = itertools.count(1)

def kill_on_fourth_save(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("last.safetensors"):
        if next(save_numbers) == 4:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_on_fourth_save)
main(["train", *sys.argv[1:]])
"""


def wait_for_replacement_count(driver, run_directory, expected_count):
    driver.wait_until(
        lambda: read_metrics(run_directory)[-1]["synth_actors_replaced"] >= expected_count
    )


def kill_actor_and_wait_for_restart(driver, name):
    killed_process = driver.wait_for_actor(name)
    killed_process.kill()
    driver.wait_until(lambda: driver.find_actor(name) not in (None, killed_process))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_run_survives_failure_of_each_actor_type(clips_directory, tmp_path):
    options = ("--iters", 1000, "--data", clips_directory, "--out", tmp_path, "--synth-actors", 1)
    with start_driver(*options, "--ranks", 2, *TINY_MODEL_OPTIONS) as driver:
        driver.wait_for_iteration(tmp_path, 8)
        driver.wait_for_actor("synth").kill()
        wait_for_replacement_count(driver, tmp_path, 1)
        driver.wait_for_actor("synth").suspend()
        wait_for_replacement_count(driver, tmp_path, 2)
        row_count_before_restart = len(read_metrics(tmp_path))
        for name in ("learner-1", "replay-1"):
            kill_actor_and_wait_for_restart(driver, name)
            next_iteration = len(read_metrics(tmp_path))
            driver.wait_for_iteration(tmp_path, next_iteration)

    rows = read_metrics(tmp_path)
    assert [row["iteration"] for row in rows] == list(range(len(rows)))
    assert rows[-1]["synth_actors_replaced"] == 2
    # Every round synthesizes the same number of rows, so a lost or duplicated shard would show.
    assert len({row["spoken_seconds"] for row in rows[2:]}) == 1
    # At its steady size, each of the two replay shards varies by one row.
    assert np.ptp([row["replay_pairs"] for row in rows[7:row_count_before_restart]]) <= 2
    checkpoint = read_model_file(tmp_path / "last.safetensors")
    assert checkpoint.training_state["step"] == 16 * checkpoint.card["history"][-1]["iteration"]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's file size limit")
def test_killed_driver_resumes_and_full_disk_keeps_checkpoint(clips_directory, tmp_path):
    options = ("--data", clips_directory, "--out", tmp_path, *SMALL_MODEL_OPTIONS)
    checkpoint_path = tmp_path / "last.safetensors"
    with start_driver("--iters", 9, *options, program=("-c", KILL_DURING_SAVE_SCRIPT)) as driver:
        driver.wait_for_iteration(tmp_path, 0)
        descendants = driver.list_descendants()
        assert driver.wait_for_exit() == -signal.SIGKILL
    assert find_surviving_processes(descendants) == []
    rows_before_kill = read_metrics(tmp_path)
    assert len(rows_before_kill) == 3
    assert list(tmp_path.glob(".*.partial"))

    with start_driver("--iters", 500, "--resume", *options) as driver:
        driver.wait_for_iteration(tmp_path, 3)
        second_exit_status, second_output = run_driver("--resume", *options)
        assert second_exit_status == 1
        assert "another driver" in second_output
        max_file_bytes = checkpoint_path.stat().st_size - 1000
        psutil.Process(driver.pid).rlimit(psutil.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        assert driver.wait_for_exit() == 1
        output = driver.read_output()
    assert "last.safetensors: cannot be written" in output
    assert "Traceback" not in output

    rows = read_metrics(tmp_path)
    assert rows[:3] == rows_before_kill
    assert [row["iteration"] for row in rows] == list(range(len(rows)))
    training_state = read_model_file(checkpoint_path).training_state
    expected_step = 24 * rows[-1]["iteration"]
    assert training_state["step"] == expected_step
    optimizer_steps = {int(value) for key, value in training_state.items() if key.endswith("/step")}
    assert optimizer_steps == {expected_step}
    assert list(tmp_path.glob(".*.partial")) == []


@pytest.mark.slow
def test_diverging_run_stops_and_keeps_last_finite_model(clips_directory, tmp_path):
    options = ("--data", clips_directory, "--out", tmp_path, *TINY_MODEL_OPTIONS)
    exit_status, output = run_driver(*options, "--learning-rate", 1e30)
    assert exit_status == 1
    assert "earlier checkpoints are kept" in output
    assert "Traceback" not in output
    assert read_model_file(tmp_path).card["metrics"] == read_metrics(tmp_path)[0]


@pytest.mark.slow
def test_request_beyond_cluster_capacity_is_rejected(clips_directory, tmp_path):
    exit_status, output = run_driver(
        "--data", clips_directory, "--out", tmp_path, "--synth-actors", 100_000
    )
    assert exit_status == 1
    assert "CPU, and there can be at most" in output
    assert "--synth-actors" in output
