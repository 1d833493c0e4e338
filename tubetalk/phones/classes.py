"""The phone classes in which posteriors are compared, and their feature vectors."""

import numpy as np

from trm.phone_features import BACKNESS, HEIGHT, MANNER, PLACE, VOICING
from trm.postures import PHONES

# A model's outputs for these phones are added to another's, because labels do not separate them.
MERGED_PHONES = {"e": "ey", "o": "ow", "ax": "ah"}
PHONE_CLASSES = tuple(phone for phone in PHONES if phone not in MERGED_PHONES)
PHONE_INDEX = {phone: PHONE_CLASSES.index(MERGED_PHONES.get(phone, phone)) for phone in PHONES}
SONORITY = {
    phone: "sonorant" if MANNER[phone] in ("vowel", "nasal", "approximant") else "obstruent"
    for phone in PHONE_CLASSES[1:]
}


def build_indicator_matrix(attribute: dict[str, str]) -> tuple[list[str], np.ndarray]:
    """Return the values of `attribute`, and (classes, values) flags of the classes with each."""
    values = list(dict.fromkeys(attribute.values()))
    return values, np.array(
        [[attribute.get(p) == value for value in values] for p in PHONE_CLASSES], float
    )


def _build_phone_embeddings() -> np.ndarray:
    attributes = (MANNER, SONORITY, PLACE, VOICING, HEIGHT, BACKNESS)
    indicators = [build_indicator_matrix(attribute)[1] for attribute in attributes]
    embeddings = np.hstack([np.eye(len(PHONE_CLASSES)), *indicators])
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


# (classes, dimensions) unit vectors, whose dot product grows with the number of shared features.
PHONE_EMBEDDINGS = _build_phone_embeddings()
