"""The front end for a stream: no feature depends on a sample after its frame's window."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from learner.audio import mel
from learner.audio.causal.levels import CausalLevelTracker, OffsetRemover
from learner.audio.causal.pitch import CausalPitchTracker
from learner.audio.frontend import SPEAKER_STATISTICS_SIZE, compute_speaker_statistics
from learner.audio.levels import MIN_LEVEL
from learner.audio.pitch import DEFAULT_PITCH_SEMITONES

STATISTICS_INTERVAL_FRAMES = 8  # the speaker statistics change only at multiples of this index
STATISTICS_FRAME_COUNT = 10 * mel.FRAME_RATE  # they cover this many of the speaker's last frames
# The mel mean, mel standard deviation and median pitch before the first voiced frame.
INITIAL_STATISTICS = np.array(
    [0.6] * mel.MEL_BIN_COUNT + [0.08] * mel.MEL_BIN_COUNT + [DEFAULT_PITCH_SEMITONES], np.float32
)


@dataclass(frozen=True)
class CausalFeatures:
    """Consecutive frames of a stream.

    Attributes:
        input_mel: (frames, MEL_BIN_COUNT) log-mel spectrogram at the reference level.
        pitch: (frames,) semitones from middle C, held across unvoiced frames.
        is_voiced: (frames,) whether the pitch tracker found the frame periodic.
        speaker_statistics: (frames, SPEAKER_STATISTICS_SIZE) running estimates.
    """

    input_mel: np.ndarray
    pitch: np.ndarray
    is_voiced: np.ndarray
    speaker_statistics: np.ndarray


class CausalFrontEnd:
    """Computes features from chunks of 16 kHz samples, with the framing of `frame_signal`."""

    def __init__(self) -> None:
        self._offset_remover = OffsetRemover()
        self._pitch_tracker = CausalPitchTracker()
        self._level_tracker = CausalLevelTracker()
        self._pending_samples = np.zeros(mel.WINDOW_LENGTH // 2, np.float32)
        self._frame_count = 0

        # Ring buffers of the speaker's frames, at the level at which they were recorded.
        self._speaker_log_power = np.zeros((STATISTICS_FRAME_COUNT, mel.MEL_BIN_COUNT), np.float32)
        self._speaker_pitch = np.zeros(STATISTICS_FRAME_COUNT, np.float32)
        self._speaker_frame_count = 0
        self._statistics = INITIAL_STATISTICS
        self._is_statistics_stale = False

    def push_samples(self, samples: np.ndarray, padding_length: int = 0) -> CausalFeatures | None:
        """Return the frames that float32 `samples` complete, or None if they complete none.

        `padding_length` zeros follow the samples; see `get_padding_length`.
        """
        centered = self._offset_remover.remove_offset(samples)
        padding = np.zeros(padding_length, np.float32)
        signal = self._pending_samples = np.concatenate([self._pending_samples, centered, padding])
        if len(signal) < mel.WINDOW_LENGTH:
            return None
        frames = sliding_window_view(signal, mel.WINDOW_LENGTH)[:: mel.HOP_LENGTH]
        self._pending_samples = signal[len(frames) * mel.HOP_LENGTH :].copy()
        return self._extract_features(frames)

    def _extract_features(self, frames: np.ndarray) -> CausalFeatures:
        pitch, is_voiced = self._pitch_tracker.track_frames(frames)
        power = frames.var(axis=1).astype(np.float64)
        levels, is_speaker = self._level_tracker.track_frames(power, is_voiced)
        log_gains = 2 * np.log(mel.REFERENCE_RMS / np.maximum(levels, MIN_LEVEL)).astype(np.float32)
        with np.errstate(divide="ignore"):  # digital silence is -inf until it is floored
            log_power = np.log(mel.compute_mel_power(frames))

        statistics = np.empty((len(frames), SPEAKER_STATISTICS_SIZE), np.float32)
        for index in range(len(frames)):
            if is_speaker[index]:
                self._add_speaker_frame(log_power[index], pitch[index])
            if self._is_statistics_stale and self._frame_count % STATISTICS_INTERVAL_FRAMES == 0:
                self._update_statistics(log_gains[index])
            statistics[index] = self._statistics
            self._frame_count += 1
        input_mel = _scale_log_power(log_power + log_gains[:, None])
        return CausalFeatures(input_mel, pitch, is_voiced, statistics)

    def _add_speaker_frame(self, log_power: np.ndarray, pitch: float) -> None:
        index = self._speaker_frame_count % STATISTICS_FRAME_COUNT
        self._speaker_log_power[index] = log_power
        self._speaker_pitch[index] = pitch
        self._speaker_frame_count += 1
        self._is_statistics_stale = True

    def _update_statistics(self, log_gain: float) -> None:
        filled = slice(self._speaker_frame_count)
        speaker_mel = _scale_log_power(self._speaker_log_power[filled] + log_gain)
        self._statistics = compute_speaker_statistics(speaker_mel, self._speaker_pitch[filled])
        self._is_statistics_stale = False


def get_padding_length(lookahead_frames: int) -> int:
    """Return the number of zeros that end a stream, for `count_frames` + `lookahead_frames`."""
    return mel.WINDOW_LENGTH // 2 + lookahead_frames * mel.HOP_LENGTH


def _scale_log_power(log_power: np.ndarray) -> np.ndarray:
    """Convert the natural logarithm of mel power to log-mel values."""
    return ((log_power + mel.LOG_OFFSET) / mel.LOG_SPAN).clip(mel.SILENCE_VALUE, 1)
