import dataclasses

import numpy as np
import pytest
import torch

from learner.audio.augmentation.degradation import apply_telephone_filter
from learner.audio.augmentation.variants import NO_SOURCE_FRAME
from learner.audio.frontend import (
    SPEAKER_STATISTICS_SIZE,
    AudioFeatures,
    extract_features,
)
from learner.audio.io.codec import read_recording
from learner.audio.mel import MEL_BIN_COUNT
from learner.corpus.examples import ClipAnnotations, LabelerTargets
from learner.labels.intervals import label_frames
from learner.methods.imitate.batch import CROP_FRAMES
from learner.methods.imitate.sampler import MAX_PADDING_FRAMES, CropSampler
from learner.model_config import ImitateModelConfig
from tests.helpers.batches import make_example

MIDDLE_FRAME = CROP_FRAMES // 2


def make_flat_example(input_values, target_values=None):
    """Return an example whose pitch, and all bins of whose input, are `input_values` per frame."""
    features = AudioFeatures(
        input_mel=input_values[:, None].repeat(MEL_BIN_COUNT, 1),
        pitch=input_values,
        is_voiced=np.ones(len(input_values), bool),
        speaker_statistics=np.zeros(SPEAKER_STATISTICS_SIZE),
        speech_level=0.1,
        rms=0.1,
    )
    if target_values is None:
        return make_example(features)
    return make_example(features, make_flat_example(target_values).features)


def sample_crops(examples, count):
    sampler = CropSampler(examples, False, torch.device("cpu"), ImitateModelConfig(32, 2))
    return sampler.sample_batch(np.random.default_rng(0), count)


@pytest.mark.parametrize("frame_count", [1, 30, CROP_FRAMES, 300])
def test_crops_are_consecutive_frames_padded_with_silence(frame_count):
    frame_numbers = np.arange(1.0, frame_count + 1)
    crops = sample_crops([make_flat_example(frame_numbers)], 400)
    cropped_numbers = crops.input_mel[..., 0].round().numpy()
    assert set(cropped_numbers.ravel()) == {0, *frame_numbers}
    for row, pitch in zip(cropped_numbers, crops.pitch.numpy()):
        clip_indices = np.flatnonzero(row)
        assert clip_indices[0] <= MAX_PADDING_FRAMES
        assert (np.diff(row[clip_indices]) == 1).all()
        np.testing.assert_array_equal(row[clip_indices], pitch[clip_indices])


def test_degraded_crops_are_oversampled_twofold_and_have_clean_targets():
    clean = make_flat_example(np.full(300, 0.25))
    degraded = make_flat_example(np.full(300, 0.75), np.full(300, 0.5))
    examples = [clean] * 4 + [degraded] + [clean] * 2

    crops = sample_crops(examples, 8)
    assert crops.input_mel[:, MIDDLE_FRAME, 0].tolist() == [0.75] * 2 + [0.25] * 6
    assert crops.target_mel[crops.degraded_indices, MIDDLE_FRAME, 0].tolist() == [0.5] * 2
    assert sample_crops(examples, 2).input_mel[:, MIDDLE_FRAME, 0].tolist() == [0.75, 0.25]


def test_target_statistics_of_a_telephone_crop_are_those_of_the_clean_speech(clips_directory):
    samples = read_recording(clips_directory / "00.wav")
    features = extract_features(apply_telephone_filter(samples))
    clean_features = extract_features(samples)
    degraded = make_example(features, clean_features)
    expected_mean = clean_features.speaker_statistics[:MEL_BIN_COUNT]

    crops = sample_crops([degraded, make_example(clean_features)], 4)
    row = crops.degraded_indices[0]
    assert np.abs(crops.speaker_statistics[row, :MEL_BIN_COUNT].numpy() - expected_mean).max() > 0.1
    np.testing.assert_allclose(
        crops.target_speaker_statistics[row, :MEL_BIN_COUNT], expected_mean, atol=1e-3
    )


def test_labeler_targets_follow_the_source_frames_and_the_formant_scale():
    tracks = {field.name: np.arange(300.0)[:, None] for field in dataclasses.fields(LabelerTargets)}
    targets = LabelerTargets(**tracks)
    source_frames = np.r_[[NO_SOURCE_FRAME] * 10, 100:300:2]
    other_example, example = (make_flat_example(source_frames.astype(float)) for _ in range(2))
    annotations = ClipAnnotations(*label_frames([], 300), targets)
    examples = [
        dataclasses.replace(
            item,
            annotations=dataclasses.replace(annotations),
            source_frames=source_frames,
            formant_scale=2,
        )
        for item in (other_example, example)
    ]
    crops = sample_crops(examples, 20)
    targets, expected_frames = crops.labeler_targets, crops.input_mel[..., :1]
    torch.testing.assert_close(targets.mask, (expected_frames >= 100).float())
    torch.testing.assert_close(targets.sensors * targets.mask, expected_frames * targets.mask)
    torch.testing.assert_close(targets.formants_hz, 2 * targets.sensors)


def test_long_silence_around_the_speech_is_not_sampled():
    example = make_flat_example(np.arange(1.0, 1001))
    example.features.is_voiced[:400] = example.features.is_voiced[600:] = False
    frames = sample_crops([example], 400).pitch - 1
    assert 400 - CROP_FRAMES < frames.min() < 350 and 650 < frames.max() < 600 + CROP_FRAMES
