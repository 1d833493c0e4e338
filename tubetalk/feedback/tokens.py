"""Describing each aligned phone of a recording by one vector of fixed size."""

import numpy as np

from tubetalk.feedback.speech_frames import SpeechFrames

PART_COUNT = 3
CONTEXT_FRAMES = 3


def describe_tokens(frames: SpeechFrames, spans: np.ndarray) -> np.ndarray:
    """Return (phones, features) float32 for (phones, 2) `spans` of frames.

    A row has the mean features before the phone, in each of its PART_COUNT parts and after it,
    then the voice, the phone's log duration, the mean log duration and the log phone count.
    """
    padded = np.pad(frames.features, ((CONTEXT_FRAMES, CONTEXT_FRAMES + 1), (0, 0)), "edge")
    starts, stops = spans.T + CONTEXT_FRAMES
    inner_edges = np.linspace(starts, stops, PART_COUNT + 1, axis=1)
    edges = np.column_stack([starts - CONTEXT_FRAMES, inner_edges, stops + CONTEXT_FRAMES])
    indices = edges.astype(int)
    sums_before = padded.cumsum(axis=0, dtype=float) - padded
    integrals = sums_before[indices] + (edges - indices)[..., None] * padded[indices]
    means = np.diff(integrals, axis=1) / np.diff(edges)[..., None]
    log_durations = np.log(stops - starts)
    shared = np.append(frames.voice, [log_durations.mean(), np.log(len(spans))])
    columns = [means.reshape(len(spans), -1), log_durations, np.tile(shared, (len(spans), 1))]
    return np.column_stack(columns).astype(np.float32)
