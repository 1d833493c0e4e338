"""Naming output files and protecting existing ones."""

from pathlib import Path

import pytest

from learner.storage.discovery import InputFile
from trm.errors import InputError
from tubetalk.formats.output_paths import check_output_paths, make_output_stems


def make_inputs(*paths):
    return [InputFile(Path(path), Path(Path(path).name)) for path in paths]


@pytest.mark.parametrize(
    ("paths", "expected_stems"),
    [
        (["data/x/a.wav", "data/y/b.wav"], ["a", "b"]),
        (["data/x/take/a.wav", "data/y/take/a.wav"], ["x/take/a", "y/take/a"]),
        (["data/a.wav", "data/A.flac"], ["a_wav", "A_flac"]),
        (["data/summary.wav"], ["summary_wav"]),
    ],
)
def test_stems_are_unique(paths, expected_stems):
    stems = make_output_stems(make_inputs(*paths), reserved_stems=["summary"])
    assert stems == dict(zip(map(Path, paths), expected_stems))


def test_inputs_that_differ_only_in_case_are_refused():
    with pytest.raises(InputError, match="would be written to one file"):
        make_output_stems(make_inputs("data/a.wav", "data/A.wav"))


def test_link_to_an_input_is_never_overwritten(tmp_path):
    input_path, output_path = tmp_path / "input.wav", tmp_path / "output.wav"
    input_path.write_bytes(b"recording")
    output_path.hardlink_to(input_path)
    with pytest.raises(InputError, match="output.wav: is an input"):
        check_output_paths([output_path], [input_path], overwrite=True)
