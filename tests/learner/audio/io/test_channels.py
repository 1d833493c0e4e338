"""The automatic choice of a channel."""

import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve, lfilter

import trm
from learner.audio.io.codec import prepare_samples
from learner.audio.mel import SAMPLE_RATE
from trm.babble import generate_babble


@pytest.fixture(scope="module")
def voices():
    utterances = [generate_babble(np.random.default_rng(seed), 320) for seed in (1, 2)]
    waveforms = trm.synthesize(utterances, SAMPLE_RATE)
    return [0.1 * waveform / waveform.std() for waveform in waveforms]


def select_channel(*channels):
    """Return the index of the channel that `prepare_samples` returns."""
    samples = np.column_stack(channels)
    samples = samples + np.random.default_rng(0).normal(0, 1e-4, samples.shape)
    selected = prepare_samples(samples, SAMPLE_RATE)
    return np.argmin([np.std(selected - channel) for channel in samples.T])


@pytest.mark.parametrize("delay_samples", [8, 30, 140])
@pytest.mark.parametrize("reverberation", [0, 0.02])
def test_one_voice_on_a_spaced_pair_is_read(voices, delay_samples, reverberation):
    responses = reverberation * np.random.default_rng(delay_samples).normal(size=(2, 4000))
    responses *= np.geomspace(1, 1e-3, 4000)
    responses[0, 0] = responses[1, delay_samples] = 1
    left, right = (fftconvolve(voices[0], response) for response in responses)
    assert select_channel(0.5 * left, right) == 1


@pytest.mark.parametrize("bleed", [0.5, 0.25, 0.1])
@pytest.mark.parametrize("second_gain", [1, 0.1])
def test_two_speakers_with_bleed_require_a_channel(voices, bleed, second_gain):
    first = np.pad(voices[0], (0, len(voices[1]) + SAMPLE_RATE))
    second = second_gain * np.pad(voices[1], (len(voices[0]) + SAMPLE_RATE, 0))
    with pytest.raises(trm.InputError, match="`channel` 1..2"):
        select_channel(first + bleed * second, second + bleed * first)


def test_loud_channel_without_the_speech_is_never_chosen(voices):
    noise = np.random.default_rng(1).normal(0, 0.2, len(voices[0]))
    rumble = lfilter([0.002], [1, -1.96, 0.9604], voices[0])
    for other in (noise, rumble * 0.2 / rumble.std()):
        with pytest.raises(trm.InputError, match="`channel`"):
            select_channel(voices[0], other)


@pytest.mark.parametrize("overload", [1.5, 4, 10])
@pytest.mark.parametrize("sample_rate", [16000, 44100])
def test_a_clean_copy_is_chosen_over_a_clipped_channel(voices, overload, sample_rate):
    clean = soxr.resample(voices[0], SAMPLE_RATE, sample_rate)
    clean *= 0.25 / abs(clean).max()
    clipped = np.clip(4 * overload * clean, -1, 1)
    expected = prepare_samples(clean, sample_rate)
    for channels in ([clipped, clean], [clean, clipped]):
        selected = prepare_samples(np.column_stack(channels), sample_rate)
        np.testing.assert_allclose(selected, expected, atol=1e-5)


def test_two_speakers_require_a_channel_when_one_is_clipped(voices):
    first = np.pad(voices[0], (0, len(voices[1]) + SAMPLE_RATE))
    second = np.pad(voices[1], (len(voices[0]) + SAMPLE_RATE, 0))
    with pytest.raises(trm.InputError, match="`channel` 1..2"):
        select_channel(np.clip(first + 0.25 * second, -0.2, 0.2), second + 0.25 * first)
