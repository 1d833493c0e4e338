import numpy as np
import pytest
import torch

import trm
from learner.methods.imitate.ema_guidance import (
    EmaGuidance,
    compute_constriction_loss,
    compute_probe_loss,
    compute_token_loss,
)
from learner.methods.imitate.formant_loss import compute_phase_errors
from learner.model_config import SENSOR_CHANNELS
from trm.babble import say
from trm.formants import compute_formants
from trm.parameters import ControlColumn
from trm.postures import PHONES

MASK = torch.ones(4, 96, 1)


@pytest.mark.parametrize("vowel", ["iy", "ae", "aa", "uw"])
def test_phase_error_changes_sign_at_the_tube_resonances(vowel):
    utterance = say(vowel, np.random.default_rng(0))
    utterance = trm.Utterance(utterance.voice, utterance.controls[4:5])
    arrays = utterance.voice, utterance.controls, compute_formants(utterance)
    voices, controls, formants_hz = (torch.tensor(array).float()[None] for array in arrays)
    assert (compute_phase_errors(voices, controls, 0.94 * formants_hz) < 0).all()
    assert (compute_phase_errors(voices, controls, 1.06 * formants_hz) > 0).all()


def test_probe_reads_real_movements_but_not_tiny_ones():
    torch.manual_seed(0)
    movements = torch.randn(4, 96, 16)
    sensors = movements[..., ControlColumn.TRACT_RADII] @ torch.randn(8, 12) / 8**0.5
    assert compute_probe_loss(1 + 0.3 * movements, sensors, MASK) < 0.01
    assert compute_probe_loss(1 + 0.01 * movements, sensors, MASK) > 0.8 * sensors.var()


def test_constriction_loss_is_zero_when_openings_follow_their_sensors():
    torch.manual_seed(0)
    controls, sensors_mm = torch.rand(4, 96, 16), torch.zeros(4, 96, 12)
    tip_radius = controls[..., ControlColumn.R6 : ControlColumn.R8].amin(2)
    openings = {
        "ll_y": 2 + controls[..., ControlColumn.R8],
        "tt_y": tip_radius,
        "td_y": controls[..., ControlColumn.R5],
    }
    for channel, opening in openings.items():
        sensors_mm[..., SENSOR_CHANNELS.index(channel)] = -10 * opening
    mask = MASK.clone()
    mask[0], sensors_mm[0] = 0, 50  # masked frames must not count
    assert compute_constriction_loss(controls, sensors_mm, mask) == pytest.approx(0, abs=1e-3)
    assert compute_constriction_loss(controls.flip(1), sensors_mm, mask) > 0.8


def test_token_loss_ignores_errors_that_the_phones_explain():
    torch.manual_seed(0)
    phones = torch.eye(5)[torch.randint(5, (4, 16))].repeat_interleave(6, dim=1)
    phone_errors = phones @ torch.randn(5, 12) + phones.roll(6, 1) @ torch.randn(5, 12)
    token_errors = 0.5 * torch.randn(4, 96, 12)
    assert compute_token_loss(phone_errors, phones, MASK) < 1e-3
    loss = compute_token_loss(phone_errors + token_errors, phones, MASK)
    assert loss.item() == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize(
    ("phone", "volume_db", "penalized"),
    [
        ("s", 26, set()),
        ("s", -4, {"fricative"}),
        ("aa", -4, set()),
        ("aa", 26, {"stray_frication"}),
        ("pau", 26, {"stray_frication"}),
        ("t", 26, set()),
    ],
)
def test_frication_belongs_to_fricatives(phone, volume_db, penalized):
    band = {"frication_position": 6.6, "frication_centre": 6000, "frication_bandwidth": 2000}
    controls = torch.tensor(trm.make_controls(4, frication_volume=volume_db, **band)[None]).float()
    probabilities = torch.eye(len(PHONES))[PHONES.index(phone)].expand(1, 4, -1)
    losses = EmaGuidance(8).compute_frication_losses(controls, probabilities)
    assert {name for name, loss in losses.items() if loss > 1e-6} == penalized


@pytest.mark.parametrize(("phone", "expected_db"), [("s", 15), ("hh", 0), ("aa", 0)])
def test_loud_aspiration_is_penalized_only_in_oral_fricatives(phone, expected_db):
    controls = torch.tensor(trm.make_controls(4, aspiration_volume=45)[None]).float()
    probabilities = torch.eye(len(PHONES))[PHONES.index(phone)].expand(1, 4, -1)
    losses = EmaGuidance(8).compute_frication_losses(controls, probabilities)
    assert losses["stray_aspiration"] == expected_db
