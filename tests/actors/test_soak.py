"""A long training run whose actors are killed at a fixed interval."""

import contextlib
import itertools
import time

import numpy as np
import psutil
import pytest

from tests.helpers.driver_process import read_metrics, run_driver, start_driver

RUN_SECONDS = 33 * 60
RUN_TIMEOUT_SECONDS = 3 * RUN_SECONDS
KILL_INTERVAL_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.5
KILL_ORDER = ("synth", "learner-1", "replay-0", "learner-0", "replay-1")


def measure_memory_bytes(driver):
    """Return the proportional set size of the driver and its descendants."""
    total_bytes = 0
    for process in [psutil.Process(driver.pid), *driver.list_descendants()]:
        with contextlib.suppress(psutil.Error):
            total_bytes += process.memory_full_info().pss
    return total_bytes


def train_while_killing_actors(options, run_directory):
    """Return the number of kills, and the memory in bytes after each iteration from the second."""
    actor_names = itertools.cycle(KILL_ORDER)
    actor_name = next(actor_names)
    kill_count = 0
    memory_bytes_by_iteration = {}
    with start_driver(*options, "--out", run_directory) as driver:
        driver.wait_for_iteration(run_directory, 1)
        deadline = time.monotonic() + RUN_TIMEOUT_SECONDS
        next_kill_time = time.monotonic() + KILL_INTERVAL_SECONDS
        while driver.is_running():
            assert time.monotonic() < deadline, f"the run exceeded {RUN_TIMEOUT_SECONDS} s"
            iteration = read_metrics(run_directory)[-1]["iteration"]
            if iteration >= 2 and iteration not in memory_bytes_by_iteration:
                memory_bytes_by_iteration[iteration] = measure_memory_bytes(driver)
            if time.monotonic() >= next_kill_time and (actor := driver.find_actor(actor_name)):
                actor.kill()
                kill_count += 1
                actor_name = next(actor_names)
                next_kill_time = time.monotonic() + KILL_INTERVAL_SECONDS
            time.sleep(POLL_INTERVAL_SECONDS)
        assert driver.wait_for_exit() == 0
    return kill_count, list(memory_bytes_by_iteration.values())


def train_without_faults(options, run_directory):
    """Return the metrics of the last iteration."""
    exit_status, _ = run_driver(
        *options, "--out", run_directory, timeout_seconds=RUN_TIMEOUT_SECONDS
    )
    assert exit_status == 0
    return read_metrics(run_directory)[-1]


@pytest.mark.slow
@pytest.mark.timeout(3 * RUN_TIMEOUT_SECONDS)
def test_soak_with_killed_actors_keeps_snr_and_memory(reference_data_directory, tmp_path):
    arctic = reference_data_directory / "speech/arctic"
    data_options = ("--data", arctic / "train", "--valid", arctic / "valid")
    calibration = train_without_faults(("--iters", 3, *data_options), tmp_path / "calibration")
    iteration_seconds = calibration["training_seconds"] + calibration["validating_seconds"]
    iteration_count = round(RUN_SECONDS / iteration_seconds)
    options = ("--iters", iteration_count, *data_options)

    run_directory = tmp_path / "faults"
    kill_count, memory_bytes = train_while_killing_actors(options, run_directory)
    baseline_snr = train_without_faults(options, tmp_path / "baseline")["valid_snr"]

    rows = read_metrics(run_directory)
    snr = rows[-1]["valid_snr"]
    early_gb, _, late_gb = (third.max() / 1e9 for third in np.array_split(memory_bytes, 3))
    print(f"{kill_count} kills: {snr:.2f} dB against {baseline_snr:.2f} dB")
    print(f"peak memory: {early_gb:.2f} GB in the first third, {late_gb:.2f} GB in the last")
    assert kill_count >= 15
    assert snr > baseline_snr - 0.3
    assert late_gb < 1.1 * early_gb
    assert [row["iteration"] for row in rows] == list(range(iteration_count + 1))
    assert len(list(run_directory.glob("*.safetensors"))) == 2
