"""Who speaks in a directory, from planted spectra and pitches."""

from pathlib import Path

import numpy as np
import pytest

from learner.audio.mel import DECIBELS_PER_UNIT, MEL_BIN_COUNT
from tubetalk.batch.speaker_grouping import (
    TEXT_STD_DB,
    VoiceSample,
    has_distant_speaker,
    pool_samples,
)
from tubetalk.batch.voices import PartVoice, identify_speakers

WORDS = ("heed", "hid", "head", "had", "hod", "hood", "hud", "heard")


def make_voice(person, text, pitch, voiced_frame_count=36, speaker=""):
    """People's spectra differ by 7 dB, and those of texts as much as real ones do."""
    person_db = np.random.default_rng([0, person]).normal(0, 5, MEL_BIN_COUNT)
    rng = np.random.default_rng([1, text])
    text_db = rng.normal(0, TEXT_STD_DB / np.sqrt(voiced_frame_count), MEL_BIN_COUNT)
    spectrum = (person_db + text_db) / DECIBELS_PER_UNIT
    statistics = np.concatenate([spectrum, np.zeros(MEL_BIN_COUNT), [pitch + rng.normal(0, 0.5)]])
    return PartVoice(speaker, VoiceSample(statistics, voiced_frame_count), False)


def identify(voices_by_stem, **options):
    voices = {Path(f"flat/{stem}.wav"): [voice] for stem, voice in voices_by_stem.items()}
    clip_names = {path: path.stem for path in voices}
    speakers = identify_speakers(voices, dict.fromkeys(voices, "flat"), clip_names, **options)
    return [name for (name,) in speakers.names.values()], speakers


@pytest.mark.parametrize(
    ("template", "pitch_step", "expected"),
    [("m0{person}{word}", 0, "flat/m0"), ("{word}_v{person}", 3, "flat/v")],
)
def test_file_names_that_separate_voices_name_the_speakers(template, pitch_step, expected):
    voices = {
        template.format(person=person, word=word): make_voice(person, text, pitch_step * person)
        for person in range(3)
        for text, word in enumerate(WORDS)
    }
    names, speakers = identify(voices)
    assert names == [f"{expected}{person}" for person in range(3) for _ in WORDS]
    assert len(speakers.statistics) == 3 and not speakers.unstandardized
    assert set(identify(voices, trusts_directories=True)[0]) == {"flat"}


@pytest.mark.parametrize("template", ["w{text}_r{take}", "take{take}_w{text}"])
def test_items_and_pitch_conditions_of_one_person_are_one_speaker(template):
    voices = {
        template.format(text=text, take=take): make_voice(0, text, pitch=7 * take)
        for text in range(len(WORDS))
        for take in range(2)
    }
    assert set(identify(voices)[0]) == {"flat"}


def test_unnamed_people_are_standardized_only_if_their_recordings_are_long():
    frame_counts = {"a": 5000, "b": 5000, "c": 100}
    voices = {
        stem: make_voice(index, index, 4 * index, frame_count)
        for index, (stem, frame_count) in enumerate(frame_counts.items())
    }
    names, speakers = identify(voices)
    assert (names, speakers.unstandardized) == (["a", "b", "c"], {"c"})


def test_recording_of_several_unnamed_people_has_no_one_voice():
    mixed = make_voice(1, 1, 0)._replace(has_several_voices=True)
    names, speakers = identify({"a": make_voice(0, 0, 0), "talk": mixed})
    assert names == ["flat", "talk"]
    assert (set(speakers.statistics), speakers.unstandardized) == ({"flat"}, {"talk"})


@pytest.mark.parametrize(
    ("person", "level_db", "expected"), [(1, -15, True), (0, -15, False), (1, -3, False)]
)
def test_quieter_segment_of_another_spectrum_is_another_speaker(person, level_db, expected):
    samples = [make_voice(0, 0, 0, 200).sample, make_voice(person, 1, 0, 200).sample]
    assert has_distant_speaker(samples, [0, level_db]) == expected


def test_person_is_shared_between_recordings_unless_a_pattern_is_given():
    voices = {stem: make_voice(0, 0, 0, speaker="Ann") for stem in "ab"}
    assert identify(voices)[0] == ["Ann", "Ann"]
    assert identify(voices, has_pattern=True)[0] == ["flat", "flat"]


def test_pooled_voice_is_that_of_the_concatenated_clips():
    rng = np.random.default_rng(0)
    mels = [rng.normal(mean, 1, (count, MEL_BIN_COUNT)) for mean, count in ((0, 30), (3, 50))]

    def describe(mel):
        return VoiceSample(np.concatenate([mel.mean(axis=0), mel.std(axis=0), [0]]), len(mel))

    pooled = pool_samples([describe(mel) for mel in mels])
    np.testing.assert_allclose(pooled.statistics, describe(np.vstack(mels)).statistics, rtol=1e-5)
