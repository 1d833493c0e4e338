import pytest

from learner.alignment.layouts import find_transcript, get_speaker_names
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
