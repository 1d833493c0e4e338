"""Naming output files and protecting existing ones."""

from pathlib import Path

import numpy as np
import pandas
import pytest

from learner.storage.discovery import InputFile
from trm.babble import generate_babble
from trm.errors import InputError
from trm.file_format import encode_trm
from tubetalk.formats.authorship import TOKEN_HEADER_0_2_0
from tubetalk.formats.manifest import ManifestEntry
from tubetalk.formats.output_paths import check_output_paths, make_output_stems, write_output
from tubetalk.formats.tables import encode_csv, write_table

EMA_TABLE = b"time,tt_x,tt_y\n0,1,2\n"
TRAJECTORY_TABLE = encode_csv(dict.fromkeys(["time_s", "lip_opening_cm", "r8_cm"], np.arange(2.0)))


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


def assert_protected(path, input_paths=()):
    for overwrite in (False, True):
        with pytest.raises(InputError, match="choose another `out`") as error_info:
            check_output_paths([path], input_paths, overwrite)
        assert "`overwrite`" not in str(error_info.value)


def assert_replaceable(path):
    with pytest.raises(InputError, match="pass `overwrite`"):
        check_output_paths([path], [], overwrite=False)
    check_output_paths([path], [], overwrite=True)


@pytest.mark.parametrize(
    "name",
    """a.wav a.MP4 a.TextGrid a.lab a.txt a.srt a.eaf a.mat a.pos a.trm a.dict a.csv metadata.csv
    phones.tsv validated.tsv text wav.scp utt2spk""".split(),
)
def test_file_that_another_command_could_read_is_protected(tmp_path, name):
    (tmp_path / name).write_bytes(EMA_TABLE if name == "a.csv" else b"the user's content")
    (tmp_path / "link.png").symlink_to(name)
    (tmp_path / "directory").symlink_to(".")
    for spelling in (name, "link.png", f"directory/{name}"):
        assert_protected(tmp_path / spelling)


@pytest.mark.parametrize("name", ["a.png", "a.html", "a.csv", "summary.json", "a.safetensors"])
def test_file_that_no_command_reads_is_replaceable(tmp_path, name):
    (tmp_path / name).write_text("notes")
    assert_replaceable(tmp_path / name)


def test_table_beside_a_recording_is_protected(tmp_path):
    (tmp_path / "a.csv").write_text("time,channel1,channel2")
    (tmp_path / "a.flac").touch()
    assert_protected(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.txt", "metadata.csv", "run/last.safetensors"])
def test_hard_link_to_an_indirect_input_is_protected(tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / name).write_text("a|words")
    (tmp_path / "out.csv").hardlink_to(tmp_path / name)
    assert_protected(tmp_path / "out.csv", [tmp_path / "a.wav", None, tmp_path / "run"])


@pytest.mark.parametrize("name", ["metadata.csv", "wavs/metadata.csv", "wavs/a.txt"])
def test_new_file_never_becomes_a_transcript(tmp_path, name):
    check_output_paths([tmp_path / name], [], overwrite=False)
    (tmp_path / "wavs").mkdir()
    (tmp_path / "wavs/a.wav").touch()
    assert_protected(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv", "a.wav", "a.001.trm", "a.mp4"])
@pytest.mark.parametrize("is_in_batch", [False, True])
def test_output_is_replaceable_until_it_is_edited(tmp_path, name, is_in_batch):
    path = tmp_path / "speaker" / name
    if is_in_batch:
        ManifestEntry(tmp_path, "speaker/a", None).write_files({path: TRAJECTORY_TABLE}, {})
        # An interrupted batch leaves the earlier file under a newer entry.
        for _ in range(2):
            ManifestEntry(tmp_path, "speaker/a", None).write_entry({path: "0" * 64}, {})
    else:
        write_output(path, TRAJECTORY_TABLE)
    assert_replaceable(path)
    assert_protected(path, [path])
    path.write_bytes(TRAJECTORY_TABLE.replace(b"1,1,1", b"1,1,2"))
    assert_protected(path)


@pytest.mark.parametrize("name", ["tokens.csv", "tokens.parquet", "trajectory.csv", "a.trm"])
def test_output_without_a_digest_is_recognized_by_its_encoding(tmp_path, name):
    path = tmp_path / name
    if name.startswith("tokens"):
        columns = dict.fromkeys([*TOKEN_HEADER_0_2_0.split(","), "F1_Hz_50"], np.ones(2))
        write_table(path, lambda: iter([columns]))
    else:
        utterance = generate_babble(np.random.default_rng(0), 4)
        path.write_bytes(encode_trm(utterance) if name == "a.trm" else TRAJECTORY_TABLE)
    assert_replaceable(path)
    if name == "a.trm":
        path.write_bytes(path.read_bytes().replace(b"\n", b" ; rate\n", 1))
    elif name == "tokens.parquet":
        pandas.read_parquet(path).to_parquet(path)
    else:
        pandas.read_csv(path).astype(float).to_csv(path, index=False)
    assert_protected(path)
