import numpy as np
import pytest
import soundfile

import tubetalk
from tests.helpers.signals import make_vowel

VOWEL_FORMANTS_HZ = {"back": (700, 1150, 2500), "front": (420, 2050, 2700)}


@pytest.fixture(scope="package")
def model():
    return tubetalk.load()


@pytest.fixture(scope="package")
def vowel_paths(tmp_path_factory):
    """Two vowels from 0.1 to 0.6 s, in 0.7 s of faint noise."""
    directory = tmp_path_factory.mktemp("vowels")
    for name, formants_hz in VOWEL_FORMANTS_HZ.items():
        samples = np.pad(make_vowel(110, (*formants_hz, 3500, 4500, 5500), 0.5, 0.05), 1600)
        samples += np.random.default_rng(0).normal(0, 1e-4, len(samples)).astype(np.float32)
        soundfile.write(directory / f"{name}.wav", samples, 16000)
    return {name: directory / f"{name}.wav" for name in VOWEL_FORMANTS_HZ}


@pytest.fixture(scope="package")
def back(model, vowel_paths):
    return model.invert(vowel_paths["back"])


@pytest.fixture(scope="package")
def front(model, vowel_paths):
    return model.invert(vowel_paths["front"])
