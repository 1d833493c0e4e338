import csv

import pytest

from tests.helpers.cli import run_cli


@pytest.fixture(scope="module")
def inverted_directory(clips_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("inverted")
    run_cli("invert", clips_directory / "00.wav", "--out", directory)
    return directory


def encode_as_german_spreadsheet(text):
    """Use reversed columns, upper case, an extra column, semicolons and decimal commas."""
    rows = [[*line.split(",")[::-1], "note"] for line in text.upper().splitlines()]
    return "\r\n".join(";".join(row).replace(".", ",") for row in rows).encode("utf-8-sig")


@pytest.mark.parametrize("source", ["trm", "csv", "spreadsheet"])
def test_trm_file_or_table_reproduces_the_imitation(inverted_directory, tmp_path, source):
    path = inverted_directory / f"00.{source}"
    if source == "spreadsheet":
        path = tmp_path / "00.csv"
        path.write_bytes(encode_as_german_spreadsheet((inverted_directory / "00.csv").read_text()))
    run_cli("synth", path, "--out", tmp_path)
    assert (tmp_path / "00.wav").read_bytes() == (inverted_directory / "00.wav").read_bytes()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("r8_cm", "wide", "row 4: r8_cm is 'wide'"),
        ("r8_cm", "9", "row 4: r8_cm is 9"),
        ("length_cm", "12", "row 4: length_cm must be the same"),
        ("time_s", "0", "time_s must rise"),
    ],
)
def test_invalid_cell_is_reported(inverted_directory, tmp_path, capsys, column, value, message):
    rows = list(csv.reader((inverted_directory / "00.csv").read_text().splitlines()))
    rows[3][rows[0].index(column)] = value
    (tmp_path / "a.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(SystemExit):
        run_cli("synth", tmp_path / "a.csv", "--out", tmp_path)
    assert message in capsys.readouterr().err
