"""The manual's links resolve, and the README's figures agree with the pages that hold them."""

import re
from pathlib import Path

import pytest

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
PAGE_PATHS = [
    ROOT_DIRECTORY / "README.md",
    ROOT_DIRECTORY / "CHANGELOG.md",
    *sorted(ROOT_DIRECTORY.glob("docs/*.md")),
]


def read_prose(path):
    """Return the text of a Markdown file without its fenced code blocks."""
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


def read_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_broken_links(page_path):
    """Return the relative links of a Markdown file whose file or anchor does not exist."""
    broken_links = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', read_prose(page_path)):
        file_name, _, anchor = link.partition("#")
        target_path = page_path.parent / file_name if file_name else page_path
        if not target_path.exists() or (anchor and anchor not in read_anchors(target_path)):
            broken_links.append(link)
    return broken_links


def read_table_row(file_name, row_prefix):
    """Return the cells after the first one, in the first row that starts with `row_prefix`."""
    lines = (ROOT_DIRECTORY / file_name).read_text("utf-8").splitlines()
    row = next(line for line in lines if line.startswith(f"| {row_prefix}"))
    return [cell.strip() for cell in row.split("|")[2:-1]]


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    assert find_broken_links(page_path) == []


def test_missing_files_and_anchors_are_found(tmp_path):
    page_path = tmp_path / "page.md"
    page_path.write_text("# The `.trm` file\n[a](#the-trm-file) [b](page.md#other) [c](other.md)")
    assert find_broken_links(page_path) == ["page.md#other", "other.md"]


def test_readme_scores_match_the_results_page():
    snr, baseline_snr, _, _, wer, recording_wer = read_table_row("docs/results.md", "LibriSpeech")
    assert read_table_row("README.md", "spectrogram SNR")[:2] == [snr, baseline_snr]
    assert read_table_row("README.md", "word error rate")[:2] == [wer, recording_wer]


def test_readme_correlations_match_the_accuracy_page():
    probe, baseline, sensors = (
        read_table_row("docs/articulation.md", f"`{key}`")[1]
        for key in ("tract_probe", "baseline_probe", "sensors")
    )
    assert read_table_row("README.md", "correlation of the tract")[:2] == [probe, baseline]
    assert read_table_row("README.md", "correlation of the virtual")[0] == sensors


def test_readme_speed_matches_the_results_page():
    _, real_time_factor, _ = read_table_row("docs/results.md", "`invert`, a directory")
    readme_words = read_prose(ROOT_DIRECTORY / "README.md").split()
    assert f" {real_time_factor} times real time" in " ".join(readme_words)
