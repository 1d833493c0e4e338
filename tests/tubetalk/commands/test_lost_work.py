"""No command loses earlier results, takes its own outputs as inputs, or ends in a traceback."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import trm
import tubetalk
from learner.audio.mel import SAMPLE_RATE
from learner.config import DataConfig, config_from_settings
from learner.corpus.dataset import load_dataset
from learner.ema.channels import find_audio_paths
from learner.parallel.scheduling import map_files
from learner.storage.array_cache import write_cache
from learner.storage.discovery import find_recordings
from learner.training.run import run_training
from learner.training.workers import open_inline_workers
from tests.helpers.cli import run_cli
from tests.helpers.python_process import run_python
from tests.helpers.sensor_models import write_sensor_table
from trm import synthesis
from trm.babble import generate_babble
from tubetalk.commands import adapt

FORMAT_2_DIRECTORY = Path(__file__).parents[2] / "data/format2-run"


def read_summary(output_directory):
    return list(
        csv.DictReader((output_directory / "summary.csv").read_text("utf-8-sig").splitlines())
    )


def find_names(directory):
    return [input_file.relative_path.as_posix() for input_file in find_recordings([directory])]


def test_resume_keeps_the_summary_of_another_batch(input_directory, clips_directory, tmp_path):
    (input_directory / "00.wav").rename(input_directory / "-0.wav")
    run_cli("invert", input_directory, "--out", tmp_path / "out")
    first_rows = read_summary(tmp_path / "out")
    paths = clips_directory / "02.wav", clips_directory / "03.wav"
    for _ in range(2):
        run_cli("invert", *paths, "--out", tmp_path / "out", "--resume")
    rows = read_summary(tmp_path / "out")
    assert rows[:2] == first_rows
    assert [row["clip"] for row in rows[2:]] == ["02", "03"]


def test_outputs_beside_the_recordings_never_become_inputs(clips_directory, tmp_path):
    for name in ("00", "01"):
        soundfile.write(tmp_path / f"{name}.flac", *soundfile.read(clips_directory / f"{name}.wav"))
    arguments = ("invert", tmp_path, "--out", tmp_path)
    run_cli(*arguments)
    run_cli(*arguments, "--resume")
    run_cli(*arguments, "--overwrite", "--formats", "csv")
    run_cli("synth", tmp_path / "00.trm", "--out", tmp_path / "sounds")
    assert [row["clip"] for row in read_summary(tmp_path)] == ["00", "01"]
    assert find_names(tmp_path) == ["00.flac", "01.flac"]
    assert find_names(tmp_path / "sounds") == ["00.wav"]  # it holds nothing else
    shutil.copy(clips_directory / "02.wav", tmp_path / "01.wav")
    assert find_names(tmp_path) == ["00.flac", "01.flac", "01.wav"]


def test_invert_keeps_measured_ema(input_directory):
    write_sensor_table(input_directory / "01.csv", np.ones((3, 12)))
    content = (input_directory / "01.csv").read_bytes()
    for option in ("--overwrite", "--resume"):
        with pytest.raises(SystemExit, match="01.csv: .* EMA, and is never replaced"):
            run_cli("invert", input_directory, "--out", input_directory, "--formats", "csv", option)
    assert (input_directory / "01.csv").read_bytes() == content


def test_synthesis_never_replaces_a_recording(input_directory):
    result = tubetalk.load().invert(input_directory / "00.wav")
    result.save(input_directory / "01.trm")
    with pytest.raises(SystemExit, match="01.wav: .* a recording"):
        run_cli("synth", input_directory / "01.trm", "--out", input_directory, "--overwrite")
    with pytest.raises(trm.InputError, match="01.wav: .* a recording"):
        result.save(input_directory / "01.wav", overwrite=True)
    for semitones in (0, 2):
        result.shift_pitch(semitones).save(input_directory / "stimulus.wav", overwrite=True)
    assert find_names(input_directory) == ["00.wav", "01.wav", "stimulus.wav"]


def test_imitation_never_outranks_the_recording_of_an_ema_file(tmp_path):
    (tmp_path / "a.mat").touch()
    trm.write(generate_babble(np.random.default_rng(0), 8), tmp_path / "a.trm")
    run_cli("synth", tmp_path / "a.trm", "--out", tmp_path)
    assert find_audio_paths([tmp_path / "a.mat"]) == [tmp_path / "a.mat"]


def test_unwritable_cache_is_replaced_by_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # a file in place of a directory is unwritable even for root
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "home/cache"))
    write_cache("key", {"value": np.ones(1)})
    code = "from learner.storage.array_cache import read_cache; print(read_cache('key')['value'])"
    assert run_python(code).strip() == "[1.]"


def test_run_inside_its_data_resumes(clips_directory, tmp_path):
    shutil.copytree(FORMAT_2_DIRECTORY, tmp_path, dirs_exist_ok=True)
    (tmp_path / "run/listen").mkdir()
    shutil.copy(clips_directory / "00.wav", tmp_path / "run/listen/1-imitation.wav")
    settings = {"data": [tmp_path], "out": tmp_path / "run", "resume": True, "iters": 1}
    assert len(run_training(config_from_settings(settings), open_inline_workers).history) == 2

    shutil.copy(tubetalk.SHIPPED_MODEL, tmp_path / "run/last.safetensors")
    with pytest.raises(trm.InputError, match="last.safetensors: .* no training state"):
        run_training(config_from_settings(settings), open_inline_workers)


@pytest.mark.parametrize("name", ["file/model", "x" * 300, "x" * 300 + "/model"], ids=len)
def test_adapt_checks_its_output_before_training(input_directory, tmp_path, name, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(adapt, "train_in_process", lambda config: pytest.fail("training started"))
    with pytest.raises(SystemExit, match="cannot be written"):
        run_cli("adapt", input_directory, "--out", tmp_path / name)


def test_adapt_keeps_a_model_that_it_cannot_write(input_directory, tmp_path, monkeypatch):
    class Run:
        def __init__(self, config):
            self.directory = config.output_directory
            shutil.copy(tubetalk.SHIPPED_MODEL, self.directory / "best.safetensors")
            (tmp_path / "disk").touch()

    monkeypatch.setattr(adapt, "train_in_process", Run)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(SystemExit, match="The model is at") as exit_info:
        run_cli("adapt", input_directory, "--out", tmp_path / "disk/model")
    backup_path = Path(exit_info.value.code.partition("The model is at ")[2])
    assert backup_path.read_bytes() == tubetalk.SHIPPED_MODEL.read_bytes()


def test_link_loop_and_long_name_stop_no_other_file(input_directory, tmp_path, capsys):
    (input_directory / "loop.wav").symlink_to("loop.wav")
    long_stem = "x" * 248
    (input_directory / "01.wav").rename(input_directory / f"{long_stem}.wav")
    with pytest.raises(SystemExit, match="^1$"):
        run_cli("invert", input_directory, "--out", tmp_path / "a")
    assert "loop.wav" in capsys.readouterr().err
    assert [row["clip"] for row in read_summary(tmp_path / "a")] == ["00", long_stem]
    with pytest.raises(SystemExit, match="^1$"):
        run_cli("invert", input_directory, "--out", tmp_path / "b", "--formats", "praat")
    assert ".Collection: cannot be written" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="loop.wav"):
        run_cli("evaluate", input_directory, "--out", tmp_path / "c", "--no-wer")
    assert json.loads((tmp_path / "c/summary.json").read_text())["all"]["clips"] == 2


@pytest.mark.parametrize("error", [MemoryError(), ZeroDivisionError("division by zero")])
def test_any_exception_fails_only_its_file(tmp_path, error, caplog):
    def process_file(path):
        if path.name == "b":
            raise error
        path.touch()

    assert len(map_files(process_file, [tmp_path / name for name in "abc"])) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]
    assert f"{tmp_path / 'b'}: " in caplog.text


def test_silent_clip_changes_no_score(input_directory, tmp_path, capsys):
    run_cli("evaluate", input_directory, "--out", tmp_path / "a", "--no-wer")
    soundfile.write(input_directory / "empty.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    run_cli("evaluate", input_directory, "--out", tmp_path / "b", "--no-wer")
    expected, actual = (json.loads((tmp_path / name / "summary.json").read_text()) for name in "ab")
    assert actual["all"] == expected["all"]
    assert actual["clips_without_speech"] == [str(input_directory / "empty.wav")]
    assert "empty.wav: has no speech" in capsys.readouterr().out


def test_silent_clip_is_never_validated_on(input_directory, tmp_path, caplog):
    soundfile.write(input_directory / "empty.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    training_paths = (FORMAT_2_DIRECTORY / "recordings",)
    config = DataConfig(training_paths=training_paths, validation_paths=(input_directory,))
    dataset = load_dataset(config, seed=0)
    assert [clip.path.name for clip in dataset.validation_clips] == ["00.wav", "01.wav"]
    assert "empty.wav: has no speech" in caplog.text
    for seed in range(8):
        (clip,) = load_dataset(DataConfig(training_paths=(input_directory,)), seed).validation_clips
        assert clip.path.name != "empty.wav"


@pytest.mark.parametrize("channel_count", [1, 2])
def test_long_utterance_is_synthesized_in_blocks(tmp_path, monkeypatch, channel_count):
    changes = {"output_rate": 44100, "channels": channel_count, "balance": 0.5}
    trm.write(generate_babble(np.random.default_rng(0), 160).replace(changes), tmp_path / "a.trm")
    run_cli("synth", tmp_path / "a.trm", "--out", tmp_path / "whole")
    monkeypatch.setattr(synthesis, "MAX_BATCHED_SECONDS", 1)
    monkeypatch.setattr(synthesis, "RESAMPLING_BLOCK_SIZE", 5000)
    assert len(list(synthesis.iterate_waveform_blocks([trm.read(tmp_path / "a.trm")]))) > 5
    run_cli("synth", tmp_path / "a.trm", "--out", tmp_path / "blocks")
    assert (tmp_path / "blocks/a.wav").read_bytes() == (tmp_path / "whole/a.wav").read_bytes()


def test_numba_compiles_without_a_writable_cache(tmp_path):
    # A file in place of each cache directory is unwritable even for root.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "module.py").write_text(
        "from trm.jit import compile_cached\n@compile_cached()\ndef add_one(x):\n    return x + 1\n"
    )
    code = """
import os, sys
os.environ.pop("NUMBA_CACHE_DIR", None)
os.environ["HOME"] = os.environ["XDG_CACHE_HOME"] = sys.argv[1] + "/__pycache__"
sys.path.append(sys.argv[1])
import module
print(module.add_one(1), "NUMBA_CACHE_DIR" in os.environ)
"""
    assert run_python(code, tmp_path).split() == ["2", "True"]
