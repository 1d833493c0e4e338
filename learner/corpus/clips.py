"""Recordings as training examples: features and phone labels, computed once and cached."""

import functools
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from learner.alignment.forced_alignment import AlignmentError, align_recording
from learner.alignment.generated_textgrids import find_current_phones
from learner.alignment.ipa_words import IpaWord, find_ipa_words
from learner.audio.augmentation.degradation import DEGRADATION_PROBABILITY, apply_random_degradation
from learner.audio.augmentation.variants import sample_variant
from learner.audio.frontend import AudioFeatures, extract_features
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE, count_frames
from learner.audio.segmentation import find_segments
from learner.audio.short_window import compute_short_window_levels
from learner.config import GUIDE_SUPERVISION, Guide, Supervision
from learner.corpus.examples import ClipAnnotations, LabelerTargets, TrainingExample
from learner.labels.intervals import Interval, crop_intervals, label_frames
from learner.parallel.cores import count_affinity_cores
from learner.storage.array_cache import Arrays, hash_samples, load_or_compute, read_cache
from learner.storage.cache_directory import get_cache_directory
from trm.errors import InputError
from trm.phonological_features import is_nasal_vowel

logger = logging.getLogger(__name__)

MAX_READER_THREADS = 8
MAX_REPORTED_LABELS = 20
SEED_DIGIT_COUNT = 15  # hexadecimal digits of a clip's digest that seed its augmentation
SHORT_WINDOW_KEY = "short_window_levels"
CLEAN_PREFIX = "clean/"  # of the cached arrays that hold a degraded variant's clean features

T = TypeVar("T")
SampleReader = Callable[[], np.ndarray]


def _measure_short_window(samples: np.ndarray, features: AudioFeatures) -> Arrays:
    levels = compute_short_window_levels(samples * np.float32(features.gain))
    return {SHORT_WINDOW_KEY: levels.astype(np.float16)}


def _augment_clip(samples: np.ndarray, features: AudioFeatures, rng: np.random.Generator) -> Arrays:
    """Return the features of a transformed and perhaps degraded copy, and how it was made."""
    variant = sample_variant(samples, features, rng)
    arrays = {
        "source_frames": variant.source_frames.astype(np.int32),
        "formant_scale": np.array(variant.formant_scale),
    }
    clean_features = extract_features(variant.samples)
    arrays |= _measure_short_window(variant.samples, clean_features)
    clean_arrays = clean_features.to_arrays()
    if rng.random() >= DEGRADATION_PROBABILITY:
        return arrays | clean_arrays
    arrays |= {CLEAN_PREFIX + name: array for name, array in clean_arrays.items()}
    return arrays | extract_features(apply_random_degradation(variant.samples, rng)).to_arrays()


def _decode_variant(arrays: Arrays, annotations: ClipAnnotations) -> TrainingExample:
    features = AudioFeatures.from_arrays(arrays)
    clean_arrays = {
        name.removeprefix(CLEAN_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(CLEAN_PREFIX)
    }
    return TrainingExample(
        features,
        AudioFeatures.from_arrays(clean_arrays) if clean_arrays else features,
        annotations,
        arrays["source_frames"],
        float(arrays["formant_scale"]),
        arrays[SHORT_WINDOW_KEY],
    )


@dataclass(frozen=True)
class Clip:
    """A recording, or one segment of a long one. Its examples stay in the cache until loaded.

    Attributes:
        span: the segment's samples within the recording, at SAMPLE_RATE.
        digest: identifies the samples, independently of the file's format.
        intervals: phone intervals, relative to the start of `span`.
        variant_count: the number of augmented copies.
        ipa_words: the transcript, if the labelers need it because the language is not English.
        labeler_digest: identifies the labelers whose targets for this clip are in the cache.

    Passing the clip's `samples` to `load_features` avoids decoding the file on a cache miss.
    """

    path: Path
    channel: int | None
    span: slice
    digest: str
    intervals: Sequence[Interval]
    variant_count: int
    ipa_words: Sequence[IpaWord] = ()
    labeler_digest: str | None = None

    @property
    def frame_count(self) -> int:
        return count_frames(self.span.stop - self.span.start)

    @property
    def has_phone_labels(self) -> bool:
        return any(interval.phone for interval in self.intervals)

    @property
    def has_nasal_vowels(self) -> bool:
        return any(is_nasal_vowel(phone) for word in self.ipa_words for phone in word.phones)

    @property
    def labeler_targets_key(self) -> list[object]:
        phones = [word.phones for word in self.ipa_words]
        return ["labeler targets", self.labeler_digest, self.digest, phones]

    def read_samples(self) -> np.ndarray:
        return read_recording(self.path, self.channel)[self.span]

    def label_frames(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's phone index and its progress through that phone."""
        return label_frames(self.intervals, self.frame_count)

    def load_features(self, samples: np.ndarray | None = None) -> AudioFeatures:
        return AudioFeatures.from_arrays(self._load_arrays(self._make_reader(samples)))

    def load_examples(self) -> list[TrainingExample]:
        """Return the clip itself, then its augmented copies."""
        read_samples = self._make_reader()
        arrays = self._load_arrays(read_samples)
        features = AudioFeatures.from_arrays(arrays)
        annotations = ClipAnnotations(*self.label_frames(), self._load_labeler_targets())
        frames = np.arange(self.frame_count, dtype=np.int32)
        examples = [
            TrainingExample(features, features, annotations, frames, 1.0, arrays[SHORT_WINDOW_KEY])
        ]
        for index in range(1, self.variant_count + 1):
            arrays = self._load_variant(index, features, read_samples)
            examples.append(_decode_variant(arrays, annotations))
        return examples

    def _make_reader(self, samples: np.ndarray | None = None) -> SampleReader:
        """Return a function that gives `samples`, or else decodes the file on its first call."""
        return functools.cache(self.read_samples) if samples is None else lambda: samples

    def _load_arrays(self, read_samples: SampleReader) -> Arrays:
        def compute_arrays() -> Arrays:
            features = extract_features(read_samples())
            return features.to_arrays() | _measure_short_window(read_samples(), features)

        return load_or_compute([self.digest, "features"], compute_arrays)

    def _load_variant(
        self, index: int, features: AudioFeatures, read_samples: SampleReader
    ) -> Arrays:
        def compute_arrays() -> Arrays:
            rng = np.random.default_rng([int(self.digest[:SEED_DIGIT_COUNT], 16), index])
            return _augment_clip(read_samples(), features, rng)

        return load_or_compute([self.digest, "augmented copy", index], compute_arrays)

    def _load_labeler_targets(self) -> LabelerTargets | None:
        if self.labeler_digest is None:
            return None
        try:
            return LabelerTargets(**read_cache(self.labeler_targets_key))
        except KeyError:
            raise InputError(
                f"{get_cache_directory()}: the labeler targets of {self.path} were deleted during "
                "training; `resume` computes them again"
            ) from None


def _find_phone_intervals(
    path: Path, samples: np.ndarray, supervision: Supervision
) -> list[Interval]:
    if not supervision.uses_labels:
        return []
    intervals = find_current_phones(path, len(samples) / SAMPLE_RATE)
    if intervals is None and supervision.aligns_transcripts:
        try:
            alignment = align_recording(path, samples)
        except AlignmentError as error:
            logger.warning("%s; it is used without phone labels", error)
            return []
        return alignment.phones if alignment else []
    return intervals or []


def _report_unknown_labels(clips: Sequence[Clip]) -> None:
    labels = {each.label for clip in clips for each in clip.intervals if each.phone is None}
    if labels:
        listed = " ".join(sorted(labels)[:MAX_REPORTED_LABELS])
        logger.warning("Labels that are not known phones, left unlabeled: %s", listed)


def _map_with_progress(function: Callable[[Any], T], items: Sequence[Any], title: str) -> list[T]:
    with ThreadPoolExecutor(min(MAX_READER_THREADS, count_affinity_cores())) as executor:
        results = executor.map(function, items)
        return list(tqdm(results, title, len(items), leave=False, disable=None))


def load_examples(clips: Sequence[Clip]) -> list[TrainingExample]:
    """Return the examples of all `clips`, computing those that are not in the cache."""
    examples_by_clip = _map_with_progress(Clip.load_examples, clips, "Features")
    return [example for examples in examples_by_clip for example in examples]


def read_clips(
    paths: Sequence[Path],
    variant_count: int = 0,
    guide: Guide = "none",
    channel: int | None = None,
) -> list[Clip]:
    """Return the clips of all recordings. Their features are computed when first loaded.

    Raises one InputError that names every unreadable file.
    """
    supervision = GUIDE_SUPERVISION[guide]
    error_messages: list[str] = []

    def read_file_clips(path: Path) -> list[Clip]:
        try:
            samples = read_recording(path, channel)
            intervals = _find_phone_intervals(path, samples, supervision)
            ipa_words = find_ipa_words(path) if supervision.uses_labelers else None
        except InputError as error:
            error_messages.append(str(error))
            return []
        spans = find_segments(samples)
        # A transcript has no times by which to divide it between segments.
        words = ipa_words if ipa_words and len(spans) == 1 else ()
        clips = []
        for span in spans:
            cropped = crop_intervals(intervals, span.start / SAMPLE_RATE, span.stop / SAMPLE_RATE)
            digest = hash_samples(samples[span])
            clips.append(Clip(path, channel, span, digest, cropped, variant_count, words))
        return clips

    clips_by_file = _map_with_progress(read_file_clips, paths, "Reading")
    if error_messages:
        raise InputError("\n".join(sorted(set(error_messages))))
    clips = [clip for file_clips in clips_by_file for clip in file_clips]
    _report_unknown_labels(clips)
    return clips
