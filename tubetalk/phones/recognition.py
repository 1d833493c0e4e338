"""Phone intervals without a transcript, decoded from the inverse network's phone outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from learner.audio.frontend import extract_features
from learner.audio.io.sample_buffer import SampleBuffer
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, SILENCE_THRESHOLD
from learner.audio.segmentation import MAX_SEGMENT_SECONDS, find_segments
from learner.inference.base import Inverter
from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.phone_features import PAUSE
from trm.phonological_features import get_english_feature_matrix, get_feature_vector
from trm.postures import PHONES
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_INDEX

MIN_PHONE_FRAMES = 2
PHONE_INSERTION_PENALTY = 4.0  # nats
# Outputs that no label has trained stay near the uniform distribution over about 40 phones.
MIN_MEAN_POSTERIOR = 0.1
SILENT_LOG_POSTERIOR = -20.0  # of every phone but the pause, in digital silence
WINDOW_LENGTH = round(2 * MAX_SEGMENT_SECONDS * SAMPLE_RATE)
# The labels that are not the phone's name in upper case. "e" and "o" only start a diphthong.
_LABEL_BY_PHONE = {PAUSE: "", "e": "EY", "o": "OW"}


@dataclass(frozen=True)
class PhoneRecognizer:
    """The phone outputs of a model. Its methods raise InputError if no labels have trained them.

    Attributes:
        phones: the inventory of `Inversion.phone_logits`, or empty if the model has none.
        model_path: names the model in errors.
    """

    inverter: Inverter
    phones: tuple[str, ...]
    model_path: Path

    def recognize_blocks(self, blocks: Iterable[np.ndarray]) -> list[Interval]:
        """Return the phones of consecutive (samples,) blocks at 16 kHz, holding only one window.

        Labels are ARPAbet, and empty in a pause.
        """
        inventory = [_LABEL_BY_PHONE.get(phone, phone.upper()) for phone in self.phones]
        return decode_blocks(blocks, inventory, self._predict_log_posteriors)

    def compute_posteriors(self, samples: np.ndarray) -> np.ndarray:
        """Return the (frames, PHONE_CLASSES) posteriors of (samples,) audio at 16 kHz."""
        class_indicators = np.eye(len(PHONE_CLASSES))[[PHONE_INDEX[each] for each in self.phones]]
        return np.exp(self._predict_log_posteriors(samples)) @ class_indicators

    def predict_features(self, samples: np.ndarray) -> np.ndarray:
        """Return the (frames, FEATURE_NAMES) probabilities of one segment at 16 kHz.

        A model without feature outputs gives the expectation over its English phones.
        """
        log_posteriors, feature_logits = self._predict_outputs(samples)
        if feature_logits is not None:
            return (0.5 + 0.5 * np.tanh(feature_logits / 2)).astype(np.float32)  # the sigmoid
        matrix = get_english_feature_matrix()[[PHONES.index(phone) for phone in self.phones]]
        return (np.exp(log_posteriors) @ matrix.mean(axis=1)).astype(np.float32)

    def _predict_log_posteriors(self, samples: np.ndarray) -> np.ndarray:
        return self._predict_outputs(samples)[0]

    def _predict_outputs(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the (frames, phones) log posteriors of one segment, and its feature logits."""
        if self.phones:
            features = extract_features(samples)
            inversion = self.inverter.invert(features)
            logits = np.asarray(inversion.phone_logits, float)
            log_posteriors = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
            if np.exp(log_posteriors.max(axis=1)).mean() >= MIN_MEAN_POSTERIOR:
                # Training has no long digital silence, so the outputs there are arbitrary.
                is_silent = features.input_mel.max(axis=1) <= SILENCE_THRESHOLD
                is_pause = np.array(self.phones) == PAUSE
                log_posteriors[is_silent] = np.where(is_pause, 0, SILENT_LOG_POSTERIOR)
                if inversion.feature_logits is None:
                    return log_posteriors, None
                pause_logits = SILENT_LOG_POSTERIOR * (1 - 2 * get_feature_vector(""))
                return log_posteriors, np.where(
                    is_silent[:, None], pause_logits, inversion.feature_logits
                )
        raise InputError(
            f"{self.model_path}: this model was not trained with phone labels, so it recognizes "
            "no phones"
        )


def iterate_segments(blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the start index and samples of each segment of `blocks`, holding only one window."""
    audio = SampleBuffer(blocks)
    while len(window := audio.peek(WINDOW_LENGTH)) > 0:
        segments = find_segments(window)
        if len(window) == WINDOW_LENGTH:
            segments = segments[:-1]  # the last may end in the middle of a word
        yield from ((audio.start_index + segment.start, window[segment]) for segment in segments)
        audio.advance(segments[-1].stop)


def decode_blocks(
    blocks: Iterable[np.ndarray],
    inventory: Sequence[str],
    score_frames: Callable[[np.ndarray], np.ndarray],
) -> list[Interval]:
    """Return the best phones. `score_frames` gives a segment's (frames, `inventory`) nats."""
    start_times: list[float] = []
    labels: list[str] = []
    sample_count = 0
    for start_index, samples in iterate_segments(blocks):
        for frame, index in decode_phones(score_frames(samples)):
            if labels[-1:] != [inventory[index]]:
                # A boundary lies between the times of two frames.
                start_seconds = start_index / SAMPLE_RATE + max(frame - 0.5, 0) / FRAME_RATE
                start_times.append(round(start_seconds, 5))
                labels.append(inventory[index])
        sample_count = start_index + len(samples)
    end_times = [*start_times[1:], sample_count / SAMPLE_RATE]
    return list(map(Interval, start_times, end_times, labels))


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
