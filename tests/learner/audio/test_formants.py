import numpy as np
import pytest
import soxr

from learner.audio.augmentation.degradation import apply_telephone_filter
from learner.audio.formants import measure_formants
from tests.helpers.signals import make_vowel
from trm.errors import InputError

ALL_VOICED = np.ones(81, bool)
MALE_VOWELS_HZ = {
    "iy": (340, 2300, 3000),
    "aa": (750, 1300, 2500),
    "uw": (380, 1000, 2350),
    "er": (470, 1380, 1700),
}


def make_scaled_vowel(vowel, f0_hz, length_cm):
    formants_hz = np.array([*MALE_VOWELS_HZ[vowel], 3600, 4500, 5500]) * 17 / length_cm
    return make_vowel(f0_hz, formants_hz[formants_hz < 7500]), formants_hz[:3]


@pytest.mark.parametrize("vowel", MALE_VOWELS_HZ)
@pytest.mark.parametrize(("f0_hz", "length_cm"), [(110, 17), (190, 14.5), (230, 13)])
def test_planted_formants_are_recovered(vowel, f0_hz, length_cm):
    samples, expected_hz = make_scaled_vowel(vowel, f0_hz, length_cm)
    measured_hz = measure_formants(samples, ALL_VOICED, length_cm)[40]
    # A spectrum shows a formant only at the harmonics around it.
    np.testing.assert_allclose(measured_hz, expected_hz, atol=0.25 * f0_hz, rtol=0.01)


@pytest.mark.parametrize("vowel", MALE_VOWELS_HZ)
def test_formants_are_recovered_from_8_khz_audio_within_a_third_of_f0(vowel):
    samples, expected_hz = make_scaled_vowel(vowel, 110, 17)
    samples = soxr.resample(soxr.resample(samples, 16000, 8000), 8000, 16000)
    np.testing.assert_allclose(
        measure_formants(samples, ALL_VOICED, 17)[40], expected_hz, atol=110 / 3, rtol=0.01
    )


def test_biased_tube_resonances_do_not_bias_the_measurement():
    samples, expected_hz = make_scaled_vowel("aa", 110, 17)
    tube_formants_hz = np.tile(expected_hz * [0.8, 1.1, 0.9], (81, 1))
    np.testing.assert_allclose(
        measure_formants(samples, ALL_VOICED, 17, tube_formants_hz)[5:-5],
        measure_formants(samples, ALL_VOICED, 17)[5:-5],
    )


def test_unvoiced_and_silent_frames_have_no_formants():
    is_voiced = np.arange(81) < 40
    formants_hz = measure_formants(make_vowel(110), is_voiced, 17)
    np.testing.assert_array_equal(np.isfinite(formants_hz).all(axis=1), is_voiced)
    assert np.isnan(measure_formants(make_vowel(110), ~ALL_VOICED, 17)).all()


def test_f2_is_not_reported_as_f1_when_f1_is_absent():
    samples = make_vowel(110, (2200, 3000, 3600, 4500))
    samples = apply_telephone_filter(samples, low_hz=1500, high_hz=7500)
    assert not (measure_formants(samples, ALL_VOICED, 17)[:, 0] > 1500).any()


@pytest.mark.parametrize(("f0_hz", "f1_hz", "f2_hz"), [(110, 550, 750), (130, 650, 850)])
def test_f3_is_not_reported_as_f2_when_f1_and_f2_are_close(f0_hz, f1_hz, f2_hz):
    samples = make_vowel(f0_hz, (f1_hz, f2_hz, 2400, 3300, 4200, 5000))
    samples += np.random.default_rng(0).normal(0, 0.003, len(samples)).astype(np.float32)
    tube_formants_hz = np.tile([0.9 * f1_hz, 1.1 * f2_hz, 2300], (81, 1))
    assert measure_formants(samples, ALL_VOICED, 14.5)[40, 1] > 2000
    measured_hz = measure_formants(samples, ALL_VOICED, 14.5, tube_formants_hz)[40]
    np.testing.assert_allclose(measured_hz[:2], (f1_hz, f2_hz), rtol=0.04)


def test_a_front_vowel_keeps_its_f2_when_the_tube_is_wrong():
    samples, expected_hz = make_scaled_vowel("iy", 110, 17)
    tube_formants_hz = np.tile([400.0, 1300, 2500], (81, 1))
    measured_hz = measure_formants(samples, ALL_VOICED, 17, tube_formants_hz)[40]
    np.testing.assert_allclose(measured_hz, expected_hz, atol=30)


def test_a_ceiling_replaces_the_tract_length():
    samples, expected_hz = make_scaled_vowel("iy", 230, 13)
    measured_hz = measure_formants(samples, ALL_VOICED, 25, ceiling_hz=6500)[40]
    np.testing.assert_allclose(measured_hz, expected_hz, atol=60, rtol=0.01)
    assert not abs(measure_formants(samples, ALL_VOICED, 25)[40, 2] - expected_hz[2]) < 300
    with pytest.raises(InputError, match="ceiling of 5.5 Hz"):
        measure_formants(samples, ALL_VOICED, 13, ceiling_hz=5.5)
