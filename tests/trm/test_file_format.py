import numpy as np
import pytest

import trm
from tests.helpers.mutations import check_reader_on_mutations
from tests.helpers.random_utterances import sample_utterance
from trm.file_format import read_text


@pytest.fixture
def utterance():
    utterance = sample_utterance(np.random.default_rng(2), 5)
    return utterance.replace({"length": 17.5, "frication_bandwidth": 900})


@pytest.fixture
def trm_path(tmp_path, utterance):
    trm.write(utterance, tmp_path / "a.trm")
    return tmp_path / "a.trm"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(" ", "\t").replace(".", ",").encode("utf-16"),
        lambda text: f"# café\n\n{text}\n\n".encode("cp1252"),
        lambda text: f"1\n{text}".encode(),
    ],
)
def test_files_round_trip_exactly(utterance, trm_path, encode):
    trm_path.write_bytes(encode(trm_path.read_text()))
    np.testing.assert_array_equal(trm.read(trm_path).voice, utterance.voice)
    np.testing.assert_array_equal(trm.read(trm_path).controls, utterance.controls)


@pytest.mark.parametrize(
    ("line_number", "column", "value", "message"),
    [
        (11, 0, "0", "line 11: length is 0"),
        (4, 0, "1.5", "line 4: channels"),
        (13, 0, "lots", "line 13: loss is 'lots'"),
        (27, 6, "15000", "line 27: frication_bandwidth .* unstable"),
        (28, 14, "nan", "line 28: r8 is nan"),
        (29, 15, "", "line 29: expected 16"),
    ],
)
def test_errors_name_file_line_and_parameter(trm_path, line_number, column, value, message):
    rows = [line.split() for line in trm_path.read_text().splitlines()]
    rows[line_number - 1][column] = value
    trm_path.write_text("\n".join(" ".join(row) for row in rows))
    with pytest.raises(trm.InputError, match=f"a.trm, {message}"):
        trm.read(trm_path)


def test_gnuspeech_descriptions_are_ignored(utterance, trm_path):
    lines = trm_path.read_text().splitlines()
    descriptions = ["output sample rate (22050.0, 44100.0)", "0 = pulse, 1 = sine", "(dB)", ""]
    header = [f"{line}\t; {descriptions[index % 4]}" for index, line in enumerate(lines[:25])]
    trm_path.write_text("\n".join(["0\t; output file format (0 = AU)", *header, *lines[25:]]))
    np.testing.assert_array_equal(trm.read(trm_path).voice, utterance.voice)


def test_spreadsheet_semicolons_separate_numbers(utterance, trm_path):
    lines = trm_path.read_text().replace(" ", ";").replace(".", ",").splitlines()
    trm_path.write_text(
        "\n".join(["# v. 1", *(line + 15 * ";" for line in lines[:25]), *lines[25:]])
    )
    np.testing.assert_array_equal(trm.read(trm_path).controls, utterance.controls)


def test_damaged_files_are_read_or_named(trm_path):
    check_reader_on_mutations(trm_path, lambda: trm.read(trm_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["clip\tphone\na\tθ\n", "a é", "ð ʃ æ"])
def test_unicode_text_is_decoded_exactly(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


def test_other_text_is_windows_1252(tmp_path):
    (tmp_path / "a.txt").write_bytes("I’ll café".encode("cp1252"))
    assert read_text(tmp_path / "a.txt") == "I’ll café"


@pytest.mark.parametrize("description", [" outputRate", "\tnose r1 (0.0 - 5.0 cm)", " // e.g. 3"])
@pytest.mark.parametrize("decimal_mark", ".,")
@pytest.mark.parametrize("legacy_lines", [[], ["1"]])
def test_words_after_header_values_are_ignored(
    utterance, trm_path, description, decimal_mark, legacy_lines
):
    lines = trm_path.read_text().replace(".", decimal_mark).splitlines()
    header = [line + description for line in legacy_lines + lines[:25]]
    trm_path.write_text("\n".join(header + lines[25:]))
    np.testing.assert_array_equal(trm.read(trm_path).voice, utterance.voice)
    np.testing.assert_array_equal(trm.read(trm_path).controls, utterance.controls)
