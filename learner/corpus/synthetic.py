"""A small corpus that needs no download: babble, synthesized by the tube."""

from pathlib import Path

import numpy as np

from learner.audio.augmentation.degradation import add_noise
from learner.audio.io.codec import encode_wav
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.storage.array_cache import CACHE_VERSION
from learner.storage.atomic import write_atomically
from learner.storage.cache_directory import get_cache_directory
from trm.babble import generate_babble
from trm.synthesis import synthesize

CLIP_COUNT = 120
CLIP_SECONDS = 2
HEADROOM_GAIN = 0.5
NOISE_SNR_DB = 45


def ensure_synthetic_corpus() -> Path:
    """Return the corpus's directory in the cache, after writing any clip that is missing."""
    directory = get_cache_directory() / f"practice-{CACHE_VERSION}"
    for index in range(CLIP_COUNT):
        path = directory / f"babble-{index:03}.wav"
        if path.exists():
            continue
        rng = np.random.default_rng([index, CLIP_COUNT])
        (waveform,) = synthesize([generate_babble(rng, CLIP_SECONDS * FRAME_RATE)], SAMPLE_RATE)
        samples = add_noise(HEADROOM_GAIN * waveform, rng, NOISE_SNR_DB)
        write_atomically(path, encode_wav(samples, subtype="PCM_16"), durable=False)
    return directory
