"""The work of `tubetalk align`. It loads a model only for a recording without a transcript."""

import functools
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import tubetalk
from learner.alignment.forced_alignment import Alignment, AlignmentError, align_blocks
from learner.audio.io.codec import iterate_recording_blocks
from learner.corpus.layouts import find_transcript
from learner.labels.formats import RECOGNIZED_TIER
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from learner.storage.atomic import write_atomically
from learner.storage.discovery import find_recordings
from tubetalk.batch.alignment_pool import AlignmentPool
from tubetalk.commands.align import AlignOptions
from tubetalk.formats.output_paths import check_output_paths, make_output_stems

if TYPE_CHECKING:
    from tubetalk.model import Model


class AlignCommand:
    """Aligns the files of one batch. `align_file` may be called from several threads."""

    def __init__(self, options: AlignOptions) -> None:
        self.options = options
        inputs = find_recordings(options.audio)
        self.output_paths = {
            input_file.path: options.out / f"{stem}.TextGrid"
            for input_file, stem in zip(inputs, make_output_stems(inputs))
        }
        check_output_paths(self.output_paths.values(), self.output_paths, options.overwrite)
        self.guessed_words: dict[str, str] = {}
        self.recognized_paths: list[Path] = []
        self.model_lock = threading.Lock()
        self.pool = AlignmentPool(len(inputs))

    def align_file(self, path: Path) -> None:
        transcript = find_transcript(path) if self.options.transcripts else None
        tiers = self._align(path, transcript) if transcript else self._recognize(path)
        duration_seconds = max(tier[-1].end for tier in tiers.values())
        content = encode_textgrid(tiers, duration_seconds)
        write_atomically(self.output_paths[path], content, durable=False)

    def print_summary(self) -> None:
        if self.guessed_words:
            print("Not in the dictionary, so guessed and marked in the tier guessed:")
            for word, phones in sorted(self.guessed_words.items()):
                print(f"  {word}  {phones}")
        if self.recognized_paths:
            print(
                f"{len(self.recognized_paths)} without a transcript, such as "
                f"{min(self.recognized_paths)}: the tier {RECOGNIZED_TIER} is the model's estimate"
            )

    def _align(self, path: Path, transcript: str) -> dict[str, list[Interval]]:
        alignment = self.pool.submit(_align_file, path, self.options.channel, transcript).result()
        self.guessed_words.update(alignment.guessed_words)
        tiers = {"words": alignment.words, "phones": alignment.phones}
        if alignment.guessed_words:
            tiers["guessed"] = [
                word for word in alignment.words if word.label in alignment.guessed_words
            ]
        return tiers

    def _recognize(self, path: Path) -> dict[str, list[Interval]]:
        with self.model_lock:
            from tubetalk.phones.recognition import recognize_blocks

            model = self._model
        phones = recognize_blocks(model, iterate_recording_blocks(path, self.options.channel))
        self.recognized_paths.append(path)
        return {RECOGNIZED_TIER: phones}

    @functools.cached_property
    def _model(self) -> "Model":
        model = tubetalk.load(self.options.model)
        if not model.inverter.is_single_threaded:
            import torch

            torch.set_num_threads(1)  # the files run in parallel
        return model


def _align_file(path: Path, channel: int | None, transcript: str) -> Alignment:
    try:
        return align_blocks(iterate_recording_blocks(path, channel), transcript)
    except AlignmentError as error:
        raise AlignmentError(f"{path}: {error}") from None
