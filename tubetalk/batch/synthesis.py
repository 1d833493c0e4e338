"""Synthesizing tube files and tables into WAV files, without holding a waveform in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

import trm
from learner.parallel.scheduling import map_files
from learner.storage.atomic import open_atomically
from learner.storage.discovery import find_recordings
from learner.storage.generated_files import hash_file
from trm.synthesis import get_output_format
from trm.utterance import Utterance
from tubetalk.batch.runner import Schedule, process_files
from tubetalk.formats import trajectories
from tubetalk.formats.manifest import SYNTHESIS_ENTRY_PREFIX, ManifestEntry
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.rendering.imitation import iterate_imitation_blocks
from tubetalk.tracks import recording_columns

SYNTHESIS_SCHEDULE = Schedule(max_batch_size=1, seconds_per_process=None)
SUBTYPE = "PCM_24"
BYTES_PER_SAMPLE = 3
MAX_RIFF_BYTES = 4 * 10**9  # its sizes have 32 bits, and those of RF64 have 64


def synthesize_files(
    paths: Sequence[Path], output_directory: Path, overwrite: bool, tube_only: bool
) -> int:
    """Write a WAV file for each file in or under `paths`, and return the failure count."""
    stems = make_output_stems(find_recordings(paths, suffixes={".trm"}, description=".trm files"))
    output_paths = {path: output_directory / f"{stem}.wav" for path, stem in stems.items()}
    check_output_paths(output_paths.values(), stems, overwrite)

    def synthesize_file(path: Path) -> None:
        utterances, recording_models = _read_utterances(path)
        with open_atomically(output_paths[path], durable=False) as file:
            _write_wav(file, utterances, None if tube_only else recording_models)
        # The entry marks the file as generated.
        entry = ManifestEntry(
            output_directory, SYNTHESIS_ENTRY_PREFIX + stems[path], cache_key=None
        )
        entry.write_entry({output_paths[path]: hash_file(output_paths[path])}, summary={})

    def synthesize_batch(batch: Sequence[Path], thread_count: int) -> dict[Path, None]:
        return map_files(synthesize_file, batch)

    outputs = process_files(list(stems), synthesize_batch, SYNTHESIS_SCHEDULE, output_directory)
    return len(stems) - len(list(outputs))


def _read_utterances(path: Path) -> tuple[list[Utterance], np.ndarray | None]:
    """Return a file's utterances, and their recording models if it is a table that has them."""
    if path.suffix.lower() not in trajectories.TABLE_SUFFIXES:
        return [trm.read(path)], None
    names = trajectories.find_table_columns(path, recording_columns.COLUMNS)
    utterances, values = trajectories.read_table(path, names)
    columns = dict(zip(names, values.T, strict=True))
    return utterances, trajectories.parse_recording_columns(path, columns, utterances)


def _write_wav(
    file: BinaryIO, utterances: Sequence[Utterance], recording_models: np.ndarray | None
) -> None:
    """Write the concatenated utterances to `file`, at the first one's `output_rate`."""
    sample_rate, channel_count = get_output_format(utterances)
    sample_count = sum(utterance.seconds for utterance in utterances) * sample_rate * channel_count
    container_format = "WAV" if sample_count * BYTES_PER_SAMPLE < MAX_RIFF_BYTES else "RF64"
    target = file.fileno()  # a file object would raise its errors in a C callback, and lose them
    try:
        with soundfile.SoundFile(
            target, "w", sample_rate, channel_count, SUBTYPE, format=container_format, closefd=False
        ) as wav_file:
            for block in iterate_imitation_blocks(utterances, recording_models, sample_rate):
                wav_file.write(block)
    except soundfile.LibsndfileError as error:
        raise OSError(error.code, f"{error.error_string} The disk may be full") from None
