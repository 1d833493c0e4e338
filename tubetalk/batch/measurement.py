"""Labeling, inverting and measuring a corpus into one token table."""

import logging
import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import find_transcript, get_speaker_names
from learner.alignment.window_decoder import UNTRANSCRIBED_LABEL
from learner.parallel.scheduling import map_files
from learner.storage.discovery import find_recordings
from trm.errors import InputError
from tubetalk.audio_input import load_recording
from tubetalk.batch.config import MeasurementConfig
from tubetalk.batch.inversion import INVERSION_SCHEDULE, MAX_REPORTED_LABELS, invert_batch
from tubetalk.batch.runner import process_files
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.model import Model
from tubetalk.phones.labels import Labels, resolve_labels
from tubetalk.result import Result
from tubetalk.shipped import find_model_path
from tubetalk.token_tables.table import ClipMeasurements, TableConfig, TokenTable, measure_clip
from tubetalk.token_tables.tokens import is_phone_tier, make_tokens
from tubetalk.token_tables.variables import select_variables
from tubetalk.tracks.names import SENSOR_TRACKS

logger = logging.getLogger(__name__)

DEFAULT_POINTS_PERCENT = (20, 50, 80)
DEFAULT_CURVE_POINTS_PERCENT = tuple(range(0, 101, 10))
TOKEN_FILE_SUFFIXES = (".csv", ".parquet")
TRANSCRIPT_LIST_NAME = "metadata.csv"


class FileOutcome(NamedTuple):
    measurements: ClipMeasurements
    label_source: str
    unknown_labels: set[str]
    guessed_words: Collection[str]


def measure_corpus(paths: Sequence[Path], config: MeasurementConfig) -> int:
    """Write the table of the recordings in or under `paths`, and return the failure count."""
    table_config = _make_table_config(config)
    clip_names = make_output_stems(find_recordings(paths))
    input_paths = list(clip_names)
    transcript_lists = {path.with_name(TRANSCRIPT_LIST_NAME) for path in input_paths}
    check_output_paths([config.out], [*input_paths, *transcript_lists], config.overwrite)
    measure_files = FileMeasurer(config, table_config).measure_files
    indices = {path: index for index, path in enumerate(input_paths)}
    speaker_names = get_speaker_names(input_paths)
    source_counts: Counter[str] = Counter()
    unknown_labels: set[str] = set()
    guessed_words: set[str] = set()

    config.out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary directory may be held in memory.
    with tempfile.TemporaryFile(dir=config.out.parent) as spool_file:
        table = TokenTable(table_config, spool_file)
        outcomes = process_files(input_paths, measure_files, INVERSION_SCHEDULE, config.out)
        for path, outcome in outcomes:
            index = indices[path]
            table.add_clip(index, speaker_names[index], clip_names[path], outcome.measurements)
            source_counts[outcome.label_source] += 1
            unknown_labels |= outcome.unknown_labels
            guessed_words.update(outcome.guessed_words)
        if not table.token_count:
            raise InputError(f"{config.out}: not written, because no interval was measured")
        table.write(config.out)

    sources = ", ".join(f"{count} {source}" for source, count in sorted(source_counts.items()))
    logger.info("%d tokens. Recordings by label_source: %s", table.token_count, sources)
    _report_labels("Words whose pronunciation was guessed", guessed_words)
    _report_labels("Labels that are not known phones", unknown_labels)
    return len(input_paths) - source_counts.total()


def _make_table_config(config: MeasurementConfig) -> TableConfig:
    if config.out.suffix.lower() not in TOKEN_FILE_SUFFIXES:
        raise InputError(f"{config.out}: `out` must end in {' or '.join(TOKEN_FILE_SUFFIXES)}")
    if config.tier and config.realign:
        raise InputError("`tier` selects labels, which `realign` ignores: pass only one of them")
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
    """Measures batches of recordings, in any thread or process."""

    def __init__(self, config: MeasurementConfig, table_config: TableConfig) -> None:
        self.config, self.table_config = config, table_config
        self.model = model = Model(find_model_path(config.model))
        if model.config.sensors is None:
            for name, _ in table_config.variables:
                if name in SENSOR_TRACKS:
                    raise InputError(f"{model.path}: has no virtual sensors, so no {name}")
            if config.gestures:
                logger.info(
                    "This model has no virtual sensors, so gestures come from the tube's diameters."
                )

    def measure_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, FileOutcome]:
        recordings = map_files(lambda path: load_recording(path, None, self.config.channel), paths)
        labels = map_files(
            lambda path: self._resolve_labels(path, recordings[path].samples), recordings
        )
        results = invert_batch(
            self.model, {path: recordings[path] for path in labels}, thread_count
        )
        return map_files(lambda path: self._measure_result(results[path], labels[path]), results)

    def _measure_result(self, result: Result, labels: Labels) -> FileOutcome:
        are_phones = not self.config.tier or is_phone_tier(labels.phones)
        tokens = make_tokens(labels.phones, are_phones)
        unknown_labels = {token.label for token in tokens if are_phones and not token.manner}
        return FileOutcome(
            measure_clip(result, tokens, labels.words, labels.source, self.table_config),
            labels.source,
            unknown_labels - {UNTRANSCRIBED_LABEL},
            labels.guessed_words,
        )

    def _resolve_labels(self, path: Path, samples: np.ndarray) -> Labels:
        config, recognize = self.config, self.model.phone_recognizer.recognize_blocks
        if config.realign and not find_transcript(path):
            raise InputError(f"{path}: has no transcript, which `realign` needs")
        return resolve_labels(
            path, samples, recognize, tier=config.tier, use_files=not config.realign
        )
