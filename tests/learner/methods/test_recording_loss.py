import dataclasses

import numpy as np
import pytest
import torch

import trm
from learner.audio.mel import SAMPLE_RATE, SILENCE_VALUE, compute_log_mel
from learner.audio.short_window import compute_short_window_levels
from learner.methods.imitate.recording_loss import TUBE_ALONE_FRACTION, RecordingLoss
from learner.nn.features import mel_to_power
from learner.nn.forward_model import ForwardModel

FRAME_COUNT, GAIN = 96, 300
VOICE = trm.make_voice(control_rate=80, length=16, loss=2)


def make_fricative(centre_hz):
    radii = {f"r{region}": 1.0 for region in range(1, 9)}
    controls = trm.make_controls(
        FRAME_COUNT, frication_volume=25, frication_position=7, frication_bandwidth=500, **radii
    )
    utterance = trm.Utterance(VOICE, controls)
    return utterance.replace({"frication_centre": np.resize(centre_hz, FRAME_COUNT)})


def compute_losses(imitation, recording, gain_db=0):
    """Score the untrained surrogate's prediction of `imitation` against the tube's `recording`."""
    (waveform,) = trm.synthesize([recording], SAMPLE_RATE, scale=False)
    mel, levels = (
        torch.tensor(analyze(GAIN * waveform)[None, :FRAME_COUNT])
        for analyze in (compute_log_mel, compute_short_window_levels)
    )
    voices, controls = (
        torch.tensor(a[None]).float() for a in (imitation.voice, imitation.controls)
    )
    forward_model = ForwardModel()
    prediction = forward_model(voices, controls, torch.tensor([float(GAIN)]), True)
    power = forward_model.acoustics.frequency_grid.compute_waveform_power(mel_to_power(mel))
    prediction = dataclasses.replace(prediction, mel=prediction.mel + gain_db / 113)
    noise_floor = torch.full((1, 1, 80), SILENCE_VALUE)
    losses, _ = RecordingLoss()(prediction, mel, power, levels, noise_floor)
    return {name: loss.item() for name, loss in losses.items()}


def test_short_window_loss_tells_a_sweep_from_the_opposite_sweep():
    recording = make_fricative([2000, 6000])
    matching, opposite = (
        compute_losses(make_fricative(centres_hz), recording)
        for centres_hz in ([2000, 6000], [6000, 2000])
    )
    assert opposite["spectrogram"] == pytest.approx(matching["spectrogram"], rel=0.3)
    assert opposite["short_window"] > 2 * matching["short_window"]


def test_a_smooth_coloring_costs_only_the_share_of_the_tube_alone():
    utterance = make_fricative([4000])
    tilt_db = 10 * torch.cos(torch.pi * (torch.arange(80) + 0.5) / 80)
    plain, *tilted = (
        compute_losses(utterance, utterance, sign * tilt_db)["spectrogram"] for sign in (0, 1, -1)
    )
    full_cost = tilt_db.square().mean().item() / 10
    assert np.mean(tilted) - plain == pytest.approx(TUBE_ALONE_FRACTION * full_cost, rel=0.1)
