"""Distillation examples: the teacher's and the student's features of the same clip."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm.contrib.concurrent import thread_map

from learner.audio.augmentation import degradation
from learner.audio.causal.frontend import (
    STATISTICS_INTERVAL_FRAMES,
    CausalFrontEnd,
    get_padding_length,
)
from learner.audio.frontend import AudioFeatures, extract_features
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE

MAX_CLIP_SECONDS = 16  # a longer recording is split evenly
MIN_CLIP_SECONDS = 0.3
SPEED_CHANGE_PROBABILITY = 0.4
DEGRADATION_PROBABILITY = 0.3
# A microphone is open before the speech starts, whereas many corpora are trimmed.
LEADING_PAUSE_PROBABILITY = 0.3
MAX_LEADING_PAUSE_SECONDS = 1.5
PAUSE_SNR_RANGE_DB = (35, 65)


@dataclass(frozen=True)
class DistillationExample:
    """One clip. The student's arrays start cold, and their audio may be degraded.

    Attributes:
        teacher_features: from the clean clip as a whole.
        student_mel: (frames, MEL_BIN_COUNT) float16. `frames` is a multiple of
            STATISTICS_INTERVAL_FRAMES, and at most the teacher's frame count.
        student_pitch: (frames,) semitones from middle C.
        student_statistics: (frames / STATISTICS_INTERVAL_FRAMES, SPEAKER_STATISTICS_SIZE) float16.
    """

    teacher_features: AudioFeatures
    student_mel: np.ndarray
    student_pitch: np.ndarray
    student_statistics: np.ndarray


def prepare_examples(
    paths: Sequence[Path], seed: int = 0, channel: int | None = None
) -> list[DistillationExample]:
    """Return the examples of the recordings at `paths`. Each `seed` augments them differently."""

    def prepare_recording(path: Path) -> list[DistillationExample]:
        samples = read_recording(path, channel)
        rng = np.random.default_rng([seed, zlib.crc32(samples.tobytes())])
        clips = np.array_split(samples, math.ceil(len(samples) / (MAX_CLIP_SECONDS * SAMPLE_RATE)))
        min_length = MIN_CLIP_SECONDS * SAMPLE_RATE
        return [make_example(clip, rng) for clip in clips if len(clip) >= min_length]

    # More than two threads gain nothing, because most of the work holds the GIL.
    groups = thread_map(prepare_recording, paths, max_workers=2, disable=None)
    return [example for group in groups for example in group]


def make_example(samples: np.ndarray, rng: np.random.Generator) -> DistillationExample:
    """Augment (samples,) float32 audio at 16 kHz, and extract both networks' features."""
    if rng.random() < SPEED_CHANGE_PROBABILITY:
        samples, _ = degradation.apply_random_speed(samples, rng)
    if rng.random() < LEADING_PAUSE_PROBABILITY:
        pause_length = int(rng.integers(int(MAX_LEADING_PAUSE_SECONDS * SAMPLE_RATE)))
        samples = np.pad(samples, (pause_length, 0))
        snr_db = rng.uniform(*PAUSE_SNR_RANGE_DB)
        samples = degradation.add_noise(samples, rng, snr_db, slope=rng.random())
    teacher_features = extract_features(samples)
    if rng.random() < DEGRADATION_PROBABILITY:
        samples = degradation.apply_random_degradation(samples, rng)
    student = CausalFrontEnd().push_samples(samples, get_padding_length(0))
    assert student is not None
    frame_count = len(student.pitch) - len(student.pitch) % STATISTICS_INTERVAL_FRAMES
    statistics = student.speaker_statistics[:frame_count:STATISTICS_INTERVAL_FRAMES]
    return DistillationExample(
        teacher_features=teacher_features,
        student_mel=student.input_mel[:frame_count].astype(np.float16),
        student_pitch=student.pitch[:frame_count],
        student_statistics=statistics.astype(np.float16),
    )
