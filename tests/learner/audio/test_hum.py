import numpy as np
import pytest
import soundfile

from learner.audio.augmentation.degradation import add_noise
from learner.audio.frontend import extract_features
from learner.audio.hum import remove_hum
from learner.audio.levels import compute_rms
from learner.audio.pitch import semitones_to_hz
from tests.helpers.signals import make_buzz, make_sentence, make_silence, make_vowel


@pytest.mark.parametrize("pause_seconds", [0, 2])
@pytest.mark.parametrize(
    ("frequency_hz", "harmonics", "drift_hz"),
    [
        (50, range(1, 60), 0),
        (60, range(1, 60), 0),
        (50.3, range(1, 100, 2), 0.02),
        (59.8, range(2, 20, 2), 0.01),
        (50, [1], 0),
    ],
)
def test_buzz_leaves_pitch_and_pauses_unchanged(frequency_hz, harmonics, drift_hz, pause_seconds):
    clean = np.pad(make_sentence(1), pause_seconds * 16000)
    buzz = make_buzz(frequency_hz, len(clean) / 16000, 0.002, harmonics, drift_hz)
    assert compute_rms(remove_hum(clean + buzz) - clean) < 0.3 * compute_rms(buzz)
    expected, actual = extract_features(clean), extract_features(clean + buzz)
    is_kept = actual.is_voiced & (abs(actual.pitch - expected.pitch) < 0.5)
    assert is_kept[expected.is_voiced].mean() > 0.95
    assert (actual.is_voiced & ~expected.is_voiced).mean() < 0.02


def test_buzz_is_not_added_to_digital_silence():
    noisy = np.pad(make_sentence(1), 16000) + make_buzz(60, 5, 0.002)
    cleaned = remove_hum(np.concatenate([make_silence(2), noisy]))
    assert not cleaned[:28000].any()
    assert compute_rms(cleaned[34000:46000]) < 0.0002


@pytest.mark.parametrize("f0_hz", [50, 60, 100, 120])
@pytest.mark.parametrize("envelope", ["flat", "fade", "swell", "in noise"])
def test_a_sustained_vowel_at_a_mains_harmonic_is_not_hum(f0_hz, envelope):
    samples = make_vowel(f0_hz, seconds=3)
    if envelope == "fade":
        samples *= np.geomspace(1, 0.05, len(samples))
    elif envelope == "swell":
        samples *= 0.1 + np.hanning(len(samples))
    elif envelope == "in noise":
        samples = add_noise(np.pad(samples, 8000), np.random.default_rng(0), 30)
    assert remove_hum(samples) is samples


@pytest.mark.parametrize(("f0_hz", "mains_hz"), [(100, 50), (120, 60)])
def test_a_sustained_vowel_is_preserved_when_buzz_is_removed(f0_hz, mains_hz):
    samples = np.pad(make_vowel(f0_hz, seconds=4), 16000) + make_buzz(mains_hz, 6, 0.002)
    features = extract_features(samples)
    assert features.is_voiced[84:396].all()
    np.testing.assert_allclose(semitones_to_hz(features.pitch[84:396]), f0_hz, rtol=0.01)
    assert features.is_voiced[:76].mean() < 0.05
    assert features.is_voiced[404:].mean() < 0.05


@pytest.mark.parametrize("soft_f0_hz", [100, 120])
@pytest.mark.parametrize("loud_f0_ratio", [1, 1.06])
@pytest.mark.parametrize("soft_rms", [0.005, 0.001])
def test_the_soft_part_of_a_held_vowel_is_not_hum(soft_f0_hz, loud_f0_ratio, soft_rms):
    loud_part = make_vowel(soft_f0_hz * loud_f0_ratio, seconds=1.5)
    samples = np.concatenate([loud_part, make_vowel(soft_f0_hz, seconds=1.5, rms=soft_rms)])
    assert remove_hum(samples) is samples


def test_no_clean_word_is_changed(reference_data_directory):
    paths = sorted((reference_data_directory / "speech/hillenbrand").glob("*/*.flac"))
    words = {path.stem: soundfile.read(path, dtype="float32")[0] for path in paths}
    assert len(words) == 852
    assert [name for name, word in words.items() if remove_hum(word) is not word] == []


def test_clean_speech_is_unchanged():
    for seed in range(6):
        samples = make_sentence(seed)
        assert remove_hum(samples) is samples
