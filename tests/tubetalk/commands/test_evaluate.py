import json

import pytest

from tests.helpers.cli import run_cli
from tubetalk.evaluation import wer
from tubetalk.evaluation.report import REPORT_FILE_NAMES


def test_evaluate_writes_scores_and_figures(clips_directory, tmp_path):
    run_cli("evaluate", clips_directory, "--out", tmp_path, "--no-wer", "--room", "noise-20")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["all"]["snr"] > summary["all"]["trivial_snr"] + 1
    assert summary["all"]["correlation_with_clean"] > 0.6
    assert summary["articulation"]["auc_vowel_front"] > 0.9
    assert {path.name for path in tmp_path.iterdir()} == set(REPORT_FILE_NAMES) - {"ema-tracks.png"}
    assert len(list(tmp_path.glob("*.png"))) == 5
    assert len((tmp_path / "clips.csv").read_text("utf-8").splitlines()) == 13


def test_invalid_file_is_reported_after_the_others_are_scored(input_directory, tmp_path):
    (input_directory / "broken.wav").write_text("not audio")
    with pytest.raises(SystemExit, match="broken.wav"):
        run_cli("evaluate", input_directory, "--out", tmp_path / "out", "--no-wer")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["all"]["clips"] == 2
    assert len(summary["failures"]) == 1


def test_recognized_phones_are_not_scored(input_directory, tmp_path, capsys):
    run_cli("align", input_directory, "--out", input_directory)
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    (output_directory / "tract-shapes.png").write_text("from an earlier evaluation")
    run_cli("evaluate", input_directory, "--out", output_directory, "--no-wer", "--overwrite")
    assert "articulation" not in json.loads((output_directory / "summary.json").read_text())
    assert "phones-recognized of 2 clip(s)" in capsys.readouterr().out
    assert not (output_directory / "tract-shapes.png").exists()


def test_unavailable_recognizer_is_an_input_error(input_directory, tmp_path, monkeypatch):
    def fail_download(self):
        raise OSError("no connection")

    monkeypatch.setattr(wer, "is_wer_available", lambda: True)
    monkeypatch.setattr(wer.WhisperRecognizer, "__init__", fail_download)
    (input_directory / "00.txt").write_text("she owns nine yellow roses")
    with pytest.raises(SystemExit, match="no connection\n.*--no-wer"):
        run_cli("evaluate", input_directory, "--out", tmp_path / "out")
