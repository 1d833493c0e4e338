"""A segment's recording model as a few numbers, which a table stores in constant columns.

The equalizer and the noise floor are sums of a few cosines over the mel axis, so as many evenly
spaced values, in dB, describe them exactly. The noise floor is that for a `volume` of 60 dB, so it
follows an edit of the volume.
"""

import numpy as np
import soxr
from scipy.fft import dct, idct

from learner.audio import mel
from learner.audio.recording_model import (
    EQUALIZER_TERM_COUNT,
    NOISE_FLOOR_TERM_COUNT,
    RecordingModel,
)
from trm.parameters import FULL_VOLUME_DB
from trm.synthesis import FULL_SCALE_PEAK, RESAMPLING_QUALITY
from trm.utterance import Utterance

COLUMNS = (
    *(f"equalizer_{index + 1}_dB" for index in range(EQUALIZER_TERM_COUNT)),
    *(f"noise_floor_{index + 1}_dB" for index in range(NOISE_FLOOR_TERM_COUNT)),
)
MAX_LEVEL_DB = 200  # of any value's magnitude; keeps the filters finite
NOISE_SEED = 0


def encode_recording_model(model: RecordingModel, peak: float) -> np.ndarray:
    """Return the value of each of COLUMNS. `model` was fitted to an imitation with this `peak`."""
    equalizer_db = mel.DECIBELS_PER_UNIT * _resample_cosines(model.equalizer, EQUALIZER_TERM_COUNT)
    floor_db = mel.DECIBELS_PER_UNIT * _resample_cosines(model.noise_floor, NOISE_FLOOR_TERM_COUNT)
    if peak > 0 and model.noise_floor.max() > mel.SILENCE_THRESHOLD:
        floor_db += 20 * np.log10(FULL_SCALE_PEAK / peak)
    return np.concatenate([equalizer_db, floor_db]).clip(-MAX_LEVEL_DB, MAX_LEVEL_DB)


def apply_recording_model(
    values_db: np.ndarray, utterance: Utterance, waveform: np.ndarray, sample_rate: float
) -> np.ndarray:
    """Return the tube's 16 kHz `waveform` as recorded, at `sample_rate` Hz and without clipping.

    `values_db` has one value for each of COLUMNS. The waveform may have a last axis of channels.
    """
    parts = np.split(values_db / mel.DECIBELS_PER_UNIT, [EQUALIZER_TERM_COUNT])
    model = RecordingModel(*(_resample_cosines(part, mel.MEL_BIN_COUNT) for part in parts))
    amplitude = np.float32(10 ** ((utterance["volume"] - FULL_VOLUME_DB) / 20))

    def record_channel(samples: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(NOISE_SEED)
        return model.apply_to_waveform(samples / amplitude, rng) * amplitude

    recorded = np.ascontiguousarray(np.apply_along_axis(record_channel, 0, waveform), np.float32)
    if sample_rate != mel.SAMPLE_RATE:
        recorded = soxr.resample(recorded, mel.SAMPLE_RATE, sample_rate, RESAMPLING_QUALITY)
    return recorded / np.float32(max(abs(recorded).max(initial=0) / FULL_SCALE_PEAK, 1))


def _resample_cosines(values: np.ndarray, count: int) -> np.ndarray:
    """Return `count` evenly spaced values of the cosine series through `values`."""
    return idct(dct(values.astype(float), norm="forward"), n=count, norm="forward")
