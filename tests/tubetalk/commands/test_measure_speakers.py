"""`measure` on interviews and word lists that the tube speaks, in voices that are known."""

import numpy as np
import pandas
import pytest
import soundfile

from learner.audio.mel import HOP_LENGTH, SAMPLE_RATE
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from tests.helpers.cli import run_cli
from tests.helpers.spoken_sentences import (
    SLOW_FRAMES_PER_PHONE,
    synthesize_phones,
    synthesize_words,
)
from trm.babble import CONTROL_RATE_HZ

PHONE_SECONDS = SLOW_FRAMES_PER_PHONE / CONTROL_RATE_HZ
SENTENCE = "pau b aa d iy m uw s eh pau"
HIGH_VOICE = {"semitones": 11, "length_factor": 0.8}


def speak(phones, start_seconds=0.0, **voice):
    """Return the samples, and the intervals that they would have from `start_seconds`."""
    samples = synthesize_phones(phones, **voice)
    times = start_seconds + PHONE_SECONDS * np.arange(len(phones.split()) + 1)
    intervals = map(Interval, times.tolist(), times[1:].tolist(), phones.upper().split())
    padded = np.pad(samples, (0, -len(samples) % HOP_LENGTH))
    return padded, [each for each in intervals if each.label != "PAU"]


def write_recording(path, samples, tiers):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, SAMPLE_RATE)
    path.with_suffix(".TextGrid").write_bytes(encode_textgrid(tiers, len(samples) / SAMPLE_RATE))


def write_interview(path, delay_seconds, is_stereo, **tiers):
    """A speaks SENTENCE from the start, and B in a higher voice from `delay_seconds`."""
    first, first_phones = speak(SENTENCE)
    second, second_phones = speak(SENTENCE, delay_seconds, **HIGH_VOICE)
    second = np.pad(second, (round(delay_seconds * SAMPLE_RATE), 0))
    first = np.pad(first, (0, len(second) - len(first)))
    channels = np.column_stack([first + 0.03 * second, second + 0.03 * first])
    tiers |= {"A - phones": first_phones, "B - phones": second_phones}
    write_recording(path, channels if is_stereo else first + second, tiers)


def measure(path, *options):
    out = path.parent / f"{path.stem}-tokens.csv"
    variables = ("--variables", "length", "f0", "lip_opening", "F1")
    run_cli("measure", path, *variables, *options, "--out", out, "--overwrite")
    return pandas.read_csv(out)


@pytest.fixture(scope="module")
def solo_tables(tmp_path_factory):
    """The tokens of A and of B, each from a recording of their own."""
    tables = {}
    for name, voice in {"A": {}, "B": HIGH_VOICE}.items():
        path = tmp_path_factory.mktemp(name) / "solo.wav"
        samples, phones = speak(SENTENCE, **voice)
        write_recording(path, samples, {"phones": phones})
        tables[name] = measure(path, "--gestures")
    return tables


@pytest.mark.parametrize(
    ("delay_seconds", "is_stereo", "options"),
    [(2, False, []), (2, True, ["--channel", "1"]), (1, True, [])],
)
def test_each_speaker_is_measured_as_if_alone(
    tmp_path, solo_tables, delay_seconds, is_stereo, options
):
    write_interview(tmp_path / "talk.wav", delay_seconds, is_stereo)
    table = measure(tmp_path / "talk.wav", "--z-scores", "--gestures", *options)
    assert table.start_s.is_monotonic_increasing and table.token.is_monotonic_increasing
    for name, offset_seconds in {"A": 0, "B": delay_seconds}.items():
        rows, expected = table[table.speaker == f"talk/{name}"], solo_tables[name]
        assert list(rows.next_phone) == list(expected.next_phone)
        np.testing.assert_allclose(rows.length_cm_50, expected.length_cm_50, atol=0.2)
        is_vowel = (expected.manner == "vowel").to_numpy()
        np.testing.assert_allclose(rows.f0_Hz_50[is_vowel], expected.f0_Hz_50[is_vowel], rtol=0.02)
        target_errors = rows.target_s.to_numpy() - offset_seconds - expected.target_s
        assert target_errors.abs().median() < 0.02
        assert np.nanmean(rows.filter(like="f0_z")) == pytest.approx(0, abs=1e-3)
    assert table.length_cm_50.nunique() == 2


def test_overlapped_tokens_are_counted_and_stay_as_context(tmp_path, capsys):
    write_interview(tmp_path / "talk.wav", 6 * PHONE_SECONDS, is_stereo=False)
    table = measure(tmp_path / "talk.wav")
    assert " ".join(table.phone) == "b aa d iy m uw d iy m uw s eh"
    assert (table.next_phone[5], table.previous_phone[6]) == ("s", "aa")
    assert "another speaker overlaps them: 4" in capsys.readouterr().out


def test_other_tiers_label_their_speaker_and_can_be_measured(tmp_path):
    tiers = {"A - speech style": [Interval(0, 3.5, "read")]}
    tiers["target"] = [Interval(0.35, 0.5, "first"), Interval(2.35, 2.5, "second")]
    write_interview(tmp_path / "talk.wav", 2, False, **tiers)
    table = measure(tmp_path / "talk.wav")
    assert list(table.tier_speech_style.fillna("")) == ["read"] * 8 + [""] * 8
    assert list(table.phone[table.tier_target.notna()]) == ["aa", "aa"]
    table = measure(tmp_path / "talk.wav", "--tier", "target")
    assert list(table.speaker) == ["talk/A", "talk/B"]


def test_word_has_one_voice_alone_and_in_a_list(tmp_path):
    words = [f"pau {word} pau" for word in ("b iy d", "b aa d", "b uw d", "b ae d")]
    pieces, list_phones = [], []
    for index, word in enumerate(words):
        samples, phones = speak(word)
        write_recording(tmp_path / f"ann/word{index}.wav", samples, {"phones": phones})
        list_phones += speak(word, sum(map(len, pieces)) / SAMPLE_RATE)[1]
        pieces.append(samples)
    write_recording(tmp_path / "ann/list.wav", np.concatenate(pieces), {"phones": list_phones})
    table, per_clip = measure(tmp_path / "ann"), measure(tmp_path / "ann", "--voice-per-clip")
    assert set(table.speaker) == {"ann"}
    assert (table.length_cm_50.nunique(), per_clip.length_cm_50.nunique()) == (1, 5)
    listed_cm, alone_cm = table.lip_opening_cm_50.to_numpy().reshape(2, -1)
    assert abs(listed_cm - alone_cm).mean() < 0.05


def test_timed_transcript_is_aligned_on_each_speakers_channel(tmp_path):
    first, second = synthesize_words("she")[0], synthesize_words("moon")[0]
    channels = np.zeros((2 * SAMPLE_RATE, 2))
    channels[: len(first), 1] = first
    channels[SAMPLE_RATE : SAMPLE_RATE + len(second), 0] = second
    tiers = {"Ann": [Interval(0, 0.6, "she")], "Bob": [Interval(1, 1.7, "moon")]}
    write_recording(tmp_path / "talk.wav", channels, tiers)
    table = measure(tmp_path / "talk.wav")
    assert list(table.phone) == ["sh", "iy", "m", "uw", "n"]
    assert list(table.speaker) == ["Ann"] * 2 + ["Bob"] * 3
    assert table.f0_Hz_50[table.manner == "vowel"].notna().all()
    assert table.filter(like="tier_").empty


def test_directory_of_two_people_is_not_pooled(tmp_path, capsys):
    for stem, voice in {"x": {}, "y": HIGH_VOICE}.items():
        samples, phones = speak(SENTENCE, **voice)
        write_recording(tmp_path / f"flat/take-{stem}.wav", samples, {"phones": phones})
    table = measure(tmp_path / "flat", "--z-scores")
    assert "flat: its recordings sound like several people" in capsys.readouterr().out
    assert table.length_cm_50.nunique() == 2 and table.f0_z_50.isna().all()
    table = measure(tmp_path / "flat", "--z-scores", "--speaker-pattern", "take-(.)")
    assert list(table.speaker.unique()) == ["x", "y"] and table.f0_z_50.notna().any()
    assert measure(tmp_path / "flat", "--one-voice").length_cm_50.nunique() == 1


def test_untrustworthy_clip_is_named_and_its_rows_are_flagged(tmp_path, capsys):
    samples, phones = speak(SENTENCE)
    noise = np.random.default_rng(0).normal(0, 0.1, len(samples))
    write_recording(tmp_path / "ann/noise.wav", noise, {"phones": phones})
    write_recording(tmp_path / "ann/speech.wav", samples, {"phones": phones})
    soundfile.write(tmp_path / "ann/silence.wav", 0 * noise, SAMPLE_RATE)
    table = measure(tmp_path / "ann")
    output = capsys.readouterr().out
    assert "noise.wav: clip_fit is" in output and "silence.wav: clip_fit is" in output
    assert "speech.wav" not in output
    is_flagged = table["flags"].fillna("").str.contains("poor_fit")
    assert list(is_flagged) == list(table["clip"] == "noise")


def test_formant_ceiling_bounds_the_formants(tmp_path):
    samples, phones = speak("pau iy iy pau", **HIGH_VOICE)
    write_recording(tmp_path / "a.wav", samples, {"phones": phones})
    assert measure(tmp_path / "a.wav", "--variables", "F3").F3_Hz_50[0] > 3000
    options = ("--variables", "F3", "--formant-ceiling", "3000")
    assert measure(tmp_path / "a.wav", *options).F3_Hz_50[0] < 3000


def test_dictionary_and_alphabet_apply_without_a_usable_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUBETALK_CACHE", str(tmp_path / "file/cache"))
    samples = synthesize_words("she")[0]
    soundfile.write(tmp_path / "a.wav", samples, SAMPLE_RATE)
    (tmp_path / "a.txt").write_text("xi")
    (tmp_path / "words.dict").write_text("xi SH IH1")
    table = measure(tmp_path / "a.wav", "--dictionary", tmp_path / "words.dict")
    assert list(table.phone) == ["sh", "ih"]
    write_recording(tmp_path / "a.wav", samples, {"phones": [Interval(0.1, 0.2, "S")]})
    assert list(measure(tmp_path / "a.wav", "--alphabet", "sampa").ipa) == ["ʃ"]
