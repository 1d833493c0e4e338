"""The EMA measures, on arrays with known expected scores."""

import dataclasses

import numpy as np
import pytest

from learner.ema.channels import find_sentence_spans
from learner.labels.intervals import Interval
from tubetalk.evaluation.ema import (
    PROBE_RADIUS_NAMES,
    Sentence,
    score_nasalization,
    score_probe,
    score_speaker,
    score_speakers,
    score_tokens,
)
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, CHANNEL_INDEX


def make_sentence(rng, velum_sign=1):
    """Return a sentence whose sensors are a linear function of its radii, and not of its mel."""
    radii = rng.uniform(0, 1, (200, 9))
    radius = dict(zip(PROBE_RADIUS_NAMES, radii.T))
    radius["r7"] += 1  # r6 is always the narrower
    sensors = AVERAGE_SPEAKER.mean_mm + 0.01 * radii @ np.random.default_rng(0).normal(size=(9, 12))
    for channel, name in (("ll_y", "r8"), ("tt_y", "r6"), ("td_y", "r5")):
        sensors[:, CHANNEL_INDEX[channel]] -= 5 * radius[name]
    measured = sensors.copy()
    measured[50:60, :2] = np.nan
    velum = velum_sign * radius["velum"]
    return Sentence(radii, sensors, measured, velum, rng.normal(size=(200, 80)))


def test_exact_movements_score_one_and_the_baseline_zero():
    rng = np.random.default_rng(1)
    scores = score_speaker([make_sentence(rng) for _ in range(10)])
    for name in ("tract_probe", "lips", "tip", "body", "velum", "sensors", "consistency_probe"):
        assert scores[name] == pytest.approx(1, abs=0.01), name
    assert abs(scores["baseline_probe"]) < 0.1
    assert scores["nasalisation_auc"] is None


def test_speakers_have_equal_weight():
    rng = np.random.default_rng(1)
    summary = score_speakers(
        {"a": [make_sentence(rng) for _ in range(5)], "b": [make_sentence(rng, velum_sign=-1)]}
    )
    assert summary["all"]["velum"] == pytest.approx(0)
    assert summary["speakers"]["b"]["tract_probe"] is None
    assert summary["all"]["tract_probe"] == pytest.approx(1)


def test_probe_is_scored_on_the_sentences_that_it_was_not_fitted_on():
    features = list(np.random.default_rng(0).normal(size=(4, 50, 3)))
    sensors = [array * (-1) ** index for index, array in enumerate(features)]
    assert score_probe(features, sensors) == pytest.approx(-1)


def make_syllable(labels, opening, vowel_seconds=0.125):
    """Return three phones, and a velum that has `opening` only 70% through the second."""
    boundaries = np.cumsum([0, 0.1, vowel_seconds, 0.1])
    velum = np.full(40, -float(opening))
    velum[round((0.1 + 0.7 * vowel_seconds) * 80)] = opening
    return velum, [Interval(*row) for row in zip(boundaries, boundaries[1:], labels.split())]


def test_nasalization_uses_only_long_vowels_that_follow_no_nasal():
    syllables = [make_syllable("b ae n", 2), make_syllable("b ae d", 1)]
    excluded_syllables = [
        make_syllable("m ae d", 3),
        make_syllable("b ae s", 3),
        make_syllable("b l d", 3),
        make_syllable("b ae d", 3, vowel_seconds=0.05),
    ]
    assert score_nasalization(syllables + excluded_syllables) == 1
    assert score_nasalization([*syllables, make_syllable("b ae t", 3, vowel_seconds=0.06)]) == 0.5


def test_sentences_span_their_phones_and_end_at_long_pauses():
    rows = [(0, 0.5, "sil"), (0.5, 1, "aa"), (1.25, 1.5, "iy"), (1.5, 3, "sil"), (3, 3.5, "uw")]
    phones = [Interval(*row) for row in rows]
    assert find_sentence_spans(phones, np.ones(400, bool)) == [slice(40, 120), slice(240, 280)]
    assert find_sentence_spans(None, np.arange(100) >= 30) == [slice(30, 100)]
    assert find_sentence_spans(None, np.zeros(100, bool)) == []


@pytest.mark.parametrize(("token_gain", "expected"), [(0, 0), (1, 0.707)])
def test_token_level_score_counts_only_what_the_phones_do_not_explain(token_gain, expected):
    rng = np.random.default_rng(0)
    labels, sentences = ["aa", "t", "iy", "m"], []
    own_effects, previous_effects = rng.normal(0, 5, (2, len(labels), 12))
    for _ in range(12):
        indices = rng.integers(len(labels), size=50)
        explained = own_effects[indices]
        explained[1:] += previous_effects[indices[:-1]]
        token_effects, noise = rng.normal(size=(2, 50, 12))
        sentence = dataclasses.replace(
            make_sentence(rng),
            measured_sensors=(explained + token_effects).repeat(4, axis=0),
            predicted_sensors=(explained + token_gain * token_effects + noise).repeat(4, axis=0),
            phones=[
                Interval(n / 20, (n + 1) / 20, labels[i], "arpabet") for n, i in enumerate(indices)
            ],
        )
        sentences.append(sentence)
    scores = score_speaker(sentences)
    assert scores["sensors"] > 0.9
    assert scores["token_level"] == pytest.approx(expected, abs=0.05)
    assert score_tokens([make_sentence(rng)]) is None
