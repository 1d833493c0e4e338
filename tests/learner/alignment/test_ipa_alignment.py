import numpy as np
import pytest

from learner.alignment import ipa_alignment
from learner.alignment.ipa_alignment import align_ipa_utterances
from learner.alignment.user_dictionary import make_ipa_dictionary
from learner.alignment.utterances import Turn, Utterance, parse_untimed_text
from learner.alignment.window_decoder import AlignmentError
from tests.helpers.planted_features import plant_features

HALF_FRAME_SECONDS = 1 / 160


def align_phones(phones, transcript, entries=None):
    utterances = parse_untimed_text(transcript) if isinstance(transcript, str) else transcript
    probabilities = plant_features(phones)
    dictionary = make_ipa_dictionary("ipa", entries or {})
    return align_ipa_utterances(probabilities, len(probabilities) / 80, utterances, dictionary)


def format_labels(intervals):
    return " ".join(each.label or "_" for each in intervals)


@pytest.mark.parametrize("phones", ["_ b ɔ̃ ʒ u ʁ _ t y _", "b ɔ̃ ʒ u ʁ t y"])
def test_planted_boundaries_are_recovered(phones):
    alignment = align_phones(phones, "bɔ̃ ʒuʁ ty")
    assert format_labels(alignment.phones)[: len(phones)] == phones
    starts = [phone.start for phone in alignment.phones[1 : len(phones.split())]]
    assert starts == pytest.approx(0.1 * np.arange(1, len(starts) + 1) - HALF_FRAME_SECONDS)
    assert format_labels(alignment.words) == "bɔ̃ ʒuʁ ty"


@pytest.mark.parametrize("transcript", ["kasa mika", 40 * "bɔ̃ "])
def test_wrong_transcript_is_refused(transcript):
    with pytest.raises(AlignmentError, match="does not match the audio"):
        align_phones("_ b ɔ̃ ʒ u ʁ t y _", transcript)


def test_spoken_pronunciation_is_selected():
    entries = {"rue": [("ʁ", "y"), ("r", "u", "ə")]}
    alignment = align_phones("_ ʁ y _ r u ə _", "rue rue", entries)
    assert format_labels(alignment.phones) == "_ ʁ y _ r u ə _"


def test_failed_utterance_leaves_the_other_speakers():
    utterances = [
        Utterance((Turn("A", "kasa mika"),), 0, 0.6),
        Utterance((Turn("B", "ty"),), 0.6, 0.8),
        Utterance((Turn("B", "ty"),), 5, 6),
    ]
    alignment = align_phones("_ b ɔ̃ ʒ u _ t y _", utterances)
    labeled = [(each.label, each.speaker) for each in alignment.phones if each.label]
    assert labeled == [("spn", "A"), ("t", "B"), ("y", "B")]
    assert len(alignment.failures) == 2
    assert alignment.words[0].start == 0.6


def test_long_recording_is_aligned_in_windows(monkeypatch):
    monkeypatch.setattr(ipa_alignment, "WINDOW_FRAMES", 480)
    monkeypatch.setattr(ipa_alignment, "MAX_CHUNK_FRAMES", 240)
    align, frame_counts = ipa_alignment.align_ipa_words, []

    def record_frame_count(probabilities, *arguments, **options):
        frame_counts.append(len(probabilities))
        return align(probabilities, *arguments, **options)

    monkeypatch.setattr(ipa_alignment, "align_ipa_words", record_frame_count)
    rng = np.random.default_rng(0)
    words = ["".join(map(rng.choice, map(list, ["ptsmʁl", "aiu", "kfnʃ"]))) for _ in range(120)]
    # Runs without any pause, and one pause that is longer than a window.
    gaps = ["_" * (90 if index == 60 else index % 20 == 0) for index in range(len(words))]
    phones = "".join(gap + word for gap, word in zip(gaps, words))
    alignment = align_phones(" ".join(phones), " ".join(words))
    expected_starts = 0.1 * (np.cumsum([len(gap) + 3 for gap in gaps]) - 3) - HALF_FRAME_SECONDS
    assert [word.start for word in alignment.words] == pytest.approx(expected_starts)
    assert max(frame_counts) == 480
    assert [each.end for each in alignment.phones[:-1]] == [x.start for x in alignment.phones[1:]]
