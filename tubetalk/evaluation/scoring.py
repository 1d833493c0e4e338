"""Per-clip scores and their aggregation. Every score is of audio that the real tube rendered."""

import logging
import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pystoi import stoi
from tqdm import tqdm

from learner.alignment.transcripts import is_english
from learner.audio.augmentation.degradation import DEGRADATIONS
from learner.audio.levels import compute_gain, compute_rms
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_baseline_snr, compute_local_snr, compute_sentence_snr
from learner.audio.speech_presence import recording_contains_speech
from learner.corpus.layouts import find_transcript, get_speaker_names
from learner.ema.channels import find_ema, get_ema_speaker, read_labeled_recording
from learner.ema.readers import EmaRecording
from learner.labels.formats import RECOGNIZED_TIER
from learner.labels.intervals import Interval, crop_intervals
from trm.errors import InputError, describe_file_error
from trm.postures import TRACT_RADIUS_NAMES
from trm.utterance import Utterance
from tubetalk.evaluation.articulation import collect_phone_tokens, score_articulation
from tubetalk.evaluation.ema import (
    Sentence,
    average_scores,
    correlate_tracks,
    score_speakers,
    split_sentences,
)
from tubetalk.evaluation.wer import MAX_CLIP_SECONDS, Recognizer, WerScorer
from tubetalk.model import Model
from tubetalk.phones.recognition import is_recognized_tier
from tubetalk.result import Result

logger = logging.getLogger(__name__)

AVERAGED_METRICS = ("snr", "trivial_snr", "stoi", "fit", "correlation_with_clean")
CORRELATED_TRACKS = tuple(name for name in TRACT_RADIUS_NAMES if name != "velum")
MIN_STOI_SAMPLES = SAMPLE_RATE // 2
PLOTTED_CLIP_COUNT = 3
MAX_PLOTTED_FRAMES = 6 * FRAME_RATE
LOCAL_SNR_FRAMES_PER_CLIP = 100
RECOGNITION_BATCH_SIZE = 8

# A row of clips.csv or speakers.csv.
Row = dict[str, Any]


@dataclass
class Evaluation:
    """The scores of a set of recordings, and the data that the report plots."""

    clip_rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The error message of each unreadable recording."""
    clips_without_speech: list[str] = field(default_factory=list)
    """These are not scored, because the SNR of silence does not depend on the model."""
    labeled_segments: list[tuple[Utterance, list[Interval]]] = field(default_factory=list)
    local_snr_samples: list[np.ndarray] = field(default_factory=list)
    """For each clip, the local SNR in dB of some random frames: (frames, bins)."""
    plotted_mels: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """The (recording, imitation) log-mels of a few clips, by plot title."""
    ema_sentences: dict[str, list[Sentence]] = field(default_factory=dict)
    """The sentences that have EMA, by speaker."""

    def group_by_speaker(self) -> dict[str, list[Row]]:
        rows_by_speaker = defaultdict(list)
        for row in self.clip_rows:
            rows_by_speaker[row["speaker"]].append(row)
        return rows_by_speaker

    def summarize(self) -> dict[str, Any]:
        """Return the content of summary.json."""
        rows_by_speaker = self.group_by_speaker()
        summary: dict[str, Any] = {
            "all": _aggregate_scores(self.clip_rows),
            "speakers": {name: _aggregate_scores(rows) for name, rows in rows_by_speaker.items()},
            "failures": self.failures,
            "clips_without_speech": self.clips_without_speech,
        }
        if self.labeled_segments:
            unknown_labels = {
                interval.label
                for _, intervals in self.labeled_segments
                for interval in intervals
                if interval.phone is None
            }
            tokens = collect_phone_tokens(self.labeled_segments)
            summary["articulation"] = score_articulation(tokens)
            summary["unknown_labels"] = sorted(unknown_labels)
        if self.ema_sentences:
            summary["ema"] = score_speakers(self.ema_sentences)
        return summary


class _TranscribedClip(NamedTuple):
    """A clip that waits for the recognizer. `row` receives its word error counts."""

    row: Row
    transcript: str
    recording: np.ndarray
    imitation: np.ndarray


class _WordErrorQueue:
    """Collects clips, so that the recognizer runs on batches of RECOGNITION_BATCH_SIZE."""

    def __init__(self, recognizer: Recognizer) -> None:
        self.scorer = WerScorer(recognizer)
        self.pending_clips: list[_TranscribedClip] = []

    def add_clip(self, clip: _TranscribedClip) -> None:
        """Queue `clip`, unless it is longer than the recognizer's input window."""
        if len(clip.recording) <= MAX_CLIP_SECONDS * SAMPLE_RATE:
            self.pending_clips.append(clip)
        if len(self.pending_clips) == RECOGNITION_BATCH_SIZE:
            self.flush()

    def flush(self) -> None:
        if not self.pending_clips:
            return
        rows, transcripts, recordings, imitations = zip(*self.pending_clips)
        imitation_counts = self.scorer.count_errors(imitations, transcripts)
        recording_counts = self.scorer.count_errors_cached(recordings, transcripts)
        for row, imitation_count, recording_count in zip(rows, imitation_counts, recording_counts):
            row["word_errors"] = imitation_count.error_count
            row["recording_word_errors"] = recording_count.error_count
            row["words"] = imitation_count.word_count
        self.pending_clips.clear()


class _ScoredClip(NamedTuple):
    result: Result
    imitation: np.ndarray
    """At the recording's length and RMS."""
    recording_mel: np.ndarray
    imitation_mel: np.ndarray
    scores: Row


def evaluate_model(
    model: Model,
    paths: Sequence[Path],
    *,
    load_recognizer: Callable[[], Recognizer] | None = None,
    refine: bool = False,
    degradation: str | None = None,
    channel: int | None = None,
) -> Evaluation:
    """Score the imitation of each recording. Raises InputError only if none can be scored.

    Args:
        load_recognizer: Enables word error counts. Called only if a recording has a transcript.
        degradation: A key of DEGRADATIONS. The model inverts the degraded audio, and its
            imitation is scored against the clean recording.
    """
    evaluation, rng = Evaluation(), np.random.default_rng(0)
    speakers = get_speaker_names(paths)
    transcripts = [_find_english_transcript(path) if load_recognizer else None for path in paths]
    word_error_queue = None
    if load_recognizer and any(transcripts):
        word_error_queue = _WordErrorQueue(load_recognizer())
    plot_stride = math.ceil(len(paths) / PLOTTED_CLIP_COUNT)
    recognized_clip_count = 0

    for index, path in enumerate(tqdm(paths, unit="clip", leave=False, disable=None)):
        try:
            recording, phone_intervals = read_labeled_recording(path, channel)
            if not recording_contains_speech(recording):
                logger.warning("%s: has no speech, and is left out", path)
                evaluation.clips_without_speech.append(str(path))
                continue
            degraded = DEGRADATIONS[degradation](recording, rng) if degradation else None
            clip = _score_clip(model, recording, degraded, refine)
        except Exception as error:  # no file may stop the others
            evaluation.failures.append(describe_file_error(path, error))
            continue
        row = {"clip": str(path), "speaker": speakers[index]} | clip.scores
        evaluation.clip_rows.append(row)

        local_snr = compute_local_snr(clip.recording_mel, clip.imitation_mel)
        # Copied, so that the sample does not keep the whole clip's array alive.
        local_snr_sample = rng.permutation(local_snr)[:LOCAL_SNR_FRAMES_PER_CLIP].copy()
        evaluation.local_snr_samples.append(local_snr_sample)
        if phone_intervals and is_recognized_tier(path, phone_intervals):
            phone_intervals = None  # a model's own labels would inflate its scores
            recognized_clip_count += 1
        if phone_intervals:
            evaluation.labeled_segments += _label_segments(clip.result, phone_intervals)
        if ema := _find_usable_ema(path):
            input_mel = clip.recording_mel if degraded is None else compute_log_mel(degraded)
            if sentences := split_sentences(clip.result, input_mel, ema, phone_intervals):
                speaker = get_ema_speaker(path, speakers[index])
                evaluation.ema_sentences.setdefault(speaker, []).extend(sentences)
        if index % plot_stride == 0 or not evaluation.plotted_mels:
            evaluation.plotted_mels[f"{path.name}: {clip.scores['snr']:.1f} dB"] = (
                clip.recording_mel[:MAX_PLOTTED_FRAMES],
                clip.imitation_mel[:MAX_PLOTTED_FRAMES],
            )
        if word_error_queue and (transcript := transcripts[index]):
            word_error_queue.add_clip(_TranscribedClip(row, transcript, recording, clip.imitation))

    if word_error_queue:
        word_error_queue.flush()
    if recognized_clip_count:
        logger.warning(
            "The tier %s of %d clip(s) is a model's estimate, so no score uses it. "
            "Rename it to phones after correcting it",
            RECOGNIZED_TIER,
            recognized_clip_count,
        )
    if not evaluation.clip_rows:
        raise InputError("\n".join(evaluation.failures) or "no recording has speech")
    return evaluation


def _find_usable_ema(path: Path) -> EmaRecording | None:
    """Return the EMA beside `path`. An unreadable file costs only the clip's EMA scores."""
    try:
        return find_ema(path)
    except InputError as error:
        logger.warning("%s. The recording is scored without EMA", error)
        return None


def _find_english_transcript(path: Path) -> str | None:
    """Return the transcript to count word errors against. The recognizer transcribes English."""
    try:
        transcript = find_transcript(path)
    except InputError as error:
        logger.warning("%s; %s has no WER", error, path.name)
        return None
    if transcript and not is_english(transcript):
        logger.warning("%s: its transcript is not English, so it has no WER", path)
        return None
    return transcript


def _score_clip(
    model: Model, recording: np.ndarray, degraded: np.ndarray | None, refine: bool
) -> _ScoredClip:
    """Invert `degraded`, or `recording` if that is None, and score against `recording`."""
    result = model.invert(recording if degraded is None else degraded, SAMPLE_RATE, refine=refine)
    imitation = result.synthesize()[: len(recording)]
    imitation *= compute_gain(compute_rms(recording), compute_rms(imitation))
    recording_mel, imitation_mel = compute_log_mel(recording), compute_log_mel(imitation)
    scores = {
        "snr": compute_sentence_snr(recording_mel, imitation_mel),
        "trivial_snr": compute_baseline_snr(recording_mel),
        "stoi": _compute_stoi(recording, imitation),
        "fit": result.clip_fit,
        "length_cm": float(np.median(result["length"])),
    }
    if degraded is not None:
        clean_result = model.invert(recording, SAMPLE_RATE, refine=refine)
        scores["correlation_with_clean"] = _correlate_radii(clean_result, result)
    return _ScoredClip(result, imitation, recording_mel, imitation_mel, scores)


def _label_segments(
    result: Result, intervals: list[Interval]
) -> list[tuple[Utterance, list[Interval]]]:
    """Pair each segment of `result` with its intervals, timed from the segment's start."""
    return [
        (segment, crop_intervals(intervals, start, start + segment.seconds))
        for start, segment in zip(result.starts, result.stretches)
    ]


def _compute_stoi(recording: np.ndarray, imitation: np.ndarray) -> float | None:
    """Return the short-time objective intelligibility, or None if there is too little speech."""
    if len(recording) < MIN_STOI_SAMPLES or not recording.any():
        return None
    # pystoi warns and returns a placeholder if too few frames remain after removing silence.
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        score = float(stoi(recording, imitation, SAMPLE_RATE))
    return None if caught_warnings else score


def _correlate_radii(clean: Result, degraded: Result) -> float | None:
    """Return the mean correlation of r2-r8 over the clean clip's speech frames."""
    is_speech = clean.is_speech
    return average_scores(
        correlate_tracks(degraded[name][is_speech], clean[name][is_speech])
        for name in CORRELATED_TRACKS
    )


def _aggregate_scores(rows: Sequence[Row]) -> Row:
    """Average over clips. Word error rates are total errors over total words."""
    aggregate: Row = {
        "clips": len(rows),
        "snr_deviation": float(np.std([row["snr"] for row in rows])),
    }
    for name in AVERAGED_METRICS:
        if values := [row[name] for row in rows if row.get(name) is not None]:
            aggregate[name] = float(np.mean(values))
    aggregate["median_length_cm"] = float(np.median([row["length_cm"] for row in rows]))

    def sum_column(name: str) -> int:
        return sum(row.get(name, 0) for row in rows)

    if word_count := sum_column("words"):
        aggregate["wer"] = sum_column("word_errors") / word_count
        aggregate["recording_wer"] = sum_column("recording_word_errors") / word_count
    return aggregate
