import numpy as np
import pytest

from learner.audio.mel import FRAME_RATE
from learner.labels.intervals import Interval
from trm.babble import generate_utterance, sample_phones
from trm.postures import PHONES
from tubetalk.evaluation.articulation import collect_phone_tokens, compute_auc, score_articulation


def test_auc_counts_ties_as_half():
    assert compute_auc([1, 2], [0, 1]) == pytest.approx(0.875)
    assert compute_auc([1, 1], [1]) == 0.5
    assert compute_auc([], [0]) is None


def test_metrics_are_none_without_tokens():
    assert set(score_articulation(collect_phone_tokens([])).values()) == {None}


def test_true_labels_score_high_and_shuffled_labels_score_near_half():
    rng = np.random.default_rng(0)
    phones, phone_progress = sample_phones(rng, 30000)
    utterance = generate_utterance(rng, phones, phone_progress)
    start_frames = np.flatnonzero(np.diff(phone_progress) < 0) + 1
    times = start_frames / FRAME_RATE

    def score_labels(labels):
        intervals = [Interval(*fields) for fields in zip(times, times[1:], labels)]
        return score_articulation(collect_phone_tokens([(utterance, intervals)]))

    labels = np.array(PHONES)[phones[start_frames]]
    true_scores, shuffled_scores = score_labels(labels), score_labels(rng.permutation(labels))
    for name in ("auc_lips", "auc_tongue_tip", "auc_velum", "auc_vowel_front"):
        assert true_scores[name] > 0.85, name
        assert abs(shuffled_scores[name] - 0.5) < 0.13, name
