"""The batched EmJEm network against torch's layers applied to one clip at a time."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from learner.model_config import EmJEmModelConfig, ProcessConfig
from learner.nn import emjem
from learner.nn.emjem import EmJEmNetwork
from tests.helpers.batches import perturb_weights


def build_network(**sizes):
    torch.manual_seed(0)
    network = EmJEmNetwork(EmJEmModelConfig(**sizes)).eval()
    perturb_weights(network, seed=0)
    return network


def run_single_clip(network, mel):
    hidden, skips = functional.pad(mel, (0, 0, 0, -len(mel) % 8))[None, None], []
    for block in network.down:
        convolution, norm = block.shortcut
        shortcut = norm(functional.conv2d(hidden, convolution.weight, stride=block.stride))
        hidden = functional.relu(block.path(hidden) + shortcut)
        skips.append(hidden)
    hidden = network.up[1](torch.cat([network.up[0](hidden), skips[2]], dim=1))
    hidden = network.up[2](torch.cat([hidden, skips[1]], dim=1))
    frames = hidden[0].transpose(0, 1).flatten(1)[: len(mel)]
    forward_states, (_, forward_cell) = network.lstm_forward(frames)
    backward_states, (_, backward_cell) = network.lstm_backward(frames.flip(0))
    controls = network.control_head(torch.cat([forward_states, backward_states.flip(0)], dim=1))
    return controls, network.utterance_head(torch.cat([forward_cell, backward_cell], dim=1))


def test_default_network_has_the_size_and_outputs_of_the_paper():
    network = build_network()
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(1.95e6, rel=0.01)
    controls, utterance = network(torch.rand(30, 80), [21, 9])
    assert (controls.shape, utterance.shape) == ((30, 16), (2, 13))


@pytest.mark.parametrize("frame_counts", [(16, 16, 16), (9, 15, 12), (7, 40, 1, 21, 40, 8), (3,)])
def test_batch_has_the_outputs_and_gradients_of_its_clips_alone(frame_counts):
    network = build_network(width=6).double()
    mels = torch.rand(sum(frame_counts), 80, dtype=torch.float64)
    clip_outputs = [run_single_clip(network, mel) for mel in mels.split(frame_counts)]
    expected = tuple(torch.cat(outputs) for outputs in zip(*clip_outputs))
    actual = network(mels, frame_counts)
    torch.testing.assert_close(actual, expected)
    directions = [torch.randn_like(output) for output in expected]
    torch.testing.assert_close(
        *(
            torch.autograd.grad(outputs, list(network.parameters()), directions)
            for outputs in (actual, expected)
        )
    )


def test_prediction_does_not_depend_on_how_observations_are_batched(monkeypatch):
    monkeypatch.setattr(emjem, "PREDICTION_BATCH_FRAMES", 40)
    network = build_network(width=5, process=ProcessConfig("module:Class", 3))
    rng = np.random.default_rng(0)
    observations = [rng.normal(size=(length, 3)) for length in (5, 30, 90, 2, 17, 17)]
    outputs = network.predict_outputs(observations)
    for observation, (voice, controls) in zip(observations, outputs, strict=True):
        ((expected_voice, expected_controls),) = network.predict_outputs([observation])
        np.testing.assert_allclose(voice, expected_voice, atol=1e-5)
        np.testing.assert_allclose(controls, expected_controls, atol=1e-5)


def test_short_clip_adds_little_padding_to_batch_norm():
    network = build_network(width=4)
    shapes = []
    network.down[0].register_forward_pre_hook(lambda _, args: shapes.append(args[0].shape))
    network.train()(torch.rand(424, 80), [400, 8, 16])
    assert shapes == [(1, 1, 424 + 3 * 8, 80)]


@pytest.mark.parametrize("width", [1, 3, 6, 12, 16])
@pytest.mark.parametrize("column_count", [None, 1, 2, 7])
def test_any_channel_count_has_finite_gradients(width, column_count):
    process = column_count and ProcessConfig("module:Class", column_count)
    network = build_network(width=width, process=process).train()
    controls, utterance = network(torch.rand(16 * 32, column_count or 80), [32] * 16)
    (controls.square().sum() + utterance.square().sum()).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
