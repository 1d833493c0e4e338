"""Resampling a stream to 16 kHz with little latency."""

import av
import numpy as np

from learner.audio.mel import SAMPLE_RATE


class CausalResampler:
    """FFmpeg's polyphase filter, which waits for 16 samples at the lower of the two rates.

    soxr, which resamples files, holds back tens of milliseconds.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)

    def resample_chunk(self, samples: np.ndarray) -> np.ndarray:
        """Return the output that (samples,) float32 `samples` complete."""
        if self._sample_rate == SAMPLE_RATE or not len(samples):
            return samples
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples[None]), "flt", "mono")
        frame.sample_rate = self._sample_rate
        return _concatenate_frames(self._resampler.resample(frame))

    def flush_samples(self) -> np.ndarray:
        return _concatenate_frames(self._resampler.resample(None))


def _concatenate_frames(frames: list[av.AudioFrame]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])
