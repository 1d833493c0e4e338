"""The tutorial runs, and the README's figures agree with the pages that hold them."""

import re
from pathlib import Path

import pytest

from tests.helpers.markdown import run_code_blocks

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]


def read_table_numbers(file_name, row_prefix):
    """Return the numbers of the first table row that starts with `row_prefix`, by column."""
    lines = (ROOT_DIRECTORY / file_name).read_text("utf-8").splitlines()
    row = next(line for line in lines if line.startswith(f"| {row_prefix}"))
    return [re.findall(r"\d+\.\d+", cell) for cell in row.split("|")[2:-1]]


def test_tutorial_runs(tmp_path, monkeypatch):
    text = (ROOT_DIRECTORY / "docs/tutorial.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    namespace = run_code_blocks(text)
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert namespace["table"]["lip_opening_cm"].min() < 0.6
    assert namespace["table"]["lip_opening_cm"].max() > 1.5


@pytest.mark.parametrize("corpus", ["ARCTIC", "LibriSpeech"])
def test_readme_scores_match_the_results_page(corpus):
    snr, baseline_snr, _, _, wer, recording_wer = read_table_numbers("docs/results.md", corpus)
    assert read_table_numbers("README.md", corpus) == [snr, baseline_snr, wer, recording_wer]


def test_readme_aucs_match_the_articulation_page():
    lips, tongue_tip, velum, _ = read_table_numbers("docs/articulation.md", "the default model")
    assert read_table_numbers("README.md", "AUC")[0] == lips + tongue_tip + velum


def test_readme_correlations_match_the_articulation_page():
    probe, baseline, *unfitted, sensors, _ = read_table_numbers("docs/articulation.md", "default |")
    assert read_table_numbers("README.md", "correlation of the tract") == [probe, baseline]
    assert read_table_numbers("README.md", "correlation of lips")[0] == sum(unfitted, [])
    assert read_table_numbers("README.md", "correlation of the virtual")[0] == sensors
