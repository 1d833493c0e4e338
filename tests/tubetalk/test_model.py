"""Inverting through the Python API, with the shipped model."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import parselmouth
import pytest

import trm
import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_rms
from learner.audio.mel import SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_sentence_snr
from tests.helpers.model_files import extract_model
from trm.babble import generate_babble
from trm.postures import REST_RADII_CM, TRACT_RADIUS_NAMES

INVERT_WITHOUT_TRAINING_CODE = """
import sys

for name in ("ray", "learner.methods", "learner.training", "learner.optim", "learner.simulation"):
    sys.modules[name] = None  # importing it now raises ModuleNotFoundError
import tubetalk

print(tubetalk.load().invert(sys.argv[1]).clip_fit)
"""


@pytest.fixture(scope="module")
def model():
    return tubetalk.load()


@pytest.fixture(scope="module")
def samples(clips_directory):
    return read_recording(clips_directory / "00.wav")


def get_tract_radii(result):
    return np.stack([result[name] for name in TRACT_RADIUS_NAMES], axis=1)


def compute_snr(samples, result):
    waveform = result.synthesize()[: len(samples)]
    waveform *= compute_rms(samples) / compute_rms(waveform)
    return compute_sentence_snr(compute_log_mel(samples), compute_log_mel(waveform))


def test_inversion_imports_no_training_code(clips_directory):
    process = subprocess.run(
        [sys.executable, "-c", INVERT_WITHOUT_TRAINING_CODE, clips_directory / "00.wav"],
        cwd=Path(tubetalk.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert process.returncode == 0, process.stderr
    assert float(process.stdout) > 0.6


def test_planted_movements_are_recovered(model):
    rng, correlations = np.random.default_rng(77), []
    for _ in range(4):
        expected = generate_babble(rng, 240)
        result = model.invert(trm.synthesize([expected], 16000)[0], 16000)
        for name in TRACT_RADIUS_NAMES:
            correlations.append(np.corrcoef(expected[name], result[name][:240])[0, 1])
    assert np.mean(correlations) > 0.7


def test_tract_is_invariant_to_level_and_leading_silence(model, samples):
    original, attenuated = (
        model.invert(samples, SAMPLE_RATE),
        model.invert(samples / 300, SAMPLE_RATE),
    )
    delayed = model.invert(np.pad(samples, (16000, 0)), 16000)
    assert abs(get_tract_radii(attenuated) - get_tract_radii(original)).max() < 0.02
    assert attenuated.clip_fit == pytest.approx(original.clip_fit, abs=0.01)
    assert abs(get_tract_radii(delayed)[80:] - get_tract_radii(original))[20:].mean() < 0.02
    assert not delayed.is_speech[:70].any()
    assert delayed.is_speech[80:].mean() > 0.5


@pytest.mark.parametrize("sample_count", [1, 199, 16000])
def test_silence_gives_a_silent_tube_at_rest(model, sample_count):
    result = model.invert(np.zeros(sample_count), SAMPLE_RATE)
    assert not result.synthesize().any()
    assert not result.is_speech.any()
    assert result.clip_fit == 0
    assert abs(get_tract_radii(result)[:, :7] - REST_RADII_CM).max() < 0.01


def test_fit_separates_speech_from_music(model, samples):
    times = np.arange(8000) / 16000
    chords = [
        sum(
            np.sin(2 * np.pi * harmonic * root_hz * ratio * times) / harmonic
            for ratio in (1, 1.26, 1.5)
            for harmonic in (1, 2, 3)
        )
        for root_hz in (262, 349, 392, 262)
    ]
    assert model.invert(samples, SAMPLE_RATE).clip_fit > 0.6
    assert model.invert(np.concatenate(chords), SAMPLE_RATE).clip_fit < 0.35


def test_refinement_raises_the_snr(model, samples):
    refined_snr = compute_snr(samples, model.invert(samples, SAMPLE_RATE, refine=True))
    assert refined_snr > compute_snr(samples, model.invert(samples, SAMPLE_RATE)) + 0.5


def test_speaker_statistics_fix_the_voice(model, clips_directory):
    paths = [clips_directory / "00.wav", clips_directory / "01.wav"]
    speaker = model.speaker(paths)
    assert len({model.invert(path)["length"][0] for path in paths}) == 2
    assert len({model.invert(path, speaker=speaker)["length"][0] for path in paths}) == 1
    with pytest.raises(trm.InputError, match="at least one recording"):
        model.speaker([])


def test_emjem_model_inverts_at_the_frame_rate_but_does_not_refine(samples, tmp_path):
    model = tubetalk.load(extract_model("format2-emjem", tmp_path))
    assert len(model.invert(samples, SAMPLE_RATE).synthesize()) == pytest.approx(
        len(samples), abs=200
    )
    with pytest.raises(trm.InputError, match="emjem model supports neither refinement"):
        model.invert(samples, SAMPLE_RATE, refine=True)


def test_shipped_model_is_under_10_megabytes():
    assert tubetalk.SHIPPED_MODEL.stat().st_size < 10**7


@pytest.mark.parametrize("speaker", ["slt", "bdl"])
def test_real_speech_is_imitated_at_praats_pitch(model, reference_data_directory, speaker):
    directory = reference_data_directory / "speech/arctic/valid" / speaker
    samples = read_recording(min(directory.glob("*.flac")))
    result = model.invert(samples, SAMPLE_RATE)
    praat_pitch = parselmouth.Sound(samples.astype(float), 16000).to_pitch()
    expected_f0 = np.array([praat_pitch.get_value_at_time(time) for time in result.times])
    assert np.nanmedian(abs(12 * np.log2(result["f0"] / expected_f0))) < 0.5
    assert compute_snr(samples, result) > 19
