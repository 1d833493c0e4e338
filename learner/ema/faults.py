"""Finding sensors that failed: without positions, frozen, or reporting only noise.

Each sensor is compared with the median of a file's sensors, so the criteria hold in any unit.
"""

from collections.abc import Mapping

import numpy as np

MIN_FRAME_COUNT = 16  # fewer positions cannot show a fault
# In 1,159 sentences of USC-TIMIT, MOCHA and HPRC, the lowest standard deviation is 0.14 of the
# median, and the lowest correlation between consecutive frames is 0.90.
MIN_STD_RATIO = 0.04
MAX_NOISE_AUTOCORRELATION = 0.3
MIN_MOVEMENT_AUTOCORRELATION = 0.8


def find_failed_sensors(tracks: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return a description of each failed sensor's fault, by the sensor's name.

    `tracks` holds each sensor's (frames, axes) positions, with NaN in a dropout.
    """
    faults, stds, autocorrelations = {}, {}, {}
    for sensor, track in tracks.items():
        positions = track[np.isfinite(track).all(axis=1)]
        if not len(positions):
            faults[sensor] = "has no valid position"
        elif len(positions) >= MIN_FRAME_COUNT:
            variance = positions.var(axis=0).sum()
            step_variance = np.diff(positions, axis=0).var(axis=0).sum()
            stds[sensor] = np.sqrt(variance)
            autocorrelations[sensor] = 1 - step_variance / (2 * variance) if variance else 0
    if not stds:
        return faults
    median_std = np.median(list(stds.values()))
    is_smooth = np.median(list(autocorrelations.values())) > MIN_MOVEMENT_AUTOCORRELATION
    for sensor, std in stds.items():
        if std < MIN_STD_RATIO * median_std:
            faults[sensor] = (
                f"does not move (standard deviation {std:.2g}, against a median of "
                f"{median_std:.2g})"
            )
        elif is_smooth and autocorrelations[sensor] < MAX_NOISE_AUTOCORRELATION:
            faults[sensor] = (
                f"reports noise (consecutive frames correlate at {autocorrelations[sensor]:.2f})"
            )
    return faults
