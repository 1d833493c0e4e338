import dataclasses

import numpy as np
import pytest
import torch

import trm
from learner.model_config import ArticulatorConfig, ArticulatoryModelConfig, SourceLimitsConfig
from learner.nn.articulatory_model import ArticulatoryModel, FrameOutput, TractColumn
from trm.parameters import ControlColumn, VoiceColumn


def test_extreme_outputs_give_valid_utterances_with_bounded_speed():
    torch.manual_seed(0)
    config = ArticulatoryModelConfig()
    model = ArticulatoryModel(config)
    pitch = level_db = torch.full((50, 40), -10.0)
    voice_outputs = 20 * torch.randn(50, model.voice_output_count)
    voices, _ = model.compute_voice(voice_outputs, torch.linspace(8.5, 18.2, 50))
    frame_outputs = 20 * torch.randn(50, 40, model.frame_output_count)
    controls, radii = model.compute_controls(frame_outputs, pitch, level_db)

    for voice, utterance_controls in zip(voices.numpy(), controls.numpy()):
        trm.Utterance(voice, utterance_controls).validate()
    max_displacements = sum(np.abs(item.displacements_cm) for item in config.articulators.values())
    max_steps = radii.diff(dim=1).abs().amax((0, 1))[TractColumn.ORAL].numpy()
    assert (max_steps <= max_displacements + 1e-5).all()


def test_parameters_follow_the_config_and_not_the_defaults():
    defaults = ArticulatoryModelConfig()
    config = dataclasses.replace(
        defaults,
        articulators={"lips": ArticulatorConfig((0, 0, 0, 0, 0, 0, 0.5), smoothing_passes=0)},
        rest_radii_cm=(2.0,) * 7,
        max_pitch_offset_semitones=3,
        voice_ranges=defaults.voice_ranges | {"loss": (1, 4)},
        fixed_voice=defaults.fixed_voice | {"temperature": 20},
    )
    model = ArticulatoryModel(config)
    saturated_outputs = torch.full((1, 4, model.frame_output_count), 50.0)
    controls, radii = model.compute_controls(
        saturated_outputs, torch.zeros(1, 4), torch.zeros(1, 4)
    )
    voices, _ = model.compute_voice(torch.zeros(1, model.voice_output_count), torch.tensor([17.0]))

    assert radii[0, 0, TractColumn.ORAL].tolist() == [2.0] * 6 + [2.5]
    assert controls[0, 0, ControlColumn.PITCH] == 3
    assert voices[0, VoiceColumn.LOSS] == pytest.approx(2)
    assert voices[0, VoiceColumn.TEMPERATURE] == 20


def test_source_limits_hold_for_extreme_outputs():
    torch.manual_seed(0)
    limits = SourceLimitsConfig()
    model = ArticulatoryModel(
        ArticulatoryModelConfig(source_limits=limits, min_frication_volume_db=-4)
    )
    outputs = torch.randn(200, 40, model.frame_output_count)
    outputs[..., FrameOutput.ASPIRATION_VOLUME] = -50
    outputs[..., FrameOutput.FRICATION_VOLUME] = 50
    alternation = (-1) ** torch.arange(40.0)[:, None]
    outputs[..., FrameOutput.FRICATION_CENTRE] = 50 * alternation
    outputs[..., FrameOutput.GLOTTAL_VOLUME] = alternation - 2
    controls, radii = model.compute_controls(outputs, torch.zeros(200, 40), torch.zeros(200, 40))

    narrowest_cm = radii[..., TractColumn.MOUTH].amin(2)
    frication_db = controls[..., ControlColumn.FRICATION_VOLUME]
    assert frication_db[narrowest_cm > limits.frication_radius_cm + 0.01].max() <= 0
    assert frication_db[narrowest_cm < 0.3].min() > 30
    assert controls[..., ControlColumn.ASPIRATION_VOLUME].min() >= 1
    columns = [ControlColumn.FRICATION_CENTRE, ControlColumn.GLOTTAL_VOLUME]
    assert controls[:, 6:-6, columns].diff(dim=1).abs().max() < 0.1
