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

from learner.alignment.generated_textgrids import has_stale_textgrid
from learner.alignment.layouts import find_transcript, get_speaker_names
from learner.alignment.transcripts import is_english
from learner.audio.augmentation.degradation import DEGRADATIONS
from learner.audio.levels import compute_rms, compute_rms_gain
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_baseline_snr, compute_local_snr, compute_sentence_snr
from learner.audio.speech_presence import recording_contains_speech
from learner.ema.channels import find_ema, get_ema_speaker, read_labeled_recording
from learner.ema.readers import EmaRecording
from learner.labels.formats import RECOGNIZED_TIER, find_phones
from learner.labels.intervals import Interval, crop_intervals
from learner.parallel.scheduling import iterate_file_outputs
from trm.errors import InputError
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
from tubetalk.evaluation.voice import score_recording_match, score_vowel_frication
from tubetalk.evaluation.wer import Recognizer, WerScorer
from tubetalk.model import Model
from tubetalk.phones.labels import is_recognized_tier
from tubetalk.result import Result

logger = logging.getLogger(__name__)

AVERAGED_METRICS = (
    "snr",
    "trivial_snr",
    "stoi",
    "fit",
    "correlation_with_clean",
    "recording_model_snr",
    "short_window_error_db",
    "vowel_frication_db",
    "frication_centre_step_hz",
)
CORRELATED_TRACKS = tuple(name for name in TRACT_RADIUS_NAMES if name != "velum")
MIN_STOI_SAMPLES = SAMPLE_RATE // 2
PLOTTED_CLIP_COUNT = 3
MAX_PLOTTED_FRAMES = 6 * FRAME_RATE
LOCAL_SNR_FRAMES_PER_CLIP = 100

# A row of clips.csv or speakers.csv.
Row = dict[str, Any]


class ScoredClip(NamedTuple):
    """A recording's inversion and scores. Waveforms are (samples,), and log-mels (frames, bins)."""

    result: Result
    recording: np.ndarray
    degraded: np.ndarray | None
    imitation: np.ndarray
    """At the recording's length and RMS."""
    recording_mel: np.ndarray
    imitation_mel: np.ndarray
    row: Row
    phones: list[Interval] | None = None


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
    recognized_clip_count: int = 0
    """The clips whose phones are not scored, because a model's own labels would inflate scores."""

    def add_spectra(
        self, path: Path, clip: ScoredClip, rng: np.random.Generator, is_plotted: bool
    ) -> None:
        """Keep a sample of the clip's local SNR and, if it `is_plotted`, its log-mels."""
        local_snr = compute_local_snr(clip.recording_mel, clip.imitation_mel)
        # Copied, so that the sample does not keep the whole clip's array alive.
        self.local_snr_samples.append(rng.permutation(local_snr)[:LOCAL_SNR_FRAMES_PER_CLIP].copy())
        if is_plotted or not self.plotted_mels:
            self.plotted_mels[f"{path.name}: {clip.row['snr']:.1f} dB"] = (
                clip.recording_mel[:MAX_PLOTTED_FRAMES],
                clip.imitation_mel[:MAX_PLOTTED_FRAMES],
            )

    def add_movements(self, path: Path, clip: ScoredClip) -> None:
        """Keep the clip's movements, if it has phone labels or EMA to score them against."""
        result, phones = clip.result, clip.phones
        if phones and is_recognized_tier(path, phones):
            phones = None
            self.recognized_clip_count += 1
        if phones:
            self.labeled_segments += [
                (segment, crop_intervals(phones, start, start + segment.seconds))
                for start, segment in zip(result.starts, result.stretches)
            ]
        if ema := _find_usable_ema(path):
            mel = clip.recording_mel if clip.degraded is None else compute_log_mel(clip.degraded)
            if sentences := split_sentences(result, mel, ema, phones):
                speaker = get_ema_speaker(path, clip.row["speaker"])
                self.ema_sentences.setdefault(speaker, []).extend(sentences)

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
    # One generator degrades and samples all clips, so they are scored serially and in order.
    evaluation, rng = Evaluation(), np.random.default_rng(0)
    speakers = dict(zip(paths, get_speaker_names(paths)))
    plotted_paths = paths[:: math.ceil(len(paths) / PLOTTED_CLIP_COUNT) or 1]
    transcripts = {path: _find_english_transcript(path) for path in paths if load_recognizer}
    wer_scorer = None
    if load_recognizer and any(transcripts.values()):
        wer_scorer = WerScorer(load_recognizer())

    def score_file(path: Path) -> ScoredClip | None:
        recording, phones = read_labeled_recording(path, channel)
        if has_stale_textgrid(path):
            phones = find_phones(path, len(recording) / SAMPLE_RATE, use_generated=False)
        if not recording_contains_speech(recording):
            return None
        degraded = DEGRADATIONS[degradation](recording, rng) if degradation else None
        clip = _score_clip(model, recording, degraded, refine)
        row = {"clip": str(path), "speaker": speakers[path]} | clip.row
        if phones:
            row |= score_vowel_frication(clip.result, phones)
        return clip._replace(row=row, phones=phones)

    progress_bar = tqdm(paths, unit="clip", leave=False, disable=None)
    for path, clip in iterate_file_outputs(score_file, progress_bar, evaluation.failures.append):
        if clip is None:
            logger.warning("%s: has no speech, and is left out", path)
            evaluation.clips_without_speech.append(str(path))
            continue
        evaluation.clip_rows.append(clip.row)
        evaluation.add_spectra(path, clip, rng, path in plotted_paths)
        evaluation.add_movements(path, clip)
        if wer_scorer and (transcript := transcripts[path]):
            wer_scorer.add_clip(clip.row, transcript, clip.recording, clip.imitation)

    if wer_scorer:
        wer_scorer.flush()
    if evaluation.recognized_clip_count:
        logger.warning(
            "The tier %s of %d clip(s) is a model's estimate, so no score uses it. "
            "Rename it to phones after correcting it",
            RECOGNIZED_TIER,
            evaluation.recognized_clip_count,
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
) -> ScoredClip:
    """Invert `degraded`, or `recording` if that is None, and score against `recording`."""
    result = model.invert(recording if degraded is None else degraded, SAMPLE_RATE, refine=refine)
    imitation = result.synthesize(tube_only=True)[: len(recording)]
    imitation *= compute_rms_gain(compute_rms(recording), imitation)
    recording_mel, imitation_mel = compute_log_mel(recording), compute_log_mel(imitation)
    scores = {
        "snr": compute_sentence_snr(recording_mel, imitation_mel),
        "trivial_snr": compute_baseline_snr(recording_mel),
        "stoi": _compute_stoi(recording, imitation),
        "fit": result.clip_fit,
        "length_cm": float(np.median(result["length"])),
        **score_recording_match(recording, imitation, result),
    }
    if degraded is not None:
        clean_result = model.invert(recording, SAMPLE_RATE, refine=refine)
        scores["correlation_with_clean"] = _correlate_radii(clean_result, result)
    return ScoredClip(result, recording, degraded, imitation, recording_mel, imitation_mel, scores)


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
