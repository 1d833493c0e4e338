"""The distribution of native speakers' phones, as a classifier of tokens and its score limits."""

import functools
import io
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from tubetalk.phones.classes import PHONE_CLASSES
from tubetalk.shipped import NATIVE_SPEAKERS_PATH

# Likelihoods are raised to the power 1 / temperature in a distance, so that the runners-up count.
DISTANCE_TEMPERATURE = 3


@dataclass(frozen=True)
class NativeSpeakers:
    """What `python -m tubetalk.assets` fits to native speech, as the shipped model describes it.

    Attributes:
        weights_digest: of that model.
        feature_mean, feature_std: (features,) of the tokens.
        input_layer, hidden_layer, output_layer: (inputs + 1, outputs); the last row is the bias.
        evidence_limits: (PHONE_CLASSES,) the `Reading.weighted_evidence` that few natives exceed.
        distance_limit: the `compute_distances` that few pairs of native tokens exceed.
        mismatch_limit: the `Reading.mismatch` above which a recording has other words.
    """

    weights_digest: str
    feature_mean: np.ndarray
    feature_std: np.ndarray
    input_layer: np.ndarray
    hidden_layer: np.ndarray
    output_layer: np.ndarray
    evidence_limits: np.ndarray
    distance_limit: float
    mismatch_limit: float

    def compute_log_likelihoods(self, tokens: np.ndarray) -> np.ndarray:
        """Return (phones, PHONE_CLASSES) for (phones, features). The pause means "left out"."""
        hidden = (tokens - self.feature_mean) / self.feature_std
        for layer in (self.input_layer, self.hidden_layer):
            hidden = np.maximum(hidden @ layer[:-1] + layer[-1], 0)
        return log_softmax(hidden @ self.output_layer[:-1] + self.output_layer[-1], axis=1)

    def to_bytes(self) -> bytes:
        """Return the content of NATIVE_SPEAKERS_PATH."""
        content = io.BytesIO()
        np.savez(content, **{field.name: getattr(self, field.name) for field in fields(self)})
        return content.getvalue()


@functools.cache
def read_native_speakers() -> NativeSpeakers:
    with np.load(NATIVE_SPEAKERS_PATH) as arrays:
        return NativeSpeakers(**{name: array[()] for name, array in arrays.items()})


def compute_log_ratios(log_likelihoods: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each class's log likelihood less the expected one's, which itself gets -inf.

    `log_likelihoods` and the result are (phones, PHONE_CLASSES), and `classes` is (phones,).
    """
    is_expected = np.eye(len(PHONE_CLASSES), dtype=bool)[classes]
    return np.where(is_expected, -np.inf, log_likelihoods - log_likelihoods[is_expected][:, None])


def compute_evidence(log_likelihoods: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the (phones,) evidence against the expected `classes`, in nats from 0 up."""
    return np.logaddexp(0, logsumexp(compute_log_ratios(log_likelihoods, classes), axis=1))


def compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (phones,) Hellinger distances between two arrays of log likelihoods."""
    amplitudes = np.sqrt(softmax(np.stack([first, second]) / DISTANCE_TEMPERATURE, axis=2))
    return np.linalg.norm(amplitudes[0] - amplitudes[1], axis=1) / np.sqrt(2)
