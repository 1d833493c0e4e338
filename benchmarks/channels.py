"""Measures the automatic channel choice on simulated two-microphone recordings of real speech.

Usage: python -m benchmarks.channels DIRECTORY, where each subdirectory is one speaker.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.signal import butter, fftconvolve, sosfilt

from learner.audio.io.channels import ChannelAnalyzer
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_rms
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings
from trm.errors import InputError

TRIAL_COUNT = 40
MAX_CLIP_SAMPLES = 6 * SAMPLE_RATE
MAX_DELAY_SAMPLES = 80  # 1.7 m


def simulate_microphone(
    samples: np.ndarray, rng: np.random.Generator, direct_db: float, decay_seconds: float
) -> np.ndarray:
    """Return `samples` with a random delay, and reverberation `direct_db` under the direct path."""
    times = np.arange(round(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.normal(size=len(times)) * 10 ** (-3 * times / decay_seconds)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    delay_samples = int(rng.integers(MAX_DELAY_SAMPLES))
    response = np.pad(response / np.linalg.norm(response), (delay_samples, 0))
    return fftconvolve(samples, response)[: len(samples)]


def simulate_recordings(
    first: np.ndarray, second: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return (2, samples) recordings of two speakers' clips, by the name of the condition."""
    decay_seconds = rng.uniform(0.2, 0.7)
    recordings = {}
    for direct_db in (40, 10, 0, -5):
        recordings[f"one voice, direct-to-reverberant ratio {direct_db} dB"] = [
            simulate_microphone(first, rng, direct_db, decay_seconds) for _ in range(2)
        ]
    for bleed_db in (-6, -12, -20):
        for second_db in (0, -10, -20):
            turns = np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))
            sources = turns[0], turns[1] * 10 ** (second_db / 20)
            is_reverberant = rng.random() < 0.5
            bleeds = [
                simulate_microphone(source, rng, 5, decay_seconds) if is_reverberant else source
                for source in sources[::-1]
            ]
            recordings[f"two speakers, bleed {bleed_db} dB, second speaker {second_db} dB"] = [
                source + bleed * 10 ** (bleed_db / 20) for source, bleed in zip(sources, bleeds)
            ]
    low_pass = butter(2, 150, fs=SAMPLE_RATE, output="sos")
    recordings["speech and a low-passed copy"] = [first, 5 * sosfilt(low_pass, first)]
    recordings["speech and loud noise"] = [first, rng.normal(size=len(first))]
    return {name: np.array(channels) for name, channels in recordings.items()}


def is_accepted(channels: np.ndarray) -> bool:
    analyzer = ChannelAnalyzer(len(channels))
    analyzer.add_block(channels.T.astype(np.float32))
    try:
        analyzer.select_channel()
    except InputError:
        return False
    return True


def main() -> None:
    paths_by_speaker = defaultdict(list)
    for path, relative_path in find_recordings([Path(sys.argv[1])]):
        paths_by_speaker[relative_path.parts[0]].append(path)
    speaker_paths = list(paths_by_speaker.values())
    rng = np.random.default_rng(0)
    accepted_counts: dict[str, int] = defaultdict(int)
    for _ in range(TRIAL_COUNT):
        clips = []
        for speaker in rng.choice(len(speaker_paths), 2, replace=False):
            paths = speaker_paths[speaker]
            samples = read_recording(paths[rng.integers(len(paths))])[:MAX_CLIP_SAMPLES]
            clips.append(samples / compute_rms(samples))
        for name, channels in simulate_recordings(clips[0], clips[1], rng).items():
            channels[1] *= 10 ** (rng.uniform(-10, 10) / 20)
            channels += rng.normal(0, 10 ** (rng.uniform(-60, -35) / 20), channels.shape)
            accepted_counts[name] += is_accepted(channels)
    for name, count in accepted_counts.items():
        print(f"{name:60} read without `channel`: {count} of {TRIAL_COUNT}")


if __name__ == "__main__":
    main()
