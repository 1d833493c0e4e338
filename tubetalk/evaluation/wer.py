"""Word error counts of a speech recognizer, which measure intelligibility.

The recognizer is used for evaluation only, never in training.
"""

import functools
import importlib.util
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from learner.audio.mel import SAMPLE_RATE
from learner.storage.array_cache import hash_samples, load_or_compute_json

WHISPER_MODEL_NAME = "openai/whisper-base"
MAX_CLIP_SECONDS = 30  # Whisper's input window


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
        computed: list[WordErrors] = []

        def compute_errors(index: int) -> WordErrors:
            if not computed:
                computed.extend(self.count_errors(waveforms, transcripts))
            return computed[index]

        counts = []
        for index, (waveform, transcript) in enumerate(zip(waveforms, transcripts)):
            cache_key = [self.recognizer.name, transcript, hash_samples(waveform)]
            cached = load_or_compute_json(cache_key, functools.partial(compute_errors, index))
            counts.append(WordErrors(*cached))
        return counts
