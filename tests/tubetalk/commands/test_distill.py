"""`tubetalk distill`."""

import numpy as np
import pytest
import torch

import tubetalk
from tests.helpers.cli import run_cli
from trm.errors import InputError

TINY_STUDENT = ("--steps", 2, "--batch", 2, "--width", 16, "--depth", 1)


def test_the_student_streams_with_the_requested_lookahead(input_directory, tmp_path):
    path = tmp_path / "student.safetensors"
    teacher = tubetalk.UNGUIDED_MODEL
    arguments = ("--model", teacher, "--data", input_directory, "--out", path, *TINY_STUDENT)
    run_cli("distill", *arguments, "--lookahead", 1)
    student = tubetalk.load(path)
    assert student.card["distillation"]["teacher"] == tubetalk.load(teacher).weights_digest
    stream = student.stream(16000)
    assert [len(stream.push(np.zeros(count))) for count in (599, 1)] == [0, 1]
    with pytest.raises(SystemExit, match="--overwrite"):
        run_cli("distill", *arguments)
    with pytest.raises(InputError, match="distilled model cannot be refined"):
        student.invert(input_directory / "00.wav", refine=True)
    with pytest.raises(SystemExit, match="distilled model cannot be refined, adapted"):
        run_cli("adapt", input_directory, "--model", path, "--out", tmp_path / "adapted")


def test_an_invalid_size_is_refused(input_directory, tmp_path):
    with pytest.raises(SystemExit, match="--steps is 0"):
        run_cli("distill", "--data", input_directory, "--out", tmp_path / "m", "--steps", 0)


def test_gpu_memory_limits_the_duration(input_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("learner.training.device_check.select_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (30_000, 10**12))
    with pytest.raises(SystemExit, match="exceed the limit of 0.0001 hours"):
        run_cli("distill", "--data", input_directory, "--out", tmp_path / "m")
