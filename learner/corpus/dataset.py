"""The clips of one training run, validated and split before training starts."""

import functools
import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from learner.audio.augmentation.degradation import add_noise
from learner.audio.io.codec import encode_wav
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.audio.snr import compute_baseline_snr
from learner.audio.speech_presence import contains_speech
from learner.config import BYTES_PER_MEGABYTE, DataConfig
from learner.corpus.clips import Clip, load_examples, read_clips
from learner.corpus.examples import LABELER_TARGET_BYTES_PER_FRAME, TrainingExample
from learner.corpus.splits import HashedItem, shuffle_items, split_clips
from learner.storage.array_cache import CACHE_VERSION
from learner.storage.atomic import write_atomically
from learner.storage.cache_directory import get_cache_directory
from learner.storage.discovery import find_recordings
from trm.babble import generate_babble
from trm.errors import InputError
from trm.synthesis import synthesize

logger = logging.getLogger(__name__)

BYTES_PER_FRAME = 230  # of a TrainingExample, on average
WINDOW_STEP_FRACTION = 1 / 8  # of a labeled subset, which each iteration replaces
MAX_PINNED_FRACTION = 1 / 8  # of the clips of that subset, which no iteration replaces
MAX_REPORTED_DUPLICATES = 10
FINGERPRINT_LENGTH = 16  # hexadecimal digits
BABBLE_CLIP_COUNT = 120
BABBLE_CLIP_SECONDS = 2
BABBLE_HEADROOM_GAIN = 0.5
BABBLE_NOISE_SNR_DB = 45


@dataclass(frozen=True)
class Dataset:
    has_audio: ClassVar[Literal[True]] = True

    training_clips: list[Clip]
    validation_clips: list[Clip]
    unscored_clips: list[Clip] = field(default_factory=list)
    """Held out too, but without speech: their SNR would inflate the validation metric."""
    label_clips: Callable[[Sequence[Clip]], None] | None = None
    """Puts the labelers' targets for some training clips in the cache."""

    def load_training_examples(
        self, max_megabytes: int, iteration: int = 0
    ) -> list[TrainingExample]:
        """Return all training examples, or the subset for `iteration` within `max_megabytes`."""
        clips = self.training_clips
        if not self.fits_in_memory(max_megabytes):
            clips = self._order_clips(max_megabytes, iteration)
            cumulative_bytes = np.cumsum([_estimate_bytes([clip]) for clip in clips])
            clip_count = int(np.searchsorted(cumulative_bytes, max_megabytes * BYTES_PER_MEGABYTE))
            clips = clips[: max(clip_count, 1)]
        if self.label_clips is not None:
            self.label_clips(clips)
        return load_examples(clips)

    def _order_clips(self, max_megabytes: int, iteration: int) -> list[Clip]:
        """Return the training clips in an order whose beginning is the iteration's subset.

        Labeling a clip costs as much as training on it several times, so with labelers the subset
        is a window that slides over the corpus, in the random order of the clips' digests. Clips
        with nasal vowels are too rare to wait for, and stay in the window.
        """
        if self.label_clips is None:
            return shuffle_items(self.training_clips, iteration)
        clips = sorted(self.training_clips, key=lambda clip: clip.digest)
        window_size = len(clips) * max_megabytes * BYTES_PER_MEGABYTE / _estimate_bytes(clips)
        nasal_clips = (clip for clip in clips if clip.has_nasal_vowels)
        pinned_clips = list(islice(nasal_clips, int(MAX_PINNED_FRACTION * window_size)))
        pinned_digests = {clip.digest for clip in pinned_clips}
        clips = [clip for clip in clips if clip.digest not in pinned_digests]
        start = math.ceil(iteration * WINDOW_STEP_FRACTION * window_size) % len(clips)
        return pinned_clips + clips[start:] + clips[:start]

    def load_validation_examples(self) -> list[TrainingExample]:
        return load_examples([replace(clip, variant_count=0) for clip in self.validation_clips])

    @functools.cached_property
    def baseline_snr(self) -> float:
        """The mean over the validation clips of the SNR of a clip's mean spectrum, in dB."""
        examples = self.load_validation_examples()
        return float(np.mean([compute_baseline_snr(each.get_observation()) for each in examples]))

    def fits_in_memory(self, max_megabytes: int) -> bool:
        return _estimate_bytes(self.training_clips) <= max_megabytes * BYTES_PER_MEGABYTE

    def estimate_memory_bytes(self, max_megabytes: int) -> int:
        """Return the approximate size of the examples that one iteration holds in memory."""
        budget_bytes = max_megabytes * BYTES_PER_MEGABYTE
        training_bytes = min(_estimate_bytes(self.training_clips), budget_bytes)
        return training_bytes + _estimate_bytes(self.validation_clips)

    def describe(self) -> dict[str, object]:
        """Return sizes, and a fingerprint of the audio that is independent of its paths."""
        held_out_clips = self.validation_clips + self.unscored_clips
        frame_count = sum(clip.frame_count for clip in self.training_clips)
        return {
            "clips": len(self.training_clips),
            "minutes": round(frame_count / FRAME_RATE / 60, 1),
            "labelled_clips": sum(clip.has_phone_labels for clip in self.training_clips),
            "valid_clips": len(self.validation_clips),
            "fingerprint": compute_fingerprint(self.training_clips, held_out_clips),
        }


def compute_fingerprint(*clip_sets: Iterable[HashedItem]) -> str:
    """Return a digest of the content of each set, which is independent of paths and order."""
    digests = [sorted(clip.digest for clip in clips) for clips in clip_sets]
    return hashlib.sha256(str(digests).encode()).hexdigest()[:FINGERPRINT_LENGTH]


def _estimate_bytes(clips: Iterable[Clip]) -> int:
    total_bytes = 0
    for clip in clips:
        total_bytes += clip.frame_count * (clip.variant_count + 1) * BYTES_PER_FRAME
        if clip.labeler_digest is not None:
            total_bytes += clip.frame_count * LABELER_TARGET_BYTES_PER_FRAME
    return total_bytes


def load_dataset(config: DataConfig, seed: int) -> Dataset:
    """Read the recordings of `config`. `seed` picks the validation clips if it names none."""
    training_files = find_recordings(config.training_paths or [ensure_synthetic_corpus()])
    validation_files = find_recordings(config.validation_paths)
    validation_clips = read_clips([file.path for file in validation_files], channel=config.channel)
    training_clips = read_clips(
        [file.path for file in training_files], config.variant_count, config.guide, config.channel
    )
    if not validation_clips:
        training_clips, validation_clips = _split_with_speech(training_clips, seed)
    check_disjoint(training_clips, validation_clips)
    if config.supervision.uses_labels and not any(clip.has_phone_labels for clip in training_clips):
        raise InputError(
            f"`guide` {config.guide}: no training clip has phone labels, of {len(training_clips)}"
        )
    speech_clips, unscored_clips = _partition_by_speech(validation_clips)
    for clip in unscored_clips:
        start_seconds, end_seconds = clip.span.start / SAMPLE_RATE, clip.span.stop / SAMPLE_RATE
        message = "%s: has no speech from %.1f to %.1f s, which is left out of validation"
        logger.warning(message, clip.path, start_seconds, end_seconds)
    if not speech_clips:
        raise InputError(f"none of the {len(validation_clips)} validation clips has speech")
    return Dataset(training_clips, speech_clips, unscored_clips)


def ensure_synthetic_corpus() -> Path:
    """Return the cache directory of a corpus of the tube's babble, writing any missing clip."""
    directory = get_cache_directory() / f"practice-{CACHE_VERSION}"
    for index in range(BABBLE_CLIP_COUNT):
        path = directory / f"babble-{index:03}.wav"
        if path.exists():
            continue
        rng = np.random.default_rng([index, BABBLE_CLIP_COUNT])
        (waveform,) = synthesize(
            [generate_babble(rng, BABBLE_CLIP_SECONDS * FRAME_RATE)], SAMPLE_RATE
        )
        samples = add_noise(BABBLE_HEADROOM_GAIN * waveform, rng, BABBLE_NOISE_SNR_DB)
        write_atomically(path, encode_wav(samples, subtype="PCM_16"), durable=False)
    return directory


def _partition_by_speech(clips: Iterable[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Return the clips with speech, and the others."""
    speech_clips: list[Clip] = []
    other_clips: list[Clip] = []
    for clip in clips:
        (speech_clips if contains_speech(clip.load_features()) else other_clips).append(clip)
    return speech_clips, other_clips


def _split_with_speech(clips: Sequence[Clip], seed: int) -> tuple[list[Clip], list[Clip]]:
    """Return `split_clips`, drawn again from the clips with speech if it held out none of them."""
    training_clips, validation_clips = split_clips(clips, seed)
    if not _partition_by_speech(validation_clips)[0]:
        speech_clips, other_clips = _partition_by_speech(clips)
        if speech_clips:
            training_clips, validation_clips = split_clips(speech_clips, seed)
            training_clips += other_clips
    return training_clips, validation_clips


def check_disjoint(
    training_clips: Sequence[HashedItem], validation_clips: Sequence[HashedItem]
) -> None:
    training_paths = {clip.digest: clip.path for clip in training_clips}
    messages = [
        f"{clip.path}: is also in the training data, as {training_paths[clip.digest]}"
        for clip in validation_clips
        if clip.digest in training_paths
    ]
    if len(messages) > MAX_REPORTED_DUPLICATES:
        omitted_count = len(messages) - MAX_REPORTED_DUPLICATES
        messages[MAX_REPORTED_DUPLICATES:] = [f"and {omitted_count} more"]
    if messages:
        raise InputError("\n".join(messages))
