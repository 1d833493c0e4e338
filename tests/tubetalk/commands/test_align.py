import shutil
import sys

import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from learner.alignment import forced_alignment
from learner.alignment.window_decoder import WindowDecoder
from learner.labels.formats import find_phones, find_words
from learner.labels.textgrid import read_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import synthesize_words
from tubetalk.batch import runner


@pytest.fixture
def corpus_directory(tmp_path):
    samples, _ = synthesize_words("she owns nine yellow roses")
    for name in ("a", "b"):
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000)
    (tmp_path / "a.txt").write_text("She owns 9 yellow rozes.")
    return tmp_path


def test_transcripts_are_aligned_and_other_recordings_recognized(corpus_directory, capsys):
    run_cli("align", corpus_directory, "--out", corpus_directory)
    words = [word.label for word in find_words(corpus_directory / "a.wav")]
    assert words == "she owns nine yellow rozes".split()
    textgrid = parselmouth.read(str(corpus_directory / "a.TextGrid"))
    tier_names = [call(textgrid, "Get tier name", number) for number in (1, 2, 3)]
    assert tier_names == ["words", "phones", "guessed"]
    assert "rozes  R " in capsys.readouterr().out
    assert list(read_textgrid(corpus_directory / "b.TextGrid").tiers) == ["phones-recognized"]
    assert len({phone.phone for phone in find_phones(corpus_directory / "b.wav")}) > 5


@pytest.mark.parametrize("command", ["align", "measure"])
def test_missing_extra_stops_the_command_with_one_message(
    corpus_directory, monkeypatch, capsys, command
):
    monkeypatch.setenv("TUBETALK_CACHE", str(corpus_directory / ".cache"))
    monkeypatch.setitem(sys.modules, "pocketsphinx", None)
    monkeypatch.setattr(forced_alignment, "_load_decoder", WindowDecoder)
    (corpus_directory / "b.txt").write_text("She owns nine yellow roses.")
    with pytest.raises(SystemExit, match=r"pip install 'tubetalk\[align\]'"):
        run_cli(command, corpus_directory, "--out", corpus_directory / "out.csv")
    assert "needs the extra" not in capsys.readouterr().err


def test_existing_textgrid_is_kept(corpus_directory):
    (corpus_directory / "a.TextGrid").write_text("corrected")
    with pytest.raises(SystemExit, match="a.TextGrid: already exists: pass --overwrite"):
        run_cli("align", corpus_directory, "--out", corpus_directory)
    assert (corpus_directory / "a.TextGrid").read_text() == "corrected"


def test_failure_in_a_worker_process_does_not_stop_other_files(
    corpus_directory, monkeypatch, capsys
):
    monkeypatch.setattr(runner, "count_processes", lambda durations, schedule: 2)
    for suffix in (".wav", ".txt"):  # the last file is aligned first, and the others at once
        shutil.copy(corpus_directory / f"a{suffix}", corpus_directory / f"c{suffix}")
    (corpus_directory / "b.txt").write_text("北风和太阳", "utf-8")
    with pytest.raises(SystemExit) as exit_info:
        run_cli("align", corpus_directory, "--out", corpus_directory / "out")
    assert exit_info.value.code == 1
    assert "b.wav: the transcript is not English" in "".join(capsys.readouterr())
    assert sorted(path.stem for path in (corpus_directory / "out").iterdir()) == ["a", "c"]
