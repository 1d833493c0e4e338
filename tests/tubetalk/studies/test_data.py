import shutil

import numpy as np
import pandas
import pytest

import tubetalk
from learner.alignment.generated_textgrids import compute_provenance
from learner.labels.intervals import Interval
from learner.labels.provenance import add_provenance
from learner.labels.textgrid import encode_textgrid
from trm.errors import InputError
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


def test_stale_textgrid_labels_no_utterance(clips_directory, tmp_path):
    (tmp_path / "data").mkdir()
    content = encode_textgrid({"phones": [Interval(0, 0.5, "AA1")]}, 0.5)
    for name in ("00", "01", "02"):
        path = shutil.copy(clips_directory / f"{name}.wav", tmp_path / "data" / f"{name}.wav")
        path.with_suffix(".TextGrid").write_bytes(add_provenance(content, compute_provenance(path)))
    path.with_suffix(".txt").write_text("oh")
    config = make_config(tmp_path)
    speaker = load_speaker_split(config, *split_utterance_files(config), tubetalk.UNGUIDED_MODEL)
    assert sorted(len(each.phones) for each in (*speaker.train, *speaker.test)) == [0, 1, 1]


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


def test_sensor_that_fails_in_every_file_is_an_input_error(clips_directory, tmp_path):
    (tmp_path / "data").mkdir()
    result = tubetalk.load().invert(clips_directory / "00.wav")
    table = pandas.DataFrame(result.get_table()).filter(regex="_[xy]_mm")
    table = table.rename(columns=lambda name: name.removesuffix("_mm")).assign(time=result.times)
    table[["tt_x", "tt_y"]] = np.tile(table[["tt_x", "tt_y"]].mean(), (len(table), 1))
    for name in "abc":
        shutil.copy(clips_directory / "00.wav", tmp_path / f"data/{name}.wav")
        table.to_csv(tmp_path / f"data/{name}.csv", index=False)
    config = make_config(tmp_path)
    with pytest.raises(InputError, match="data: no frame of the training sentences"):
        load_speaker_split(config, *split_utterance_files(config), tubetalk.UNGUIDED_MODEL)


def test_carstens_directories_are_paired(clips_directory, tmp_path):
    for directory_name in ("wav", "pos"):
        (tmp_path / "data" / directory_name).mkdir(parents=True)
    for name in "abc":
        shutil.copy(clips_directory / "00.wav", tmp_path / f"data/wav/{name}.wav")
        np.ones((100, 12, 7), "<f4").tofile(tmp_path / f"data/pos/{name}.pos")
    train, test = split_utterance_files(make_config(tmp_path))
    pairs = sorted((files.audio_path.name, files.ema_path.name) for files in train + test)
    assert pairs == [(f"{name}.wav", f"{name}.pos") for name in "abc"]
