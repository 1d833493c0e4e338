"""`invert --resume` on the batches of earlier releases, whose cache keys have no version."""

import json

import pytest

from tests.helpers.cli import run_cli
from tubetalk.batch import inversion
from tubetalk.formats.tables import read_records


@pytest.fixture
def output_directory(input_directory, tmp_path):
    run_cli("invert", input_directory, "--out", tmp_path / "out")
    return tmp_path / "out"


def remove_versions(output_directory, has_measured_formants=True):
    """Rewrite each entry as release 0.2.0 stored it, or without measured formants as 0.1.0 did."""
    for path in (output_directory / ".tubetalk").glob("*.json"):
        entry = json.loads(path.read_text())
        if entry["origin"] == "summary":
            continue
        assert entry["origin"].pop() == inversion.OUTPUT_VERSION
        if not has_measured_formants:
            summary = entry["summary"]
            entry["summary"] = {name: summary[name] for name in summary if "tube_F" not in name}
        path.write_text(json.dumps(entry))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.*") if path.is_file()}


def test_batch_of_release_0_2_0_is_redone_only_with_overwrite(input_directory, output_directory):
    remove_versions(output_directory)
    edited_content = (output_directory / "01.csv").read_bytes().replace(b"\n0,", b"\n0.001,")
    (output_directory / "01.csv").write_bytes(edited_content)
    expected_files = read_files(output_directory)
    arguments = ("invert", input_directory, "--out", output_directory, "--resume")
    with pytest.raises(SystemExit, match="00.csv: has output version 2.*--overwrite"):
        run_cli(*arguments)
    assert read_files(output_directory) == expected_files

    with pytest.raises(SystemExit, match="^1$"):
        run_cli(*arguments, "--overwrite")
    assert (output_directory / "01.csv").read_bytes() == edited_content
    assert [row["clip"] for row in read_records(output_directory / "summary.csv")] == ["00"]


def test_equal_results_resume_under_another_model_digest(input_directory, output_directory):
    for path in (output_directory / ".tubetalk").glob("*.json"):
        entry = json.loads(path.read_text())
        if entry["origin"] != "summary":
            entry["origin"][1][0] = "0" * 64
        path.write_text(json.dumps(entry))
    expected_files = read_files(output_directory)
    run_cli("invert", input_directory, "--out", output_directory, "--resume")
    assert read_files(output_directory) == expected_files


def test_batch_of_release_0_1_0_is_never_pooled(
    input_directory, output_directory, clips_directory, capsys
):
    remove_versions(output_directory, has_measured_formants=False)
    expected_files = read_files(output_directory)
    other_paths = clips_directory / "02.wav", clips_directory / "03.wav"
    for paths in ([input_directory], other_paths):
        with pytest.raises(SystemExit, match="00.csv: has output version 1.*--overwrite"):
            run_cli("invert", *paths, "--out", output_directory, "--resume")
    assert read_files(output_directory) == expected_files

    (input_directory / "01.wav").unlink()
    run_cli("invert", input_directory, "--out", output_directory, "--resume", "--overwrite")
    (row,) = read_records(output_directory / "summary.csv")
    assert row["clip"] == "00" and row["median_tube_F1_Hz"]
    assert "01: is left out of summary.csv" in capsys.readouterr().out


def test_next_output_version_refuses_this_one(input_directory, output_directory, monkeypatch):
    monkeypatch.setattr(inversion, "OUTPUT_VERSION", inversion.OUTPUT_VERSION + 1)
    with pytest.raises(SystemExit, match="has output version"):
        run_cli("invert", input_directory, "--out", output_directory, "--resume")
