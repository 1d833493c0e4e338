import re
import shutil
import sys

import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call

from learner.alignment import forced_alignment
from learner.alignment.window_decoder import WindowDecoder
from learner.labels.formats import find_phones, find_words
from learner.labels.intervals import Interval
from learner.labels.provenance import read_provenance
from learner.labels.textgrid import encode_textgrid, read_textgrid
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


def read_words(path):
    return " ".join(word.label for word in find_words(path))


def align_in_place(directory, *options):
    run_cli("align", directory / "a.wav", "--out", directory, *options)


def test_textgrid_is_redone_only_when_its_inputs_change(corpus_directory, capsys):
    path, transcript_path = corpus_directory / "a.TextGrid", corpus_directory / "a.txt"
    transcript_path.unlink()
    align_in_place(corpus_directory)
    assert list(read_textgrid(path).tiers) == ["phones-recognized"]
    for text in ("she owns nine yellow noses", "she owns nine yellow roses"):
        transcript_path.write_text(text)
        align_in_place(corpus_directory)
        assert read_words(corpus_directory / "a.wav") == text
    file_id = path.stat().st_ino
    align_in_place(corpus_directory)
    assert path.stat().st_ino == file_id
    assert "1 TextGrid(s) in" in capsys.readouterr().out
    align_in_place(corpus_directory, "--overwrite")
    assert path.stat().st_ino != file_id

    dictionary_path = corpus_directory / "words.dict"
    dictionary_path.write_text("roses R OW1 S IH0 S")
    align_in_place(corpus_directory, "--dictionary", dictionary_path)
    phones = [each.label for each in find_phones(corpus_directory / "a.wav") if each.label]
    assert phones[-5:] == "R OW1 S IH0 S".split()


@pytest.mark.parametrize("change", ["label", "praat", "deleted transcript", "letter case"])
def test_users_textgrid_is_never_replaced(corpus_directory, capsys, change):
    path = corpus_directory / "a.TextGrid"
    align_in_place(corpus_directory)
    if change == "deleted transcript":
        (corpus_directory / "a.txt").unlink()
    elif change == "praat":
        parselmouth.read(str(path)).save(str(path))
    else:
        path.write_bytes(path.read_bytes().replace(b'"SH"', b'"S"'))
    if change == "letter case":
        path = path.rename(path.with_suffix(".textgrid"))
    content = path.read_bytes()
    for options in ([], ["--overwrite"]):
        align_in_place(corpus_directory, *options)
        assert [each.read_bytes() for each in corpus_directory.glob("a.[Tt]ext*")] == [content]
        output = capsys.readouterr().out
        assert "Kept 1 TextGrid" in output and "--overwrite" not in output


@pytest.mark.parametrize("is_edited", [False, True])
def test_unmarked_textgrid_is_replaced_only_if_it_is_reproduced(corpus_directory, is_edited):
    path = corpus_directory / "a.TextGrid"
    align_in_place(corpus_directory)
    content = re.sub(rb" ! tubetalk.*", b"", path.read_bytes())
    path.write_bytes(content.replace(b'"SH"', b'"S"') if is_edited else content)
    align_in_place(corpus_directory)
    assert read_provenance(path) is None
    align_in_place(corpus_directory, "--overwrite")
    assert (read_provenance(path) is None) == is_edited


def test_textgrid_of_another_recording_needs_overwrite(corpus_directory, capsys):
    arguments = ("align", corpus_directory / "a.wav", "--out", corpus_directory / "out")
    run_cli(*arguments)
    samples, _ = soundfile.read(corpus_directory / "a.wav")
    soundfile.write(corpus_directory / "a.wav", samples / 2, 16000)
    with pytest.raises(SystemExit, match="^1$"):
        run_cli(*arguments)
    assert "was made from other audio" in capsys.readouterr().err
    run_cli(*arguments, "--overwrite")


def test_interview_is_aligned_on_each_speakers_channel(tmp_path, capsys):
    texts = {"A": "she owns nine", "B": "yellow roses"}
    first, second = (synthesize_words(text)[0] for text in texts.values())
    channels = np.column_stack([np.r_[first, 0.1 * second], np.r_[0.1 * first, second]])
    soundfile.write(tmp_path / "a.wav", channels, 16000)
    boundary, duration = len(first) / 16000, len(channels) / 16000
    spans = {"A": (0, boundary), "B": (boundary, duration)}
    tiers = {name: [Interval(*spans[name], text)] for name, text in texts.items()}
    content = encode_textgrid(tiers, duration)
    (tmp_path / "a.TextGrid").write_bytes(content)

    with pytest.raises(SystemExit, match="^1$"):
        align_in_place(tmp_path, "--overwrite")
    assert (tmp_path / "a.TextGrid").read_bytes() == content
    assert "only copy of a transcript" in capsys.readouterr().err

    def align_words(*options):
        run_cli("align", tmp_path / "a.wav", "--out", tmp_path / "out", *options)
        tiers = read_textgrid(tmp_path / "out/a.TextGrid").tiers
        return {
            name[0]: " ".join(word.label for word in tier if word.label)
            for name, tier in tiers.items()
            if name.endswith(" - words")
        }

    assert align_words() == texts
    assert align_words("--channel", 2) == {"B": texts["B"]}
    assert "left out A" in capsys.readouterr().out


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
