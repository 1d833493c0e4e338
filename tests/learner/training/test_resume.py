"""The resume check, and resuming run directories of formats 2 and 4.

Commit 1aaab1c made tests/data/format2-run/run from the tube-made recordings beside it:

    tubetalk train --without-ray --data recordings --out run --iters 1 --steps 8 --batch 4 \
        --width 8 --depth 1

Files that a resume regenerates are omitted. optimizer-state-norms.json holds the L2 norm of each
parameter's optimizer state, as that commit restores it, under the parameter names of format 2.

Commit cf42a7d made tests/data/format4-runs from the same recordings: `imitate` with the options
above, and `emjem` with `--method emjem --preset quick --clips 4 --width 2` as its sizes.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from learner.config import TrainingConfig, config_from_settings, config_to_settings
from learner.storage import model_file
from learner.storage.migrations import MIGRATIONS
from learner.storage.model_file import FORMAT_VERSION, read_model_file
from learner.training.checkpoints import LAST_CHECKPOINT
from learner.training.run import TrainingCallback, run_training
from learner.training.settings import describe_setting_changes
from learner.training.workers import open_inline_workers
from tests.helpers.model_files import extract_model, read_raw_file, write_raw_file
from trm.errors import InputError

FORMAT_2_DIRECTORY = Path(__file__).parents[2] / "data/format2-run"
FORMAT_4_DIRECTORY = FORMAT_2_DIRECTORY.with_name("format4-runs")
# Independent of the migration table, which is under test.
PARAMETER_RENAMES = {
    "ear.": "phone_classifier.",
    ".over_time.": ".depthwise_conv.",
    "inverse.speaker.": "inverse.speaker_encoder.",
    "inverse.voice.": "inverse.voice_head.",
}


@pytest.fixture
def format_2_settings(tmp_path):
    """The settings that resume a copy of the stored run, with automatic sizes."""
    shutil.copytree(FORMAT_2_DIRECTORY / "run", tmp_path / "run")
    return {"data": [FORMAT_2_DIRECTORY / "recordings"], "out": tmp_path / "run", "resume": True}


def read_expected_norms():
    expected = {}
    stored = json.loads((FORMAT_2_DIRECTORY / "optimizer-state-norms.json").read_text())
    for parameter_name, norms in stored.items():
        for old, new in PARAMETER_RENAMES.items():
            parameter_name = parameter_name.replace(old, new)
        expected |= {(parameter_name, state_name): norm for state_name, norm in norms.items()}
    return expected


def test_format_2_run_restores_optimizer_state_on_the_right_parameters(format_2_settings):
    class RestoreCallback(TrainingCallback):
        def on_training_start(self, run, workers):
            examples = run.load_training_examples()
            workers.start_workers(run.config, run.model, examples, [], run.training_state)
            self.trainer = workers.trainer

    callback = RestoreCallback()
    config = config_from_settings(format_2_settings | {"iters": 1})  # no iteration remains
    run_training(config, open_inline_workers, [callback])
    norms = {
        (parameter_name, state_name): value.double().norm().item()
        for parameter_name, parameter in callback.trainer.model.named_parameters()
        for optimizer in callback.trainer.optimizers
        for state_name, value in optimizer.state.get(parameter, {}).items()
    }
    assert norms == pytest.approx(read_expected_norms(), rel=1e-9, abs=0)
    assert callback.trainer.step == 8


def test_format_2_run_resumes_as_the_current_format(format_2_settings):
    stored = json.loads((FORMAT_2_DIRECTORY / "run/settings.json").read_text())
    stored_lines = (FORMAT_2_DIRECTORY / "run/metrics.jsonl").read_text().splitlines()
    with pytest.raises(InputError, match="`batch` was 4, and is now 6"):
        run_training(config_from_settings(format_2_settings | {"batch": 6}), open_inline_workers)

    run = run_training(config_from_settings(format_2_settings | {"iters": 2}), open_inline_workers)
    stored_snrs = [json.loads(line)["valid_snr"] for line in stored_lines]
    assert [row["valid_snr"] for row in run.history[:2]] == stored_snrs
    assert run.history[2]["valid_snr"] > stored_snrs[-1]
    loss_keys = [{key for key in row if key.endswith("_loss")} for row in run.history[1:]]
    assert loss_keys[0] - loss_keys[1] == {"nasalization_loss"}  # the one that has been removed
    assert run.config.method.loss_weights.pseudo_label_posture == 5  # as stored, not today's
    assert read_model_file(run.directory / LAST_CHECKPOINT).training_state["step"] == 16

    rewritten = json.loads((run.directory / "settings.json").read_text())
    assert rewritten["format_version"] == FORMAT_VERSION
    assert (rewritten["id"], rewritten["data"]) == (stored["id"], stored["data"])
    for key in ("batch", "steps", "width", "depth"):
        assert rewritten["settings"][key] == stored["settings"][key]
    # The rewritten checkpoint passes the resume check too.
    run_training(config_from_settings(format_2_settings | {"iters": 2}), open_inline_workers)


@pytest.mark.parametrize("format_version", [2, 3])
def test_emjem_run_of_an_earlier_format_resumes(tmp_path, format_version):
    """The run is the stored emjem checkpoint with the history and data of the stored run."""
    path = extract_model("format2-emjem", tmp_path).rename(tmp_path / LAST_CHECKPOINT)
    stored = read_model_file(path)
    card, tensors = read_raw_file(path)
    run_card, _ = read_raw_file(FORMAT_2_DIRECTORY / "run" / LAST_CHECKPOINT)
    card |= {"data": run_card["data"], "history": run_card["history"]}
    card["settings"] |= {"epochs": 1, "width": 8}  # emjem ignored `width`
    if format_version == 3:
        card, tensors, _ = MIGRATIONS[2](
            card, {name: tensors[name] for name in tensors if not name.startswith("training/")}, {}
        )
        tensors |= {f"training/{name}": value for name, value in stored.training_state.items()}
        card["checksum"] = model_file._compute_checksum(card, tensors)
    write_raw_file(path, card, tensors)

    settings = {"data": [FORMAT_2_DIRECTORY / "recordings"], "out": tmp_path, "resume": True}
    config = config_from_settings(settings | {"method": "emjem", "iters": 2})
    run = run_training(config, open_inline_workers)
    assert [row["iteration"] for row in run.history] == [0, 1, 2]
    resumed = read_model_file(path)
    assert resumed.model_config == stored.model_config
    assert resumed.training_state["step"] == stored.training_state["step"] + 1
    key = "optimizer/inverse.control_head.0.weight/step"
    assert resumed.training_state[key] == stored.training_state[key] + 1


@pytest.mark.parametrize(("method", "preset"), [("imitate", "paper"), ("emjem", "quick")])
def test_format_4_run_restores_its_whole_state_and_resumes(tmp_path, method, preset):
    class RestoreCallback(TrainingCallback):
        def on_training_start(self, run, workers):
            examples = run.load_training_examples()
            workers.start_workers(run.config, run.model, examples, [], run.training_state)
            self.state = workers.get_state()

    shutil.copytree(FORMAT_4_DIRECTORY / method, tmp_path / "run")
    card, tensors = read_raw_file(tmp_path / "run" / LAST_CHECKPOINT)
    settings = {"data": [FORMAT_2_DIRECTORY / "recordings"], "out": tmp_path / "run"}
    settings |= {"method": method, "preset": preset, "resume": True, "iters": 2}
    callback = RestoreCallback()
    run = run_training(config_from_settings(settings), open_inline_workers, [callback])

    weights, training_state = callback.state
    restored = weights | {f"training/{name}": value for name, value in training_state.items()}
    np.testing.assert_equal(restored, tensors)
    assert (run.card["id"], run.history[:2]) == (card["id"], card["history"])
    assert run.training_state["step"] == tensors["training/step"] + run.history[2]["steps"]
    assert run.history[2]["valid_snr"] > run.history[1]["valid_snr"]


def test_renamed_setting_fails_the_resume_check():
    stored = config_to_settings(TrainingConfig())
    stored["drop_rate"] = stored.pop("gamma")
    assert describe_setting_changes(stored, TrainingConfig()) == [
        "`drop_rate` was 0.33, and is not a setting of this version",
        "`gamma` was not recorded, and is now 0.33",
    ]


def test_runtime_settings_and_those_of_other_methods_may_change():
    stored = config_to_settings(TrainingConfig()) | {"ranks": 2, "at_once": 3, "sigma": 0.5}
    del stored["without_ray"]  # as in format 1
    assert describe_setting_changes(stored, TrainingConfig(iteration_count=100)) == []
