import numpy as np

import trm
from learner.labels.intervals import Interval
from trm.babble import say
from tubetalk.evaluation.voice import score_vowel_frication
from tubetalk.result import Result


def score_vowel(label="aa", **controls):
    vowel = say("aa aa aa", np.random.default_rng(0))
    frame_count = len(vowel.controls)
    utterance = trm.Utterance(vowel.voice, vowel.controls).replace(
        {name: np.resize(values, frame_count) for name, values in controls.items()}
    )
    result = Result(
        stretches=(utterance,),
        f0_hz=np.full(frame_count, 120.0),
        is_speech=np.ones(frame_count, bool),
        fit=np.ones(frame_count),
        clip_fit=1.0,
    )
    return score_vowel_frication(result, [Interval(0, utterance.seconds, label, "arpabet")])


def test_a_planted_whistle_is_measured():
    scores = score_vowel(frication_volume=40, frication_bandwidth=30, frication_centre=[3000, 5000])
    assert scores["vowel_frication_db"] > 6
    assert scores["frication_centre_step_hz"] == 2000


def test_a_vowel_without_frication_scores_zero():
    scores = score_vowel(frication_volume=0, frication_centre=3000)
    assert scores == {"vowel_frication_db": 0, "frication_centre_step_hz": 0}


def test_a_clip_without_vowels_has_no_score():
    assert score_vowel("s") == {}
