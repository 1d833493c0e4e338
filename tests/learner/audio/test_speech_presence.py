import numpy as np
import pytest

import trm
from learner.audio.mel import SAMPLE_RATE
from learner.audio.speech_presence import recording_contains_speech
from trm.babble import generate_babble

NOISE = np.random.default_rng(0).normal(0, 1e-3, 2 * SAMPLE_RATE).astype(np.float32)
TIMES = np.arange(len(NOISE), dtype=np.float32) / SAMPLE_RATE
SILENT_SIGNALS = {
    "zeros": 0 * NOISE,
    "noise": NOISE,
    "padded noise": np.pad(NOISE, SAMPLE_RATE),
    "dither": (NOISE * 400).round() / 2**15,
    "click": NOISE + (TIMES == 1),
    "hum": NOISE / 10 + 0.003 * np.sin(2 * np.pi * 60 * TIMES),
    "short": NOISE[:10],
}


@pytest.mark.parametrize("name", SILENT_SIGNALS)
def test_silence_has_no_speech(name):
    assert not recording_contains_speech(SILENT_SIGNALS[name])


@pytest.mark.parametrize("changes", [{}, {"glottal_volume": 0, "aspiration_volume": 40}])
def test_voice_and_whisper_are_speech(changes):
    utterance = generate_babble(np.random.default_rng(1), 80).replace(changes)
    (waveform,) = trm.synthesize([utterance], SAMPLE_RATE)
    samples = NOISE / 100
    samples[4000 : 4000 + len(waveform)] += waveform / 100
    assert recording_contains_speech(samples)
