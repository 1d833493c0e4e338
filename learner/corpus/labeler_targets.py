"""The targets that the labelers of `guide` ema give a clip."""

from dataclasses import dataclass

import numpy as np

COMPONENT_COUNT = 128
BYTES_PER_FRAME = 420


@dataclass(frozen=True)
class LabelerTargets:
    """Model-labelled targets, in float16. All variants of a clip share one instance."""

    sensors: np.ndarray
    """(frames, 12) z-scores of the sensor channels."""
    tract_radii: np.ndarray
    """(frames, 8) r2 to r8 and the velum, in cm."""
    closures: np.ndarray
    """(frames, 7) the probability that each of r2 to r8 is closed."""
    phone_probabilities: np.ndarray
    """(frames, phones)"""
    components: np.ndarray
    """(frames, COMPONENT_COUNT) scaled principal components of the speech encoder's features."""
    formants_hz: np.ndarray
    """(frames, 3) measured F1 to F3 in oral vowels and glides; NaN elsewhere."""
    length_cm: np.ndarray
    """() the tract length that the formants imply."""
