import contextlib
import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from learner.audio.mel import MEL_BIN_COUNT
from learner.config import LossWeights, config_from_settings
from learner.methods.imitate.objective import ImitationObjective
from learner.methods.registry import build_objective
from learner.model_config import ImitateModelConfig
from learner.nn import precision
from tests.helpers.batches import (
    TINY_SETTINGS,
    build_method,
    concatenate_batches,
    load_example,
    sample_step_batch,
)
from trm.errors import InputError

IMITATION_STEP = 4  # the first step after babble pretraining
METHODS_PAGE = Path(__file__).parents[3] / "docs" / "methods.md"


@pytest.fixture
def examples():
    return [load_example(name) for name in ("long", "degraded", "short")]


def test_consistency_target_uses_the_statistics_of_the_clean_speech(examples):
    method = build_method(examples)
    batch = sample_step_batch(method, IMITATION_STEP)
    speech = batch.speech
    difference = speech.speaker_statistics - speech.target_speaker_statistics
    assert difference[speech.degraded_indices, :MEL_BIN_COUNT].abs().amax(1).min() > 0.1

    speech.input_mel.copy_(speech.target_mel)
    loss_with_degraded_statistics = method.objective(batch)["degradation_consistency"]
    speech.speaker_statistics.copy_(speech.target_speaker_statistics)
    loss_with_clean_statistics = method.objective(batch)["degradation_consistency"]
    assert loss_with_clean_statistics < 0.1 * loss_with_degraded_statistics


def test_distillation_trains_only_the_inverse_network(examples):
    method = build_method(examples, start_from="model")
    objective = method.objective
    objective(sample_step_batch(method, 0))["phone_distillation"].backward()
    assert objective.inverse.head.weight.grad.abs().max() > 0
    assert objective.forward_model.head.weight.grad is None
    assert all(weight.grad is None for weight in objective.anchor.network.parameters())


def test_anchor_is_not_saved(examples):
    adapting_weights = build_method(examples, start_from="model").objective.get_weights()
    assert adapting_weights.keys() == build_method(examples).objective.get_weights().keys()


@pytest.mark.parametrize("is_adapting", [False, True])
def test_step_leaves_no_tensor_on_the_cpu(examples, monkeypatch, is_adapting):
    """Like a GPU, the meta device rejects CPU tensors. It also has no values to synchronize on."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    start_from = "model" if is_adapting else None
    method = build_method(examples, "meta", variants=3, start_from=start_from)
    losses = method.objective(sample_step_batch(method, IMITATION_STEP).to("meta"))
    sum(losses.values()).backward()
    muon, _ = method.build_optimizers()
    muon.step()
    assert "degradation_consistency" in losses
    assert ("phone_distillation" if is_adapting else "pseudo_label_posture") in losses
    assert all(loss.is_meta for loss in losses.values())


def test_losses_of_concatenated_batches_are_the_mean_of_their_losses(examples, monkeypatch):
    monkeypatch.setattr(precision, "get_autocast_dtype", lambda _: torch.float32)
    method = build_method(examples)
    batches = [sample_step_batch(method, IMITATION_STEP) for _ in range(2)]
    with torch.no_grad():
        first, second = (method.objective(batch) for batch in batches)
        combined = method.objective(concatenate_batches(*batches))
    expected = {name: (first[name] + second[name]) / 2 for name in first}
    torch.testing.assert_close(combined, expected, rtol=1e-4, atol=1e-6)


def test_configured_loss_weight_scales_only_its_loss(examples):
    losses = []
    for overrides in ({}, {"jerk": 3 * LossWeights().jerk}):
        method = build_method(examples, loss_weights=overrides)
        with torch.no_grad():
            losses.append(method.objective(sample_step_batch(method, IMITATION_STEP)))
    default_losses, changed_losses = losses
    assert default_losses["jerk"] > 0
    expected = default_losses | {"jerk": 3 * default_losses["jerk"]}
    torch.testing.assert_close(changed_losses, expected)


def test_weights_load_without_a_phone_classifier_but_not_with_part_of_one(examples):
    config = config_from_settings(TINY_SETTINGS)
    weights = build_method(examples).objective.get_weights()
    format_1_weights = {
        name: value for name, value in weights.items() if not name.startswith("phone_classifier.")
    }
    loaded_weights = build_objective(config, weights=format_1_weights).get_weights()
    np.testing.assert_equal(
        loaded_weights, build_objective(config).get_weights() | format_1_weights
    )

    del weights["phone_classifier.layers.0.bias"]
    with pytest.raises(RuntimeError, match="phone_classifier.layers.0.bias"):
        build_objective(config, weights=weights)


def test_guidance_by_ema_lengthens_the_kernels_without_changing_the_outputs(examples):
    original = build_objective(config_from_settings(TINY_SETTINGS))
    config = config_from_settings(TINY_SETTINGS | {"guide": "ema"})
    extended = build_objective(config, original.model_config, original.get_weights())
    assert extended.model_config.kernel_frames > original.model_config.kernel_frames
    actual, expected = (
        objective.inverse.predict_outputs(examples[0].features).frame_outputs
        for objective in (extended, original)
    )
    torch.testing.assert_close(actual, expected)


def test_model_with_another_phone_inventory_is_not_trained():
    with pytest.raises(InputError, match="phone inventory"):
        ImitationObjective(ImitateModelConfig(8, 1, phones=("pau", "aa")), LossWeights(), False)


def test_docs_list_every_loss_with_its_default_weight():
    rows = re.findall(r"^\| `(\w+)_loss` \| ([\d.]+) \|", METHODS_PAGE.read_text("utf-8"), re.M)
    assert {name: float(weight) for name, weight in rows} == dataclasses.asdict(LossWeights())
