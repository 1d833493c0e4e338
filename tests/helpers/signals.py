"""Synthetic 16 kHz speech, and the other sounds that real recordings contain."""

import numpy as np
from scipy.signal import lfilter

import trm
from learner.audio.augmentation.degradation import add_noise
from trm.babble import generate_babble

SAMPLE_RATE = 16000


def make_times(seconds):
    return np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def scale_to_rms(samples, rms):
    return (samples * rms / np.sqrt(np.mean(np.square(samples)))).astype(np.float32)


def make_sentence(seed, pitch=-12, length=17, rms=0.02):
    """Return three seconds of babble around `pitch` semitones, with faint background noise."""
    rng = np.random.default_rng(seed)
    utterance = generate_babble(rng, 240)
    contour = utterance["pitch"] - np.median(utterance["pitch"]) + pitch
    (waveform,) = trm.synthesize([utterance.replace({"pitch": contour, "length": length})], 16000)
    return scale_to_rms(add_noise(waveform[: 3 * SAMPLE_RATE], rng, 50), rms)


def make_vowel(f0_hz, formants_hz=(665, 1100, 2500, 3500, 4500), seconds=1.0, rms=0.02):
    """Return harmonics of `f0_hz`, falling by 6 dB per octave, through formant resonators."""
    phases = 2 * np.pi * f0_hz * make_times(seconds)
    samples = sum(np.cos(k * phases) / k for k in range(1, int(7500 / f0_hz)))
    for frequency_hz in formants_hz:
        radius = np.exp(-np.pi * (50 + 0.03 * frequency_hz) / SAMPLE_RATE)
        cosine = np.cos(2 * np.pi * frequency_hz / SAMPLE_RATE)
        samples = lfilter([1], [1, -2 * radius * cosine, radius**2], samples)
    return scale_to_rms(samples, rms)


def make_buzz(frequency_hz, seconds, rms, harmonics=range(1, 60), drift_hz=0.0):
    times = make_times(seconds)
    phases = 2 * np.pi * np.cumsum(frequency_hz + drift_hz * np.sin(times / 3)) / SAMPLE_RATE
    return scale_to_rms(sum(np.sin(k * phases + k**2) / k for k in harmonics), rms)


def make_transient(kind, rms):
    """Return a "cough", a "voiced cough", a "door slam" or a "click"."""
    seconds = {"cough": 0.4, "voiced cough": 0.3, "door slam": 0.5, "click": 0.01}[kind]
    times = make_times(seconds)
    source = np.random.default_rng(0).normal(size=len(times))
    if kind == "voiced cough":
        cycles = np.floor(np.cumsum(260 - 150 * times) / SAMPLE_RATE)
        source = 0.3 * source + 8 * np.diff(cycles, prepend=0)
    denominator = [1, -1.96, 0.962] if kind == "door slam" else [1, -1.5, 0.8]
    return scale_to_rms(lfilter([1], denominator, source) * np.exp(-2 * times / seconds), rms)


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)
