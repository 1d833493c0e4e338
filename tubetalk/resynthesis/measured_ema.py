"""Speaking measured EMA with the tube. The recording gives the voice, pitch and source levels."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from learner.ema.channels import sample_sensor_channels
from learner.ema.readers import read_ema
from learner.model_config import SENSOR_CHANNELS
from trm.errors import InputError
from trm.parameters import CONTROLS, ControlColumn
from trm.postures import POSTURES, REST_RADII_CM
from tubetalk.model import Model
from tubetalk.result import Result
from tubetalk.resynthesis.tract_regression import TRACT_COLUMNS, TractRegression
from tubetalk.tracks.sensors import AVERAGE_SPEAKER, compute_radius_changes

logger = logging.getLogger(__name__)

TRACT_CONTROLS = CONTROLS[TRACT_COLUMNS]
MIN_MEASURED_FRACTION = 0.5  # of the speech frames, for each sensor
MAX_MEAN_OFFSET = 3  # from the calibration's mean position, in its standard deviations
MIN_RADIUS_CM = 0.02
# Predicted settings are smooth, and a narrow band of frication would be a steady whistle.
FRICATION_BANDWIDTH_RANGE_HZ = (500, 6000)
FRICATIVES = ("f", "th", "s", "sh")


def apply_measured_ema(path: Path, original: Result, model: Model) -> Result:
    """Return `original`, an inversion by `model`, with the tract that the EMA at `path` gives."""
    sensors = sample_sensor_channels(read_ema(path), original.frame_count).astype(float)
    is_speech = original.is_speech | ~original.is_speech.any()
    calibration = model.card.get("calibration", {})
    if "tract_regression" in calibration:
        is_used = ~np.isin(SENSOR_CHANNELS, calibration["uncalibrated_channels"])
        sensors = _fill_dropouts(path, sensors, is_speech, is_used)
        _check_placement(path, sensors[is_speech], is_used, model)
        controls = np.concatenate([utterance.controls for utterance in original.stretches])
        regression = TractRegression.from_card(calibration["tract_regression"])
        tract = regression.predict_tract(sensors[:, is_used], controls[:, ControlColumn.VOLUMES])
    else:
        logger.warning(
            "%s: the tract is only a rough estimate without this speaker's `model`, which "
            "tubetalk calibrate writes",
            path,
        )
        sensors = _fill_dropouts(path, sensors, is_speech, np.ones(len(SENSOR_CHANNELS), bool))
        tract = _estimate_average_tract(sensors, is_speech)
    tracks = {
        control.name: track.clip(control.low, control.high)
        for control, track in zip(TRACT_CONTROLS, tract.T, strict=True)
    }
    tracks |= {f"r{index}": tracks[f"r{index}"].clip(min=MIN_RADIUS_CM) for index in range(1, 9)}
    tracks["frication_bandwidth"] = tracks["frication_bandwidth"].clip(
        *FRICATION_BANDWIDTH_RANGE_HZ
    )
    return dataclasses.replace(original.edit(**tracks), name=path.stem)


def _fill_dropouts(
    path: Path, sensors: np.ndarray, is_speech: np.ndarray, is_used: np.ndarray
) -> np.ndarray:
    """Interpolate the NaN of (frames, 12) `sensors`, in the channels of the (12,) `is_used`."""
    filled, indices = sensors.copy(), np.arange(len(sensors))
    for channel in np.flatnonzero(is_used):
        is_measured = np.isfinite(sensors[:, channel])
        if (fraction := is_measured[is_speech].mean()) < MIN_MEASURED_FRACTION:
            raise InputError(
                f"{path}: {SENSOR_CHANNELS[channel]} has positions in {fraction:.0%} of the speech "
                f"in `recording`, but needs {MIN_MEASURED_FRACTION:.0%}"
            )
        filled[:, channel] = np.interp(indices, indices[is_measured], sensors[is_measured, channel])
    return filled


def _check_placement(path: Path, sensors: np.ndarray, is_used: np.ndarray, model: Model) -> None:
    mean_mm, std_mm = model.sensor_statistics
    offsets = abs(sensors.mean(axis=0) - mean_mm) / std_mm
    if (offset := np.median(offsets[is_used])) > MAX_MEAN_OFFSET:
        raise InputError(
            f"{path}: its sensors lie {offset:.1f} standard deviations from those to which "
            f"{model.path} was calibrated: calibrate each speaker and placement separately"
        )


def _estimate_average_tract(sensors: np.ndarray, is_speech: np.ndarray) -> np.ndarray:
    """Return (frames, 12) TRACT_CONTROLS, taking the sensors' z-scores as the average speaker's.

    The velum is closed, and the frication is that of the fricative with the nearest posture.
    """
    speech = sensors[is_speech]
    z_scores = (sensors - speech.mean(axis=0)) / np.maximum(speech.std(axis=0), 1e-6)
    radii = REST_RADII_CM + compute_radius_changes(z_scores * AVERAGE_SPEAKER.std_mm)
    postures = [POSTURES[phone] for phone in FRICATIVES]
    distances = [np.square(radii - posture.radii_cm).sum(axis=1) for posture in postures]
    frication = np.array([posture.frication[:3] for posture in postures])[np.argmin(distances, 0)]
    larynx_cm = np.full(len(radii), CONTROLS[ControlColumn.R1].default)
    return np.column_stack([frication, larynx_cm, radii, np.zeros(len(radii))])
