"""Training callbacks of the command line: progress lines, previews, and Weights & Biases."""

import gc
import io
import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread
from tqdm import tqdm

from learner.audio.io.codec import encode_wav
from learner.audio.mel import SAMPLE_RATE, compute_log_mel
from learner.config import TrainingConfig, config_to_settings
from learner.corpus.clips import Clip
from learner.corpus.observations import AnyDataset
from learner.methods.registry import METHODS
from learner.storage.atomic import write_unless_in_use
from learner.storage.generated_files import PREVIEW_DIRECTORY
from learner.training.checkpoints import TrainingRun
from learner.training.metrics import MAX_WAIT_FRACTION, Metrics
from learner.training.run import TrainingCallback
from learner.training.workers import WorkerGroup
from tubetalk.commands.console import format_flag, print_line
from tubetalk.model import Model
from tubetalk.studies.experiment_figures import History, get_validation_snrs, label_validation_axes
from tubetalk.view.plotting import create_figure, encode_figure, plot_spectrogram_pairs

logger = logging.getLogger(__name__)

LOSS_GRID_SHAPE = (2, 3)
PREVIEW_CLIP_COUNT = 3
MAX_PREVIEW_SAMPLES = 10 * SAMPLE_RATE
PREVIEW_INTERVAL_SECONDS = 120
WANDB_TIMEOUT_SECONDS = 30
TIMED_PHASES = ("training", "waiting", "validating")
REPORTED_COUNTERS = ("skipped_steps", "skipped_pairs", "synth_actors_pending")
SNR_EXPLANATION = (
    "Scores are the signal-to-noise ratio (SNR) of the imitation's log-mel spectrogram against the "
    "recording's, on the validation clips. Higher is better. The baseline of {baseline_snr:.2f} dB "
    "is what a clip's mean spectrum scores, with no phonetic detail."
)


class AudioPreview(NamedTuple):
    """Two waveforms of equal length at SAMPLE_RATE."""

    recording: np.ndarray
    imitation: np.ndarray


def build_callbacks(config: TrainingConfig) -> list[TrainingCallback]:
    """Return the callbacks of one run, in the order in which they must be called."""
    preview_callback = PreviewCallback()
    callbacks: list[TrainingCallback] = [ProgressCallback(), preview_callback]
    if config.runtime.wandb:
        callbacks.append(WandbCallback(preview_callback))
    return callbacks


class ProgressCallback(TrainingCallback):
    """Prints the run's sizes, a line per iteration and the best score, below a progress bar."""

    def __init__(self) -> None:
        self.progress_bar: tqdm | None = None
        self.baseline_snr: float | None = None  # only the tube has a baseline
        self.initial_iteration = 0  # the last complete iteration when this process started
        self.start_time = time.monotonic()

    def on_dataset_loaded(self, dataset: AnyDataset) -> None:
        size = "clips ({minutes} min)" if dataset.has_audio else "observations"
        template = "{clips} " + size + ", and {valid_clips} to validate on"
        print_line(template.format(**dataset.describe()))

    def on_training_start(self, run: TrainingRun, workers: WorkerGroup[Any]) -> None:
        print_line(f"Run directory: {run.directory}\n{workers.describe_workers()}")
        print_line(_format_sizes(run.config))
        if run.dataset.has_audio:
            self.baseline_snr = run.dataset.baseline_snr
            print_line(SNR_EXPLANATION.format(baseline_snr=self.baseline_snr))
        self.initial_iteration = max(len(run.history) - 1, 0)
        self.start_time = time.monotonic()
        self.progress_bar = tqdm(
            total=run.config.iteration_count,
            initial=self.initial_iteration,
            unit="iteration",
            leave=False,
            disable=None,
        )

    def on_iteration_end(self, run: TrainingRun, metrics: Metrics) -> None:
        iteration, iteration_count = metrics["iteration"], run.config.iteration_count
        line = f"iteration {iteration}/{iteration_count}: {self._format_score(metrics)}"
        if self.baseline_snr is not None:
            line += f" (baseline {self.baseline_snr:.2f})"
        if iteration == 0:
            # Iteration 0 only validates, so it is excluded from the time estimate.
            self.start_time = time.monotonic()
        else:
            elapsed_seconds = time.monotonic() - self.start_time
            seconds_per_iteration = elapsed_seconds / (iteration - self.initial_iteration)
            remaining = tqdm.format_interval(seconds_per_iteration * (iteration_count - iteration))
            line += f", {remaining} left. {format_iteration_timing(metrics)}"
            if self.progress_bar is not None:
                self.progress_bar.update()
        print_line(line)

    def on_training_end(self, run: TrainingRun) -> None:
        best = run.best_metrics
        line = f"Best: {self._format_score(best)} at iteration {best['iteration']}"
        if self.baseline_snr is not None:
            margin_db = best["valid_snr"] - self.baseline_snr
            line += (
                f", {abs(margin_db):.2f} dB {'above' if margin_db >= 0 else 'below'} the baseline"
            )
        print_line(line)

    def close(self) -> None:
        if self.progress_bar is not None:
            self.progress_bar.close()

    def _format_score(self, metrics: Metrics) -> str:
        score = metrics["valid_snr"]
        return f"score {score:.4g}" if self.baseline_snr is None else f"{score:.2f} dB"


def format_iteration_timing(metrics: Metrics) -> str:
    """Return the time of each phase, the bottleneck, and any nonzero fault counters."""
    phase_seconds = {phase: metrics[f"{phase}_seconds"] for phase in TIMED_PHASES}
    is_waiting = phase_seconds["waiting"] > MAX_WAIT_FRACTION * sum(phase_seconds.values())
    line = ", ".join(f"{seconds:.1f} s {phase}" for phase, seconds in phase_seconds.items())
    line += f": {'synthesis' if is_waiting else 'training'} is the limit"
    for name in REPORTED_COUNTERS:
        if metrics.get(name):
            line += f"; {name.replace('_', ' ')}: {metrics[name]:g}"
    return line


def _format_sizes(config: TrainingConfig) -> str:
    settings = config_to_settings(config)
    names = [
        name
        for name in METHODS[config.method.name].size_setting_names
        if settings[name] is not None
    ]
    return "Sizes: " + " ".join(f"{format_flag(name)} {settings[name]}" for name in names)


class PreviewCallback(TrainingCallback):
    """Writes curve.png and listen/ every PREVIEW_INTERVAL_SECONDS, and after the last iteration.

    `previews` holds the audio of the current iteration, and is empty if that wrote none.
    """

    def __init__(self) -> None:
        self.previews: list[AudioPreview] = []
        self.last_write_time = -math.inf

    def on_iteration_end(self, run: TrainingRun, metrics: Metrics) -> None:
        self.previews = []
        now = time.monotonic()
        is_due = now - self.last_write_time > PREVIEW_INTERVAL_SECONDS
        is_last = metrics["iteration"] == run.config.iteration_count
        if not run.dataset.has_audio or metrics["iteration"] == 0 or not (is_due or is_last):
            return
        self.last_write_time = now
        figure = plot_learning_curves(run.history, run.dataset.baseline_snr)
        write_unless_in_use(run.directory / "curve.png", encode_figure(figure))
        self.previews = _synthesize_previews(Model(run.directory), run.dataset.validation_clips)
        for number, preview in enumerate(self.previews, start=1):
            for kind, waveform in preview._asdict().items():
                path = run.directory / PREVIEW_DIRECTORY / f"{number}-{kind}.wav"
                write_unless_in_use(path, encode_wav(waveform))
        del figure
        gc.collect()  # Figures and worker exceptions leave few but large reference cycles.


def plot_learning_curves(history: History, baseline_snr: float) -> Figure:
    """Plot the validation SNR against its baseline, and each of the largest losses on its own axes.

    The sum of the losses is not shown: it can rise while the imitation improves.
    """
    figure = create_figure(12, 4.5)
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    snr_figure, loss_figure = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    snr_axes = snr_figure.subplots()
    iterations = [row["iteration"] for row in history]
    snr_axes.plot(iterations, get_validation_snrs(history), ".-", label="the tube's imitation")
    snr_axes.axhline(baseline_snr, color="grey", linestyle="--", label="baseline: mean spectrum")
    label_validation_axes(snr_axes, "validation (higher is better)")
    snr_axes.legend()

    loss_figure.suptitle("largest weighted training losses (lower is better)")
    last_row = history[-1]
    names = sorted((name for name in last_row if name.endswith("_loss")), key=last_row.__getitem__)
    for index, name in enumerate(names[::-1][: math.prod(LOSS_GRID_SHAPE)], start=1):
        axes = loss_figure.add_subplot(*LOSS_GRID_SHAPE, index)
        axes.plot(iterations[1:], [row.get(name, math.nan) for row in history[1:]], ".-")
        axes.set_title(name, size=9)
        axes.set_xlabel("iteration")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure


def _synthesize_previews(model: Model, clips: Sequence[Clip]) -> list[AudioPreview]:
    """Imitate PREVIEW_CLIP_COUNT evenly spaced `clips`."""
    previews = []
    for clip in clips[:: math.ceil(len(clips) / PREVIEW_CLIP_COUNT)]:
        recording = clip.read_samples()[:MAX_PREVIEW_SAMPLES]
        imitation = model.invert(recording, SAMPLE_RATE).synthesize()[: len(recording)]
        previews.append(AudioPreview(recording, imitation))
    return previews


class WandbCallback(TrainingCallback):
    """Logs metrics and previews to Weights & Biases. A wandb failure never stops training."""

    def __init__(self, preview_callback: PreviewCallback) -> None:
        self.preview_callback = preview_callback
        self.wandb_run: Any = None

    def on_training_start(self, run: TrainingRun, workers: WorkerGroup[Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        with _suppress_wandb_errors():
            import wandb

            # Hidden, so that a run directory without a checkpoint still counts as empty.
            log_directory = run.directory / ".wandb"
            log_directory.mkdir(exist_ok=True)
            self.wandb_run = wandb.init(
                project=os.environ.get("WANDB_PROJECT", "tubetalk"),
                id=run.card["id"],
                resume="allow",
                name=run.directory.name,
                dir=log_directory,
                config=run.card["settings"] | run.card["data"],
                allow_val_change=True,
                settings=wandb.Settings(
                    console="off",
                    quiet=True,
                    init_timeout=WANDB_TIMEOUT_SECONDS,
                    login_timeout=WANDB_TIMEOUT_SECONDS,
                ),
            )

    def on_iteration_end(self, run: TrainingRun, metrics: Metrics) -> None:
        if self.wandb_run is not None:
            with _suppress_wandb_errors():
                media = _build_wandb_media(self.preview_callback.previews)
                self.wandb_run.log(metrics | media, step=metrics["iteration"], commit=True)

    def close(self) -> None:
        if self.wandb_run is not None:
            with _suppress_wandb_errors():
                self.wandb_run.finish()


@contextmanager
def _suppress_wandb_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning("wandb failed, and training continues without it: %s", error)


def _build_wandb_media(previews: Sequence[AudioPreview]) -> dict[str, Any]:
    import wandb

    if not previews:
        return {}
    mel_pairs = {
        f"clip {number}": (compute_log_mel(preview.recording), compute_log_mel(preview.imitation))
        for number, preview in enumerate(previews, start=1)
    }
    pixels = imread(io.BytesIO(encode_figure(plot_spectrogram_pairs(mel_pairs))))  # 0 to 1
    return {
        "spectrograms": wandb.Image(pixels * 255),
        "recordings": [wandb.Audio(preview.recording, SAMPLE_RATE) for preview in previews],
        "imitations": [wandb.Audio(preview.imitation, SAMPLE_RATE) for preview in previews],
    }
