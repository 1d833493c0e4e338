"""EmJEm's sampling, batches and sizes."""

import numpy as np
import pytest

from learner.config import HardwareResources, config_from_settings
from learner.methods.emjem.method import EmJEmMethod
from learner.simulation.records import FixedGain, SynthesisResult, TargetRms
from tests.helpers.batches import build_method, load_example

SETTINGS = {"method": "emjem", "width": 4, "epochs": 2, "samples": 1}


def resolve_sizes(**settings):
    config = config_from_settings({"method": "emjem"} | settings)
    return EmJEmMethod.resolve_default_sizes(config, HardwareResources(gpu_count=2), [300])


def test_default_sizes_are_the_papers():
    config = resolve_sizes()
    method = config.method
    assert (method.width, method.epoch_count, config.optimizer.batch_size) == (64, 10, 180)
    assert (method.clip_count, method.crop_frames) == (None, None)
    assert (method.sample_count, config.optimizer.learning_rate) == (1, None)


def test_explicit_settings_override_the_preset():
    config = resolve_sizes(preset="quick", epochs=10, sigma=0, batch=7)
    assert (config.method.epoch_count, config.method.noise_std) == (10, 0)
    assert config.optimizer.batch_size == 7
    assert config.method.width < 64


def test_single_sample_is_the_validation_request():
    example = load_example("long")
    method = build_method([example], **SETTINGS)
    (request,), (expected,) = method.generate_requests(0), method.invert_examples([example])
    np.testing.assert_array_equal(request.controls, expected.controls)
    np.testing.assert_array_equal(request.constants, expected.constants)
    assert request.level == FixedGain(method.objective.model_config.sampling_gain)
    assert expected.level == TargetRms(example.features.rms)


@pytest.mark.parametrize(("noise_frames", "expected_correlation"), [(0, 0), (2, np.exp(-1 / 4))])
def test_samples_have_the_requested_noise(noise_frames, expected_correlation):
    settings = SETTINGS | {"samples": 40, "sigma": 0.02, "noise_frames": noise_frames}
    method = build_method([load_example("long")], **settings)
    controls = np.stack([request.controls for request in method.generate_requests(1)])
    normalized = method.objective.inverse.control_ranges.normalize(controls)
    noise = (normalized - normalized.mean(axis=0))[..., :7] / 0.02
    assert noise.std() == pytest.approx(1, abs=0.05)
    assert (noise[:, 2:] * noise[:, :-2]).mean() == pytest.approx(expected_correlation, abs=0.06)


def test_ranks_share_the_crops_of_a_round():
    method = build_method([load_example("long")] * 4, clips=5, crop=16, **SETTINGS)
    method.world_size, frame_counts = 2, []
    for method.rank in (0, 1):
        frame_counts.append([len(request.controls) for request in method.generate_requests(1)])
    assert frame_counts == [[16] * 3, [16] * 2]


def test_each_epoch_gathers_every_row_with_its_own_parameters():
    method = build_method([load_example("long")], batch=4, at_once=2, **SETTINGS)
    network, results = method.objective.inverse, []
    for length in range(1, 8):  # every value of a row is a function of its length
        values = np.full((length, 80), length / 8)
        parameters = network.decode_parameters(values[0, :12], values[:, :16])
        results.append(SynthesisResult(*parameters, 1.0, values.astype(np.float16)))
    steps = list(method.iterate_batches(0, lambda *_: results, len(results)))
    assert [len(micro_batches) for micro_batches in steps] == [2] * 4
    for epoch_steps in (steps[:2], steps[2:]):
        batches = [batch for micro_batches in epoch_steps for batch in micro_batches]
        assert {length for batch in batches for length in batch.frame_counts} == set(range(1, 8))
        for batch in batches:
            expected = np.array(batch.frame_counts) / 8
            np.testing.assert_allclose(batch.target_voices[:, 1], expected, atol=1e-6)
            for frames in (batch.observations, batch.target_controls):
                np.testing.assert_allclose(frames[:, 0], expected.repeat(batch.frame_counts))
