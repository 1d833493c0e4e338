"""Writing a TextGrid for each recording. A model is loaded only for one without a transcript."""

import functools
import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from learner.audio.io.codec import iterate_recording_blocks
from learner.labels.formats import RECOGNIZED_TIER
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from learner.parallel.scheduling import map_files
from learner.storage.atomic import write_atomically
from learner.storage.discovery import find_recordings
from tubetalk.batch.config import AlignmentConfig
from tubetalk.batch.runner import Schedule, process_files
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.phones.labels import Labels, resolve_labels
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.model import Model

logger = logging.getLogger(__name__)

# PocketSphinx holds the interpreter lock, so only processes align in parallel.
ALIGNMENT_SCHEDULE = Schedule(max_batch_size=1, seconds_per_process=30)
_MODEL_LOCK = threading.Lock()


def align_corpus(paths: Sequence[Path], config: AlignmentConfig) -> int:
    """Write a TextGrid for each recording in or under `paths`, and return the failure count."""
    stems = make_output_stems(find_recordings(paths))
    output_paths = {path: config.out / f"{stem}.TextGrid" for path, stem in stems.items()}
    check_output_paths(output_paths.values(), output_paths, config.overwrite)
    align_files = FileAligner(config, output_paths).align_files
    failure_count = len(stems)
    guessed_words: dict[str, str] = {}
    recognized_paths = []
    for path, labels in process_files(list(stems), align_files, ALIGNMENT_SCHEDULE, config.out):
        failure_count -= 1
        guessed_words |= labels.guessed_words
        if labels.source == "recognized":
            recognized_paths.append(path)

    if guessed_words:
        logger.info("Not in the dictionary, so guessed and marked in the tier guessed:")
        for word, phones in sorted(guessed_words.items()):
            logger.info("  %s  %s", word, phones)
    if recognized_paths:
        message = "%d without a transcript, such as %s: the tier %s is the model's estimate"
        logger.info(message, len(recognized_paths), min(recognized_paths), RECOGNIZED_TIER)
    return failure_count


class FileAligner:
    """Writes the TextGrids of batches of recordings, in any thread or process."""

    def __init__(self, config: AlignmentConfig, output_paths: Mapping[Path, Path]) -> None:
        self.config, self.output_paths = config, output_paths

    def align_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, Labels]:
        return map_files(self._align_file, paths)

    def _align_file(self, path: Path) -> Labels:
        blocks = iterate_recording_blocks(path, self.config.channel)
        labels = resolve_labels(
            path, blocks, self._recognize, use_files=False, use_transcript=self.config.transcripts
        )
        tiers = {"words": labels.words, "phones": labels.phones}
        if labels.source == "recognized":
            tiers = {RECOGNIZED_TIER: labels.phones}
        elif labels.guessed_words:
            tiers["guessed"] = [word for word in labels.words if word.label in labels.guessed_words]
        content = encode_textgrid(tiers, max(tier[-1].end for tier in tiers.values()))
        write_atomically(self.output_paths[path], content, durable=False)
        return labels

    def _recognize(self, blocks: Iterable[np.ndarray]) -> list[Interval]:
        with _MODEL_LOCK:
            model = self._model
        return model.phone_recognizer.recognize_blocks(blocks)

    @functools.cached_property
    def _model(self) -> "Model":
        from tubetalk.model import Model  # imports numba, which alignment does not need

        return Model(find_model_path(self.config.model))
