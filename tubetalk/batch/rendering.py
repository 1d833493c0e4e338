"""`synth --recording`: rendering edited tables, and speaking measured EMA, for one recording."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.audio.io.codec import encode_wav
from learner.audio.mel import SAMPLE_RATE
from learner.ema.channels import MVIEW_SUFFIX, read_labeled_recording
from learner.ema.readers import EMA_SUFFIXES, is_measured_ema
from learner.parallel.scheduling import map_files
from learner.storage.discovery import find_recordings
from trm.errors import InputError
from tubetalk.audio_input import Recording, load_recording
from tubetalk.formats.output_paths import check_output_paths, make_output_stems, write_output
from tubetalk.formats.trajectories import TABLE_SUFFIXES
from tubetalk.model import Model
from tubetalk.result import format_fit_warning
from tubetalk.resynthesis.edited_tables import attach_recording, read_edited_result
from tubetalk.resynthesis.measured_ema import apply_measured_ema
from tubetalk.shipped import find_model_path

logger = logging.getLogger(__name__)


class RenderingJob(NamedTuple):
    recording: Path
    original: Path | None
    """The unedited table. If None, `model` inverts the recording again."""
    model: Path | None
    channel: int | None
    tube_only: bool
    """Leave the recording model out of speech from EMA."""


def render_files(
    paths: Sequence[Path], job: RenderingJob, output_directory: Path, overwrite: bool
) -> int:
    """Write a WAV file for each table or EMA file in `paths`, and return the failure count."""
    inputs = find_recordings(paths, suffixes={".csv", ".parquet"}, description="tables")
    stems = make_output_stems(inputs)
    output_paths = {path: output_directory / f"{stem}.wav" for path, stem in stems.items()}
    input_paths = [*stems, job.recording, job.original, job.model]
    check_output_paths(output_paths.values(), input_paths, overwrite)

    model = Model(find_model_path(job.model))
    recording = _load_recording(job.recording, job.channel)
    if job.original is None:
        (original,) = model.invert_recordings([recording], refine=False, speaker=None)
    else:
        original = attach_recording(job.original, recording)
    if warning := format_fit_warning(job.recording, original.clip_fit):
        logger.warning("%s", warning)

    def render_file(path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix in EMA_SUFFIXES and is_measured_ema(path):
            spoken = apply_measured_ema(path, original, model)
            content = encode_wav(spoken.synthesize(tube_only=job.tube_only))
        elif suffix not in TABLE_SUFFIXES:
            raise InputError(
                f"{path}: `recording` needs a table that invert wrote, or measured EMA"
            )
        elif job.tube_only:
            raise InputError(f"{path}: `tube_only` cannot apply to a table with `recording`")
        else:
            samples = read_edited_result(path, original).render()
            content = _encode_unclipped_wav(samples, round(original.recording_rate))
        write_output(output_paths[path], content, durable=False)

    return len(stems) - len(map_files(render_file, stems))


def _load_recording(path: Path, channel: int | None) -> Recording:
    if path.suffix.lower() == MVIEW_SUFFIX:
        samples = read_labeled_recording(path).samples
        return load_recording(samples, SAMPLE_RATE, None)._replace(path=path)
    return load_recording(path, None, channel)


def _encode_unclipped_wav(samples: np.ndarray, sample_rate: int) -> bytes:
    """Scaling would change the samples outside the edits, so a peak above 1 is stored as floats."""
    return encode_wav(samples, sample_rate, "FLOAT" if abs(samples).max() > 1 else "PCM_24")
