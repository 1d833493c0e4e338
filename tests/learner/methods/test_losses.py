import pytest
import torch

from learner.labels.intervals import UNLABELED
from learner.methods.imitate.losses import (
    compute_jerk_loss,
    compute_pause_closure_loss,
    compute_posture_loss,
)
from trm.postures import PAUSE_INDEX

LIPS_COLUMN = 6


def compute_closure_loss(closure_frame_count, is_labeled=False):
    """Return the pause closure loss of a lip closure that is silent, or labeled as a pause."""
    radii, power = torch.ones(1, 60, 8), torch.ones(1, 60)
    phones = torch.full((1, 60), UNLABELED)
    closure = slice(20, 20 + closure_frame_count)
    radii[0, closure, LIPS_COLUMN] = 0
    if is_labeled:
        phones[0, closure] = PAUSE_INDEX
    else:
        power[0, closure] = 0
    return compute_pause_closure_loss(radii, power, phones)


def test_closure_is_penalized_in_a_pause_but_not_in_a_stop():
    assert compute_closure_loss(8) == 0
    assert compute_closure_loss(25) > 0
    assert compute_closure_loss(25, is_labeled=True) == compute_closure_loss(25)


def test_posture_loss_ignores_overshoot_only_in_a_closure():
    def compute_loss(radius, target):
        return compute_posture_loss(torch.tensor([radius]), torch.tensor([target]))

    assert compute_loss(-0.5, 0.0) == 0
    assert compute_loss(0.5, 0.0) == pytest.approx(0.3)
    assert compute_loss(0.5, 1.0) == pytest.approx(0.3)


def test_jerk_is_the_squared_third_difference():
    times = torch.arange(10.0)[None, :, None]
    assert compute_jerk_loss(times**2) == 0
    assert compute_jerk_loss(times**3) == 36
