import dataclasses

import numpy as np
import pytest
import torch

from learner.audio.frontend import SPEAKER_STATISTICS_SIZE
from learner.audio.mel import MEL_BIN_COUNT, SILENCE_VALUE
from learner.model_config import FrameLengthConfig, ImitateModelConfig
from learner.nn import inverse
from learner.nn.heads import PhoneClassifier
from tests.helpers.batches import load_example, perturb_weights
from trm.postures import PHONES


def test_phone_classifier_is_invariant_to_equalization():
    torch.manual_seed(0)
    classifier = PhoneClassifier(len(PHONES))
    mel, statistics = torch.rand(1, 30, MEL_BIN_COUNT), torch.rand(1, SPEAKER_STATISTICS_SIZE)
    equalization = 0.2 * torch.randn(MEL_BIN_COUNT)
    equalized_statistics = statistics.clone()
    equalized_statistics[:, :MEL_BIN_COUNT] += equalization

    equalized_logits = classifier(mel + equalization, equalized_statistics)
    torch.testing.assert_close(equalized_logits, classifier(mel, statistics), atol=0.05, rtol=0)
    assert (classifier(mel + equalization, statistics) - equalized_logits).abs().max() > 0.2


def test_chunked_inference_equals_a_single_pass(monkeypatch):
    torch.manual_seed(0)
    network = inverse.InverseNetwork(ImitateModelConfig(width=16, depth=2))
    perturb_weights(network, seed=0)
    features = load_example("long").features
    _, expected_controls = network.infer_parameters(features)
    monkeypatch.setattr(inverse, "CHUNK_FRAMES", 37)
    _, controls = network.infer_parameters(features)
    np.testing.assert_allclose(controls, expected_controls, rtol=1e-4, atol=1e-4)


def test_length_from_frames_depends_on_neither_chunks_nor_added_silence(monkeypatch):
    torch.manual_seed(0)
    network = inverse.InverseNetwork(ImitateModelConfig(32, 2, frame_length=FrameLengthConfig()))
    perturb_weights(network, seed=0)
    features = load_example("long").features
    padded = dataclasses.replace(
        features,
        input_mel=np.pad(features.input_mel, ((200, 0), (0, 0)), constant_values=SILENCE_VALUE),
        pitch=np.pad(features.pitch, (200, 0), "edge"),
    )

    def estimate_length(clip):
        return network.predict_outputs(clip).reference_length_cm.item()

    expected = estimate_length(features)
    assert estimate_length(padded) == pytest.approx(expected, rel=1e-4)
    assert estimate_length(load_example("short").features) != pytest.approx(expected, rel=1e-3)
    monkeypatch.setattr(inverse, "CHUNK_FRAMES", 30)
    assert estimate_length(features) == pytest.approx(expected, rel=1e-5)
