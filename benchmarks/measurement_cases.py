"""Clips that `clip_fit` should accept or reject, and clips with other sounds added."""

from collections.abc import Callable, Sequence

import numpy as np
import parselmouth
import soxr
from scipy.signal import lfilter

from learner.audio.augmentation.degradation import (
    add_noise,
    apply_low_sample_rate,
    apply_telephone_filter,
)
from learner.audio.levels import compute_rms
from learner.audio.mel import SAMPLE_RATE

CLIP_SECONDS = 2
MAJOR_SCALE_SEMITONES = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19])
MU = 255


def make_held_vowel(word: np.ndarray, steady_seconds: float) -> np.ndarray:
    """Lengthen the 80 ms around a vowel's steady state to a second, by overlap-add."""
    center = round(steady_seconds * SAMPLE_RATE)
    steady_part = word[max(center - 640, 0) : center + 640].astype(float)
    sound = parselmouth.Sound(steady_part, SAMPLE_RATE)
    for factor in (3, 2.2, 2):  # Praat lengthens by at most 3 at a time
        sound = sound.lengthen(minimum_pitch=90, factor=factor)
    return sound.values[0]


def make_telephone_speech(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `samples` at 8 kHz, half the time also band-limited and mu-law quantized."""
    if rng.random() < 0.5:
        return apply_low_sample_rate(samples, 8000)
    narrowband = soxr.resample(apply_telephone_filter(samples), SAMPLE_RATE, 8000)
    companded = np.round(127 * _compress_mu_law(narrowband)) / 127
    expanded = np.sign(companded) * ((1 + MU) ** abs(companded) - 1) / MU
    return soxr.resample(expanded, 8000, SAMPLE_RATE)


def make_music(rng: np.random.Generator) -> np.ndarray:
    """Return plucked or sustained notes of a major scale, one to four at a time."""
    note_count, voice_count = rng.integers(3, 9), rng.integers(1, 5)
    tonic_hz, rolloff = rng.uniform(110, 330), rng.uniform(1, 2.5)
    decay_rate = rng.choice([0, 3, 8])
    times = np.arange(CLIP_SECONDS * SAMPLE_RATE // note_count) / SAMPLE_RATE
    envelope = np.exp(-decay_rate * times) * np.minimum(np.minimum(times, times[::-1]) / 0.01, 1)
    notes = np.zeros((note_count, len(times)))
    for note in notes:
        root = rng.integers(6)
        for degree in root + 2 * np.arange(voice_count):
            f0_hz = tonic_hz * 2 ** (MAJOR_SCALE_SEMITONES[degree] / 12)
            for harmonic in range(1, min(12, int(7500 / f0_hz))):
                note += np.sin(2 * np.pi * harmonic * f0_hz * times) / harmonic**rolloff
    return 0.05 * (notes * envelope).ravel()


def make_noise(rng: np.random.Generator) -> np.ndarray:
    """Return white to brown noise, half the time modulated at a syllable rate."""
    carrier = np.ones(CLIP_SECONDS * SAMPLE_RATE, np.float32)
    noise = add_noise(carrier, rng, 26, slope=rng.uniform(0, 1.2)) - carrier
    times = np.arange(len(noise)) / SAMPLE_RATE
    return noise * (1 + rng.integers(2) * np.sin(2 * np.pi * rng.uniform(2, 6) * times))


def _compress_mu_law(samples: np.ndarray) -> np.ndarray:
    return np.sign(samples) * np.log1p(MU * abs(samples) / abs(samples).max()) / np.log1p(MU)


def _encode_mu_law(samples: np.ndarray) -> np.ndarray:
    magnitudes = np.round(127 * abs(_compress_mu_law(samples))).astype(np.uint8)
    return ~(magnitudes | np.where(samples < 0, 0x80, 0).astype(np.uint8))


def _encode_pcm16(samples: np.ndarray) -> np.ndarray:
    return np.round(30000 * samples / abs(samples).max()).astype(np.int16)


DECODING_ERRORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "byte order": lambda samples: _encode_pcm16(samples).byteswap() / 2**15,
    "unsigned as signed": lambda samples: (_encode_pcm16(samples) ^ np.int16(-(2**15))) / 2**15,
    "mu-law as linear": lambda samples: _encode_mu_law(samples) / 128 - 1,
    "float as integer": lambda samples: samples.astype(np.float32).view(np.int16) / 2**15,
    "48 kHz as 16 kHz": lambda samples: soxr.resample(samples[:SAMPLE_RATE], SAMPLE_RATE, 48000),
    "16 kHz as 44.1 kHz": lambda samples: soxr.resample(samples, 44100, SAMPLE_RATE),
}


def make_fit_cases(
    words: Sequence[tuple[np.ndarray, float]],
    sentences: Sequence[np.ndarray],
    music: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> tuple[dict[str, list[np.ndarray]], dict[str, list[np.ndarray]]]:
    """Return the clips to accept and the clips to reject, by category.

    `words` holds each word's samples and the time in seconds of its vowel's steady state.
    """
    accepted = {
        "sentences": list(sentences),
        "words": [word for word, _ in words],
        "held vowels": [make_held_vowel(*word) for word in words],
        "telephone speech": [make_telephone_speech(sentence, rng) for sentence in sentences],
    }
    decoders = list(DECODING_ERRORS.values())
    rejected = {
        "synthesized music": [make_music(rng) for _ in sentences],
        "recorded music": list(music),
        "noise": [make_noise(rng) for _ in sentences],
        "wrongly decoded": [
            decoders[index % len(decoders)](sentence) for index, sentence in enumerate(sentences)
        ],
    }
    return accepted, {category: clips for category, clips in rejected.items() if clips}


def add_cough(sentence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Append a pause and 0.4 s of decaying resonant noise, 18 dB above the sentence's RMS."""
    times = np.arange(round(0.4 * SAMPLE_RATE)) / SAMPLE_RATE
    cough = lfilter([1], [1, -1.5, 0.8], rng.normal(size=len(times))) * np.exp(-5 * times)
    cough *= 10 ** (18 / 20) * compute_rms(sentence) / compute_rms(cough)
    return np.concatenate([sentence, np.zeros(SAMPLE_RATE // 4), cough])


def add_buzz(sentence: np.ndarray, nominal_hz: float, rng: np.random.Generator) -> np.ndarray:
    """Append a pause of 2 s, and add a sawtooth near `nominal_hz`, 20 dB below the sentence."""
    padded = np.pad(sentence, (0, 2 * SAMPLE_RATE))
    frequency_hz = nominal_hz + rng.uniform(-0.2, 0.2)
    phases = 2 * np.pi * frequency_hz * np.arange(len(padded)) / SAMPLE_RATE
    buzz = np.sum([np.sin(harmonic * phases) / harmonic for harmonic in range(1, 40)], axis=0)
    return padded + buzz * compute_rms(sentence) / compute_rms(buzz) / 10


def add_louder_speaker(sentence: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Append a pause of 0.3 s and the `other` sentence, 20 dB louder."""
    louder = other * 10 * compute_rms(sentence) / compute_rms(other)
    return np.concatenate([sentence, np.zeros(round(0.3 * SAMPLE_RATE)), louder])
