import pytest

from learner.alignment import corpus_tables
from learner.alignment.layouts import (
    find_transcript,
    get_speaker_names,
    list_annotation_paths,
    read_transcript,
)
from trm.errors import InputError


@pytest.mark.parametrize(
    ("recording", "list_path", "content", "speaker"),
    [
        ("LJ/wavs/LJ001-0001.wav", "LJ/metadata.csv", "LJ001-0001|Doctor No|doctor no", "LJ"),
        (
            "slt/wav/arctic_a0001.wav",
            "slt/etc/txt.done.data",
            '( arctic_a0001 "Doctor No" )',
            "slt",
        ),
        ("19/198/19-198-0001.flac", "19/198/19-198.trans.txt", "19-198-0001 Doctor No", "19"),
        ("19/198/19_198_01_02.wav", "19/198/19_198_01_02.normalized.txt", "Doctor No\n", "19"),
        ("me/a.wav", "me/metadata.csv", 'a;"Doctor No"', "me"),
        (
            "zh/book/book_01.wav",
            "zh/transcript.txt",
            "book/book_01.wav|Doctor No|yi sheng|4.2",
            "zh",
        ),
    ],
)
def test_corpus_layouts_give_transcript_and_speaker(
    tmp_path, recording, list_path, content, speaker
):
    (tmp_path / list_path).parent.mkdir(parents=True)
    (tmp_path / list_path).write_text(content, "utf-8")
    assert find_transcript(tmp_path / recording) == "Doctor No"
    assert get_speaker_names([tmp_path / recording]) == [speaker]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "I’ll\r\ngo\n", "I'll go"),
        ("a.TXT", "0 46797 She had it.", "She had it."),
        ("a.lab", "1 2 3", "1 2 3"),
        ("a.lab", "0 0.5 sil\n", None),
        ("metadata.csv", "a|In 1455.|In fourteen fifty-five.", "In fourteen fifty-five."),
        ("metadata.csv", "a|In 1455.|alice", "In 1455."),
        ("metadata.csv", "id|text\na.wav|Yes, sir", "Yes, sir"),
        ("metadata.csv", 'age,Text,file_name\n30,"Yes, sir",a.wav', "Yes, sir"),
        ("metadata.csv", "A|Yes", "Yes"),
        ("metadata.csv", "b|No", None),
    ],
)
def test_transcript_formats(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert find_transcript(tmp_path / "a.wav") == expected


def test_conflicting_transcripts_are_refused(tmp_path):
    (tmp_path / "metadata.csv").write_text("a|Yes\na|No\n")
    with pytest.raises(InputError, match="metadata.csv: it has different transcripts for a"):
        find_transcript(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("The North Wind and the Sun", [None, None, None]),
        ("01 Shared words", 3 * ["Shared words"]),
        ("ann/01.wav|One\nbob/01.wav|Two", ["One", "Two", None]),
    ],
)
def test_transcript_list_above_the_speakers_keeps_them_apart(tmp_path, content, expected):
    (tmp_path / "transcript.txt").write_text(content)
    paths = [tmp_path / speaker / "01.wav" for speaker in ("ann", "bob", "cy")]
    assert get_speaker_names(paths) == ["ann", "bob", "cy"]
    assert [find_transcript(path) for path in paths] == expected


def test_row_of_another_speaker_is_not_used(tmp_path):
    (tmp_path / "ann").mkdir()
    (tmp_path / "transcript.txt").write_text("ann/01.wav|One")
    assert find_transcript(tmp_path / "bob/01.wav") is None


TWO_SPEAKER_CORPORA = {
    "common voice": (
        ["clips/one.mp3", "clips/two.mp3"],
        {
            "validated.tsv": 'client_id\tpath\tsentence\nann\tone.mp3\t"Yes\nbob\ttwo.mp3\tNo\n',
        },
    ),
    "common voice from a spreadsheet": (
        ["clips/one.mp3", "clips/two.mp3"],
        {"dev.tsv": "client_id;path;sentence\nann;one.mp3;Yes\nbob;two.mp3;No\n"},
    ),
    "vctk": (
        ["wav48/ann/ann_001_mic1.flac", "wav48/bob/bob_001.wav"],
        {"txt/ann/ann_001.txt": "Yes\n", "txt/bob/bob_001.txt": "No\n"},
    ),
    "kaldi": (
        ["audio/one.wav", "audio/two.sph"],
        {
            "data/train/wav.scp": "u1 ../../audio/one.wav\nu2 touch ran; sph2pipe /old/two.sph |\n",
            "data/train/text": "u1 Yes\nu2 No\n",
            "data/train/utt2spk": "u1 ann\nu2 bob\n",
        },
    ),
    "table": (["one.wav", "two.wav"], {"metadata.csv": "id,speaker,text\none,ann,Yes\ntwo,bob,No"}),
    "pipes": (["one.wav", "two.wav"], {"metadata.csv": "id|speaker|text\none|ann|Yes\ntwo|bob|No"}),
}


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content)


@pytest.mark.parametrize("layout", TWO_SPEAKER_CORPORA)
def test_corpus_gives_each_recording_its_speaker(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    names, contents = TWO_SPEAKER_CORPORA[layout]
    write_files(tmp_path, contents)
    paths = [tmp_path / name for name in names]
    assert [find_transcript(path).strip('"') for path in paths] == ["Yes", "No"]
    assert get_speaker_names(paths) == ["ann", "bob"]
    listed_paths = {listed for path in paths for listed in list_annotation_paths(path)}
    assert {tmp_path / name for name in contents} <= listed_paths
    assert not list(tmp_path.rglob("ran"))


def test_speakers_of_two_corpora_are_kept_apart(tmp_path):
    write_files(tmp_path, {f"{name}/metadata.csv": "id,speaker\na,s1" for name in "xy"})
    assert get_speaker_names([tmp_path / "x/a.wav", tmp_path / "y/a.wav"]) == ["x/s1", "y/s1"]


def test_kaldi_segments_are_utterances_and_are_parsed_once(tmp_path, monkeypatch):
    contents = {"wav.scp": "r a.wav", "text": "u1 Yes\nu2 No", "utt2spk": "u1 ann\nu2 bob"}
    write_files(tmp_path, contents | {"segments": "u2 r 2.5 3\nu1 r 0.5 1"})
    expected = (((("ann", "Yes"),), 0.5, 1), ((("bob", "No"),), 2.5, 3))
    assert read_transcript(tmp_path / "a.wav").utterances == expected
    monkeypatch.delattr(corpus_tables, "read_text")
    assert read_transcript(tmp_path / "b.wav") is None


def test_pattern_takes_the_speaker_from_the_file_name(tmp_path):
    paths = [tmp_path / "m01ae.wav", tmp_path / "w12iy.wav"]
    assert get_speaker_names(paths, r"^\w\d+") == ["m01", "w12"]
    assert get_speaker_names(paths, r"(\w)(?P<speaker>\d+)") == ["01", "12"]
    with pytest.raises(InputError, match="w12iy.wav: the speaker pattern"):
        get_speaker_names(paths, r"^(m\d+)")
