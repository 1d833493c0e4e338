import numpy as np
import pytest
import torch

import trm
from learner.methods.imitate.ema_guidance import compute_constriction_loss, compute_probe_loss
from learner.methods.imitate.formant_loss import compute_phase_errors
from learner.model_config import SENSOR_CHANNELS
from trm.babble import say
from trm.formants import compute_formants
from trm.parameters import ControlColumn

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
