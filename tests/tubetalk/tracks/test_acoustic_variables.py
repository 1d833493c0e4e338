import numpy as np
import pytest

import tubetalk
from learner.audio.frontend import extract_features
from learner.audio.pitch import semitones_to_hz
from tests.helpers.signals import make_sentence, make_vowel
from tubetalk.formats.tables import encode_csv, encode_parquet


@pytest.fixture(scope="module")
def result():
    return tubetalk.load().invert(make_sentence(1), 16000)


def test_f0_is_the_trackers_pitch(result):
    features = extract_features(result.recording)
    np.testing.assert_array_equal(result["voiced"], features.is_voiced)
    expected_hz = np.where(features.is_voiced, semitones_to_hz(features.pitch), np.nan)
    np.testing.assert_allclose(result["f0"], expected_hz, rtol=1e-6)


def test_formants_are_the_recordings_and_are_empty_where_unvoiced():
    expected_hz = (441, 1900, 2600)
    samples = np.pad(make_vowel(110, (*expected_hz, 3500, 4500, 5500)), 8000)
    result = tubetalk.load().invert(samples, 16000)
    for name, frequency_hz in zip(("F1", "F2", "F3"), expected_hz):
        assert np.nanmedian(result[name]) == pytest.approx(frequency_hz, rel=0.025)
        assert np.isnan(result[name][~result["voiced"]]).all()
        assert np.isfinite(result[f"tube_{name}"]).all()


def test_edits_to_the_source_change_f0(result):
    np.testing.assert_allclose(result.shift_pitch(12)["f0"], 2 * result["f0"], rtol=1e-4)
    np.testing.assert_allclose(result.edit(pitch=-3)["f0"][result["voiced"]], 220, rtol=1e-4)
    np.testing.assert_array_equal(result.hold("velum", 0)["f0"], result["f0"])
    whispered = result.edit(glottal_volume=0)
    assert not whispered["voiced"].any()
    assert np.isnan(whispered["F1"]).all()


def test_change_tempo_resamples_the_measurements(result):
    slowed = result.change_tempo(0.5)
    for name in ("f0", "F2"):
        assert np.nanmedian(slowed[name]) == pytest.approx(np.nanmedian(result[name]), rel=0.02)


@pytest.mark.parametrize(("suffix", "encode"), [(".csv", encode_csv), (".parquet", encode_parquet)])
def test_a_table_without_measurement_columns_opens(result, tmp_path, suffix, encode):
    table = {name: track for name, track in result.get_table().items() if "_Hz" not in name[:6]}
    (tmp_path / f"a{suffix}").write_bytes(encode(table))
    loaded = tubetalk.read(tmp_path / f"a{suffix}")
    expected_hz = np.where(result["voiced"], semitones_to_hz(result["pitch"]), np.nan)
    np.testing.assert_allclose(loaded["f0"], expected_hz, rtol=1e-4)
    assert np.isnan(loaded["F1"]).all()


def test_a_table_of_the_previous_release_keeps_its_values(result, tmp_path):
    # That release had no tube_ columns: F1_Hz to F3_Hz and f0_Hz described the tube.
    table = {name.removeprefix("tube_"): track for name, track in result.get_table().items()}
    table["f0_Hz"] = np.where(result["voiced"], semitones_to_hz(result["pitch"]), np.nan)
    (tmp_path / "a.csv").write_bytes(encode_csv(table))
    loaded = tubetalk.read(tmp_path / "a.csv").get_table()
    for name, track in table.items():
        np.testing.assert_allclose(loaded[name].astype(float), track, atol=1e-3, err_msg=name)
    np.testing.assert_allclose(loaded["tube_F1_Hz"], table["F1_Hz"], atol=1e-3)
