import os
import shutil

import numpy as np
import pandas
import pytest
import soundfile

import tubetalk
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_corpus import SENTENCES, write_spoken_corpus
from tubetalk.batch import runner


@pytest.fixture
def corpus_directory(clips_directory, tmp_path):
    """Two speakers with two clips each, and their phones.tsv."""
    for speaker, stems in {"ann": ("00", "01"), "bob": ("02", "03")}.items():
        directory = tmp_path / "corpus" / speaker
        directory.mkdir(parents=True)
        for name in (*(f"{stem}.wav" for stem in stems), "phones.tsv"):
            shutil.copy(clips_directory / name, directory)
    return tmp_path / "corpus"


def measure(*arguments, out):
    run_cli("measure", *arguments, "--out", out)
    return pandas.read_csv(out) if out.suffix == ".csv" else pandas.read_parquet(out)


def test_table_matches_the_labels_and_the_inversion(corpus_directory, tmp_path):
    table = measure(corpus_directory, "--one-voice", out=tmp_path / "new/tokens.csv")
    assert list(table["clip"].unique()) == ["ann/00", "ann/01", "bob/02", "bob/03"]
    assert list(table.speaker.unique()) == ["ann", "bob"]
    assert set(table.label_source) == {"file"}
    assert sorted(os.listdir(tmp_path / "new")) == [".tubetalk", "tokens.csv"]

    rows = table[table["clip"] == "bob/02"]
    labels = pandas.read_csv(corpus_directory / "bob/phones.tsv", sep="\t")
    labels = labels[(labels["clip"] == 2) & (labels.phone != "pau")]
    assert list(rows.label) == list(labels.phone)
    model = tubetalk.load()
    speaker = model.speaker(sorted(corpus_directory.glob("bob/*.wav")))
    result = model.invert(corpus_directory / "bob/02.wav", speaker=speaker)
    times = labels.start + 0.8 * (labels.end - labels.start)
    expected = np.interp(times, result.times, result["lip_opening"])
    np.testing.assert_allclose(rows.lip_opening_cm_80, expected, atol=1e-3)

    tier_table = measure(
        corpus_directory, "--one-voice", "--tier", "phones", out=tmp_path / "tier.csv"
    )
    pandas.testing.assert_frame_equal(tier_table, table)

    table = measure(corpus_directory, "--voice-per-clip", out=tmp_path / "per-clip.csv")
    result = model.invert(corpus_directory / "bob/02.wav")
    expected = np.interp(times, result.times, result["lip_opening"])
    np.testing.assert_allclose(table.lip_opening_cm_80[rows.index], expected, atol=1e-3)


def test_options_select_the_columns_and_rows(corpus_directory, tmp_path):
    options = "--curves --z-scores --gestures --variables f1 velum_opening_cm2".split()
    table = measure(corpus_directory, *options, out=tmp_path / "curves.parquet")
    assert list(table.columns[-11:-7]) == ["F1_Hz", "velum_opening_cm2", "F1_z", "velum_opening_z"]
    assert list(table.position_percent[table.token == 1]) == list(range(0, 101, 10))
    landmarks = table[["onset_s", "target_s", "release_s", "offset_s"]].dropna()
    assert len(landmarks) and (np.diff(landmarks) > 0).all()
    assert table.target_s[table.manner == "vowel"].isna().all()


def test_tier_of_words_is_measured_as_written(corpus_directory, tmp_path):
    path = corpus_directory / "ann/00.wav"
    tiers = {"targets": [Interval(0.1, 0.5, "NA"), Interval(0.5, 0.9, "=a"), Interval(1, 1.2, "a")]}
    path.with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, soundfile.info(path).duration))
    table = measure(path, "--tier", "targets", out=tmp_path / "tokens.csv")
    assert list(table.phone) == ["'NA", "'=a", "a"]


def test_bad_files_do_not_stop_the_others(corpus_directory, tmp_path, capsys):
    (corpus_directory / "ann/00.wav").write_bytes(b"not audio")
    (corpus_directory / "bob/02.TextGrid").write_text("not a TextGrid")
    with pytest.raises(SystemExit, match="^1$"):
        run_cli("measure", corpus_directory, "--out", tmp_path / "tokens.csv")
    errors = capsys.readouterr().err
    assert "00.wav" in errors and "02.TextGrid" in errors
    assert list(pandas.read_csv(tmp_path / "tokens.csv")["clip"].unique()) == ["ann/01", "bob/03"]


def test_truncated_file_is_reported_once(corpus_directory, tmp_path, capsys):
    path = corpus_directory / "ann/00.wav"
    path.write_bytes(path.read_bytes()[:-8000])
    measure(path, out=tmp_path / "tokens.csv")
    assert capsys.readouterr().out.count("00.wav") == 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--out tokens.xlsx", "--out must end in .csv or .parquet"),
        ("--out old.csv", "already exists: pass --overwrite"),
        ("--out corpus/ann/metadata.csv --overwrite", "is an input"),
        ("--out a.csv --variables lips", "--variables has 'lips', which is not one of"),
        ("--out a.csv --points 101", "from 0 to 100"),
        ("--out a.csv --tier words --realign", "only one of them"),
        ("--out a.csv --tier words", "not written"),
        ("--out a.csv --formant-ceiling 55", "ceiling of 55 Hz"),
        ("--out a.csv --speaker-pattern x", "does not match its name"),
        ("--out a.csv --one-voice --voice-per-clip", "only one of them"),
        ("--out a.csv --realign", "not written"),
        ("--out a.csv --variables tt_y --model english-unguided", "no virtual sensors"),
    ],
)
def test_invalid_arguments_write_nothing(corpus_directory, monkeypatch, arguments, message):
    monkeypatch.chdir(corpus_directory.parent)
    for name in ("old.csv", "corpus/ann/metadata.csv"):
        (corpus_directory.parent / name).write_text("kept")
    with pytest.raises(SystemExit, match=message):
        run_cli("measure", "corpus", *arguments.split())
    assert sorted(os.listdir()) == ["corpus", "old.csv"]
    assert (corpus_directory.parent / "old.csv").read_text() == "kept"


def test_worker_processes_align_transcripts(tmp_path, monkeypatch):
    pytest.importorskip("pocketsphinx")
    monkeypatch.setattr(runner, "count_processes", lambda durations, schedule: 2)
    write_spoken_corpus(tmp_path / "corpus", speaker_count=1)
    table = measure(tmp_path / "corpus", out=tmp_path / "tokens.csv")
    assert set(table.label_source) == {"aligned"}
    expected_words = " ".join(SENTENCES).split()
    assert list(table.word[table.stress == 1]) == expected_words


def test_recognized_phones_are_marked(corpus_directory, tmp_path):
    (corpus_directory / "ann/phones.tsv").unlink()
    path = corpus_directory / "ann/00.wav"
    table = measure(path, out=tmp_path / "direct.csv")
    assert set(table.label_source) == {"recognized"}
    run_cli("align", path, "--out", path.parent)
    pandas.testing.assert_frame_equal(measure(path, out=tmp_path / "from-textgrid.csv"), table)
