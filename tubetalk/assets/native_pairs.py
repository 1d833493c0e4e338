"""Pairs of native speakers' recordings, for fitting and measuring `tubetalk.compare`."""

import csv
import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from tubetalk.feedback.analysis import Analysis, analyze_result
from tubetalk.feedback.comparison import check_recordings, find_reference_labels
from tubetalk.feedback.pairing import PhonePair, pair_phones
from tubetalk.model import Model
from tubetalk.phones.alignment import FrameAlignment, align_posteriors
from tubetalk.result import Result

Split = Literal["valid", "test"]

FIRST_TEST_SPEAKER = 25  # of Hillenbrand's speakers; the lower numbers are the `valid` split
# Hillenbrand's codes for heed and hid, head and had, who'd and hood, hod and hud.
VOWEL_CONTRASTS = (("iy", "ih"), ("eh", "ae"), ("uw", "oo"), ("ah", "uh"))
LEARNERS_PER_REFERENCE = 4
MIN_LABEL_SIMILARITY = 0.7
MAX_INDEX_DRIFT = 6


@dataclass(frozen=True)
class Clip:
    result: Result
    analysis: Analysis
    phones: list[Interval]


class Word(NamedTuple):
    clip: Clip
    vowel_span: tuple[float, float]
    log_formants: np.ndarray
    """The published F1 and F2, less the speaker's mean over all vowels; NaN if absent."""


Words = dict[str, dict[str, Word]]  # by speaker and vowel
Reading = tuple[Clip, Clip]  # two speakers' recordings of one sentence


def analyze_audio(model: Model, recordings: Iterable[np.ndarray]) -> list[Clip]:
    results = model.invert_iter(recordings, SAMPLE_RATE)
    return [Clip(result, analyze_result(model, result), []) for result in results]


def analyze_files(model: Model, paths: Sequence[Path]) -> list[Clip]:
    clips = analyze_audio(model, map(read_recording, paths))
    for clip, path in zip(clips, paths, strict=True):
        clip.phones.extend(find_reference_labels(model, get_samples(clip), path)[0])
    return clips


def get_samples(clip: Clip) -> np.ndarray:
    assert clip.result.recording is not None
    return clip.result.recording


def load_words(model: Model, directory: Path, split: Split) -> Words:
    """Load Hillenbrand's words. They have no labels, so their phones are recognized."""
    rows_by_speaker = defaultdict(list)
    with (directory / "measurements.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (int(row["clip"][1:3]) >= FIRST_TEST_SPEAKER) == (split == "test"):
                rows_by_speaker[row["clip"][:3]].append(row)
    words = {}
    for speaker, rows in rows_by_speaker.items():
        formants = np.log(
            [[float(row[key] or "nan") for key in ("F1_Hz", "F2_Hz")] for row in rows]
        )
        formants -= np.nanmean(formants, axis=0).mean()
        indices = [i for i, row in enumerate(rows) if row["vowel"] in sum(VOWEL_CONTRASTS, ())]
        paths = [directory / speaker / f"{rows[index]['clip']}.flac" for index in indices]
        words[speaker] = {
            rows[i]["vowel"]: Word(
                clip, (float(rows[i]["start_s"]), float(rows[i]["end_s"])), formants[i]
            )
            for i, clip in zip(indices, analyze_files(model, paths), strict=True)
        }
    return words


def load_readings(model: Model, directory: Path, max_count: int | None) -> list[Reading]:
    """Pair two speakers' sentences by their labels, because USC-TIMIT's numbering drifts."""
    first_clips, second_clips = (
        analyze_files(model, sorted(speaker.glob("*.flac"))[:max_count])
        for speaker in sorted(path for path in directory.iterdir() if path.is_dir())
    )
    readings = []
    for index, clip in enumerate(first_clips):
        candidates = second_clips[max(index - MAX_INDEX_DRIFT, 0) : index + MAX_INDEX_DRIFT + 1]
        similarities = [compare_labels(clip, candidate) for candidate in candidates]
        if max(similarities, default=0) > MIN_LABEL_SIMILARITY:
            readings.append((clip, candidates[np.argmax(similarities)]))
    return readings


def compare_labels(first: Clip, second: Clip) -> float:
    first_phones, second_phones = ([each.phone for each in clip.phones] for clip in (first, second))
    return difflib.SequenceMatcher(None, first_phones, second_phones).ratio()


def align_clips(reference: Clip, learner: Clip) -> FrameAlignment:
    return align_posteriors(reference.analysis.posteriors, learner.analysis.posteriors)


def pair_clips(reference: Clip, learner: Clip, max_mismatch: float) -> list[PhonePair]:
    """Return the pairs that `tubetalk.compare` scores, if its limit is `max_mismatch`."""
    alignment = align_clips(reference, learner)
    status, _ = check_recordings(reference.result, learner.result, alignment)
    # The status "different_words" is by the shipped limit, which `max_mismatch` replaces.
    is_scored = status in ("ok", "different_words") and alignment.mismatch <= max_mismatch
    phones = reference.phones if is_scored else []
    return pair_phones(reference.analysis, learner.analysis, alignment, phones)


def pair_vowels(reference: Word, learner: Word, max_mismatch: float) -> list[PhonePair]:
    """Return the pairs that overlap the middle half of the reference's published vowel."""
    start, end = np.interp([0.25, 0.75], [0, 1], reference.vowel_span)
    pairs = pair_clips(reference.clip, learner.clip, max_mismatch)
    return [pair for pair in pairs if pair.interval.start < end and pair.interval.end > start]


def iterate_word_trials(words: Words) -> Iterator[tuple[str, Word, Word, Word]]:
    """Yield a contrast, the reference word, and another speaker's correct and incorrect word."""
    rng = np.random.default_rng(0)
    for contrast in VOWEL_CONTRASTS:
        for vowel, wrong_vowel in (contrast, contrast[::-1]):
            for speaker, reference_words in words.items():
                others = [name for name in words if name != speaker]
                for name in rng.choice(others, LEARNERS_PER_REFERENCE, replace=False):
                    attempts = words[name][vowel], words[name][wrong_vowel]
                    yield "/".join(contrast), reference_words[vowel], *attempts


def iterate_both_orders(readings: Iterable[Reading]) -> Iterator[Reading]:
    for first, second in readings:
        yield from ((first, second), (second, first))
