"""Other sounds in a recording leave the results for its speech unchanged."""

import numpy as np
import pytest

import trm
import tubetalk
from learner.audio.augmentation.degradation import add_noise
from learner.audio.levels import compute_rms
from tests.helpers.signals import make_buzz, make_sentence, make_silence, make_transient

SPEECH_RMS = 0.02


@pytest.fixture(scope="module")
def model():
    return tubetalk.load()


@pytest.fixture(scope="module")
def clean(model):
    return model.invert(make_sentence(1, rms=SPEECH_RMS), 16000)


def assert_matches_clean_result(result, clean, start_seconds):
    frames = round(start_seconds * 80) + np.arange(clean.frame_count - 1)
    is_kept = abs(12 * np.log2(result["f0"][frames] / clean["f0"][:-1])) < 0.5
    assert is_kept[clean["voiced"][:-1]].mean() >= 0.95
    is_speech = clean.is_speech[:-1]
    assert result.is_speech[frames][is_speech & clean["voiced"][:-1]].mean() >= 0.95
    lips = result["r8"][frames][is_speech], clean["r8"][:-1][is_speech]
    assert np.corrcoef(*lips)[0, 1] >= 0.95
    span = slice(frames[0] * 200, frames[-1] * 200)
    gain = compute_rms(result.synthesize()[span]) / compute_rms(result.recording[span])
    assert gain == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("kind", ["cough", "voiced cough", "door slam", "click"])
def test_a_loud_transient_after_the_sentence(model, clean, kind):
    transient = make_transient(kind, 8 * SPEECH_RMS)
    result = model.invert(np.concatenate([clean.recording, make_silence(0.2), transient]), 16000)
    assert len(result.stretches) == 1
    assert_matches_clean_result(result, clean, 0)
    assert result["length"][0] == pytest.approx(clean["length"][0], abs=0.2)
    if kind in ("cough", "click"):
        assert not result.is_speech[256:].any()


@pytest.mark.parametrize("pause_seconds", [0, 0.5])
@pytest.mark.parametrize("is_quiet_first", [False, True])
def test_a_speaker_20_db_below_another(model, clean, pause_seconds, is_quiet_first, tmp_path):
    loud = make_sentence(2, pitch=-2, length=14, rms=5 * SPEECH_RMS)
    turns = [loud, make_silence(pause_seconds), clean.recording / 2]
    result = model.invert(np.concatenate(turns[::-1] if is_quiet_first else turns), 16000)
    assert len(result.stretches) == 2
    assert_matches_clean_result(result, clean, 0 if is_quiet_first else 3 + pause_seconds)
    result.save(tmp_path / "a.trm")
    volumes_db = [trm.read(tmp_path / f"a.00{number}.trm")["volume"] for number in (1, 2)]
    assert abs(volumes_db[0] - volumes_db[1]) == pytest.approx(20, abs=6)


@pytest.mark.parametrize("frequency_hz", [50.1, 59.9])
def test_mains_buzz_with_long_pauses(model, clean, frequency_hz):
    buzz = make_buzz(frequency_hz, 13, SPEECH_RMS / 10)
    result = model.invert(np.pad(clean.recording, 5 * 16000) + buzz, 16000)
    assert_matches_clean_result(result, clean, 5)
    assert result.is_speech.sum() == pytest.approx(clean.is_speech.sum(), rel=0.05)


def test_fan_noise_in_long_pauses(model, clean):
    rng = np.random.default_rng(0)
    before, after = np.split(add_noise(np.ones(20 * 16000, np.float32), rng, 55, slope=1) - 1, 2)
    result = model.invert(np.concatenate([before, clean.recording, after]), 16000)
    assert_matches_clean_result(result, clean, 10)
    assert result.is_speech.sum() == pytest.approx(clean.is_speech.sum(), rel=0.15)
