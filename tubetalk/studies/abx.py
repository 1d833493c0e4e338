"""ABX discrimination of intervocalic consonants: overall, by place and by manner.

In a triplet, A and X are different tokens of one consonant, and B is a token of another.
The triplet is correct if X is nearer to A than to B.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from learner.labels.intervals import get_frame_indices
from trm.errors import InputError
from trm.jit import compile_cached
from trm.phone_features import MANNER, PLACE, index_by_member
from trm.postures import VOWELS
from tubetalk.studies.data import StudyUtterance

TRIPLETS_PER_PAIR = 50  # for each ordered pair of consonants
TIE_TOLERANCE = 1e-9
NORM_EPSILON = 1e-12
_MERGED_PLACES = index_by_member(
    labial="bilabial labiodental labiovelar", alveolar="lateral", postalveolar="rhotic palatal"
)
# The consonants of the task, in five classes of place.
PLACE_BY_PHONE = {
    phone: _MERGED_PLACES.get(place, place)
    for phone, place in PLACE.items()
    if phone not in ("er", "hh")
}


class AbxTask:
    """Random triplets of tokens. A token is a (start, stop) span of the concatenated frames."""

    def __init__(self, utterances: Sequence[StudyUtterance], rng: np.random.Generator) -> None:
        spans = _find_consonant_spans(utterances)
        self.token_count = sum(len(phone_spans) for phone_spans in spans.values())
        self.phone_pairs = [
            (phone, other_phone)
            for phone, other_phone in itertools.permutations(spans, 2)
            if len(spans[phone]) > 1
        ]
        if not self.phone_pairs:
            raise InputError(
                "ABX needs phone times, with several consonants between vowels, but "
                f"{len(utterances)} utterances have {self.token_count}"
            )
        triplets = [
            _sample_triplets(spans[phone], spans[other_phone], rng)
            for phone, other_phone in self.phone_pairs
        ]
        self.x_spans, self.a_spans, self.b_spans = np.concatenate(triplets, axis=1)

    def compute_margins(self, embeddings: np.ndarray) -> np.ndarray:
        """Return distance(X, B) - distance(X, A) per triplet, for (frames, size) `embeddings`."""
        norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
        unit_vectors = (embeddings / (norms + NORM_EPSILON)).astype(np.float64)
        b_distances = _compute_dtw_distances(unit_vectors, self.x_spans, self.b_spans)
        a_distances = _compute_dtw_distances(unit_vectors, self.x_spans, self.a_spans)
        return b_distances - a_distances

    def compute_scores(self, margins: np.ndarray) -> dict[str, float]:
        """Return the accuracy for each contrast that some pair of consonants has.

        A tie counts as an error.
        """
        is_correct = margins > TIE_TOLERANCE
        accuracies = is_correct.reshape(len(self.phone_pairs), TRIPLETS_PER_PAIR).mean(axis=1)
        place_differs = self._compare_classes(PLACE_BY_PHONE)
        manner_differs = self._compare_classes(MANNER)
        masks = {
            "overall": np.ones(len(self.phone_pairs), bool),
            "place": place_differs & ~manner_differs,
            "manner": manner_differs & ~place_differs,
        }
        return {name: float(accuracies[mask].mean()) for name, mask in masks.items() if mask.any()}

    def _compare_classes(self, class_by_phone: dict[str, str]) -> np.ndarray:
        """Return whether the two phones of each pair belong to different classes."""
        return np.array([class_by_phone[a] != class_by_phone[b] for a, b in self.phone_pairs])


def _find_consonant_spans(utterances: Sequence[StudyUtterance]) -> dict[str, np.ndarray]:
    """Return (tokens, 2) spans for each intervocalic consonant, omitting sensor dropouts."""
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    frame_offset = 0
    for utterance in utterances:
        phones = [interval.phone for interval in utterance.phones]
        is_valid = utterance.is_valid
        for index in range(1, len(phones) - 1):
            phone = phones[index]
            is_intervocalic = phones[index - 1] in VOWELS and phones[index + 1] in VOWELS
            if phone is None or phone not in PLACE_BY_PHONE or not is_intervocalic:
                continue
            frames = get_frame_indices(utterance.phones[index], len(is_valid))
            if len(frames) > 0 and is_valid[frames].all():
                span = (frame_offset + frames[0], frame_offset + frames[-1] + 1)
                spans[phone].append(span)
        frame_offset += len(is_valid)
    return {phone: np.array(phone_spans) for phone, phone_spans in spans.items()}


def _sample_triplets(
    spans: np.ndarray, other_spans: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return (3, TRIPLETS_PER_PAIR, 2): X and A from `spans`, and B from `other_spans`."""
    x_indices = rng.integers(len(spans), size=TRIPLETS_PER_PAIR)
    a_indices = (x_indices + rng.integers(1, len(spans), TRIPLETS_PER_PAIR)) % len(spans)
    b_indices = rng.integers(len(other_spans), size=TRIPLETS_PER_PAIR)
    return np.stack([spans[x_indices], spans[a_indices], other_spans[b_indices]])


@compile_cached(fastmath={"reassoc"})
def _compute_dtw_distances(
    unit_vectors: np.ndarray, first_spans: np.ndarray, second_spans: np.ndarray
) -> np.ndarray:
    """Return the mean cosine distance along the optimal warping path of each pair of spans."""
    distances = np.empty(len(first_spans))
    for pair_index in range(len(first_spans)):
        first = unit_vectors[first_spans[pair_index, 0] : first_spans[pair_index, 1]]
        second = unit_vectors[second_spans[pair_index, 0] : second_spans[pair_index, 1]]
        cost = np.full((len(first) + 1, len(second) + 1), np.inf)
        path_length = np.zeros(cost.shape)
        cost[0, 0] = 0
        for i in range(len(first)):
            for j in range(len(second)):
                # (row, column) is the predecessor with the lowest cost.
                row, column = i, j
                if cost[i, j + 1] < cost[row, column]:
                    row, column = i, j + 1
                if cost[i + 1, j] < cost[row, column]:
                    row, column = i + 1, j
                cosine = 0.0
                for k in range(unit_vectors.shape[1]):
                    cosine += first[i, k] * second[j, k]
                cost[i + 1, j + 1] = cost[row, column] + 1 - cosine
                path_length[i + 1, j + 1] = path_length[row, column] + 1
        distances[pair_index] = cost[-1, -1] / path_length[-1, -1]
    return distances
