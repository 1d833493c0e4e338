import json
import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[3]
TIMEOUT_SECONDS = 280


def test_two_ranks_match_one_rank_on_both_batches_and_skip_a_nan_together(clips_directory):
    process = subprocess.run(
        [sys.executable, "-m", "tests.helpers.ddp_scenario", clips_directory],
        cwd=PROJECT_ROOT,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout.splitlines()[-1])
    assert results["distance_between_ranks"] == 0
    assert results["distance_to_one_rank"] < 0.01 * results["distance_to_initial"]
    assert results["nan_step_counters"] == [{"skipped_steps": 1}] * 2
    assert results["distance_after_nan"] == 0
    assert (results["shard_row_counts"], results["skipped_request_count"]) == ([2, 0], 2)
    assert results["step_counts"] == [3, 3]  # the rest of an iteration of 8 steps
    assert results["is_killed_shard_recoverable"]
