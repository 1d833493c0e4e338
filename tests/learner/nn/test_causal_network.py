"""The look-ahead setting of the inverse network."""

import pytest
import torch

from learner.audio.frontend import SPEAKER_STATISTICS_SIZE
from learner.audio.mel import MEL_BIN_COUNT
from learner.nn.layers import FrameHistory
from tests.helpers.causal_models import build_causal_network

FRAME_COUNT = 40


def make_inputs(seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(MEL_BIN_COUNT,), (), (SPEAKER_STATISTICS_SIZE,)]
    return [torch.rand(1, FRAME_COUNT, *shape, generator=generator) for shape in shapes]


@pytest.mark.parametrize("lookahead_frames", [0, 1, 3])
@torch.no_grad()
def test_controls_depend_on_exactly_the_lookahead_frames(lookahead_frames):
    network = build_causal_network(lookahead_frames)

    def compute_controls(inputs):
        output = network(*inputs)
        return network.articulatory_model.compute_controls(
            output.frame_outputs, output.pitch, output.level_db
        )[0][0]

    inputs = make_inputs(0)
    changed = [torch.cat([a[:, :20], b[:, 20:]], dim=1) for a, b in zip(inputs, make_inputs(1))]
    is_different = (compute_controls(inputs) != compute_controls(changed)).any(dim=1)
    assert is_different.nonzero().min() == 20 - lookahead_frames


@torch.no_grad()
def test_chunks_with_a_history_give_the_outputs_of_one_pass_after_a_delay():
    network, history, inputs = build_causal_network(3), FrameHistory(), make_inputs(0)
    chunks = zip(*(tensor.split([1, 1, 7, 2, 29], dim=1) for tensor in inputs))
    outputs = [network(*chunk, history) for chunk in chunks]
    for name in ("frame_outputs", "pitch", "level_db"):
        actual = torch.cat([getattr(output, name) for output in outputs], dim=1)[:, 3:]
        torch.testing.assert_close(actual, getattr(network(*inputs), name)[:, :-3])
