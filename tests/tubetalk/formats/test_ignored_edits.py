"""The warning about edits to the columns of a trajectory table that synthesis does not read."""

import re
import shutil

import pandas
import pytest

import tubetalk
from tests.helpers.cli import run_cli
from tubetalk.formats.ignored_edits import DERIVED_COLUMNS

FLOAT_FORMATS = [None, "%.3f", "%.2f", "%.6g", "%.4g"]


@pytest.fixture(scope="module")
def original_table(clips_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tables")
    result = tubetalk.load().invert(clips_directory / "00.wav")
    result.save(directory / "original.csv")
    result.shift_pitch(3).save(directory / "another-version.csv")
    return pandas.read_csv(directory / "original.csv")


@pytest.fixture
def table(original_table):
    return original_table.copy()


@pytest.fixture
def find_named_columns(tmp_path, caplog):
    def save_and_read(table, float_format=None):
        caplog.clear()
        table = table.assign(time_s=table["time_s"].map(str))
        table.to_csv(tmp_path / "copy.csv", index=False, float_format=float_format)
        tubetalk.read(tmp_path / "copy.csv")
        return re.findall(r"ignores the edit to (.+?)\. ", caplog.text)

    return save_and_read


def test_each_derived_column_is_named(table, find_named_columns):
    for name in DERIVED_COLUMNS:
        assert find_named_columns(table.assign(**{name: table[name] * 1.1})) == [name]


@pytest.mark.parametrize("float_format", FLOAT_FORMATS)
def test_only_edits_to_derived_columns_are_named(table, find_named_columns, float_format):
    assert find_named_columns(table, float_format) == []
    table["pitch_semitones"] += 2
    table[["r4_cm", "r8_cm", "velum_cm"]] *= 0.5
    table["length_cm"] = 15
    assert find_named_columns(table[::-1].drop(columns="F3_Hz"), float_format) == []
    table.loc[40, "tt_y_mm"] += 1
    table["f0_Hz"] = table["f0_Hz"].mask(table["voiced"] > 0, 200)
    assert find_named_columns(table, float_format) == ["f0_Hz, tt_y_mm"]


def test_edit_that_keeps_the_mean_is_named(table, find_named_columns):
    table.loc[:9, "tt_y_mm"] = table.loc[:9, "tt_y_mm"].mean()
    assert find_named_columns(table) == ["tt_y_mm"]


def test_excerpt_is_checked_against_its_radii(table, find_named_columns):
    excerpt = table[10:].copy()
    excerpt.loc[:30, "r8_cm"] += 0.5
    for float_format in FLOAT_FORMATS:
        assert find_named_columns(excerpt, float_format) == []
    excerpt.loc[50:, "lip_opening_cm"] += 0.5
    assert find_named_columns(excerpt) == ["lip_opening_cm"]


def test_synth_names_the_column(input_directory, tmp_path, capsys):
    run_cli("invert", input_directory / "01.wav", "--out", tmp_path, "--formats", "parquet")
    table = pandas.read_parquet(tmp_path / "01.parquet")
    table.assign(f0_Hz=table["f0_Hz"] + 20).to_parquet(tmp_path / "01.parquet")
    run_cli("synth", tmp_path / "01.parquet", "--out", tmp_path)
    assert "01.parquet: synthesis ignores the edit to f0_Hz." in capsys.readouterr().out


def test_moved_directory_needs_no_cache(clips_directory, tmp_path, monkeypatch, caplog):
    run_cli("invert", clips_directory / "00.wav", "--out", tmp_path / "first")
    directory = (tmp_path / "first").rename(tmp_path / "moved")
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "empty-cache"))
    table = pandas.read_csv(directory / "00.csv")

    def find_names(**edits):
        caplog.clear()
        table.assign(**edits).to_csv(directory / "00.csv", index=False)
        tubetalk.read(directory / "00.csv")
        return re.findall(r"ignores the edit to (.+?)\. ", caplog.text)

    assert find_names(tt_y_mm=table["tt_y_mm"] + 1) == ["tt_y_mm"]
    shutil.rmtree(directory / ".tubetalk")  # release 0.2.0 stored no checksums
    assert find_names(f0_Hz=table["f0_Hz"] * 1.2) == ["f0_Hz"]
    assert find_names(pitch_semitones=table["pitch_semitones"] + 3) == []
    assert find_names() == []
