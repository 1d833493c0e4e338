"""Alignment, scores and advice on synthetic tracks, which need no network."""

import numpy as np
import pytest

from learner.labels.intervals import Interval
from trm.phone_features import MANNER
from tubetalk.feedback.analysis import Analysis
from tubetalk.feedback.comparison import build_feedback, merge_adjacent_vowels
from tubetalk.feedback.pairing import pair_phones
from tubetalk.feedback.scoring import fit_thresholds
from tubetalk.phones.alignment import align_posteriors
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_INDEX
from tubetalk.shipped import read_thresholds

SENTENCE = "pau s iy n ah th l aa r uw d pau"
FRAMES_PER_PHONE = 10
FORMANTS_HZ = {
    "iy": (300, 2300, 3000),
    "eh": (580, 1800, 2600),
    "ah": (620, 1200, 2550),
    "aa": (750, 1200, 2550),
    "uw": (350, 950, 2350),
}


def build_analysis(text, rng=None):
    """Return the analysis and intervals of phones such as "s iy:20", with optional frame counts."""
    posteriors, formants, intervals = [], [], []
    for token in text.split():
        phone, _, count = token.partition(":")
        frame_count, start = int(count or FRAMES_PER_PHONE), len(posteriors)
        posterior = 0.1 / len(PHONE_CLASSES) + 0.9 * np.eye(len(PHONE_CLASSES))[PHONE_INDEX[phone]]
        log_formants = np.log(17 * np.array(FORMANTS_HZ.get(phone, [np.nan] * 3)))
        if rng is not None:
            frame_count += rng.integers(-3, 4)
            posterior = rng.dirichlet(30 * posterior)
        posteriors += [posterior] * frame_count
        formants += [log_formants] * frame_count
        intervals.append(Interval(start / 80, len(posteriors) / 80, phone))
    sensors, formants = np.zeros((len(posteriors), 12)), np.array(formants)
    if rng is not None:
        sensors += rng.normal(0, 0.5, sensors.shape)
        formants += rng.normal(0, 0.1, formants.shape)
    return Analysis(np.array(posteriors), sensors, np.array(formants)), intervals


def pair_texts(reference_text, learner_text, rng=None):
    reference, intervals = build_analysis(reference_text, rng)
    learner, _ = build_analysis(learner_text, rng)
    alignment = align_posteriors(reference.posteriors, learner.posteriors)
    return pair_phones(reference, learner, alignment, intervals)


def get_advice(reference_text, learner_text):
    pairs = pair_texts(reference_text, learner_text)
    feedback = [build_feedback(pair, read_thresholds()) for pair in pairs]
    return {phone.phone: phone.advice for phone in feedback if phone.is_flagged}


@pytest.mark.parametrize(
    ("phone", "replacement", "expected"),
    [
        ("iy", "aa", "raise the tongue and move it forward"),
        ("aa", "iy", "lower the tongue and move it back"),
        ("uw", "iy", "move the tongue back and round the lips"),
        ("s", "sh", "move the tongue tip forward and spread the lips"),
        ("s", "z", "say it without voice"),
        ("th", "s", "move the tongue tip forward to the teeth"),
        ("r", "l", "pull the tongue back and up, without touching the roof of the mouth"),
        ("l", "uw", "touch the tongue tip to the ridge behind the upper teeth"),
        ("n", "d", "let the air out through the nose"),
        ("d", "n", "keep the air out of the nose"),
    ],
)
def test_only_the_replaced_phone_gets_advice(phone, replacement, expected):
    learner_text = SENTENCE.replace(f" {phone} ", f" {replacement} ")
    assert get_advice(SENTENCE, learner_text) == {phone: expected}


def test_vowel_duration_gets_advice_in_both_directions():
    short, long = (SENTENCE.replace("iy", f"iy:{count}") for count in (6, 40))
    assert get_advice(long, short) == {"iy": "make it longer"}
    assert get_advice(short, long) == {"iy": "make it shorter"}


def test_omitted_final_consonant_is_named():
    assert get_advice(SENTENCE, SENTENCE.replace(" d ", " "))["d"] == "do not leave it out"


def test_speaking_rate_and_pauses_do_not_count():
    slow = " ".join(f"{phone}:20" for phone in SENTENCE.split())
    assert get_advice(SENTENCE, slow) == {}
    assert get_advice(SENTENCE, "pau:100 " + SENTENCE.replace("th", "th pau:80")) == {}


def test_learner_times_are_those_of_the_synthetic_phones():
    pairs = pair_texts("pau s iy n pau", "pau:30 s:6 iy:14 n:10 pau")
    expected = np.array([(30, 36), (36, 50), (50, 60)]) / 80
    np.testing.assert_allclose([pair.learner_span for pair in pairs], expected)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (SENTENCE, SENTENCE.replace("th", "s").replace("iy", "eh").replace(" r ", " l "), True),
        ("pau hh iy:24 d pau", "pau hh eh:24 d pau", True),
        (SENTENCE, "pau w aa k eh m p oy z g ih pau", False),
        (SENTENCE, SENTENCE + " w aa k eh m p oy z g ih", False),
    ],
)
def test_wrong_phones_are_the_same_words_but_another_phrase_is_not(first, second, expected):
    posteriors = [build_analysis(text)[0].posteriors for text in (first, second)]
    assert align_posteriors(*posteriors).is_same_words == expected


def test_fitted_thresholds_flag_few_unseen_native_phones():
    rng = np.random.default_rng(0)
    fitted, unseen = (
        [pair for _ in range(40) for pair in pair_texts(SENTENCE, SENTENCE, rng)] for _ in range(2)
    )
    thresholds = fit_thresholds(fitted)
    assert 0.005 < np.mean([build_feedback(pair, thresholds).is_flagged for pair in unseen]) < 0.1


def test_every_phone_can_get_advice():
    for phone in PHONE_CLASSES[1:]:
        replacement = "s" if MANNER[phone] in ("vowel", "nasal", "approximant") else "aa"
        assert get_advice(f"pau {phone} pau", f"pau {replacement} pau")[phone]


def test_recognized_vowels_are_joined_under_the_longest():
    rows = [(0, 1, "HH"), (1, 2, "EY"), (2, 5, "AE"), (5, 6, "D"), (6, 7, "")]
    merged = merge_adjacent_vowels([Interval(*row) for row in rows])
    assert [each[:3] for each in merged] == [(0, 1, "HH"), (1, 5, "AE"), (5, 6, "D"), (6, 7, "")]
