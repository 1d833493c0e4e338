"""The per-frame description of a recording that does not depend on who speaks."""

from dataclasses import dataclass

import numpy as np

from tubetalk.model import Model
from tubetalk.result import Result
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, estimate_sensors, stack_radii

# A formant that is an octave from the tube's resonance is taken to be another formant.
MAX_LOG_FORMANT_ERROR = np.log(2)


@dataclass(frozen=True)
class Analysis:
    """The tracks of one recording.

    Attributes:
        posteriors: (frames, PHONE_CLASSES) the probability of each phone.
        sensors: (frames, SENSOR_CHANNELS) z-scores of the virtual sensors.
        formants: (frames, 3) the logarithm of each measured formant times the tract's length,
            which is the same for a man and a child. NaN where unvoiced.
    """

    posteriors: np.ndarray
    sensors: np.ndarray
    formants: np.ndarray


def analyze_result(model: Model, result: Result) -> Analysis:
    """Describe the recording of `result`, which `model` inverted."""
    assert result.recording is not None
    sensors_mm = result.standard_sensors
    if sensors_mm is None:
        sensors_mm = estimate_sensors(stack_radii(result))
    formants_hz = np.column_stack([result[name] for name in FORMANT_NAMES])
    tube_formants_hz = np.column_stack([result[f"tube_{name}"] for name in FORMANT_NAMES])
    is_misassigned = (abs(np.log(formants_hz / tube_formants_hz)) > MAX_LOG_FORMANT_ERROR).any(1)
    formants_hz[is_misassigned] = np.nan
    return Analysis(
        posteriors=model.phone_recognizer.compute_posteriors(result.recording),
        sensors=(sensors_mm - AVERAGE_SPEAKER.mean_mm) / AVERAGE_SPEAKER.std_mm,
        formants=np.log(formants_hz * result["length"][:, None]),
    )
