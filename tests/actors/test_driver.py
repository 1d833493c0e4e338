"""Training on a real local Ray, started through `driver.py`."""

import contextlib
import ipaddress
import json
import os
import re
import shlex
import signal
import urllib.request

import psutil
import pytest
import soundfile

from tests.helpers.cli import run_cli
from tests.helpers.driver_process import (
    PROJECT_ROOT,
    SMALL_MODEL_OPTIONS,
    find_surviving_processes,
    read_metrics,
    run_driver,
    start_driver,
)

SIGINT_EXIT_STATUS = 130


def get_listening_addresses(processes):
    addresses = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    addresses.add(ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:")))
    return addresses


@pytest.mark.timeout(480)  # its eight processes share two cores with the other tests
def test_training_improves_snr_listens_on_loopback_only_and_leaves_no_process(tmp_path):
    options = ("--iters", 4, "--synth-actors", 2, "--out", tmp_path, *SMALL_MODEL_OPTIONS)
    with start_driver(*options) as driver:
        driver.wait_for_iteration(tmp_path, 1)
        descendants = driver.list_descendants()
        listening_addresses = get_listening_addresses(descendants)
        dashboard_url = re.search(r"http://127\.0\.0\.1:\d+", driver.read_output())[0]
        with urllib.request.urlopen(dashboard_url, timeout=30) as response:
            assert response.status == 200
        for name in ("learner-1", "replay", "synth-1"):
            driver.wait_for_actor(name)
        trainer_process = driver.wait_for_actor("learner-0")
        status_pattern = re.compile(r"iteration \d, score \d+\.\d\d")
        driver.wait_until(lambda: status_pattern.search(" ".join(trainer_process.cmdline())))
        assert driver.wait_for_exit() == 0
        output = driver.read_output()

    assert listening_addresses
    assert all(address.is_loopback for address in listening_addresses)
    assert find_surviving_processes(descendants) == []
    assert "No --data" in output
    assert re.search(r"iteration 4/4: .* left.* is the limit", output)
    rows = read_metrics(tmp_path)
    assert [row["iteration"] for row in rows] == [0, 1, 2, 3, 4]
    assert rows[-1]["synth_actors"] == 2
    assert rows[-1]["valid_snr"] > rows[0]["valid_snr"] + 4
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    previews = [soundfile.read(path)[0] for path in tmp_path.glob("listen/*.wav")]
    assert len(previews) == 6
    assert all(samples.any() for samples in previews)


@pytest.mark.slow
def test_sigint_leaves_no_process_and_the_printed_command_resumes(clips_directory, tmp_path):
    options = ("--iters", 100, "--data", clips_directory, "--out", tmp_path, *SMALL_MODEL_OPTIONS)
    with start_driver(*options) as driver:
        driver.wait_for_iteration(tmp_path, 1)
        descendants = driver.list_descendants()
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait_for_exit() == SIGINT_EXIT_STATUS
        output = driver.read_output()
    assert "Traceback" not in output
    assert find_surviving_processes(descendants) == []

    interpreter, program, *arguments = shlex.split(output.splitlines()[-1])
    assert (interpreter, program) == ("python", str(PROJECT_ROOT / "driver.py"))
    assert "--resume" in arguments
    earlier_rows = read_metrics(tmp_path)
    final_iteration = len(earlier_rows)
    arguments[arguments.index("--iters") + 1] = final_iteration
    exit_status, _ = run_driver(*arguments)
    assert exit_status == 0
    rows = read_metrics(tmp_path)
    assert rows[:-1] == earlier_rows
    assert [row["iteration"] for row in rows] == list(range(final_iteration + 1))


@pytest.mark.slow
@pytest.mark.timeout(1900)
@pytest.mark.parametrize("method", ["imitate", "emjem"])
@pytest.mark.slow
def test_experiments_command_runs_end_to_end(clips_directory, tmp_path, method):
    corpora = [f"--{name}={clips_directory}" for name in ("single", "many", "unseen", "adapt")]
    sizes = "--iters 1 --adapt-iters 1 --adapt-clips 4 400 --steps 8".split()
    options = ("--out", tmp_path, "--method", method, *corpora, *sizes)
    exit_status, _ = run_driver(
        *options, program=("-m", "tubetalk", "experiments"), timeout_seconds=1800
    )
    assert exit_status == 0
    splits = json.loads((tmp_path / "splits.json").read_text())["single"].values()
    assert sum(len(paths) for paths in splits) == 12
    assert len(set().union(*splits)) == 12
    results = json.loads((tmp_path / "results.json").read_text())
    (scores_by_clip_count,) = results["adaptation"].values()
    assert list(scores_by_clip_count) == ["0", "4"]
    for name in ("figure-2.png", "figure-4.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_five_default_iterations_exceed_17_db(reference_data_directory, tmp_path):
    arctic = reference_data_directory / "speech/arctic"
    run_directory = tmp_path / "run"
    options = ("--data", arctic / "train", "--valid", arctic / "valid", "--out", run_directory)
    exit_status, _ = run_driver("--iters", 5, *options, timeout_seconds=1200)
    assert exit_status == 0
    run_cli("evaluate", arctic / "test", "--model", run_directory, "--no-wer", "--out", tmp_path)
    assert json.loads((tmp_path / "summary.json").read_text())["all"]["snr"] > 17
