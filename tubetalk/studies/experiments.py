"""The data splits, training runs and scores of `tubetalk experiments`."""

import dataclasses
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from learner.alignment.layouts import get_speaker_directory
from learner.config import TrainingConfig, config_from_settings
from learner.corpus.splits import count_held_out, shuffle_items, split_items
from learner.storage.atomic import write_atomically
from learner.storage.discovery import find_recordings
from learner.training.checkpoints import TrainingRun
from learner.training.settings import build_adaptation_config
from trm.errors import InputError
from tubetalk.evaluation.scoring import evaluate_model
from tubetalk.model import Model
from tubetalk.studies.experiment_figures import plot_experiment_training, plot_experiment_transfer
from tubetalk.studies.options import ExperimentConfig
from tubetalk.view.plotting import encode_figure

logger = logging.getLogger(__name__)

PAPER_BATCH_SIZES = {"single": 180, "many": 300}
PAPER_SINGLE_SPEAKER_CLIP_COUNT = 6480
# Each fraction is held out for validation, and again for testing.
SINGLE_SPEAKER_HELD_OUT_FRACTION = 1 / 12
MANY_SPEAKERS_HELD_OUT_FRACTION = 1 / 10
ADAPTATION_HELD_OUT_FRACTION = 0.15
MAX_ADAPTATION_HELD_OUT_CLIPS = 20
MAX_UNSEEN_SPEAKER_CLIPS = 160
MIN_SPEAKER_CLIPS = 3  # one each for training, validation and testing
ADAPTATION_PREFIX = "adapt-"

# The recordings of "train", "valid" and "test", as in splits.json.
Split = dict[str, list[Path]]
Results = dict[str, Any]
RunFunction = Callable[[TrainingConfig], TrainingRun]


class ExperimentRunner:
    """Trains the models, adapts the first of them, and writes everything to `options.out`."""

    def __init__(
        self, options: ExperimentConfig, run_training: RunFunction, run_adaptation: RunFunction
    ) -> None:
        self.options = options
        self._run_training = run_training
        self._run_adaptation = run_adaptation
        self.splits = make_splits(options)

    def run_all(self) -> str:
        """Run every experiment, and return a table of the test scores."""
        output_directory = self.options.out
        _write_json(output_directory / "splits.json", self.splits)
        model_names = [name for name in PAPER_BATCH_SIZES if name in self.splits]
        results: Results = {"plan": dataclasses.asdict(self.options)}
        results["models"] = {name: self._train_model(name) for name in model_names}
        results["adaptation"] = {
            name: self._adapt_model(output_directory / model_names[0], name)
            for name in self.splits
            if name.startswith(ADAPTATION_PREFIX)
        }
        _write_json(output_directory / "results.json", results)
        figures = {
            "figure-2.png": plot_experiment_training(results),
            "figure-4.png": plot_experiment_transfer(results),
        }
        for file_name, figure in figures.items():
            write_atomically(output_directory / file_name, encode_figure(figure))
        return _format_scores(results)

    def _train_model(self, name: str) -> Results:
        options, split = self.options, self.splits[name]
        settings = {
            "iters": options.iters,
            "data": split["train"],
            "valid": split["valid"],
            "out": options.out / name,
            "method": options.method,
            "batch": PAPER_BATCH_SIZES[name] if options.preset == "paper" else None,
            "seed": options.seed,
            "steps": options.steps or None,
        }
        run = self._run_training(config_from_settings(settings))
        results = {"history": run.history, "test": _score_model(run.directory, split["test"])}
        if unseen_paths := self.splits["unseen"]["test"]:
            results["unseen"] = _score_model(run.directory, unseen_paths)
        return results

    def _adapt_model(self, model_path: Path, split_name: str) -> Results:
        """Return the results by number of adaptation clips. "0" is the model before adapting."""
        options, split = self.options, self.splits[split_name]
        results: Results = {"0": {"test": _score_model(model_path, split["test"])}}
        for clip_count in dict.fromkeys(options.adapt_clips):
            # With no clips, training would fall back to its default corpus.
            if not 0 < clip_count <= len(split["train"]):
                continue
            config = build_adaptation_config(
                model_path,
                iters=options.adapt_iters,
                data=split["train"][:clip_count],
                valid=split["valid"],
                out=options.out / f"{split_name}-{clip_count}",
                seed=options.seed,
                steps=options.steps or None,
            )
            run = self._run_adaptation(config)
            results[str(clip_count)] = {
                "history": run.history,
                "test": _score_model(run.directory, split["test"]),
            }
        return results


def make_splits(options: ExperimentConfig) -> dict[str, Split]:
    """Return the split of each experiment, by the experiment's name."""
    seed = options.seed
    splits = {}
    if options.single:
        paths = _find_shuffled_recordings(options.single, seed)
        if options.preset == "paper":
            paths = paths[:PAPER_SINGLE_SPEAKER_CLIP_COUNT]
        splits["single"] = _split_speakers([paths], SINGLE_SPEAKER_HELD_OUT_FRACTION)
    if options.many:
        speakers = _group_shuffled_recordings(options.many, seed)
        splits["many"] = _split_speakers(speakers, MANY_SPEAKERS_HELD_OUT_FRACTION)
    splits["unseen"] = {"test": []}
    for paths in _group_shuffled_recordings(options.unseen, seed):
        splits["unseen"]["test"] += paths[:MAX_UNSEEN_SPEAKER_CLIPS]
    for number, directory in enumerate(options.adapt, start=1):
        splits[f"{ADAPTATION_PREFIX}{number}-{directory.absolute().name}"] = _split_speakers(
            [_find_shuffled_recordings([directory], seed)],
            ADAPTATION_HELD_OUT_FRACTION,
            MAX_ADAPTATION_HELD_OUT_CLIPS,
        )
    return splits


def _find_shuffled_recordings(input_paths: Sequence[Path], seed: int) -> list[Path]:
    return shuffle_items([input_file.path for input_file in find_recordings(input_paths)], seed)


def _group_shuffled_recordings(input_paths: Sequence[Path], seed: int) -> list[list[Path]]:
    """Return a list of recordings for each speaker."""
    paths_by_speaker = defaultdict(list)
    for input_file in find_recordings(input_paths):
        paths_by_speaker[get_speaker_directory(input_file.path)].append(input_file.path)
    return [shuffle_items(paths, seed) for paths in paths_by_speaker.values()]


def _split_speakers(
    speakers: Sequence[list[Path]], held_out_fraction: float, max_held_out_count: int | None = None
) -> Split:
    """Split each speaker's recordings, so that every speaker is in all three subsets."""
    split: Split = {"train": [], "valid": [], "test": []}
    for paths in speakers:
        if len(paths) < MIN_SPEAKER_CLIPS:
            raise InputError(
                f"{paths[0].parent}: a speaker needs at least {MIN_SPEAKER_CLIPS} recordings,"
                f" not {len(paths)}"
            )
        count = count_held_out(len(paths), held_out_fraction, max_held_out_count)
        training_paths, validation_paths, test_paths = split_items(paths, count, count)
        split["train"] += training_paths
        split["valid"] += validation_paths
        split["test"] += test_paths
    return split


def _score_model(model_path: Path, recording_paths: Sequence[Path]) -> Results:
    evaluation = evaluate_model(Model(model_path), recording_paths)
    for failure in evaluation.failures:
        logger.warning("%s. The recording is not scored", failure)
    return evaluation.summarize()


def _write_json(path: Path, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=1, default=str).encode())


def _format_scores(results: Results) -> str:
    summaries = {}
    for name, model_results in results["models"].items():
        for subset in ("test", "unseen"):
            if subset in model_results:
                summaries[f"{name} model, {subset} clips"] = model_results[subset]
    for name, runs in results["adaptation"].items():
        for clip_count, run in runs.items():
            summaries[f"{name}, on {clip_count} clips"] = run["test"]
    template = "{:36} {snr:.2f} ± {snr_deviation:.2f} dB (baseline {trivial_snr:.2f})"
    return "\n".join(template.format(name, **summary["all"]) for name, summary in summaries.items())
