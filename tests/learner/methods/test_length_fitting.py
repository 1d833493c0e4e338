import dataclasses

import numpy as np
import pytest
import torch

from learner.corpus.examples import ClipAnnotations, LabelerTargets
from learner.methods.imitate import length_fitting
from learner.model_config import LengthEstimatorConfig
from learner.nn.features import split_speaker_statistics
from learner.nn.heads import LengthEstimator
from tests.helpers.batches import load_example


def test_sampling_probabilities_remove_most_of_a_correlation():
    rng = np.random.default_rng(0)
    pitch = rng.normal(size=20_000)
    length = -0.7 * pitch + 0.7 * rng.normal(size=len(pitch))
    probabilities = length_fitting.compute_decorrelating_probabilities(pitch, length)
    rows = rng.choice(len(pitch), len(pitch), p=probabilities)
    assert np.corrcoef(pitch, length)[0, 1] < -0.69
    assert abs(np.corrcoef(pitch[rows], length[rows])[0, 1]) < 0.35


def test_estimator_learns_the_length_of_a_scaled_voice_and_is_frozen(monkeypatch):
    monkeypatch.setattr(length_fitting, "EPOCH_COUNT", 20_000)
    example = load_example("long")
    tracks = {field.name: np.array(16.0) for field in dataclasses.fields(LabelerTargets)}
    annotations = ClipAnnotations(np.empty(0), np.empty(0), LabelerTargets(**tracks))
    example = dataclasses.replace(example, annotations=annotations, formant_scale=2)
    torch.manual_seed(0)
    estimator = LengthEstimator(LengthEstimatorConfig(width=32))
    length_fitting.fit_length_estimator(estimator, [example], np.random.default_rng(0))

    statistics = torch.from_numpy(example.features.speaker_statistics)
    length_cm = estimator(*split_speaker_statistics(statistics)[:2])
    assert not length_cm.requires_grad
    assert float(length_cm) == pytest.approx(8, abs=0.5)
