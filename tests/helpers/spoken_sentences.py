"""Sentences synthesized by the tube, with known word times."""

import numpy as np

import trm
from learner.alignment.pronunciation import load_lexicon
from learner.labels.intervals import Interval
from trm.babble import CONTROL_RATE_HZ, say

FRAMES_PER_PHONE = 8
SLOW_FRAMES_PER_PHONE = 14
MALE_VOICE_SEED = 3


def synthesize_words(text):
    """Return 16 kHz samples of the words of `text`, each after a pause, and their intervals."""
    phones, words = ["pau"], []
    seconds_per_phone = FRAMES_PER_PHONE / CONTROL_RATE_HZ
    for word in text.split():
        pronunciation = (
            load_lexicon().look_up(word) or [load_lexicon().predict_pronunciation(word)]
        )[0]
        start = len(phones) * seconds_per_phone
        phones += [Interval(0, 0, label).phone for label in pronunciation]
        words.append(Interval(start, len(phones) * seconds_per_phone, word))
        phones += ["pau", "pau"]
    utterance = say(" ".join(phones), np.random.default_rng(MALE_VOICE_SEED), FRAMES_PER_PHONE)
    return trm.synthesize([utterance], 16000)[0], words


def synthesize_phones(phones, semitones=0, length_factor=1):
    utterance = say(phones, np.random.default_rng(MALE_VOICE_SEED), SLOW_FRAMES_PER_PHONE)
    changes = {
        "pitch": utterance["pitch"] + semitones,
        "length": utterance["length"] * length_factor,
    }
    return trm.synthesize([utterance.replace(changes)], 16000)[0] / 2
