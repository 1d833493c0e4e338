import numpy as np
import torch

from learner.audio.frontend import SPEAKER_STATISTICS_SIZE
from learner.audio.mel import MEL_BIN_COUNT
from learner.model_config import ImitateModelConfig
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
