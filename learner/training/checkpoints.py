"""The run directory: its lock, checkpoints, settings and metrics. Only the driver writes to it."""

import dataclasses
import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from learner.alignment.layouts import get_speaker_names
from learner.config import HardwareResources, TrainingConfig, config_to_settings
from learner.corpus.dataset import Dataset
from learner.corpus.observations import AnyDataset
from learner.methods.base import Objective
from learner.methods.registry import build_objective
from learner.storage.array_cache import Arrays
from learner.storage.atomic import make_unique_path, write_unless_in_use
from learner.storage.model_file import (
    BEST_CHECKPOINT,
    FORMAT_VERSION,
    ModelFile,
    check_not_distilled,
    read_model_file,
    write_model_file,
)
from learner.training.loop import IterationResult
from learner.training.metrics import Metrics
from learner.training.settings import (
    describe_setting_changes,
    inherit_architecture,
    inherit_stored_sizes,
    resolve_default_sizes,
)
from learner.training.trainer import TrainerState
from trm.errors import InputError

LAST_CHECKPOINT = "last.safetensors"
SETTINGS_FILE = "settings.json"
METRICS_FILE = "metrics.jsonl"
LOCK_FILE = ".lock"
DEFAULT_PARENT_DIRECTORY = Path("runs")
RUN_ID_LENGTH = 12  # hexadecimal digits


@contextmanager
def lock_run_directory(config: TrainingConfig) -> Iterator[Path]:
    """Yield the run directory, locked against other drivers. It is empty unless resumed."""
    directory = config.output_directory or make_unique_path(DEFAULT_PARENT_DIRECTORY)
    if config.resume and not directory.is_dir():
        raise InputError(f"{directory}: is not a directory, so there is no run to resume")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / LOCK_FILE, timeout=0).acquire()
    except Timeout:
        raise InputError(f"{directory}: another driver is training in this directory") from None
    except OSError as error:
        raise InputError(f"{directory}: cannot be a run directory ({error.strerror})") from None
    with lock:
        has_checkpoint = (directory / LAST_CHECKPOINT).is_file()
        has_visible_files = any(not path.name.startswith(".") for path in directory.iterdir())
        if has_visible_files and not (config.resume and has_checkpoint):
            advice = "add `resume` to continue its run, or " if has_checkpoint else ""
            raise InputError(f"{directory}: is not empty: {advice}choose another `out`")
        for partial_path in directory.rglob(".*.partial"):  # left by a driver killed while saving
            partial_path.unlink()
        yield directory


class TrainingRun:
    """A run's state as of its last checkpoint: new, started from a model file, or resumed.

    `start_time` is the `time.monotonic()` from which the `seconds` metric counts.
    """

    config: TrainingConfig  # with its sizes resolved
    model: Objective

    def __init__(
        self,
        directory: Path,
        config: TrainingConfig,
        dataset: AnyDataset,
        hardware: HardwareResources,
        start_time: float,
    ) -> None:
        self.directory = directory
        self.dataset = dataset
        self.history: list[Metrics] = []
        self.training_state: Arrays = {}
        self.card: dict[str, Any] = {"id": uuid.uuid4().hex[:RUN_ID_LENGTH]}
        self._hardware = hardware
        self._start_time = start_time

        # A driver that was killed before its first checkpoint left nothing, and starts again.
        if not (directory / LAST_CHECKPOINT).exists():
            config = dataclasses.replace(config, resume=False)
        if config.resume:
            self._resume_checkpoint(config, directory / LAST_CHECKPOINT)
        elif config.start_from is not None:
            self._load_initial_model(config, config.start_from)
        else:
            self._resolve_config(config)
            self.model = build_objective(self.config)
        validation_paths = [clip.path for clip in self.dataset.validation_clips]
        self._validation_speakers = np.array(get_speaker_names(validation_paths))

    @property
    def next_iteration(self) -> int:
        return len(self.history)

    @property
    def best_metrics(self) -> Metrics:
        """The row of `history` whose model is the best checkpoint."""
        candidates = self.history
        if self.config.data.supervision.uses_labels and len(candidates) > 1:
            # Phone supervision lowers the SNR, so the starting model would always win.
            candidates = candidates[1:]
        return max(candidates, key=lambda metrics: metrics["valid_snr"])

    def load_validation_examples(self) -> list[Any]:
        return self.dataset.load_validation_examples()

    def load_training_examples(self) -> list[Any]:
        """Return the next iteration's examples: a random subset if the corpus is over budget."""
        return self.dataset.load_training_examples(
            self.config.data.corpus_megabytes, subset_seed=self.next_iteration
        )

    def save_iteration(self, result: IterationResult, state: TrainerState) -> Metrics:
        """Checkpoint `state`, and return the row that is appended to `history`."""
        self.model.load_weights(state.weights)
        self.training_state = state.training_state
        speaker_snrs = {
            str(speaker): float(result.clip_snrs[self._validation_speakers == speaker].mean())
            for speaker in np.unique(self._validation_speakers)
        }
        elapsed_seconds = round(time.monotonic() - self._start_time, 2)
        metrics = result.metrics | {"speaker_snr": speaker_snrs, "seconds": elapsed_seconds}
        self.history.append(metrics)
        # The last checkpoint is the commit point: a resume rewrites the other files from it.
        self._write_checkpoint(LAST_CHECKPOINT, {"history": self.history}, self.training_state)
        self._write_run_files()
        return metrics

    def _resume_checkpoint(self, config: TrainingConfig, path: Path) -> None:
        checkpoint = read_model_file(path)
        if not checkpoint.card.get("history") or not checkpoint.training_state:
            raise InputError(f"{path}: cannot be resumed: it has no training state")
        stored_settings = checkpoint.card["settings"]
        has_fewer_clips = (
            len(self.dataset.validation_clips) < checkpoint.card["data"]["valid_clips"]
        )
        if has_fewer_clips and self.dataset.has_audio:
            # The run began by scoring clips without speech, and its SNRs must stay comparable.
            held_out_clips = self.dataset.validation_clips + self.dataset.unscored_clips
            self.dataset = Dataset(self.dataset.training_clips, held_out_clips)
        self._resolve_config(inherit_stored_sizes(config, stored_settings))

        changes = describe_setting_changes(stored_settings, self.config)
        if checkpoint.card["data"]["fingerprint"] != self.card["data"]["fingerprint"]:
            changes.append(f"the recordings differ from those in {stored_settings['data']}")
        if changes:
            raise InputError(f"{self.directory}: cannot be resumed: {'; '.join(changes)}")

        self.model = build_objective(self.config, checkpoint.model_config, checkpoint.weights)
        self.training_state = checkpoint.training_state
        self.history = checkpoint.card["history"]
        self._start_time -= self.history[-1]["seconds"]
        for key in ("id", "started_from"):
            if key in checkpoint.card:
                self.card[key] = checkpoint.card[key]
        self._write_run_files()

    def _load_initial_model(self, config: TrainingConfig, path: Path) -> None:
        model_file = read_model_file(path)
        check_not_distilled(model_file, path)
        self.card["started_from"] = {
            key: value for key, value in model_file.card.items() if key != "history"
        }
        self._resolve_config(inherit_architecture(config, model_file.model_config, path))
        self.model = build_objective(self.config, model_file.model_config, model_file.weights)

    def _resolve_config(self, config: TrainingConfig) -> None:
        self.config = resolve_default_sizes(config, self._hardware, self.dataset)
        self.card["settings"] = config_to_settings(self.config)
        self.card["data"] = self.dataset.describe()

    def _write_checkpoint(
        self, file_name: str, card_entries: dict[str, Any], training_state: Arrays
    ) -> None:
        model_file = ModelFile(
            model_config=self.model.model_config,
            weights=self.model.get_weights(),
            card=self.card | card_entries,
            training_state=training_state,
        )
        write_model_file(self.directory / file_name, model_file)

    def _write_run_files(self) -> None:
        """Write the files that derive from the last checkpoint."""
        if self.best_metrics is self.history[-1]:
            self._write_checkpoint(BEST_CHECKPOINT, {"metrics": self.best_metrics}, {})
        settings_text = json.dumps({"format_version": FORMAT_VERSION} | self.card, indent=2) + "\n"
        write_unless_in_use(self.directory / SETTINGS_FILE, settings_text.encode())
        metrics_text = "".join(json.dumps(metrics) + "\n" for metrics in self.history)
        write_unless_in_use(self.directory / METRICS_FILE, metrics_text.encode())
