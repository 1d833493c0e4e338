"""Feature probabilities with known phone times."""

import numpy as np

from trm.phonological_features import get_feature_vector

FRAMES_PER_PHONE = 8  # 0.1 s


def plant_features(phones):
    """Return the probabilities of space-separated IPA `phones`, in which "_" is a pause."""
    vectors = [get_feature_vector(phone.strip("_")) for phone in phones.split()]
    return np.repeat(0.02 + 0.96 * np.array(vectors), FRAMES_PER_PHONE, axis=0)
