"""`tubetalk invert -`."""

import io
import os
import sys
import threading

import numpy as np
import pandas
import pytest
import soundfile

import tubetalk
from tests.helpers.cli import run_cli

TIMEOUT_SECONDS = 60


@pytest.fixture
def run_with_input(monkeypatch, tmp_path):
    def run(content, *arguments):
        (tmp_path / "input").write_bytes(content)
        with (tmp_path / "input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            run_cli("invert", *arguments)

    return run


@pytest.mark.parametrize(
    ("container", "declared_bytes"), [("WAV", None), ("AIFF", None), ("WAV", 8000), ("WAV", 0)]
)
def test_the_table_is_that_of_a_stream(
    run_with_input, clips_directory, capsys, container, declared_bytes
):
    samples, sample_rate = soundfile.read(clips_directory / "00.wav")
    content = io.BytesIO()
    soundfile.write(content, samples, sample_rate, format=container)
    if declared_bytes is not None:  # as a recorder leaves the header when it is interrupted
        for offset, size in ((4, declared_bytes + 36), (40, declared_bytes)):
            content.seek(offset)
            content.write(size.to_bytes(4, "little"))
    run_with_input(content.getvalue(), "-")
    table = pandas.read_csv(io.StringIO(capsys.readouterr().out))
    stream = tubetalk.load().stream(sample_rate)
    expected = np.concatenate([stream.push(samples)["r8"], stream.flush()["r8"]])
    np.testing.assert_allclose(table["r8_cm"], expected, atol=1e-3)


def test_rows_are_written_while_the_pipe_is_open(clips_directory, monkeypatch):
    input_read, input_write = os.pipe()
    output_read, output_write = os.pipe()
    lines = []

    def write_then_read():
        with open(output_read) as output:
            with open(input_write, "wb", buffering=0) as pipe:
                pipe.write((clips_directory / "00.wav").read_bytes()[:8044])  # 0.25 s
                lines.extend(output.readline() for _ in range(12))
            output.read()

    thread = threading.Thread(target=write_then_read, daemon=True)
    thread.start()
    with open(input_read) as stdin, open(output_write, "w") as stdout:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stdout", stdout)
        run_cli("invert", "-")  # blocks until the test's timeout if it waits for the end
    thread.join(TIMEOUT_SECONDS)
    assert lines[0].startswith("time_s,") and lines[-1].startswith("0.125,")


def test_with_an_output_directory_it_equals_a_file(run_with_input, clips_directory, tmp_path):
    run_with_input((clips_directory / "00.wav").read_bytes(), "-", "--out", tmp_path / "a")
    run_cli("invert", clips_directory / "00.wav", "--out", tmp_path / "b")
    assert (tmp_path / "a/stdin.csv").read_bytes() == (tmp_path / "b/00.csv").read_bytes()


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"", ["-"], "standard input cannot be decoded"),
        (b"not audio" * 100, ["-"], "standard input cannot be decoded"),
        (b"", ["-", "--refine"], "--refine needs the whole recording"),
        (b"", ["-", "a.wav", "--out", "out"], "cannot be combined"),
        (b"", ["a.wav"], "name an output directory with --out"),
    ],
    ids=["empty", "text", "refine", "combined", "no output"],
)
def test_invalid_input_is_explained(run_with_input, content, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run_with_input(content, *arguments)
