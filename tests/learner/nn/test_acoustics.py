import numpy as np
import pytest
import torch

import trm
from learner.audio.mel import DECIBELS_PER_UNIT
from learner.nn.acoustics import SteadyStateAcoustics, _MeanLorentzian, _WindowSum
from learner.nn.features import power_to_mel
from learner.nn.transfer_function import _PowerRatios
from learner.processes.tube import synthesize_results
from learner.simulation.records import FixedGain, SynthesisRequest

GAIN = 100


@pytest.mark.parametrize("source", ["glottal_volume", "aspiration_volume", "frication_volume"])
def test_steady_state_spectrum_matches_the_tube(source):
    rng = np.random.default_rng(0)
    acoustics = SteadyStateAcoustics()
    for _ in range(4):
        radii = {f"r{region}": rng.uniform(0.4, 2) for region in range(1, 9)}
        radii["velum"] = rng.uniform(0, 1)
        if source == "frication_volume":
            radii["velum"] = 0  # frication is modeled through the lips only
        controls = trm.make_controls(200, pitch=rng.uniform(-15, 0), **radii, **{source: 50})
        voice = trm.make_voice(control_rate=80, length=rng.uniform(12, 19), loss=2)
        (result,) = synthesize_results([SynthesisRequest(voice, controls, FixedGain(GAIN))])
        expected = result.observation[5:-5].mean(axis=0, dtype=np.float32)

        harmonic_power, noise_power, _ = acoustics(
            torch.tensor(voice[None]).float(), torch.tensor(controls[None]).float()
        )
        predicted = power_to_mel((harmonic_power + noise_power) * GAIN**2)[0, 100].numpy()
        assert abs(predicted - expected).mean() * DECIBELS_PER_UNIT < 1.6


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (_PowerRatios, [(2, 3, 4)] * 3),
        (_MeanLorentzian, [(2, 3, 5)]),
        (_WindowSum, [(2, 6, 3), (2, 6, 5)]),
        (_WindowSum, [(1, 1, 3), (1, 1, 5)]),
    ],
)
def test_explicit_gradients_match_finite_differences(function, shapes):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function.apply, inputs)
