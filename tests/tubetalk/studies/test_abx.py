import numpy as np

from tests.helpers.studies import make_consonant_utterances
from tubetalk.studies.abx import AbxTask


def test_a_tie_counts_as_an_error():
    utterances = make_consonant_utterances(np.random.default_rng(0), 3, is_shuffled=False)
    task = AbxTask(utterances, np.random.default_rng(0))
    scores = task.compute_scores(task.compute_margins(np.ones((600, 4))))
    assert scores == {"overall": 0, "place": 0, "manner": 0}
