"""Inverting a corpus: output names, resuming, and the summary table."""

import contextlib
import functools
import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learner.alignment.generated_textgrids import has_stale_textgrid
from learner.alignment.layouts import get_speaker_names
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.audio.numerics import compute_medians
from learner.labels.formats import find_phones, find_tier
from learner.labels.intervals import Interval
from learner.parallel.scheduling import count_threads, map_files, map_in_threads
from learner.parallel.torch_threads import limit_torch_threads
from learner.storage.discovery import find_recordings
from learner.storage.generated_files import hash_file
from trm.errors import InputError
from trm.simd import LANE_COUNT
from tubetalk.audio_input import Recording, load_recording
from tubetalk.batch.config import InversionConfig
from tubetalk.batch.runner import Schedule, process_files
from tubetalk.formats.export import encode_result_files, register_table
from tubetalk.formats.manifest import SUMMARY_ENTRY_NAME, ManifestEntry
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.formats.tables import encode_records, read_records
from tubetalk.model import Model
from tubetalk.result import Result, format_fit_warning
from tubetalk.shipped import find_model_path
from tubetalk.tracks.names import MEASURED_TRACKS

logger = logging.getLogger(__name__)

# Increment it when a table or summary.csv changes in its columns, or in how they are measured.
OUTPUT_VERSION = 3
UNVERSIONED_KEY_LENGTH = 4
# The tube synthesizes LANE_COUNT clips for the cost of one.
INVERSION_SCHEDULE = Schedule(max_batch_size=LANE_COUNT, seconds_per_process=120)
FORMAT_SUFFIXES = {
    "csv": ".csv",
    "trm": ".trm",
    "wav": ".wav",
    "parquet": ".parquet",
    "praat": ".Collection",
}
INTERVALS_SUFFIX = ".intervals.csv"
SUMMARY_STEM = "summary"
SUMMARY_TRACKS = ("length", *(name for name in MEASURED_TRACKS if name != "voiced"))
SPEAKER_KEY_DECIMALS = 4  # of the speaker statistics in a manifest's cache key
MAX_REPORTED_LABELS = 40

Row = dict[str, Any]


class _FileTask(NamedTuple):
    entry: ManifestEntry
    intervals: list[Interval]
    is_complete: bool
    """Whether `resume` found the results up to date."""


class FileOutcome(NamedTuple):
    summary: Row
    unknown_labels: set[str]


def invert_corpus(paths: Sequence[Path], config: InversionConfig) -> int:
    """Write the results of each recording in or under `paths`, and return the failure count.

    Every output path is checked before any work.
    """
    inputs = find_recordings(paths, excluded_directory=config.out)
    has_summary = len(inputs) > 1 or any(path.is_dir() for path in paths)
    stems = make_output_stems(inputs, [SUMMARY_STEM] if has_summary else [])
    summary_path = config.out / f"{SUMMARY_STEM}.csv"
    suffixes = _list_suffixes(config)
    output_paths = [config.out / (stem + suffix) for stem in stems.values() for suffix in suffixes]
    output_paths += [summary_path] if has_summary else []
    check_output_paths(
        output_paths,
        [config.model, *stems],
        config.overwrite or config.resume,
        defers_edited_files=config.resume,
    )

    summary_entry = ManifestEntry(config.out, SUMMARY_ENTRY_NAME, SUMMARY_STEM)
    has_stored_rows = config.resume and summary_entry.is_complete()
    stored_rows = read_records(summary_path) if has_stored_rows else []
    if config.resume and not config.overwrite:
        _check_output_versions(config.out, [*stems.values(), *(row["clip"] for row in stored_rows)])

    invert_files = FileInverter(config, stems).invert_files
    outcomes = dict(process_files(list(stems), invert_files, INVERSION_SCHEDULE, config.out))
    rows = [
        {"clip": stem, "recording": str(path)} | outcomes[path].summary
        for path, stem in stems.items()
        if path in outcomes
    ]
    _report_poor_fits(rows)
    if labels := sorted(set().union(*(outcome.unknown_labels for outcome in outcomes.values()))):
        logger.info("Labels that are not known phones: %s", " ".join(labels[:MAX_REPORTED_LABELS]))
    if has_summary and rows:
        clips = {row["clip"] for row in rows}
        other_rows = [row for row in stored_rows if row["clip"] not in clips]
        content = encode_records([*_iterate_current_rows(config.out, other_rows), *rows])
        _write_files(config, summary_entry, {summary_path: content}, summary={})
    return len(stems) - len(outcomes)


def invert_batch(
    model: Model,
    recordings: Mapping[Path, Recording],
    thread_count: int,
    refine: bool = False,
    speaker: np.ndarray | None = None,
) -> dict[Path, Result]:
    """Return the result of each recording that succeeds, and log the others."""
    if refine or not model.inverter.is_single_threaded:
        limit_torch_threads(1)  # for these small matrices, a thread per batch is faster
    invert = functools.partial(
        model.invert_recordings, refine=refine, speaker=speaker, thread_count=thread_count
    )
    if len(recordings) > 1:
        with contextlib.suppress(Exception):  # the calls below find the recording that failed
            return dict(zip(recordings, invert(list(recordings.values())), strict=True))
    return map_files(lambda path: invert([recordings[path]])[0], recordings)


class FileInverter:
    """Inverts batches of recordings, in any thread or process. `stems` names their outputs."""

    def __init__(self, config: InversionConfig, stems: Mapping[Path, str]) -> None:
        self.config, self.stems = config, stems
        self.suffixes = _list_suffixes(config)
        self.model = Model(find_model_path(config.model))
        # Without `one_voice`, no recording has a speaker.
        self.speakers = dict(zip(stems, get_speaker_names(list(stems)))) if config.one_voice else {}
        groups = defaultdict(list)
        for path, speaker in self.speakers.items():
            groups[speaker].append(path)
        statistics = map_in_threads(self._compute_statistics, [*groups.values()], count_threads())
        self.speaker_statistics: dict[str | None, np.ndarray | None] = dict(zip(groups, statistics))

    def invert_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, FileOutcome]:
        """Write the results of each recording, unless `resume` finds them up to date."""
        tasks = map_files(self._make_task, paths)
        recordings = map_files(
            lambda path: load_recording(path, None, self.config.channel),
            [path for path, task in tasks.items() if not task.is_complete],
        )
        results: dict[Path, Result] = {}
        for name in dict.fromkeys(map(self.speakers.get, recordings)):
            batch = {
                path: each for path, each in recordings.items() if self.speakers.get(path) == name
            }
            speaker = self.speaker_statistics.get(name)
            results |= invert_batch(self.model, batch, thread_count, self.config.refine, speaker)
        written = map_files(
            lambda path: self._write_result(path, tasks[path], results[path]), results
        )
        return {
            path: FileOutcome(
                entry.summary, {each.label for each in intervals if each.phone is None}
            )
            for path, (entry, intervals, is_complete) in tasks.items()
            if is_complete or path in written
        }

    def _make_task(self, input_path: Path) -> _FileTask:
        config = self.config
        intervals = _read_tier(input_path, config.tier) if config.tier else []
        speaker = self.speaker_statistics.get(self.speakers.get(input_path))
        # Manifests store this list, so a change to its layout makes finished batches stale.
        cache_key = [
            hash_file(input_path),
            [self.model.weights_digest, config.refine, config.channel, self.suffixes],
            intervals,
            None if speaker is None else speaker.round(SPEAKER_KEY_DECIMALS).tolist(),
            OUTPUT_VERSION,
        ]
        entry = _read_entry(config.out, self.stems[input_path], cache_key)
        return _FileTask(entry, intervals, config.resume and entry.is_complete())

    def _write_result(self, input_path: Path, task: _FileTask, result: Result) -> None:
        if self.config.tier:  # again, to check the times against the decoded duration
            _read_tier(input_path, self.config.tier, float(result.times[-1]))
        files = {}
        for suffix in self.suffixes:
            output_path = self.config.out / (self.stems[input_path] + suffix)
            if suffix == INTERVALS_SUFFIX:
                files[output_path] = encode_records(result.measure(task.intervals))
            else:
                files |= encode_result_files(result, output_path)
        _write_files(self.config, task.entry, files, _summarize_result(result))
        register_table(result, files, self.config.out)

    def _compute_statistics(self, paths: Sequence[Path]) -> np.ndarray | None:
        """Return a speaker's statistics. `invert_files` reports the unreadable recordings."""

        def read_recordings() -> Iterator[np.ndarray]:
            for path in paths:
                with contextlib.suppress(InputError):
                    yield read_recording(path, self.config.channel)

        try:
            return self.model.speaker(read_recordings(), SAMPLE_RATE)
        except InputError:  # no recording is readable
            return None


def _read_tier(path: Path, name: str, duration_seconds: float | None = None) -> list[Interval]:
    """Return a tier, unless it is in a TextGrid that `align` made from other text or audio."""
    if not has_stale_textgrid(path):
        return find_tier(path, name, duration_seconds)
    if name.lower() == "phones" and (
        phones := find_phones(path, duration_seconds, use_generated=False)
    ):
        return phones
    raise InputError(
        f"{path}: the recording or its transcript has changed since its TextGrid was written: "
        "run tubetalk align again"
    )


def _list_suffixes(config: InversionConfig) -> list[str]:
    suffixes = [FORMAT_SUFFIXES[name] for name in config.formats]
    return [*suffixes, INTERVALS_SUFFIX] if config.tier else suffixes


def _read_entry(output_directory: Path, stem: str, cache_key: object = None) -> ManifestEntry:
    """Return a clip's entry, whose `stored_key` ends with its output version, or is None."""
    entry = ManifestEntry(output_directory, stem, cache_key)
    if entry.stored_key and len(entry.stored_key) == UNVERSIONED_KEY_LENGTH:
        # Releases 0.1.0 and 0.2.0 stored no version. Only the latter's summary has this column.
        entry.stored_key.append(2 if "median_tube_F1_Hz" in entry.summary else 1)
    return entry


def _check_output_versions(output_directory: Path, stems: Iterable[str]) -> None:
    """Raise InputError if resuming would put results of two output versions in one batch."""
    for stem in dict.fromkeys(stems):
        entry = _read_entry(output_directory, stem)
        version = entry.stored_key[-1] if entry.stored_key else OUTPUT_VERSION
        if version != OUTPUT_VERSION and (paths := entry.find_unmodified_files()):
            raise InputError(
                f"{min(paths)}: has output version {version}, whose measurements cannot be pooled "
                f"with those of version {OUTPUT_VERSION}: add `overwrite` to invert the batch "
                "again (edited tables are kept), or choose another `out`"
            )


def _iterate_current_rows(output_directory: Path, stored_rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows of summary.csv that have OUTPUT_VERSION, with their entries' numbers."""
    for row in stored_rows:
        entry = _read_entry(output_directory, row["clip"])
        if entry.stored_key and entry.stored_key[-1] == OUTPUT_VERSION:
            yield {"clip": row["clip"], "recording": row["recording"]} | entry.summary
        else:
            message = "%s: is left out of summary.csv, because its output version is not %d"
            logger.warning(message, row["clip"], OUTPUT_VERSION)


def _write_files(
    config: InversionConfig, entry: ManifestEntry, files: Mapping[Path, bytes], summary: Row
) -> None:
    if config.resume and not config.overwrite:
        _check_no_stale_files(entry, files)
    else:
        check_output_paths(files, [], config.overwrite)
    if config.overwrite and "trm" in config.formats:
        # An earlier result may have had more segments than this one.
        for path in entry.find_unmodified_files() - set(files):
            if path.suffix == ".trm" and config.out in path.parents:
                path.unlink()
    entry.write_files(files, summary)


def _check_no_stale_files(entry: ManifestEntry, files: Mapping[Path, bytes]) -> None:
    """Raise InputError if `files` would change any but unmodified results of the same inputs."""
    replaceable_paths = entry.find_unmodified_files() if entry.is_current else set()
    for path in sorted(files.keys() - replaceable_paths):
        if os.path.exists(path) and path.read_bytes() != files[path]:
            # If `overwrite` would be refused, the message must not advise it.
            check_output_paths(files, [], overwrite=True)
            raise InputError(
                f"{path}: was edited, or made from another recording, model or options: "
                "add `overwrite` to replace it"
            )


def _report_poor_fits(rows: Iterable[Row]) -> None:
    for row in rows:
        if warning := format_fit_warning(row["recording"], row["clip_fit"]):
            logger.warning("%s", warning)


def _summarize_result(result: Result) -> Row:
    """Return a clip's row of summary.csv. Medians are over its speech frames."""
    duration_seconds = result.times[-1]
    row: Row = {
        "duration_s": float(duration_seconds),
        "speech_s": float(result.is_speech.mean() * duration_seconds),
        "stretches": len(result.stretches),
        "clip_fit": result.clip_fit,
    }
    columns = result.get_columns(SUMMARY_TRACKS)
    tracks = np.stack(list(columns.values()))
    medians = compute_medians(np.where(result.is_speech & np.isfinite(tracks), tracks, np.nan))
    return row | {
        f"median_{name}": None if math.isnan(median) else median
        for name, median in zip(columns, medians.tolist(), strict=True)
    }
