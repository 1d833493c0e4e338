"""Encoding a result in the format that a path's suffix selects."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

import numpy as np

from learner.audio.io.codec import encode_wav
from trm.errors import InputError
from trm.file_format import encode_trm
from trm.synthesis import get_output_format
from trm.utterance import Utterance
from tubetalk.formats.ignored_edits import store_checksums
from tubetalk.formats.output_paths import check_output_paths, write_output
from tubetalk.formats.praat import encode_collection
from tubetalk.formats.tables import encode_csv, encode_parquet
from tubetalk.formats.trajectories import TABLE_SUFFIXES
from tubetalk.tracks.names import MEASURED_TRACKS, SENSOR_TRACKS


class ExportableResult(Protocol):
    """The part of `tubetalk.result.Result` that export needs."""

    @property
    def stretches(self) -> tuple[Utterance, ...]: ...

    @property
    def sensors(self) -> np.ndarray | None: ...

    @property
    def recording_path(self) -> Path | None: ...

    def __getitem__(self, name: str) -> np.ndarray: ...

    def get_columns(self, names: Iterable[str]) -> dict[str, np.ndarray]: ...

    def get_table(self) -> dict[str, np.ndarray]: ...

    def synthesize(self, sample_rate: int) -> np.ndarray: ...


def _encode_praat_objects(result: ExportableResult) -> bytes:
    # A Sound cannot hold NaN, so absent sensors are left out.
    excluded_names = {"f0", *(SENSOR_TRACKS if result.sensors is None else ())}
    sound_tracks = result.get_columns(
        name for name in MEASURED_TRACKS if name not in excluded_names
    )
    return encode_collection(sound_tracks, result["f0"], result["speech"])


def _encode_imitation(result: ExportableResult) -> bytes:
    sample_rate, _ = get_output_format(result.stretches)
    return encode_wav(result.synthesize(sample_rate), sample_rate)


ENCODERS: dict[str, Callable[[ExportableResult], bytes]] = {
    ".csv": lambda result: encode_csv(result.get_table()),
    ".parquet": lambda result: encode_parquet(result.get_table()),
    ".wav": _encode_imitation,
    ".trm": lambda result: encode_trm(result.stretches[0]),
    ".collection": _encode_praat_objects,
}


def encode_result_files(result: ExportableResult, path: Path) -> dict[Path, bytes]:
    """Return the content of each file that saving `result` to `path` writes.

    A `.trm` file holds one voice, so several segments give `name.001.trm`, `name.002.trm`, ...
    """
    suffix = path.suffix.lower()
    if suffix not in ENCODERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(ENCODERS)}")
    if suffix == ".trm" and len(result.stretches) > 1:
        return {
            path.with_suffix(f".{number:03}.trm"): encode_trm(utterance)
            for number, utterance in enumerate(result.stretches, start=1)
        }
    return {path: ENCODERS[suffix](result)}


def save_result(result: ExportableResult, path: Path, overwrite: bool) -> None:
    """Write the files of `encode_result_files`. See `check_output_paths` for `overwrite`."""
    files = encode_result_files(result, path)
    check_output_paths(files, [result.recording_path], overwrite)
    for output_path, content in files.items():
        write_output(output_path, content, durable=False)
    register_table(result, files, path.parent)


def register_table(result: ExportableResult, paths: Iterable[Path], output_directory: Path) -> None:
    """Store the checksums that reveal later edits, if any of the written `paths` is a table."""
    if any(path.suffix.lower() in TABLE_SUFFIXES for path in paths):
        store_checksums(result.get_table(), output_directory)
