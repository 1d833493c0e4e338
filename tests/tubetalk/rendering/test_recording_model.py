"""The equalizer and noise floor of a model with `has_recording_model`."""

import dataclasses

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import trm
import tubetalk
from learner.audio.mel import DECIBELS_PER_UNIT, compute_log_mel
from tests.helpers.cli import run_cli
from tests.helpers.signals import make_sentence

PAUSE_SAMPLES = 8000


def load_model(has_recording_model):
    model = tubetalk.load()
    model.config = dataclasses.replace(model.config, has_recording_model=has_recording_model)
    return model


@pytest.fixture(scope="module")
def result():
    """A sentence after a pause, through a lowpass and with white noise."""
    samples = lfilter([0.2], [1, -0.8], np.pad(make_sentence(1)[:24000], (PAUSE_SAMPLES, 0)))
    samples += np.random.default_rng(0).normal(0, 2e-4, len(samples))
    return load_model(True).invert(samples, 16000)


def test_the_imitation_has_the_recordings_noise_and_is_closer_to_it(result):
    recorded, heard, tube = (
        DECIBELS_PER_UNIT * compute_log_mel(samples[: len(result.recording)])
        for samples in (result.recording, result.synthesize(), result.synthesize(tube_only=True))
    )
    assert np.std(heard - recorded) < np.std(tube - recorded)
    assert abs((heard - recorded)[2:35].mean(axis=0)).mean() < 2


def test_the_noise_follows_the_volume(result):
    quiet = result.edit(volume=result["volume"] - 20)
    np.testing.assert_allclose(quiet.synthesize(), result.synthesize() / 10, atol=1e-5)


def test_tables_keep_it_and_the_trm_file_is_the_tube_alone(result, tmp_path):
    for suffix in ("csv", "parquet", "trm", "wav"):
        result.save(tmp_path / f"a.{suffix}")
    for suffix in ("csv", "parquet"):
        loaded = tubetalk.read(tmp_path / f"a.{suffix}")
        np.testing.assert_array_equal(loaded.synthesize(), result.synthesize())
    (tube,) = trm.synthesize([trm.read(tmp_path / "a.trm")], 16000)
    np.testing.assert_array_equal(tube, result.synthesize(tube_only=True))
    run_cli("synth", tmp_path / "a.csv", "--out", tmp_path / "heard")
    assert (tmp_path / "heard/a.wav").read_bytes() == (tmp_path / "a.wav").read_bytes()
    run_cli("synth", tmp_path / "a.csv", "--out", tmp_path / "tube", "--tube-only")
    np.testing.assert_allclose(soundfile.read(tmp_path / "tube/a.wav")[0], tube, atol=1e-6)


def test_another_rate_stereo_and_two_segments_keep_it(result):
    assert len(result.synthesize(48000)) == 3 * len(result.synthesize())
    np.testing.assert_allclose(result.edit(channels=2).synthesize()[:, 1], result.synthesize())
    louder = result.recording_models + 6
    doubled = dataclasses.replace(
        result,
        stretches=result.stretches * 2,
        recording_models=np.vstack([result.recording_models, louder]),
        cached_waveform=None,
    )
    first, second = np.split(doubled.synthesize(), 2)
    np.testing.assert_allclose(second, first * 10 ** (6 / 20), atol=1e-5)


def test_other_models_have_no_such_columns(result):
    plain = load_model(False).invert(result.recording, 16000)
    assert not any("equalizer" in name for name in plain.get_table())
    np.testing.assert_array_equal(plain.synthesize(), plain.synthesize(tube_only=True))


def test_a_varying_column_is_named(result, tmp_path):
    table = result.to_dataframe()
    table.loc[3, "noise_floor_2_dB"] += 1
    table.to_csv(tmp_path / "a.csv")
    with pytest.raises(trm.InputError, match="a.csv: noise_floor_2_dB must be the same"):
        tubetalk.read(tmp_path / "a.csv")
