"""Compares the methods with what commit 1aaab1c computed, in float32.

tests/data/objective_reference.npz holds the inputs (synthesized babble) and that commit's outputs.
The losses that pass through the acoustics are stored from the present formulation, which is within
0.08% of that commit's in float64. Its float32 rounding changed them by up to 0.7%.
"""

import numpy as np
import pytest
import torch

from learner.methods.imitate.batch import BabbleCrops, ImitationBatch, ReplayCrops, SpeechCrops
from learner.nn import precision
from learner.nn.emjem import INITIAL_OUTPUT_STD, LinearRanges
from learner.storage.format_2 import load_constants
from tests.helpers.batches import (
    build_method,
    load_example,
    load_reference_arrays,
    perturb_weights,
    sample_step_batch,
)

IMITATE_SETTINGS = {
    "guided": {"guide": "phones"},
    "adapting": {"start_from": "model", "loss_weights": {"teacher_posture": 26}},
}
# The losses that have been removed or redefined since that commit.
CHANGED_LOSSES = {
    "guided": {"nasalization", "pseudo_label_posture"},
    "adapting": {"nasalization", "supervised_jerk", "teacher_posture"},
}
# These allow for another CPU's float32 rounding, which the tract's resonances amplify in gradients.
OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 5e-3


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setattr(precision, "get_autocast_dtype", lambda _: torch.float32)


def load_losses(case_name):
    arrays = load_reference_arrays(f"{case_name}/loss/")
    return {name: float(value) for name, value in arrays.items()}


def load_crops(crops_class, prefix):
    arrays = load_reference_arrays(prefix)
    return crops_class(**{name: torch.tensor(array) for name, array in arrays.items()})


@pytest.mark.parametrize("case_name", IMITATE_SETTINGS)
def test_imitate_losses_match_the_reference(case_name):
    objective = build_method([load_example("long")], **IMITATE_SETTINGS[case_name]).objective
    perturb_weights(objective, seed=2)  # makes the network differ from its anchor
    batch = ImitationBatch(
        load_crops(SpeechCrops, f"{case_name}/batch/speech/"),
        load_crops(BabbleCrops, f"{case_name}/batch/babble/"),
        load_crops(ReplayCrops, f"{case_name}/batch/replay/"),
    )
    losses = objective.train()(batch)
    expected = load_losses(case_name)
    for name in expected.keys() - CHANGED_LOSSES[case_name]:
        assert losses[name].item() == pytest.approx(expected[name], rel=OUTPUT_TOLERANCE), name


def run_emjem_round():
    """Return the values that the reference file stores."""
    method = build_method([load_example("long")], method="emjem", width=64, epochs=1)
    objective = method.objective
    for head in (objective.inverse.control_head, objective.inverse.utterance_head):
        head[1].weight.data += 1 - INITIAL_OUTPUT_STD  # that commit initialized it to 1
    architecture = load_constants()["architectures"]["emjem"]
    objective.inverse.control_ranges = LinearRanges(architecture["control_ranges"])
    objective.inverse.voice_ranges = LinearRanges(architecture["voice_ranges"])
    perturb_weights(objective, seed=2)

    losses = objective.train()(sample_step_batch(method, 0))
    weights = list(objective.parameters())
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    torch.stack(list(losses.values())).sum().backward()
    gradient_norms = [weight.grad.norm().item() for weight in weights]
    initial_weights = [weight.detach().clone() for weight in weights]
    for optimizer in method.build_optimizers():
        optimizer.step()
    return {
        "losses": {name: loss.item() for name, loss in losses.items()},
        "gradient_norms": gradient_norms,
        "update_norms": [(new - old).norm().item() for new, old in zip(weights, initial_weights)],
        "lr_multipliers": [method.get_lr_multiplier(index) for index in range(16)],
    }


def test_emjem_round_matches_the_reference():
    actual = run_emjem_round()
    expected = load_reference_arrays("emjem/")
    assert actual["losses"] == pytest.approx(load_losses("emjem"), rel=OUTPUT_TOLERANCE)
    assert actual["lr_multipliers"] == expected["lr_multipliers"].tolist()
    # Rounding noise is the whole gradient of a bias before batch norm, and Adam normalizes it.
    is_significant = expected["gradient_norms"] > 1e-5
    for name in ("gradient_norms", "update_norms"):
        np.testing.assert_allclose(
            np.array(actual[name])[is_significant],
            expected[name][is_significant],
            rtol=GRADIENT_TOLERANCE,
            err_msg=name,
        )
    assert np.array(actual["gradient_norms"])[~is_significant].max(initial=0) < 1e-4
