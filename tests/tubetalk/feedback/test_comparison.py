"""`tubetalk.compare` and its command, on words that the tube speaks."""

import dataclasses
import json

import numpy as np
import pytest
import soundfile

import trm
import tubetalk
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import SLOW_FRAMES_PER_PHONE, synthesize_phones
from tubetalk.phones.alignment import align_recordings

PHONES = "pau s iy m aa pau"


@pytest.fixture(scope="module")
def model():
    return tubetalk.load()


def make_intervals(phones):
    seconds = SLOW_FRAMES_PER_PHONE / 80
    return [Interval(i * seconds, (i + 1) * seconds, p) for i, p in enumerate(phones.split())]


@pytest.fixture(scope="module")
def reference():
    return synthesize_phones(PHONES)


def test_a_recording_does_not_differ_from_itself(model, reference):
    comparison = tubetalk.compare(reference, reference / 20, 16000, model=model)
    assert comparison.status == "ok"
    assert len(comparison.phones) >= 3
    assert max(phone.score for phone in comparison.phones) < 0.3
    np.testing.assert_allclose(comparison.learner_times, comparison.reference.times, atol=0.03)


def test_pitch_and_tract_length_do_not_count(model, reference):
    learner = model.invert(synthesize_phones(PHONES, semitones=9, length_factor=0.85), 16000)
    phones = make_intervals(PHONES)
    comparison = tubetalk.compare(reference, learner, 16000, model=model, phones=phones)
    assert [phone.phone for phone in comparison.phones] == ["s", "iy", "m", "aa"]
    assert comparison.flagged == []


@pytest.mark.parametrize(
    "phones",
    [
        pytest.param(
            PHONES,
            marks=pytest.mark.xfail(
                reason="from /aa/ alone, the default model's tract length is 4 cm too short",
                raises=AssertionError,
            ),
        ),
        "pau s iy m aa t uw s iy n ow pau",
    ],
    ids=["two syllables", "five syllables"],
)
def test_command_names_the_wrong_vowel_with_its_word(phones, tmp_path, capsys):
    paths = [tmp_path / "teacher.wav", tmp_path / "pupil.wav"]
    soundfile.write(paths[0], synthesize_phones(phones), 16000)
    soundfile.write(paths[1], synthesize_phones(phones.replace("iy", "aa", 1)), 16000)
    words = [Interval(0.175, 0.525, "see"), Interval(0.525, 0.875, "ma")]
    tiers = {"words": words, "phones": make_intervals(phones)}
    paths[0].with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, tiers["phones"][-1].end))
    run_cli("compare", *paths)
    worst_line = capsys.readouterr().out.splitlines()[1]
    assert '/i/ in "see" at 0.3' in worst_line
    assert ": raise the tongue" in worst_line
    run_cli("compare", *paths, "--json")
    scored_phones = json.loads(capsys.readouterr().out)["phones"]
    assert max(scored_phones, key=lambda phone: phone["score"])["phone"] == "iy"


def test_other_words_get_no_advice(model):
    first = synthesize_phones("pau s iy m aa s iy m aa pau")
    second = synthesize_phones("pau uw ao l er uw w ao ow pau")
    comparison = tubetalk.compare(first, second, 16000, model=model)
    assert (comparison.status, comparison.phones) == ("different_words", ())
    assert not align_recordings(first, second, model.phone_recognizer).is_same_words
    untrained_recognizer = tubetalk.load("english-unguided").phone_recognizer
    assert align_recordings(first, first, untrained_recognizer).is_same_words


def test_silence_and_music_get_no_advice(model, reference):
    for silence in (np.zeros(1), np.zeros(16000)):
        assert tubetalk.compare(reference, silence, 16000, model=model).status == "no_speech"
    times = np.arange(16000) / 16000
    frequencies_hz = np.outer([262, 330, 392], [1, 2, 3]).ravel()
    chord = np.sin(2 * np.pi * np.outer(times, frequencies_hz)).mean(axis=1)
    comparison = tubetalk.compare(reference, chord, 16000, model=model)
    assert comparison.status in ("poor_fit", "no_speech")
    assert str(comparison).startswith("No advice")


def test_poor_fit_gets_no_advice(model, reference):
    learner = dataclasses.replace(model.invert(reference, 16000), clip_fit=0.1)
    comparison = tubetalk.compare(reference, learner, 16000, model=model)
    assert (comparison.status, comparison.phones) == ("poor_fit", ())


def test_unusable_inputs_are_refused(model, reference, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(70 * 16000), 16000)
    with pytest.raises(trm.InputError, match="long.wav: .* limited to 60 s"):
        tubetalk.compare(reference, tmp_path / "long.wav", 16000, model=model)
    with pytest.raises(trm.InputError, match="learner recording: .* limited to 60 s"):
        tubetalk.compare(reference, np.zeros(61 * 16000), 16000, model=model)
    with pytest.raises(trm.InputError, match="not trained with phone labels"):
        tubetalk.compare(reference, reference, 16000, model=tubetalk.load("english-unguided"))
    with pytest.raises(trm.InputError, match="reference result has no recording"):
        tubetalk.compare(model.invert(reference, 16000).change_tempo(2), reference, 16000)
