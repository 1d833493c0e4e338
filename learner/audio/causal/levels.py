"""Running estimates of a stream's DC offset and speech level."""

import numpy as np

from learner.audio.levels import MIN_LEVEL
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.audio.voice_activity import SPEAKER_RADIUS_FRAMES
from trm.jit import compile_cached

OFFSET_TIME_CONSTANT_SAMPLES = SAMPLE_RATE // 2
HISTORY_FRAME_COUNT = 5 * FRAME_RATE

# A voiced frame is speech if it is well above the noise floor or near the speech level. This
# keeps mains hum from replacing the speech level during a long pause.
MIN_FLOOR_POWER_RATIO = 4
MIN_SPEECH_POWER_RATIO = 10**-1.5
ASSUMED_SNR = 10**2.5  # of the speech to the noise floor, until there is voiced speech

_STATE_DTYPE = np.dtype(
    [
        ("recent_power", np.float64, HISTORY_FRAME_COUNT),  # a ring buffer of audible frames
        ("voiced_power", np.float64, HISTORY_FRAME_COUNT),  # a ring buffer of voiced speech
        ("audible_count", np.int64),
        ("voiced_count", np.int64),
        ("hangover_frames", np.int64),
        ("speech_power", np.float64),
    ]
)


class OffsetRemover:
    """Subtracts the mean of all samples so far, and later an exponential moving average."""

    def __init__(self) -> None:
        self._offset = 0.0
        self._sample_count = 0

    def remove_offset(self, samples: np.ndarray) -> np.ndarray:
        centered, self._offset = _subtract_running_mean(samples, self._offset, self._sample_count)
        self._sample_count += len(samples)
        return centered


class CausalLevelTracker:
    """Estimates `compute_weighted_level` from the last HISTORY_FRAME_COUNT frames of speech."""

    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE_DTYPE)

    def track_frames(
        self, power: np.ndarray, is_voiced: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (frames,) speech level, and flags for the frames that are the speaker's."""
        return _track_level(power, is_voiced, self._state)


@compile_cached(nogil=True)
def _subtract_running_mean(
    samples: np.ndarray, offset: float, sample_count: int
) -> tuple[np.ndarray, float]:
    centered = np.empty(len(samples), np.float32)
    for index, sample in enumerate(samples):
        weight = 1 / min(sample_count + index + 1, OFFSET_TIME_CONSTANT_SAMPLES)
        offset += weight * (sample - offset)
        centered[index] = sample - offset
    return centered, offset


@compile_cached(nogil=True, fastmath=True)
def _compute_weighted_power(power: np.ndarray) -> float:
    total = squared_total = 0.0
    for value in power:
        total += value
        squared_total += value * value
    return squared_total / total


@compile_cached(nogil=True)
def _track_level(
    frame_power: np.ndarray, is_voiced: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    state = states[0]
    levels = np.empty(len(frame_power))
    is_speaker = np.empty(len(frame_power), np.bool_)
    for frame, power in enumerate(frame_power):
        state.hangover_frames = max(state.hangover_frames - 1, 0)
        if power > MIN_LEVEL**2:
            state.recent_power[state.audible_count % HISTORY_FRAME_COUNT] = power
            state.audible_count += 1
            recent_power = state.recent_power[: state.audible_count]
            if is_voiced[frame] and (
                state.voiced_count == 0
                or power > MIN_SPEECH_POWER_RATIO * state.speech_power
                or power > MIN_FLOOR_POWER_RATIO * recent_power.min()
            ):
                state.voiced_power[state.voiced_count % HISTORY_FRAME_COUNT] = power
                state.voiced_count += 1
                state.speech_power = _compute_weighted_power(state.voiced_power)
                state.hangover_frames = SPEAKER_RADIUS_FRAMES + 1
            elif state.voiced_count == 0:
                assumed_power = ASSUMED_SNR * recent_power.min()
                state.speech_power = max(assumed_power, _compute_weighted_power(recent_power))
        levels[frame] = np.sqrt(state.speech_power)
        is_speaker[frame] = state.hangover_frames > 0
    return levels, is_speaker
