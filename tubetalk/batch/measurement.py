"""The work of `tubetalk measure`: labeling, inverting and measuring batches of recordings."""

import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import tubetalk
from learner.alignment.forced_alignment import align_recording
from learner.alignment.window_decoder import UNTRANSCRIBED_LABEL
from learner.audio.mel import SAMPLE_RATE
from learner.corpus.layouts import find_transcript, get_speaker_names
from learner.labels.formats import find_phones, find_tier, find_words
from learner.labels.intervals import Interval
from learner.storage.discovery import InputFile, find_recordings
from trm.errors import InputError
from tubetalk.audio_input import load_recording
from tubetalk.batch.recording_batches import invert_batch, process_recordings
from tubetalk.batch.runner import map_files
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.phones.recognition import is_recognized_tier, recognize_phones
from tubetalk.token_tables.files import TOKEN_FILE_SUFFIXES
from tubetalk.token_tables.table import ClipMeasurements, TableConfig, TokenTable, measure_clip
from tubetalk.token_tables.tokens import is_phone_tier, make_tokens
from tubetalk.token_tables.variables import select_variables
from tubetalk.tracks.names import SENSOR_TRACKS

if TYPE_CHECKING:
    from tubetalk.commands.measure import MeasureOptions
    from tubetalk.model import Model
    from tubetalk.result import Result

DEFAULT_POINTS_PERCENT = (20, 50, 80)
DEFAULT_CURVE_POINTS_PERCENT = tuple(range(0, 101, 10))
MAX_REPORTED_LABELS = 40
TRANSCRIPT_LIST_NAME = "metadata.csv"


class Labels(NamedTuple):
    """A recording's intervals. `source` is "file", "aligned" or "recognized"."""

    intervals: Sequence[Interval]
    words: Sequence[Interval]
    source: str
    guessed_words: Sequence[str] = ()


class FileOutcome(NamedTuple):
    measurements: ClipMeasurements
    label_source: str
    unknown_labels: set[str]
    guessed_words: Sequence[str]


def measure_corpus(options: "MeasureOptions") -> None:
    """Write the table of every recording that succeeds. Exits with status 1 if any failed."""
    config = _make_table_config(options)
    inputs = find_recordings(options.audio)
    paths = [input_file.path for input_file in inputs]
    transcript_lists = {path.with_name(TRANSCRIPT_LIST_NAME) for path in paths}
    check_output_paths([options.out], [*paths, *transcript_lists], options.overwrite)
    model = _load_model(options.model, config)

    options.out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, because the system's temporary directory may be held in memory.
    with tempfile.TemporaryFile(dir=options.out.parent) as spool_file:
        table = TokenTable(config, spool_file)
        collector = OutcomeCollector(inputs, table)
        measurer = FileMeasurer(options, model, config)
        failure_count = process_recordings(
            paths, measurer.measure_files, collector.accept_outcome, options.out
        )
        if not table.token_count:
            raise InputError(f"{options.out}: not written, because no interval was measured")
        table.write(options.out)
    collector.print_summary()
    if failure_count:
        sys.exit(1)


def _make_table_config(options: "MeasureOptions") -> TableConfig:
    if options.out.suffix.lower() not in TOKEN_FILE_SUFFIXES:
        raise InputError(f"{options.out}: `out` must end in {' or '.join(TOKEN_FILE_SUFFIXES)}")
    if options.tier and options.realign:
        raise InputError("`tier` selects labels, which `realign` ignores: pass only one of them")
    if not all(0 <= point <= 100 for point in options.points):
        raise InputError("`points` are percentages, and must be from 0 to 100")
    default_points = DEFAULT_CURVE_POINTS_PERCENT if options.curves else DEFAULT_POINTS_PERCENT
    return TableConfig(
        variables=select_variables(options.variables),
        points_percent=sorted(set(options.points or default_points)),
        is_long=options.curves,
        has_z_scores=options.z_scores,
        has_gestures=options.gestures,
    )


def _load_model(model_path: Path | None, config: TableConfig) -> "Model":
    model = tubetalk.load(model_path)
    if model.inverter.sensor_config is None:
        for variable in config.variables:
            if variable.name in SENSOR_TRACKS:
                raise InputError(f"{model.path}: has no virtual sensors, so no {variable.name}")
        if config.has_gestures:
            print("This model has no virtual sensors, so gestures come from the tube's diameters.")
    return model


class OutcomeCollector:
    """Adds each recording's measurements to `table`, and gathers what the summary reports."""

    def __init__(self, inputs: Sequence[InputFile], table: TokenTable) -> None:
        self.table = table
        paths = [input_file.path for input_file in inputs]
        self.indices = {path: index for index, path in enumerate(paths)}
        self.speaker_names = get_speaker_names(paths)
        self.clip_names = make_output_stems(inputs)
        self.label_sources: list[str] = []
        self.unknown_labels: set[str] = set()
        self.guessed_words: set[str] = set()

    def accept_outcome(self, path: Path, outcome: FileOutcome) -> None:
        index = self.indices[path]
        speaker, clip = self.speaker_names[index], self.clip_names[index]
        self.table.add_clip(index, speaker, clip, outcome.measurements)
        self.label_sources.append(outcome.label_source)
        self.unknown_labels |= outcome.unknown_labels
        self.guessed_words.update(outcome.guessed_words)

    def print_summary(self) -> None:
        source_counts = sorted(Counter(self.label_sources).items())
        sources = ", ".join(f"{count} {source}" for source, count in source_counts)
        print(f"{self.table.token_count} tokens. Recordings by label_source: {sources}")
        for description, labels in (
            ("Words whose pronunciation was guessed", self.guessed_words),
            ("Labels that are not known phones", self.unknown_labels),
        ):
            if labels:
                shown_labels = " ".join(sorted(labels)[:MAX_REPORTED_LABELS])
                print(f"{description} ({len(labels)}): {shown_labels}")


class FileMeasurer:
    """Measures batches of recordings, in any thread or process."""

    def __init__(self, options: "MeasureOptions", model: "Model", config: TableConfig) -> None:
        self.options, self.model, self.config = options, model, config

    def measure_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, FileOutcome]:
        recordings = map_files(lambda path: load_recording(path, None, self.options.channel), paths)
        labels = map_files(
            lambda path: self._find_labels(path, recordings[path].samples), recordings
        )
        results = invert_batch(
            self.model, {path: recordings[path] for path in labels}, thread_count
        )
        return map_files(lambda path: self._measure_result(results[path], labels[path]), results)

    def _measure_result(self, result: "Result", labels: Labels) -> FileOutcome:
        are_phones = not self.options.tier or is_phone_tier(labels.intervals)
        tokens = make_tokens(labels.intervals, are_phones)
        unknown_labels = {token.label for token in tokens if are_phones and not token.manner}
        return FileOutcome(
            measure_clip(result, tokens, labels.words, labels.source, self.config),
            labels.source,
            unknown_labels - {UNTRANSCRIBED_LABEL},
            labels.guessed_words,
        )

    def _find_labels(self, path: Path, samples: np.ndarray) -> Labels:
        if labels := self._read_labels(path, len(samples) / SAMPLE_RATE):
            return labels
        if not find_transcript(path):
            if self.options.realign:
                raise InputError(f"{path}: has no transcript, which `realign` needs")
            return Labels(recognize_phones(self.model, samples), [], "recognized")
        alignment = align_recording(path, samples)
        assert alignment is not None
        return Labels(alignment.phones, alignment.words, "aligned", list(alignment.guessed_words))

    def _read_labels(self, path: Path, duration_seconds: float) -> Labels | None:
        if self.options.realign:
            return None
        intervals: list[Interval] | None
        if self.options.tier:
            intervals = find_tier(path, self.options.tier, duration_seconds)
        else:
            intervals = find_phones(path, duration_seconds)
        if intervals is None:
            return None
        source = "recognized" if is_recognized_tier(path, intervals) else "file"
        return Labels(intervals, find_words(path) or [], source)
