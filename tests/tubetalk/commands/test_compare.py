"""The output of `compare`. The scores are tested in tests/tubetalk/feedback."""

import json

import numpy as np
import soundfile

from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import synthesize_phones


def test_warning_stays_out_of_the_json(input_directory, capsys):
    truncated_path = input_directory / "truncated.wav"
    truncated_path.write_bytes((input_directory / "00.wav").read_bytes()[:-4000])
    run_cli("compare", input_directory / "00.wav", truncated_path, "--json")
    output = capsys.readouterr()
    assert "status" in json.loads(output.out)
    assert "truncated.wav" in output.err


def test_untrustworthy_recording_is_named(input_directory, capsys):
    noise_path = input_directory / "noise.wav"
    soundfile.write(noise_path, np.random.default_rng(0).normal(0, 0.1, 8000), 16000)
    run_cli("compare", input_directory / "00.wav", noise_path)
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith(f"{noise_path}: clip_fit is")


def test_dictionary_and_alphabet_name_the_phones(tmp_path, capsys):
    path = tmp_path / "word.wav"
    soundfile.write(path, synthesize_phones("pau s iy m aa pau"), 16000)

    def list_phones(*arguments):
        run_cli("compare", path, path, "--json", *arguments)
        return [phone["phone"] for phone in json.loads(capsys.readouterr().out)["phones"]]

    (tmp_path / "word.txt").write_text("xq")
    (tmp_path / "words.dict").write_text("xq S IY1 M AA0")
    assert list_phones("--dictionary", tmp_path / "words.dict") == ["s", "iy", "m", "aa"]
    duration_seconds = soundfile.info(path).duration
    tiers = {"phones": [Interval(0.3 * duration_seconds, 0.5 * duration_seconds, "S")]}
    (tmp_path / "word.TextGrid").write_bytes(encode_textgrid(tiers, duration_seconds))
    assert list_phones("--alphabet", "arpabet") == ["s"]
    assert list_phones("--alphabet", "sampa") == ["sh"]


def test_several_attempts_are_summarized_by_phone(tmp_path, capsys):
    paths = [tmp_path / name for name in ("first.wav", "second.wav")]
    for path, vowel in zip(paths, ("iy", "aa"), strict=True):
        soundfile.write(path, synthesize_phones(f"pau s {vowel} m aa pau"), 16000)
    arguments = ["compare", paths[0], *paths, "--text", "see ma", "--other-references", paths[0]]
    run_cli(*arguments)
    assert "\n  /i/ flagged in 1 of 2" in capsys.readouterr().out
    run_cli(*arguments, "--json")
    output = json.loads(capsys.readouterr().out)
    assert [1 in attempt["flagged"] for attempt in output["attempts"]] == [False, True]
    assert output["summary"][0]["words"] == ["see"]
