"""Writing a TextGrid for each recording. English transcripts need no model."""

import functools
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from learner.alignment.forced_alignment import Alignment, merge_alignments
from learner.alignment.generated_textgrids import (
    build_tiers,
    compute_provenance,
    get_textgrid_status,
)
from learner.alignment.layouts import read_transcript
from learner.alignment.speakers import find_speaker_channels, list_speaker_intervals
from learner.alignment.user_dictionary import load_dictionary, select_dictionary
from learner.audio.io.codec import iterate_recording_blocks
from learner.labels.formats import RECOGNIZED_TIER, TEXTGRID_SUFFIX, find_sidecar_file
from learner.labels.intervals import Interval
from learner.labels.provenance import (
    Provenance,
    add_provenance,
    compute_file_digest,
    read_provenance,
)
from learner.labels.textgrid import encode_textgrid, read_textgrid
from learner.labels.tiers import list_phone_tiers
from learner.parallel.scheduling import map_files
from learner.storage.atomic import check_writable, write_atomically
from learner.storage.discovery import find_recordings
from learner.storage.model_file import BEST_CHECKPOINT
from trm.errors import InputError
from tubetalk.batch.config import AlignmentConfig
from tubetalk.batch.runner import Schedule, process_files
from tubetalk.formats.authorship import is_unmarked_copy
from tubetalk.formats.output_paths import check_output_paths, make_output_stems
from tubetalk.phones.labels import Labels, resolve_labels
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.model import Model
    from tubetalk.phones.recognition import PhoneRecognizer

logger = logging.getLogger(__name__)

# PocketSphinx holds the interpreter lock, so only processes align in parallel.
ALIGNMENT_SCHEDULE = Schedule(max_batch_size=1, seconds_per_process=30)
_MODEL_LOCK = threading.Lock()

# "verify" aligns a recording whose TextGrid has no mark, and replaces that only if they agree.
Action = Literal["write", "verify", "skip", "keep"]


class _FileTask(NamedTuple):
    action: Action
    provenance: Provenance


class FileOutcome(NamedTuple):
    is_written: bool
    is_recognized: bool
    guessed_words: Mapping[str, str]


def align_corpus(paths: Sequence[Path], config: AlignmentConfig) -> int:
    """Write each missing or stale TextGrid of the recordings in or under `paths`.

    Returns the failure count. A TextGrid with the user's own phones is kept, and is no failure.
    """
    stems = make_output_stems(find_recordings(paths))
    check_writable(config.out, is_directory=True)
    output_paths = {path: _find_output_path(config.out, stem) for path, stem in stems.items()}
    aligner = FileAligner(config, output_paths)
    actions = {path: task.action for path, task in aligner.tasks.items()}
    pending_paths = [path for path in actions if actions[path] in ("write", "verify")]
    outcomes = {}
    if pending_paths:
        files = process_files(pending_paths, aligner.align_files, ALIGNMENT_SCHEDULE, config.out)
        outcomes = dict(files)

    if current_count := list(actions.values()).count("skip"):
        logger.info("%d TextGrid(s) in %s are current, and were skipped", current_count, config.out)
    kept_paths = [output_paths[path] for path in actions if actions[path] == "keep"]
    kept_paths += [output_paths[path] for path in outcomes if not outcomes[path].is_written]
    if kept_paths:
        logger.warning(
            "Kept %d TextGrid(s) that may hold your own work, such as %s. To align their "
            "recordings again, move them or choose another `out`",
            len(kept_paths),
            min(kept_paths),
        )
    _report_estimates({path: each for path, each in outcomes.items() if each.is_written})
    return len(stems) - len(actions) + len(pending_paths) - len(outcomes)


def _find_output_path(output_directory: Path, stem: str) -> Path:
    """Return an existing TextGrid in any letter case, since a new spelling would outrank it."""
    path = output_directory / (stem + TEXTGRID_SUFFIX)
    return find_sidecar_file(path, TEXTGRID_SUFFIX) or path


def _report_estimates(outcomes: Mapping[Path, FileOutcome]) -> None:
    guessed_words = {item for each in outcomes.values() for item in each.guessed_words.items()}
    if guessed_words:
        logger.info("Not in the dictionary, so guessed and marked in the tier guessed:")
        for word, phones in sorted(guessed_words):
            logger.info("  %s  %s", word, phones)
    if recognized_paths := [path for path in outcomes if outcomes[path].is_recognized]:
        message = "%d without a transcript, such as %s: the tier %s is the model's estimate"
        logger.info(message, len(recognized_paths), min(recognized_paths), RECOGNIZED_TIER)


class FileAligner:
    """Writes the TextGrids of batches of recordings, in any thread or process.

    `tasks` has an entry for each recording that can be processed. The others have been logged.
    """

    def __init__(self, config: AlignmentConfig, output_paths: Mapping[Path, Path]) -> None:
        self.config, self.output_paths = config, output_paths
        self.dictionary = load_dictionary(config.dictionary, config.language)
        self.model_path = find_model_path(config.model)
        model_file = self.model_path / BEST_CHECKPOINT if self.model_path.is_dir() else None
        self.model_digest = compute_file_digest(model_file or self.model_path)
        self.tasks = map_files(self._make_task, output_paths)

    def align_files(self, paths: Sequence[Path], thread_count: int) -> dict[Path, FileOutcome]:
        return map_files(self._align_file, paths)

    def _make_task(self, path: Path) -> _FileTask:
        config, output_path = self.config, self.output_paths[path]
        is_aligned = config.transcripts and read_transcript(path) is not None
        dictionary = select_dictionary(path, self.dictionary)
        uses_model = not is_aligned or (dictionary is not None and bool(dictionary.language))
        settings = [config.channel, self.model_digest if uses_model else None]
        provenance = compute_provenance(path, dictionary, settings)
        status = get_textgrid_status(output_path, provenance)
        stored_provenance = read_provenance(output_path)
        if status == "user":
            _check_has_phones(output_path)
            is_verified = config.overwrite and stored_provenance is None
            return _FileTask("verify" if is_verified else "keep", provenance)
        if status == "current" and not config.overwrite:
            return _FileTask("skip", provenance)
        if stored_provenance and stored_provenance.audio != provenance.audio:
            # Away from the recording, it may be the result of another one with the same name.
            if not (config.overwrite or os.path.samefile(path.parent, output_path.parent)):
                raise InputError(
                    f"{output_path}: was made from other audio than {path}: pass `overwrite` to "
                    "replace it"
                )
        return _FileTask("write", provenance)

    def _align_file(self, path: Path) -> FileOutcome:
        output_path, (action, provenance) = self.output_paths[path], self.tasks[path]
        labels = [self._label_channel(path, *item) for item in self._assign_channels(path).items()]
        aligned = [
            Alignment(each.words, each.phones, dict(each.guessed_words))
            for each in labels
            if each.source == "aligned"
        ]
        if aligned:
            alignment = merge_alignments(aligned) if len(aligned) > 1 else aligned[0]
            content = encode_textgrid(build_tiers(alignment), alignment.duration_seconds)
        else:
            content = encode_textgrid({RECOGNIZED_TIER: labels[0].phones}, labels[0].phones[-1].end)
        outcome = FileOutcome(True, not aligned, alignment.guessed_words if aligned else {})
        if action == "write":  # the user may have saved the TextGrid since the batch began
            check_output_paths([output_path], [self.config.dictionary], overwrite=True)
        elif not is_unmarked_copy(output_path, content):
            return outcome._replace(is_written=False)
        write_atomically(output_path, add_provenance(content, provenance), durable=False)
        return outcome

    def _assign_channels(self, path: Path) -> Mapping[int | None, set[str] | None]:
        """Return the channels to read, each with its speakers, or with None for all of them."""
        channel = self.config.channel
        transcript = read_transcript(path) if self.config.transcripts else None
        intervals = list_speaker_intervals(transcript) if transcript else []
        channels = find_speaker_channels(path, intervals)
        if not transcript or not channels or channel not in (None, *channels.values()):
            return {channel: None}
        speakers: dict[int | None, set[str]] = defaultdict(set)
        for utterance in transcript.utterances:
            speaker = utterance.turns[0].speaker
            speakers[channels.get(speaker, channel or min(channels.values()))].add(speaker)
        if channel is None:
            return speakers
        other_speakers = ", ".join(name for name in channels if channels[name] != channel)
        logger.warning("%s: left out %s, who is not on `channel` %d", path, other_speakers, channel)
        return {channel: speakers[channel]}

    def _label_channel(self, path: Path, channel: int | None, speakers: set[str] | None) -> Labels:
        return resolve_labels(
            path,
            iterate_recording_blocks(path, channel),
            self._recognize,
            dictionary=self.dictionary,
            load_recognizer=self._load_recognizer,
            speakers=speakers,
            keep_overlaps=True,
            use_files=False,
            use_transcript=self.config.transcripts,
        )

    def _recognize(self, blocks: Iterable[np.ndarray]) -> list[Interval]:
        return self._load_recognizer().recognize_blocks(blocks)

    def _load_recognizer(self) -> "PhoneRecognizer":
        with _MODEL_LOCK:
            return self._model.phone_recognizer

    @functools.cached_property
    def _model(self) -> "Model":
        from tubetalk.model import Model  # imports numba, which alignment does not need

        return Model(self.model_path)


def _check_has_phones(path: Path) -> None:
    """Raise InputError if the user's TextGrid at `path` leaves its recording without phones."""
    advice = "It is never replaced: choose another `out`"
    try:
        tiers = read_textgrid(path).tiers
    except InputError as error:
        raise InputError(f"{error}. {advice}") from None
    if not list_phone_tiers(tiers) and RECOGNIZED_TIER not in tiers:
        raise InputError(
            f"{path}: has no tier of phones, and may be the only copy of a transcript. {advice}"
        )
