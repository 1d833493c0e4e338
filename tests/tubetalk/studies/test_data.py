import shutil

import pytest

import tubetalk
from tubetalk.studies.data import load_speaker_split, split_utterance_files
from tubetalk.studies.options import StudyConfig


def make_config(tmp_path):
    return StudyConfig(
        name="units", data_paths=(tmp_path / "data",), output_directory=tmp_path / "out"
    )


@pytest.mark.parametrize(("prefer_labeled", "expected"), [(False, "unlabeled"), (True, "labeled")])
def test_default_speaker_selection(clips_directory, tmp_path, prefer_labeled, expected):
    """The unlabeled speaker has one more utterance than the labeled one."""
    for speaker in ("unlabeled", "labeled"):
        shutil.copytree(clips_directory, tmp_path / "data" / speaker)
    (tmp_path / "data/unlabeled/phones.tsv").unlink()
    shutil.copy(clips_directory / "00.wav", tmp_path / "data/unlabeled/12.wav")
    config = make_config(tmp_path)
    train, test = split_utterance_files(config)
    speaker = load_speaker_split(config, train, test, tubetalk.UNGUIDED_MODEL, prefer_labeled)
    assert speaker.name == expected


def test_random_split_is_a_partition(clips_directory, tmp_path):
    shutil.copytree(clips_directory, tmp_path / "data")
    train, test = split_utterance_files(make_config(tmp_path))
    assert len(test) == 2
    assert sorted(files.audio_path for files in train + test) == sorted(tmp_path.glob("data/*.wav"))


def test_a_directory_named_test_is_the_test_set(clips_directory, tmp_path):
    shutil.copytree(clips_directory, tmp_path / "data/train")
    (tmp_path / "data/test").mkdir()
    test_path = (tmp_path / "data/train/05.wav").rename(tmp_path / "data/test/05.wav")
    train, test = split_utterance_files(make_config(tmp_path))
    assert len(train) == 11
    assert [files.audio_path for files in test] == [test_path]
