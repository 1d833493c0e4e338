"""A user's forward process on a real local Ray."""

import numpy as np
import pytest

import tubetalk
from examples.arm import Arm, draw_strokes
from tests.helpers.driver_process import read_metrics, start_driver


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_arm_trains_on_two_ranks_and_survives_the_loss_of_one(tmp_path):
    np.save(tmp_path / "strokes.npy", draw_strokes(200, seed=0))
    run_directory = tmp_path / "run"
    options = ["--process", "examples.arm:Arm", "--data", tmp_path / "strokes.npy"]
    options += "--preset quick --clips 32 --epochs 2 --batch 16 --learning-rate 0.004".split()
    options += "--iters 6 --ranks 2 --synth-actors 1".split()
    with start_driver(*options, "--out", run_directory) as driver:
        driver.wait_until(lambda: len(read_metrics(run_directory)) > 1, timeout_seconds=600)
        driver.wait_for_actor("learner-1").kill()
        assert driver.wait_for_exit(timeout_seconds=600) == 0
        assert "Restarting from the last checkpoint" in driver.read_output()

    rows = read_metrics(run_directory)
    assert [row["iteration"] for row in rows] == list(range(7))
    assert rows[1]["replay_pairs"] == 64
    arm, strokes = Arm(), draw_strokes(30, seed=1)
    parameters = tubetalk.load_process_model(run_directory).invert_batch(strokes)
    score = np.mean([arm.score(s, arm.simulate(*p)) for s, p in zip(strokes, parameters)])
    assert score > 0.5 * rows[0]["valid_snr"]  # half the untrained model's error
