"""The first pass of `measure`: each recording's labels, pitch and voices.

What the second pass needs waits in a directory, so that memory does not grow with the corpus.
It takes about 1 kB for a second of speech, because only spectrograms are computed again.
"""

import hashlib
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import find_transcript
from learner.alignment.user_dictionary import load_dictionary
from learner.audio.frontend import PitchAnalysis, SegmentAnalysis, analyze_segment
from learner.audio.hum import remove_hum
from learner.audio.io.codec import read_recording
from learner.audio.mel import HOP_LENGTH
from learner.audio.segmentation import analyze_segments
from learner.parallel.scheduling import map_files, use_one_blas_thread
from trm.errors import InputError
from tubetalk.batch.config import MeasurementConfig
from tubetalk.batch.speaker_grouping import (
    VoiceSample,
    has_distant_speaker,
    has_several_voices,
    pool_samples,
)
from tubetalk.batch.voices import PartVoice
from tubetalk.model import VOICED_COUNT_EPSILON, Model
from tubetalk.phones.speaker_parts import SpeakerPart, split_recording


class _StoredSegment(NamedTuple):
    """A segment's span of samples, and its `PitchAnalysis` without the samples."""

    span: slice
    has_hum: bool
    power: np.ndarray
    pitch: np.ndarray
    is_voiced: np.ndarray

    def restore_analysis(self, recording: np.ndarray) -> SegmentAnalysis:
        samples = recording[self.span]
        samples_without_hum = remove_hum(samples) if self.has_hum else samples
        return analyze_segment(
            samples, PitchAnalysis(samples_without_hum, self.power, self.pitch, self.is_voiced)
        )


class SurveyedPart(NamedTuple):
    """A speaker's part of a recording, with its (samples,) joined turns and their segments."""

    part: SpeakerPart
    samples: np.ndarray
    analyses: list[SegmentAnalysis]


class SurveyOutcome(NamedTuple):
    voices: list[PartVoice]
    failed_utterance_count: int


class Surveyor:
    """Surveys batches of recordings in any thread or process, and loads what it stored."""

    def __init__(self, config: MeasurementConfig, model: Model, spool_directory: Path) -> None:
        self.config, self.model, self.spool_directory = config, model, spool_directory
        self.dictionary = load_dictionary(config.dictionary, config.language)

    def survey_files(self, paths: Sequence[Path], _thread_count: int) -> dict[Path, SurveyOutcome]:
        with use_one_blas_thread():
            return map_files(self._survey_file, paths)

    def load_parts(self, path: Path) -> list[SurveyedPart]:
        """Return the parts of a surveyed recording, in the order of `SurveyOutcome.voices`."""
        parts, part_segments = pickle.loads(self._get_spool_path(path).read_bytes())
        channels = {part.channel for part in parts}
        audio = {each: read_recording(path, each, logs_damage=False) for each in channels}
        surveyed_parts = []
        for part, segments in zip(parts, part_segments, strict=True):
            samples = part.join_turns(audio[part.channel])
            analyses = [segment.restore_analysis(samples) for segment in segments]
            surveyed_parts.append(SurveyedPart(part, samples, analyses))
        return surveyed_parts

    def _survey_file(self, path: Path) -> SurveyOutcome:
        config = self.config
        if config.realign and not find_transcript(path):
            raise InputError(f"{path}: has no transcript, which `realign` needs")
        parts, audio, failed_utterance_count = split_recording(
            path,
            self.model.phone_recognizer.recognize_blocks,
            channel=config.channel,
            tier=config.tier,
            alphabet=config.alphabet,
            dictionary=self.dictionary,
            load_recognizer=lambda: self.model.phone_recognizer,
            use_files=not config.realign,
        )
        part_segments, voices = [], []
        for part in parts:
            segments, voice = _analyze_part(
                self.model, part.speaker, part.join_turns(audio[part.channel])
            )
            part_segments.append(segments)
            voices.append(voice)
        self._get_spool_path(path).write_bytes(pickle.dumps((parts, part_segments)))
        return SurveyOutcome(voices, failed_utterance_count)

    def _get_spool_path(self, path: Path) -> Path:
        return self.spool_directory / hashlib.sha256(os.fsencode(path)).hexdigest()


def _analyze_part(
    model: Model, speaker: str, samples: np.ndarray
) -> tuple[list[_StoredSegment], PartVoice]:
    segments, voice_samples, levels_db = [], [], []
    start = 0
    for segment, segment_without_hum, power, _, features in analyze_segments(samples):
        span, has_hum = slice(start, start + len(segment)), segment_without_hum is not segment
        segments.append(_StoredSegment(span, has_hum, power, features.pitch, features.is_voiced))
        weight = features.is_voiced.sum() + VOICED_COUNT_EPSILON
        voice_samples.append(VoiceSample(model.describe_voice(features), weight))
        levels_db.append(-20 * np.log10(features.gain))
        start += len(features) * HOP_LENGTH
    is_mixed = has_several_voices(voice_samples) or has_distant_speaker(voice_samples, levels_db)
    return segments, PartVoice(speaker, pool_samples(voice_samples), is_mixed)
