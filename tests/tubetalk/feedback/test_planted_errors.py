"""Alignment, scores, advice and summaries on planted likelihoods, which need no network."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy.special import log_softmax

from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.ipa import LETTERS
from trm.phone_features import get_ipa_symbol
from tubetalk.assets.native_limits import fit_evidence_limits
from tubetalk.assets.native_training import train_classifier
from tubetalk.assets.simulated_errors import Tokens, replace_samples
from tubetalk.feedback.advice import FALLBACK_ADVICE, choose_advice
from tubetalk.feedback.labeled_prompts import is_english_tier, merge_adjacent_vowels
from tubetalk.feedback.native_speakers import read_native_speakers
from tubetalk.feedback.phone_alignment import align_phones
from tubetalk.feedback.prompts import PromptWord, make_english_phone, parse_text
from tubetalk.feedback.readings import Reading
from tubetalk.feedback.records import PhoneFeedback
from tubetalk.feedback.scoring import score_against_natives, score_against_references, select_flags
from tubetalk.feedback.summary import summarize_phones
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_INDEX

CLASS_COUNT = len(PHONE_CLASSES)


def list_classes(phones):
    return [PHONE_INDEX[phone] for phone in phones.split()]


def build_posteriors(phones):
    """Return 10 frames for each phone."""
    return 0.1 / CLASS_COUNT + 0.9 * np.eye(CLASS_COUNT)[np.repeat(list_classes(phones), 10)]


def build_reading(expected, spoken, seconds=0.2, noise=0):
    words = [PromptWord("", (tuple(map(make_english_phone, expected.split())),))]
    logits = 10 * np.eye(CLASS_COUNT)[list_classes(spoken)] + noise
    times = seconds * (np.arange(len(logits))[:, None] + [0, 1])
    return Reading(words, times, log_softmax(logits, axis=1), 0)


def test_wrong_phone_keeps_its_frames_and_pauses_are_skipped():
    words = [[list_classes("v eh r iy")], [list_classes("g uh d")]]
    alignment = align_phones(build_posteriors("pau pau b eh r iy pau g uw d"), words)
    assert alignment.spans[:, 0].tolist() == [20, 30, 40, 50, 70, 80, 90]
    assert (np.diff(alignment.spans) == 10).all()


def test_alignment_selects_the_spoken_pronunciation():
    words = [[list_classes("iy dh er"), list_classes("ay dh er")], [list_classes("w ey")]]
    assert align_phones(build_posteriors("ay dh er w ey"), words).variants == [1, 0]
    assert align_phones(build_posteriors("iy dh er w ey"), words).variants == [0, 0]
    assert align_phones(build_posteriors("iy"), words) is None


def test_text_has_variants_numbers_and_sentences():
    words = parse_text("Dr. Lee read 21. Good [cough] dog!")
    assert [word.spelling for word in words] == ["dr", "lee", "read", "twenty one", "good", "dog"]
    assert [word.sentence_index for word in words] == [0, 0, 0, 0, 1, 1]
    assert {variant[1].name for variant in words[2].variants} == {"eh", "iy"}
    with pytest.raises(InputError, match="no words"):
        parse_text("?!")


def test_only_the_wrong_phone_is_outside_the_native_range():
    learner, reference = (build_reading("v eh r iy", each) for each in ("b eh r iy", "v eh r iy"))
    for score_phones in (score_against_natives, score_against_references):
        scores, heard_classes = score_phones(read_native_speakers(), learner, [reference])
        assert (scores > 1).tolist() == [True, False, False, False]
        assert PHONE_CLASSES[heard_classes[0]] == "b"


def test_copying_any_reference_of_another_accent_is_correct():
    american, british, wrong = (build_reading("b ae th", f"b {x} th") for x in ("ae", "aa", "iy"))
    natives = read_native_speakers()
    assert score_against_natives(natives, british, [american]).scores[1] > 1
    assert score_against_natives(natives, british, [american, british]).scores.max() < 1
    assert score_against_natives(natives, american, [british]).scores.max() < 1
    assert score_against_natives(natives, wrong, [american, british]).scores[1] > 1


def test_each_sentence_has_at_most_its_three_highest_flags():
    scores = np.array([2, 5, 0.5, 3, 4, 1.5, 1])
    assert select_flags(scores, np.array([0, 0, 0, 0, 0, 1, 1])) == [1, 4, 3, 5]


def test_fitted_limits_flag_few_unseen_native_phones():
    rng = np.random.default_rng(0)
    phones = " ".join(["s iy n"] * 700)
    fitted, unseen = (
        build_reading(phones, phones, 0.1, rng.normal(0, 3, (2100, CLASS_COUNT))) for _ in range(2)
    )
    limits = fit_evidence_limits([fitted])
    assert 0.015 < np.mean(unseen.weighted_evidence > limits[unseen.classes]) < 0.05


def test_classifier_learns_planted_classes():
    rng = np.random.default_rng(0)
    classes = rng.integers(1, 5, 2000)
    features = (np.eye(5)[classes] + rng.normal(0, 0.1, (2000, 5))).astype(np.float32)
    natives = train_classifier([Tokens(features, classes)], "digest")
    assert natives.compute_log_likelihoods(np.eye(5)[1:])[:, 1:5].argmax(1).tolist() == [0, 1, 2, 3]


def test_splice_replaces_the_span():
    spliced = replace_samples(np.zeros(1000), (300, 500), np.ones(1000), (100, 400))
    assert len(spliced) == 1100
    assert np.flatnonzero(spliced > 0.5)[[0, -1]].tolist() == [300, 599]


@pytest.mark.parametrize(
    ("expected", "heard", "advice"),
    [
        ("v", "b", "touch the lower lip to the upper teeth"),
        ("s", "ʃ", "move the tongue tip forward and spread the lips"),
        ("s", "z", "say it without voice"),
        ("n", "d", "let the air out through the nose"),
        ("d", "n", "keep the air out of the nose"),
        ("d", "", "do not leave it out"),
        ("i", "ɪ", "raise the tongue"),
        ("æ", "ɛ", "lower the tongue"),
        ("eɪ", "ɛ", "glide from /e/ to /ɪ/"),
        ("y", "u", "move the tongue forward"),
        ("y", "i", "round the lips"),
        ("ɑ̃", "ɑ", "let the air out through the nose"),
        ("ʁ", "ɹ", "raise the very back of the tongue towards the uvula"),
    ],
)
def test_advice_restores_the_lost_feature(expected, heard, advice):
    assert choose_advice(expected, heard) == advice


def test_formants_replace_only_a_direction_that_they_do_not_confirm():
    assert choose_advice("æ", "ɛ", np.array([-0.1, 0.3])) == "lower the tongue"
    assert choose_advice("æ", "ɛ", np.array([0.1, 0.3])) == "move the tongue forward"


def test_every_confusion_has_advice():
    symbols = [get_ipa_symbol(phone) for phone in PHONE_CLASSES[1:]]
    pairs = itertools.permutations(symbols, 2)
    assert [pair for pair in pairs if choose_advice(*pair) == FALLBACK_ADVICE] == []
    assert all(choose_advice(*pair) for pair in itertools.product(LETTERS, symbols))


def test_summary_counts_each_phone():
    correct = PhoneFeedback("v", "v", "vat", 0, 0, 1)
    phones = [PhoneFeedback("s", "s", "sat", 0, 0, 1, score=0.9), correct]
    for word, heard in (("very", "w"), ("very", "b"), ("vote", "b")):
        changes = dict(word=word, heard=heard, advice=f"not {heard}", score=2, is_flagged=True)
        phones.append(dataclasses.replace(correct, **changes))
    first, second = summarize_phones(phones)
    assert dataclasses.astuple(first) == ("v", 4, 3, 1.5, "b", "not b", ("very", "vote"))
    assert (second.ipa, second.flagged_count, second.advice) == ("s", 0, "")


@pytest.mark.parametrize(("labels", "expected"), [("s i", True), ("s y", False), ("s ɑ̃", False)])
def test_a_foreign_phone_makes_a_tier_foreign(labels, expected):
    assert is_english_tier([Interval(0, 1, each, "ipa") for each in labels.split()]) == expected


def test_recognized_vowels_are_joined_under_the_longest():
    rows = [(0, 1, "HH"), (1, 2, "EY"), (2, 5, "AE"), (5, 6, "D"), (6, 7, "")]
    merged = merge_adjacent_vowels([Interval(*row) for row in rows])
    assert [each[:3] for each in merged] == [(0, 1, "HH"), (1, 5, "AE"), (5, 6, "D"), (6, 7, "")]
