"""Labeling examples with a teacher, and training a student on them."""

import pickle

import pytest
import torch

from learner.distillation.dataset import CROP_FRAMES, label_examples
from learner.distillation.examples import prepare_examples
from learner.distillation.losses import compute_frame_targets
from learner.distillation.student import DistillationConfig, build_student, train_student
from tests.helpers.causal_models import build_random_teacher


@pytest.fixture(scope="module")
def examples(clips_directory):
    return pickle.loads(pickle.dumps(prepare_examples(sorted(clips_directory.glob("*.wav")))))


def test_batched_labels_equal_the_outputs_for_each_clip(examples):
    teacher = build_random_teacher()
    dataset = label_examples(teacher, examples)
    shortest = min(reversed(examples), key=lambda example: len(example.teacher_features))
    expected = compute_frame_targets(teacher, teacher.predict_outputs(shortest.teacher_features))
    frame_count = len(shortest.student_mel)
    assert torch.equal(dataset.mel[-frame_count:], torch.from_numpy(shortest.student_mel))
    for name, target in dataset.frame_targets.items():
        interior = slice(frame_count - 4)  # smoothing differs at the end of a padded clip
        torch.testing.assert_close(
            target[-frame_count:][interior].float(),
            expected[name][0, interior],
            atol=0.02,
            rtol=0.01,
        )


def test_crops_stay_within_one_clip_and_include_cold_starts(examples):
    dataset = label_examples(build_random_teacher(), examples)
    dataset.pitch[:] = torch.arange(len(dataset.pitch))
    batch = dataset.sample_batch(64, 3, torch.Generator().manual_seed(0))
    indices = batch.pitch.long()
    assert indices.shape == (64, CROP_FRAMES)
    assert (dataset.clip_indices[indices] == dataset.clip_indices[indices[:, :1]]).all()
    assert torch.equal(batch.mask[:, 0], torch.isin(indices[:, 0], dataset.clip_boundaries))
    assert batch.mask[:, 0].sum() >= 16
    has_lookahead = indices[:, 3:] == indices[:, :-3] + 3
    assert has_lookahead[batch.mask[:, :-3]].all() and not batch.mask[:, -3:].any()


@torch.no_grad()
def test_a_student_of_the_same_size_starts_from_the_teacher():
    teacher = build_random_teacher()
    mel, pitch, statistics = torch.rand(1, 40, 80), torch.ones(1, 40), torch.rand(1, 161)
    # The full look-ahead reproduces the teacher. A shorter one does so for a constant signal.
    for lookahead_frames, input_mel in [(4, mel), (1, mel[:, :1].expand_as(mel))]:
        student = build_student(teacher, DistillationConfig(lookahead_frames=lookahead_frames))
        actual, expected = (
            model(input_mel, pitch, statistics).hidden[:, 10:-10] for model in (student, teacher)
        )
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_training_brings_the_student_close_to_the_teacher(examples):
    teacher = build_random_teacher()
    dataset = label_examples(teacher, examples)

    def train(step_count):
        config = DistillationConfig(
            width=32, depth=2, step_count=step_count, batch_size=4, learning_rate=1e-2
        )
        return train_student(build_student(teacher, config), dataset, config)

    untrained, trained = train(1), train(100)
    for name in ("tract", "source", "sensors", "phones"):
        assert trained[name] < 0.3 * untrained[name]
