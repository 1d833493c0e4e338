"""The state of one `tubetalk invert` command: output names, resuming, and the summary table."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import tubetalk
from learner.audio.fit import MIN_TRUSTED_FIT
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.corpus.layouts import get_speaker_directory
from learner.labels.formats import find_tier
from learner.labels.intervals import Interval
from learner.parallel.scheduling import count_threads, map_in_threads
from learner.storage.discovery import find_recordings
from learner.storage.generated_files import hash_file
from trm.errors import InputError
from tubetalk.audio_input import load_recording
from tubetalk.batch.manifest import ManifestEntry
from tubetalk.batch.recording_batches import invert_batch
from tubetalk.batch.runner import map_files
from tubetalk.formats.export import encode_result_files
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.formats.tables import encode_records, read_records
from tubetalk.result import MEASURED_TRACKS, Result

if TYPE_CHECKING:
    from tubetalk.commands.invert import InvertOptions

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


class InvertCommand:
    """Checks every output path before any work. `invert_files` may run in other processes."""

    def __init__(self, options: "InvertOptions") -> None:
        self.options = options
        inputs = find_recordings(options.audio, excluded_directory=options.out)
        self.input_paths = [input_file.path for input_file in inputs]
        self.is_batch = len(inputs) > 1 or any(path.is_dir() for path in options.audio)
        self.summary_path = options.out / f"{SUMMARY_STEM}.csv"
        reserved_stems = [SUMMARY_STEM] if self.is_batch else []
        self.output_stems = dict(zip(self.input_paths, make_output_stems(inputs, reserved_stems)))
        self.suffixes = [FORMAT_SUFFIXES[name] for name in options.formats]
        if options.tier:
            self.suffixes.append(INTERVALS_SUFFIX)
        check_output_paths(
            self._list_output_paths(), self.input_paths, options.overwrite or options.resume
        )

        self.model = tubetalk.load(options.model)
        self.summary_rows: dict[Path, Row] = {}
        self.unknown_labels: set[str] = set()
        directories = list(dict.fromkeys(map(self._get_voice_directory, self.input_paths)))
        thread_count = count_threads()
        statistics = map_in_threads(self._compute_speaker_statistics, directories, thread_count)
        self.speaker_statistics = dict(zip(directories, statistics, strict=True))

    def invert_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, FileOutcome]:
        """Write the results of each recording, unless `--resume` finds them up to date."""
        options = self.options
        tasks = map_files(self._make_task, paths)
        recordings = map_files(
            lambda path: load_recording(path, None, options.channel),
            [path for path, task in tasks.items() if not task.is_complete],
        )
        directories = {path: self._get_voice_directory(path) for path in recordings}
        results: dict[Path, Result] = {}
        for directory in dict.fromkeys(directories.values()):
            batch = {
                path: recordings[path] for path in recordings if directories[path] == directory
            }
            speaker = self.speaker_statistics[directory]
            results |= invert_batch(self.model, batch, thread_count, options.refine, speaker)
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

    def accept_outcome(self, input_path: Path, outcome: FileOutcome) -> None:
        names = {"clip": self.output_stems[input_path], "recording": str(input_path)}
        self.summary_rows[input_path] = names | outcome.summary
        self.unknown_labels |= outcome.unknown_labels

    def report_poor_fits(self) -> None:
        """Name each recording whose `clip_fit` is too low for its movements to be trusted."""
        for path in self.input_paths:
            row = self.summary_rows.get(path)
            if row is not None and row["clip_fit"] < MIN_TRUSTED_FIT:
                print(
                    f"{path}: clip_fit is {row['clip_fit']:.2f}, below {MIN_TRUSTED_FIT}: it is "
                    "not clear voiced speech, so do not rely on its movements"
                )

    def report_unknown_labels(self) -> None:
        if self.unknown_labels:
            labels = sorted(self.unknown_labels)[:MAX_REPORTED_LABELS]
            print(f"Labels that are not known phones: {' '.join(labels)}")

    def write_summary(self) -> None:
        """Write summary.csv for a batch, with a row for each recording that succeeded.

        `--resume` keeps the rows of the other results that are in the output directory.
        """
        if not (self.is_batch and self.summary_rows):
            return
        rows = [self.summary_rows[path] for path in self.input_paths if path in self.summary_rows]
        # Output stems are relative, so the leading slash cannot collide with one.
        entry = ManifestEntry(self.options.out, f"/{SUMMARY_STEM}", SUMMARY_STEM)
        if self.options.resume and entry.is_complete():
            stored_rows = read_records(self.summary_path)
            clips = {row["clip"] for row in rows}
            rows = [row for row in stored_rows if row["clip"] not in clips] + rows
        self._write_files(entry, {self.summary_path: encode_records(rows)}, summary={})

    def _make_task(self, input_path: Path) -> _FileTask:
        options = self.options
        intervals = find_tier(input_path, options.tier) if options.tier else []
        speaker_statistics = self.speaker_statistics[self._get_voice_directory(input_path)]
        cache_key = self._make_cache_key(input_path, intervals, speaker_statistics)
        entry = ManifestEntry(options.out, self.output_stems[input_path], cache_key)
        return _FileTask(entry, intervals, options.resume and entry.is_complete())

    def _write_result(self, input_path: Path, task: _FileTask, result: Result) -> None:
        if self.options.tier:  # again, to check the times against the decoded duration
            find_tier(input_path, self.options.tier, float(result.times[-1]))
        files = self._encode_files(input_path, result, task.intervals)
        self._write_files(task.entry, files, _summarize_result(result))

    def _get_voice_directory(self, input_path: Path) -> Path | None:
        """Return the directory whose recordings share a voice, or None without `one_voice`."""
        return get_speaker_directory(input_path) if self.options.one_voice else None

    def _get_output_path(self, input_path: Path, suffix: str) -> Path:
        return self.options.out / f"{self.output_stems[input_path]}{suffix}"

    def _list_output_paths(self) -> list[Path]:
        output_paths = [
            self._get_output_path(input_path, suffix)
            for input_path in self.input_paths
            for suffix in self.suffixes
        ]
        if self.is_batch:
            output_paths.append(self.summary_path)
        return output_paths

    def _make_cache_key(
        self, input_path: Path, intervals: Sequence[Interval], speaker_statistics: np.ndarray | None
    ) -> list[Any]:
        """Return everything that determines a recording's results.

        Manifests store this list, so a change to its layout makes finished batches stale.
        """
        options = self.options
        settings = [self.model.weights_digest, options.refine, options.channel, self.suffixes]
        speaker_key = None
        if speaker_statistics is not None:
            speaker_key = speaker_statistics.round(SPEAKER_KEY_DECIMALS).tolist()
        return [hash_file(input_path), settings, intervals, speaker_key]

    def _compute_speaker_statistics(self, directory: Path | None) -> np.ndarray | None:
        """Skip unreadable recordings, which `invert_files` reports when it reaches them."""

        def read_speaker_recordings() -> Iterator[np.ndarray]:
            for path in self.input_paths:
                if get_speaker_directory(path) == directory:
                    with contextlib.suppress(InputError):
                        yield read_recording(path, self.options.channel)

        if directory is not None:
            with contextlib.suppress(InputError):  # no recording is readable
                return self.model.speaker(read_speaker_recordings(), SAMPLE_RATE)
        return None

    def _encode_files(
        self, input_path: Path, result: Result, intervals: list[Interval]
    ) -> dict[Path, bytes]:
        files = {}
        for suffix in self.suffixes:
            output_path = self._get_output_path(input_path, suffix)
            if suffix == INTERVALS_SUFFIX:
                files[output_path] = encode_records(result.measure(intervals))
            else:
                files.update(encode_result_files(result, output_path))
        return files

    def _write_files(self, entry: ManifestEntry, files: Mapping[Path, bytes], summary: Row) -> None:
        options = self.options
        if options.resume and not options.overwrite:
            _check_no_stale_files(entry, files)
        else:
            check_output_paths(files, [], options.overwrite)
            if options.overwrite:
                self._remove_obsolete_segment_files(entry, files)
        entry.write_files(files, summary)

    def _remove_obsolete_segment_files(
        self, entry: ManifestEntry, files: Mapping[Path, bytes]
    ) -> None:
        """Remove the .trm files of an earlier result that had more segments than this one."""
        if ".trm" not in self.suffixes:
            return
        for path in entry.find_unmodified_files() - set(files):
            if path.suffix == ".trm" and self.options.out in path.parents:
                path.unlink()


def _check_no_stale_files(entry: ManifestEntry, files: Mapping[Path, bytes]) -> None:
    """Raise InputError if an existing file is not an unmodified result of the same inputs."""
    replaceable_paths = entry.find_unmodified_files() if entry.is_current else set()
    stale_paths = [path for path in files if os.path.exists(path) and path not in replaceable_paths]
    if stale_paths:
        raise InputError(
            f"{min(stale_paths)}: was edited, or made from another recording, model or options:"
            " add --overwrite to replace it"
        )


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
    medians = _compute_medians(np.stack(list(columns.values()))[:, result.is_speech])
    return row | {f"median_{name}": median for name, median in zip(columns, medians, strict=True)}


def _compute_medians(tracks: np.ndarray) -> list[float | None]:
    """Return the median of the finite values in each row. One sort is faster than np.nanmedian."""
    is_finite = np.isfinite(tracks)
    sorted_tracks = np.sort(np.where(is_finite, tracks, np.inf), axis=1)
    return [
        float(track[(count - 1) // 2] + track[count // 2]) / 2 if count else None
        for track, count in zip(sorted_tracks, is_finite.sum(axis=1).tolist(), strict=True)
    ]
