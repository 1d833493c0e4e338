"""Batches, threads and worker processes of `invert`."""

import os
import shutil

import pytest

from tests.helpers.cli import run_cli
from tests.helpers.python_process import run_cli_without_importing
from tubetalk.batch import runner
from tubetalk.model import Model


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr(runner, "count_processes", lambda durations, schedule: 2)


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in directory.glob("0[01].*")}


def test_invert_imports_no_torch(input_directory, tmp_path):
    arguments = ("invert", input_directory, "--out", tmp_path / "out")
    assert "2 of 2" in run_cli_without_importing(["torch", "ray", "pandas"], *arguments)


def test_refinement_imports_no_pandas(input_directory, tmp_path):
    arguments = ("invert", input_directory, "--refine", "--out", tmp_path / "out")
    assert "2 of 2" in run_cli_without_importing(["ray", "pandas"], *arguments)


def test_processes_write_the_files_of_single_calls_and_report_errors(
    input_directory, clips_directory, tmp_path, two_processes, capsys
):
    for name in ("00.wav", "01.wav"):
        run_cli("invert", input_directory / name, "--out", tmp_path / "single")
    shutil.copy(clips_directory / "02.wav", input_directory)
    for name, size in (("a.mp3", 10**5), ("b.mp3", 10**5), ("c.mp3", 10**4), ("d.mp3", 1)):
        (input_directory / name).write_bytes(b"x" * size)  # scheduled in both batches, and first
    with pytest.raises(SystemExit):
        run_cli("invert", input_directory, "--out", tmp_path / "batch")
    output = capsys.readouterr()
    assert "3 of 7 done" in output.out
    assert [output.err.count(f"{name}.mp3") for name in "abcd"] == [1] * 4
    assert len(expected := read_outputs(tmp_path / "single")) == 6
    assert read_outputs(tmp_path / "batch") == expected


def test_failure_inside_a_batch_spares_the_other_recordings(
    input_directory, tmp_path, monkeypatch, capsys
):
    invert_recordings = Model.invert_recordings

    def fail_on_first_clip(model, recordings, **options):
        if "00" in [recording.name for recording in recordings]:
            raise MemoryError
        return invert_recordings(model, recordings, **options)

    monkeypatch.setattr(Model, "invert_recordings", fail_on_first_clip)
    monkeypatch.setattr(runner, "count_threads", lambda: 1)
    with pytest.raises(SystemExit):
        run_cli("invert", input_directory, "--out", tmp_path / "out")
    assert "00.wav: there is not enough memory" in capsys.readouterr().err
    assert set(read_outputs(tmp_path / "out")) == {"01.csv", "01.trm", "01.wav"}


class ExitingInWorker:
    def __init__(self):
        self.parent_id = os.getpid()

    def __call__(self, paths, thread_count):
        if os.getpid() != self.parent_id:
            os._exit(1)
        return dict.fromkeys(paths)


def test_dead_worker_fails_only_its_batch(clips_directory, two_processes, caplog):
    paths = sorted(clips_directory.glob("*.wav"))
    schedule = runner.Schedule(max_batch_size=8, seconds_per_process=1)
    outputs = dict(runner.process_files(paths, ExitingInWorker(), schedule, clips_directory))
    assert 1 < len(outputs) < len(paths)
    assert caplog.text.count("worker process died") == len(paths) - len(outputs)


@pytest.mark.parametrize(
    ("durations", "seconds_per_process", "expected_count"),
    [
        ([3], 120, 1),
        ([10] * 23, 120, 1),
        ([10] * 24, 120, 2),
        ([300] * 9, 120, 3),
        ([300] * 9, None, 1),
    ],
)
def test_process_count_follows_the_audio_up_to_the_cores(
    monkeypatch, durations, seconds_per_process, expected_count
):
    monkeypatch.setattr(runner, "count_available_cores", lambda: 3)
    schedule = runner.Schedule(1, seconds_per_process)
    assert runner.count_processes(durations, schedule) == expected_count
