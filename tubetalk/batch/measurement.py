"""Labeling, inverting and measuring a corpus into one token table.

A speaker's voice comes from all of their recordings, so a first pass surveys the corpus.
"""

import contextlib
import dataclasses
import logging
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import get_speaker_names
from learner.alignment.window_decoder import UNTRANSCRIBED_LABEL
from learner.audio.formants import validate_ceiling
from learner.audio.frontend import SegmentAnalysis
from learner.parallel.scheduling import map_files, use_one_blas_thread
from learner.parallel.torch_threads import limit_torch_threads
from learner.storage.discovery import find_recordings
from trm.errors import InputError
from tubetalk.audio_input import Recording
from tubetalk.batch.config import MeasurementConfig
from tubetalk.batch.inversion import INVERSION_SCHEDULE, MAX_REPORTED_LABELS
from tubetalk.batch.runner import process_files
from tubetalk.batch.survey import SurveyedPart, Surveyor
from tubetalk.batch.voices import CorpusSpeakers, identify_speakers
from tubetalk.formats.manifest import record_output
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.model import Model
from tubetalk.phones.speaker_parts import SpeakerPart
from tubetalk.result import Result, format_fit_warning
from tubetalk.shipped import find_model_path
from tubetalk.token_tables.table import ClipMeasurements, TableConfig, TokenTable, measure_clip
from tubetalk.token_tables.tokens import is_phone_tier, make_tokens
from tubetalk.token_tables.variables import select_variables
from tubetalk.tracks.names import SENSOR_TRACKS

logger = logging.getLogger(__name__)

DEFAULT_POINTS_PERCENT = (20, 50, 80)
DEFAULT_CURVE_POINTS_PERCENT = tuple(range(0, 101, 10))
TOKEN_FILE_SUFFIXES = (".csv", ".parquet")
SPOOL_DIRECTORY_PREFIX = ".tubetalk-measure-"


class PartOutcome(NamedTuple):
    """One speaker's part of a recording. `overlap_count` tokens are not in `measurements`."""

    measurements: ClipMeasurements
    label_source: str
    unknown_labels: set[str]
    guessed_words: Collection[str]
    overlap_count: int
    has_unknown_alphabet: bool


@dataclasses.dataclass
class _Summary:
    recording_count: int = 0
    failed_utterance_count: int = 0
    overlap_count: int = 0
    unknown_alphabet_count: int = 0
    source_counts: Counter[str] = dataclasses.field(default_factory=Counter)
    speakers: set[str] = dataclasses.field(default_factory=set)
    unknown_labels: set[str] = dataclasses.field(default_factory=set)
    guessed_words: set[str] = dataclasses.field(default_factory=set)

    def add_recording(self, speakers: Sequence[str], parts: Sequence[PartOutcome]) -> None:
        self.recording_count += 1
        self.speakers.update(speakers)
        self.source_counts.update({part.label_source for part in parts})
        self.unknown_alphabet_count += any(part.has_unknown_alphabet for part in parts)
        for part in parts:
            self.overlap_count += part.overlap_count
            self.unknown_labels |= part.unknown_labels
            self.guessed_words.update(part.guessed_words)

    def log(self, table: TokenTable) -> None:
        sources = ", ".join(f"{count} {name}" for name, count in sorted(self.source_counts.items()))
        logger.info("%d tokens. Recordings by label_source: %s", table.token_count, sources)
        _report_labels("Speakers", self.speakers)
        counts = {
            "Tokens left out, because another speaker overlaps them": self.overlap_count,
            "Utterances that could not be aligned, each a token spn": self.failed_utterance_count,
            "Vowels marked in the column outlier": table.outlier_count,
            "Recordings whose labels are in no known alphabet, and stay as written (`alphabet` "
            "declares one)": self.unknown_alphabet_count,
        }
        for description, count in counts.items():
            if count:
                logger.info("%s: %d", description, count)
        _report_labels("Words whose pronunciation was guessed", self.guessed_words)
        _report_labels("Labels that are not known phones", self.unknown_labels)


def measure_corpus(paths: Sequence[Path], config: MeasurementConfig) -> int:
    """Write the table of the recordings in or under `paths`, and return the failure count."""
    table_config = _make_table_config(config)
    clip_names = make_output_stems(find_recordings(paths))
    input_paths = list(clip_names)
    other_inputs = [config.model, config.dictionary]
    check_output_paths([config.out], [*input_paths, *other_inputs], config.overwrite)
    default_names = dict(zip(input_paths, get_speaker_names(input_paths, config.speaker_pattern)))
    model = _load_model(config, table_config)
    indices = {path: index for index, path in enumerate(input_paths)}

    config.out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary directory may be held in memory.
    with (
        tempfile.TemporaryDirectory(None, SPOOL_DIRECTORY_PREFIX, config.out.parent) as directory,
        tempfile.TemporaryFile(dir=directory) as spool_file,
    ):
        surveyor = Surveyor(config, model, Path(directory))
        surveys = dict(process_files(input_paths, surveyor.survey_files, INVERSION_SCHEDULE, None))
        speakers = identify_speakers(
            {path: surveys[path].voices for path in input_paths if path in surveys},
            default_names,
            clip_names,
            has_pattern=config.speaker_pattern is not None,
            trusts_directories=config.one_voice,
        )
        summary = _Summary()
        summary.failed_utterance_count = sum(
            survey.failed_utterance_count for survey in surveys.values()
        )
        table = TokenTable(table_config, spool_file, speakers.unstandardized)
        measure_files = FileMeasurer(surveyor, speakers, table_config).measure_files
        for path, parts in process_files(
            list(speakers.names), measure_files, INVERSION_SCHEDULE, None
        ):
            names = speakers.names[path]
            named_parts = [(name, part.measurements) for name, part in zip(names, parts)]
            table.add_clip(indices[path], clip_names[path], named_parts)
            summary.add_recording(names, parts)
        if not table.token_count:
            reason = ", since another speaker overlaps each" if summary.overlap_count else ""
            raise InputError(f"{config.out}: not written, because no interval was measured{reason}")
        table.write(config.out)
    record_output(config.out)
    logger.info("%d of %d done, in %s", summary.recording_count, len(input_paths), config.out)
    summary.log(table)
    return len(input_paths) - summary.recording_count


def _load_model(config: MeasurementConfig, table_config: TableConfig) -> Model:
    model = Model(find_model_path(config.model))
    if model.config.sensors is None:
        for name, _ in table_config.variables:
            if name in SENSOR_TRACKS:
                raise InputError(f"{model.path}: has no virtual sensors, so no {name}")
        if config.gestures:
            logger.info(
                "This model has no virtual sensors, so gestures come from the tube's diameters."
            )
    return model


def _make_table_config(config: MeasurementConfig) -> TableConfig:
    if config.out.suffix.lower() not in TOKEN_FILE_SUFFIXES:
        raise InputError(f"{config.out}: `out` must end in {' or '.join(TOKEN_FILE_SUFFIXES)}")
    if config.tier and config.realign:
        raise InputError("`tier` selects labels, which `realign` ignores: pass only one of them")
    if config.one_voice and config.voice_per_clip:
        raise InputError("`one_voice` contradicts `voice_per_clip`: pass only one of them")
    if config.formant_ceiling is not None:
        validate_ceiling(config.formant_ceiling)
    if not all(0 <= point <= 100 for point in config.points):
        raise InputError(f"`points` must be percentages from 0 to 100, but are {config.points}")
    default_points = DEFAULT_CURVE_POINTS_PERCENT if config.curves else DEFAULT_POINTS_PERCENT
    return TableConfig(
        variables=select_variables(config.variables),
        points_percent=sorted(set(config.points or default_points)),
        is_long=config.curves,
        has_z_scores=config.z_scores,
        has_gestures=config.gestures,
    )


def _report_labels(description: str, labels: Collection[str]) -> None:
    if labels:
        shown_labels = " ".join(sorted(labels)[:MAX_REPORTED_LABELS])
        logger.info("%s (%d): %s", description, len(labels), shown_labels)


class FileMeasurer:
    """Measures batches of surveyed recordings, in any thread or process."""

    def __init__(
        self, surveyor: Surveyor, speakers: CorpusSpeakers, table_config: TableConfig
    ) -> None:
        self.surveyor, self.speakers, self.table_config = surveyor, speakers, table_config
        self.config, self.model = surveyor.config, surveyor.model

    def measure_files(
        self, paths: Sequence[Path], thread_count: int
    ) -> dict[Path, list[PartOutcome]]:
        with use_one_blas_thread():
            parts = map_files(self.surveyor.load_parts, paths)
        if not self.model.inverter.is_single_threaded:
            limit_torch_threads(1)  # for these small matrices, a thread per batch is faster
        results: dict[Path, list[Result]] = {}
        with contextlib.suppress(Exception):  # the calls below find the recording that failed
            results = self._invert_parts(parts, thread_count)

        def measure_file(path: Path) -> list[PartOutcome]:
            file_results = results or self._invert_parts({path: parts[path]}, thread_count)
            return [
                self._measure_part(path, surveyed.part, result, len(parts[path]) > 1)
                for surveyed, result in zip(parts[path], file_results[path], strict=True)
            ]

        return map_files(measure_file, parts)

    def _invert_parts(
        self, parts: Mapping[Path, Sequence[SurveyedPart]], thread_count: int
    ) -> dict[Path, list[Result]]:
        recordings, analyses = [], []
        for path, file_parts in parts.items():
            for name, surveyed in zip(self.speakers.names[path], file_parts, strict=True):
                recordings.append(Recording(surveyed.samples, path.stem))
                analyses.append([self._set_voice(each, name) for each in surveyed.analyses])
        results = iter(
            self.model.invert_recordings(recordings, False, None, thread_count, analyses)
        )
        return {path: [next(results) for _ in file_parts] for path, file_parts in parts.items()}

    def _set_voice(self, analysis: SegmentAnalysis, speaker: str) -> SegmentAnalysis:
        """A model that takes no speaker statistics ignores them."""
        statistics = self.speakers.statistics.get(speaker)
        if statistics is None or self.config.voice_per_clip:
            return analysis
        features = dataclasses.replace(analysis.features, speaker_statistics=statistics)
        return analysis._replace(features=features)

    def _measure_part(
        self, path: Path, part: SpeakerPart, result: Result, has_other_parts: bool
    ) -> PartOutcome:
        config, labels = self.config, part.labels
        intervals = labels.phones
        if (dictionary := self.surveyor.dictionary) and dictionary.language:
            # Another language may use only the symbols that English has, with other values.
            intervals = [
                each._replace(alphabet="ipa") if each.alphabet == "english-ipa" else each
                for each in intervals
            ]
        are_phones = not config.tier or is_phone_tier(intervals)
        tokens = make_tokens(intervals, are_phones)
        # Overlapped tokens are dropped last, because they are their neighbors' context.
        measurements = measure_clip(
            dataclasses.replace(result, formant_ceiling_hz=config.formant_ceiling),
            tokens,
            labels.words,
            labels.source,
            self.table_config,
            part.other_tiers,
            part.get_removed_seconds(np.array([(each.start + each.end) / 2 for each in tokens])),
        )
        overlapped_spans = {interval[:2] for interval in part.overlapped}
        is_kept = np.array([token[:2] not in overlapped_spans for token in tokens], bool)
        name = f"{path} ({part.speaker})" if has_other_parts else path
        is_all_overlapped = len(tokens) > 0 and not is_kept.any()
        if not is_all_overlapped and (warning := format_fit_warning(name, result.clip_fit)):
            logger.warning("%s", warning)
        has_unknown_alphabet = any(each.alphabet == "other" for each in labels.phones)
        unknown_labels = {token.label for token in tokens if are_phones and not token.manner}
        return PartOutcome(
            measurements.select_tokens(is_kept),
            labels.source,
            unknown_labels - {UNTRANSCRIBED_LABEL},
            labels.guessed_words,
            overlap_count=int((~is_kept).sum()),
            has_unknown_alphabet=has_unknown_alphabet and are_phones and not config.alphabet,
        )
