"""Synthetic data with known effects for the studies, and a runner for the `study` command."""

import json

import matplotlib.image
import numpy as np
import pytest
import torch

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval
from tests.helpers.cli import run_cli
from trm.phone_features import MANNER
from tubetalk.studies.abx import PLACE_BY_PHONE
from tubetalk.studies.cepstra import BAND_COUNT
from tubetalk.studies.data import StudyUtterance

PHONE_FRAMES = 5

# A study must find a synthetic effect, and must find none after the data are shuffled.
parametrize_shuffling = pytest.mark.parametrize(
    "is_shuffled", [False, True], ids=["synthetic", "shuffled"]
)


def make_linear_cepstra(frame_count, is_shuffled):
    """Return cepstra that are a linear function of three movements, and those movements."""
    generator = torch.Generator().manual_seed(0)
    mixing_matrix = torch.randn(3, BAND_COUNT, generator=generator)
    movements = torch.randn(frame_count, 3, generator=generator)
    cepstra = movements @ mixing_matrix / 2
    if is_shuffled:
        movements = movements[torch.randperm(frame_count, generator=generator)]
    return cepstra, movements


def make_consonant_utterances(rng, utterance_count, is_shuffled):
    """Return utterances whose cepstra encode only manner, and whose movements only place."""
    class_names = sorted({*PLACE_BY_PHONE.values(), *map(MANNER.get, PLACE_BY_PHONE)})
    class_vectors = {name: rng.normal(size=BAND_COUNT) for name in class_names}

    def make_track(consonants, class_by_phone):
        vectors = []
        for consonant in consonants:
            vectors += [np.zeros(BAND_COUNT), class_vectors[class_by_phone[consonant]]]
        track = np.repeat(vectors, PHONE_FRAMES, axis=0)
        return (track + 0.2 * rng.normal(size=track.shape)).astype(np.float32)

    utterances = []
    phone_seconds = PHONE_FRAMES / FRAME_RATE
    for _ in range(utterance_count):
        consonants = rng.choice(["p", "t", "k", "m", "n", "ng"], 20)
        cepstra = make_track(consonants, MANNER)
        movements = {"articulation": make_track(consonants, PLACE_BY_PHONE)[:, :6]}
        if is_shuffled:
            consonants = rng.permutation(consonants)
        labels = [label for consonant in consonants for label in ("aa", consonant)]
        phones = [
            Interval(index * phone_seconds, (index + 1) * phone_seconds, label)
            for index, label in enumerate(labels)
        ]
        utterances.append(
            StudyUtterance(
                speaker="",
                samples=None,
                cepstra=cepstra,
                pitch=None,
                is_voiced=None,
                phones=phones,
                movements=movements,
            )
        )
    return utterances


def run_study_command(name, *arguments, output_directory):
    """Run a study, check that it plotted data and that its metrics are finite, and return them."""
    run_cli("study", name, *arguments, "--out", output_directory)
    # Axes and text are gray, so only plotted data gives colored pixels.
    rgb = matplotlib.image.imread(output_directory / "figure.png")[..., :3]
    colored_pixel_count = (np.ptp(rgb, axis=2) > 0.1).sum()
    assert colored_pixel_count > 500

    def reject_constant(constant):
        pytest.fail(f"results.json contains {constant}")

    text = (output_directory / "results.json").read_text()
    return json.loads(text, parse_constant=reject_constant)
