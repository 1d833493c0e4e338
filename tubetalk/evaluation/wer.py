"""Word error counts of a speech recognizer, which measure intelligibility.

The recognizer is used for evaluation only, never in training.
"""

import functools
import importlib.util
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from learner.audio.mel import SAMPLE_RATE
from learner.storage.array_cache import hash_samples, load_or_compute_json

WHISPER_MODEL_NAME = "openai/whisper-base"
MAX_CLIP_SECONDS = 30  # Whisper's input window
RECOGNITION_BATCH_SIZE = 8


class Recognizer(Protocol):
    name: str
    """Identifies the recognizer in cache keys."""

    def transcribe(self, waveforms: Sequence[np.ndarray]) -> list[str]:
        """Return the text of each waveform, which has shape (samples,) at SAMPLE_RATE."""

    def normalize_text(self, text: str) -> str:
        """Return `text` without the differences that are not errors, such as letter case."""


class WordErrors(NamedTuple):
    error_count: int
    """Substitutions, deletions and insertions."""
    word_count: int
    """Words in the normalized reference transcript."""


def is_wer_available() -> bool:
    """Return whether the `wer` extra is installed."""
    return all(importlib.util.find_spec(name) for name in ("transformers", "jiwer"))


class WhisperRecognizer:
    """Greedy English transcription, with Whisper's own text normalizer."""

    name = WHISPER_MODEL_NAME

    def __init__(self) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.processor = transformers.WhisperProcessor.from_pretrained(self.name)
        self.model = transformers.WhisperForConditionalGeneration.from_pretrained(self.name)

    def transcribe(self, waveforms: Sequence[np.ndarray]) -> list[str]:
        inputs = self.processor(list(waveforms), sampling_rate=SAMPLE_RATE, return_tensors="pt")
        tokens = self.model.generate(inputs.input_features, language="en", task="transcribe")
        return self.processor.batch_decode(tokens, skip_special_tokens=True)

    def normalize_text(self, text: str) -> str:
        return self.processor.tokenizer.normalize(text)


class WerScorer:
    """Counts a recognizer's word errors against reference transcripts."""

    def __init__(self, recognizer: Recognizer) -> None:
        self.recognizer = recognizer
        self._pending_clips: list[tuple[dict[str, Any], str, np.ndarray, np.ndarray]] = []

    def add_clip(
        self, row: dict[str, Any], transcript: str, recording: np.ndarray, imitation: np.ndarray
    ) -> None:
        """Queue a clip, unless it exceeds MAX_CLIP_SECONDS. `row` gets its counts by `flush`."""
        if len(recording) <= MAX_CLIP_SECONDS * SAMPLE_RATE:
            self._pending_clips.append((row, transcript, recording, imitation))
        if len(self._pending_clips) == RECOGNITION_BATCH_SIZE:
            self.flush()

    def flush(self) -> None:
        """Count the errors of the queued clips as one batch."""
        if not self._pending_clips:
            return
        rows, transcripts, recordings, imitations = zip(*self._pending_clips)
        imitation_counts = self.count_errors(imitations, transcripts)
        recording_counts = self.count_errors_cached(recordings, transcripts)
        for row, imitation_count, recording_count in zip(rows, imitation_counts, recording_counts):
            row["word_errors"] = imitation_count.error_count
            row["recording_word_errors"] = recording_count.error_count
            row["words"] = imitation_count.word_count
        self._pending_clips.clear()

    def count_errors(
        self, waveforms: Sequence[np.ndarray], transcripts: Sequence[str]
    ) -> list[WordErrors]:
        """Transcribe `waveforms` as one batch, and align each with its transcript."""
        import jiwer

        counts = []
        for transcript, hypothesis in zip(transcripts, self.recognizer.transcribe(waveforms)):
            reference = self.recognizer.normalize_text(transcript)
            edits = jiwer.process_words(reference, self.recognizer.normalize_text(hypothesis))
            error_count = edits.substitutions + edits.deletions + edits.insertions
            counts.append(WordErrors(error_count, len(reference.split())))
        return counts

    def count_errors_cached(
        self, waveforms: Sequence[np.ndarray], transcripts: Sequence[str]
    ) -> list[WordErrors]:
        """Like `count_errors`, for recordings, whose counts do not depend on the model.

        The first cache miss transcribes the whole batch.
        """
        count_batch_errors = functools.cache(lambda: self.count_errors(waveforms, transcripts))

        def load_errors(index: int) -> WordErrors:
            cache_key = [self.recognizer.name, transcripts[index], hash_samples(waveforms[index])]
            return WordErrors(*load_or_compute_json(cache_key, lambda: count_batch_errors()[index]))

        return [load_errors(index) for index in range(len(waveforms))]
