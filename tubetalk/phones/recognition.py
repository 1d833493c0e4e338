"""Phone intervals without a transcript, decoded from the inverse network's phone outputs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from learner.audio.frontend import extract_features
from learner.audio.io.sample_buffer import SampleBuffer
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, SILENCE_THRESHOLD
from learner.audio.segmentation import MAX_SEGMENT_SECONDS, find_segments
from learner.labels.formats import RECOGNIZED_TIER, find_tier
from learner.labels.intervals import Interval
from learner.model_config import ImitateModelConfig
from trm.errors import InputError
from trm.postures import PAUSE_INDEX, PHONES
from tubetalk.model import Model

MIN_PHONE_FRAMES = 2
PHONE_INSERTION_PENALTY = 4.0  # nats
# Outputs that no label has trained stay near the uniform distribution over about 40 phones.
MIN_MEAN_POSTERIOR = 0.1
SILENT_LOG_POSTERIOR = -20.0  # of every phone but the pause, in digital silence
WINDOW_LENGTH = round(2 * MAX_SEGMENT_SECONDS * SAMPLE_RATE)
# The labels that are not the phone's name in upper case. "e" and "o" only start a diphthong.
_LABEL_BY_PHONE = {"pau": "", "e": "EY", "o": "OW"}


def recognize_phones(model: Model, samples: np.ndarray) -> list[Interval]:
    """Return the phones of (samples,) audio at 16 kHz: ARPAbet, and an empty label in a pause."""
    return recognize_blocks(model, [samples])


def recognize_blocks(model: Model, blocks: Iterable[np.ndarray]) -> list[Interval]:
    """Like `recognize_phones`, for consecutive blocks of audio, holding only one window."""
    audio = SampleBuffer(blocks)
    start_times: list[float] = []
    labels: list[str] = []
    while len(window := audio.peek(WINDOW_LENGTH)) > 0:
        segments = find_segments(window)
        if len(window) == WINDOW_LENGTH:
            segments = segments[:-1]  # the last may end in the middle of a word
        for segment in segments:
            segment_seconds = (audio.start_index + segment.start) / SAMPLE_RATE
            for frame, label in _recognize_segment(model, window[segment]):
                if labels[-1:] != [label]:
                    # A boundary lies between the times of two frames.
                    start_times.append(round(segment_seconds + max(frame - 0.5, 0) / FRAME_RATE, 5))
                    labels.append(label)
        audio.advance(segments[-1].stop)
    end_times = [*start_times[1:], audio.start_index / SAMPLE_RATE]
    return list(map(Interval, start_times, end_times, labels))


def is_recognized_tier(recording: Path, intervals: Sequence[Interval]) -> bool:
    """Return whether `intervals` are the recognized phones that were saved beside `recording`."""
    try:
        return find_tier(recording, RECOGNIZED_TIER) == intervals
    except InputError:  # there is no such tier
        return False


def _recognize_segment(model: Model, samples: np.ndarray) -> list[tuple[int, str]]:
    """Return the first frame and the label of each phone."""
    phones, log_posteriors = predict_log_posteriors(model, samples)
    labels = [_LABEL_BY_PHONE.get(phone, phone.upper()) for phone in phones]
    return [(frame, labels[index]) for frame, index in decode_phones(log_posteriors)]


def predict_log_posteriors(model: Model, samples: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the model's phone inventory, and (frames, phones) log posteriors of one segment."""
    config = model.model_file.model_config
    if isinstance(config, ImitateModelConfig):
        features = extract_features(samples)
        logits = np.asarray(model.inverter.invert(features).phone_logits, float)
        log_posteriors = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        if np.exp(log_posteriors.max(axis=1)).mean() >= MIN_MEAN_POSTERIOR:
            # Training has no long digital silence, so the network's outputs there are arbitrary.
            is_silent = features.input_mel.max(axis=1) <= SILENCE_THRESHOLD
            is_pause = np.array(config.phones) == PHONES[PAUSE_INDEX]
            log_posteriors[is_silent] = np.where(is_pause, 0, SILENT_LOG_POSTERIOR)
            return config.phones, log_posteriors
    raise InputError(
        f"{model.path}: this model was not trained with phone labels, so it recognizes no phones"
    )


def decode_phones(log_posteriors: np.ndarray) -> list[tuple[int, int]]:
    """Return the first frame and the index of each phone on the Viterbi path.

    `log_posteriors` is (frames, phones). Each phone lasts at least MIN_PHONE_FRAMES.
    """
    frame_count, phone_count = log_posteriors.shape
    min_frames = min(MIN_PHONE_FRAMES, frame_count)
    cumulative = np.concatenate([np.zeros((1, phone_count)), log_posteriors.cumsum(axis=0)])
    # For each frame count, the best path that ends there: its score, last phone and its start.
    best_scores = np.full(frame_count + 1, -np.inf)
    best_scores[0] = 0
    last_phones = np.zeros(frame_count + 1, int)
    last_starts = np.zeros(frame_count + 1, int)
    scores = np.full(phone_count, -np.inf)
    starts = np.zeros(phone_count, int)
    for end in range(min_frames, frame_count + 1):
        start = end - min_frames
        extended = scores + log_posteriors[end - 1]
        entered = best_scores[start] - PHONE_INSERTION_PENALTY + cumulative[end] - cumulative[start]
        starts[entered > extended] = start
        scores = np.maximum(entered, extended)
        phone = scores.argmax()
        best_scores[end], last_phones[end], last_starts[end] = scores[phone], phone, starts[phone]
    path = []
    end = frame_count
    while end > 0:
        path.append((int(last_starts[end]), int(last_phones[end])))
        end = path[-1][0]
    return path[::-1]
