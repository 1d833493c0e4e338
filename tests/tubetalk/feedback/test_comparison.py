"""`tubetalk.compare` and its command, on words that the tube speaks."""

import dataclasses
import json

import numpy as np
import pytest
import soundfile

import trm
import tubetalk
from learner.audio.augmentation.degradation import add_noise
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import SLOW_FRAMES_PER_PHONE, synthesize_phones
from tubetalk.feedback.native_speakers import read_native_speakers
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


@pytest.fixture(scope="module")
def wrong_vowel():
    return synthesize_phones(PHONES.replace("iy", "aa"))


def test_native_statistics_describe_the_shipped_weights(model):
    """After replacing the weights, run `python -m tubetalk.assets --steps native-speakers`."""
    assert read_native_speakers().weights_digest == model.weights_digest


def test_a_recording_does_not_differ_from_itself(model, reference):
    comparison = tubetalk.compare(reference, reference / 20, 16000, model=model, text="see ma")
    assert (comparison.status, comparison.flagged) == ("ok", [])
    assert [phone.word_index for phone in comparison.phones] == [0, 0, 1, 1]
    np.testing.assert_allclose(comparison.learner_times, comparison.reference.times, atol=0.03)


def test_shifts_and_noisy_pauses_keep_the_advice(model, reference, wrong_vowel):
    noisy = add_noise(np.pad(wrong_vowel, (12000, 16000)), np.random.default_rng(0), 30)
    attempts = [wrong_vowel, noisy, np.pad(noisy, (96, 0))]
    plain, padded, shifted = tubetalk.compare(
        reference, attempts, 16000, model=model, text="see ma"
    )
    for comparison in (plain, padded, shifted):
        assert (comparison.phones[1].ipa, comparison.phones[1].advice) == ("i", "raise the tongue")
    assert padded.phones[1].learner_start == pytest.approx(
        plain.phones[1].learner_start + 0.75, abs=0.03
    )
    assert shifted.phones[1].score == pytest.approx(padded.phones[1].score, abs=0.01)
    (row,) = (row for row in tubetalk.summarize_session([plain, padded]) if row.ipa == "i")
    assert (row.count, row.flagged_count, row.words) == (2, 2, ("see",))


@pytest.mark.parametrize(
    ("name", "status", "text"), [("01_see-ma", "ok", "see ma"), ("teacher", "no_text", "")]
)
def test_file_name_is_the_text_only_if_it_is_spoken(
    name, status, text, model, reference, wrong_vowel, tmp_path
):
    soundfile.write(tmp_path / f"{name}.wav", reference, 16000)
    comparison = tubetalk.compare(tmp_path / f"{name}.wav", wrong_vowel, 16000, model=model)
    assert (comparison.status, comparison.text) == (status, text)
    assert max(phone.score for phone in comparison.phones) > 1
    assert any(phone.advice for phone in comparison.phones) == bool(text)


def test_model_without_phone_outputs_gives_the_same_scores(model, reference, wrong_vowel):
    first, second = (
        tubetalk.compare(reference, wrong_vowel, 16000, model=each, text="see ma")
        for each in (model, tubetalk.load("english-unguided"))
    )
    assert first.flagged[0].score == second.flagged[0].score


def test_another_language_is_scored_against_the_reference(model, reference):
    phones = [each._replace(alphabet="ipa") for each in make_intervals("sil s y m ɑ̃ sil")]
    attempts = [reference, synthesize_phones(PHONES.replace("iy", "aa"))]
    correct, wrong = tubetalk.compare(reference, attempts, 16000, model=model, phones=phones)
    assert [phone.ipa for phone in correct.phones] == ["s", "y", "m", "ɑ̃"]
    assert correct.flagged == []
    assert (wrong.flagged[0].ipa, wrong.flagged[0].advice) == ("y", "raise the tongue")


def test_pitch_and_tract_length_do_not_count(model, reference):
    learner = model.invert(synthesize_phones(PHONES, semitones=9, length_factor=0.85), 16000)
    phones = make_intervals(PHONES)
    comparison = tubetalk.compare(reference, learner, 16000, model=model, phones=phones)
    assert [phone.phone for phone in comparison.phones] == ["s", "iy", "m", "aa"]
    assert comparison.flagged == []


@pytest.mark.parametrize(
    "phones", [PHONES, "pau s iy m aa t uw s iy n ow pau"], ids=["two syllables", "five syllables"]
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
    assert worst_line.endswith("for /i/; raise the tongue")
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
    with pytest.raises(trm.InputError, match="reference 1: .* does not seem to say 'look"):
        tubetalk.compare(reference, reference, 16000, model=model, text="look out for the dog")
    with pytest.raises(trm.InputError, match="expected 1 to 20 references, but got 0"):
        tubetalk.compare([], reference, 16000, model=model)
    with pytest.raises(trm.InputError, match="reference result has no recording"):
        tubetalk.compare(model.invert(reference, 16000).change_tempo(2), reference, 16000)
