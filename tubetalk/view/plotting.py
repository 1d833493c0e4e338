"""Creating and encoding matplotlib figures, and the figures of training runs."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from learner.audio.mel import FRAME_RATE, MEL_BIN_COUNT

# The rows of metrics.jsonl. Row 0 is the validation before training, and has no losses.
History = Sequence[Mapping[str, Any]]

SNR_LABEL = "sentence SNR (dB)"
FIGURE_DPI = 110
TRUETYPE_FONT_TYPE = 42
MEL_DISPLAY_RANGE = 0.7  # below the recording's maximum, in scaled log-mel units
LOSS_GRID_SHAPE = (2, 3)


class PrintFigure(Figure):
    """A figure that embeds TrueType fonts, because publishers reject the default, Type 3."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with rc_context({"pdf.fonttype": TRUETYPE_FONT_TYPE, "ps.fonttype": TRUETYPE_FONT_TYPE}):
            super().savefig(*args, **kwargs)


def create_figure(width_inches: float, height_inches: float, dpi: int = FIGURE_DPI) -> Figure:
    return PrintFigure((width_inches, height_inches), dpi=dpi, layout="constrained")


def encode_figure(figure: Figure, file_format: str = "png", dpi: int | None = None) -> bytes:
    """Return the content of an image file, by default at the figure's own resolution."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=dpi or figure.dpi)
    return buffer.getvalue()


def escape_mathtext(text: str) -> str:
    """Return user-supplied `text` in a form that matplotlib draws literally, and not as TeX."""
    # A file name that is not UTF-8 holds surrogates, which the font renderer rejects.
    return text.encode(errors="replace").decode().replace("$", r"\$")


def plot_learning_curves(history: History, baseline_snr: float) -> Figure:
    """Plot the validation SNR against its baseline, and each of the largest losses on its own axes.

    The sum of the losses is not shown: it can rise while the imitation improves.
    """
    figure = create_figure(12, 4.5)
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    snr_figure, loss_figure = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    snr_axes = snr_figure.subplots()
    iterations = [row["iteration"] for row in history]
    snr_axes.plot(iterations, _get_validation_snrs(history), ".-", label="the tube's imitation")
    snr_axes.axhline(baseline_snr, color="grey", linestyle="--", label="baseline: mean spectrum")
    _label_validation_axes(snr_axes, "validation (higher is better)")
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


def plot_spectrogram_pairs(pairs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot a column for each titled (recording, imitation) pair of (frames, bins) log-mels."""
    figure = create_figure(4.5 * len(pairs), 4.5)
    grid = figure.subplots(2, len(pairs), sharex="col", sharey=True, squeeze=False)
    for (upper_axes, lower_axes), (title, mels) in zip(grid.T, pairs.items()):
        recording_maximum = float(mels[0].max())
        for axes, mel in zip((upper_axes, lower_axes), mels):
            axes.imshow(
                mel.T,
                cmap="magma",
                vmin=recording_maximum - MEL_DISPLAY_RANGE,
                vmax=recording_maximum,
                origin="lower",
                aspect="auto",
                extent=(0, len(mel) / FRAME_RATE, 0, MEL_BIN_COUNT),
            )
        upper_axes.set_title(escape_mathtext(title), size=10)
        lower_axes.set_xlabel("time (s)")
    grid[0, 0].set_ylabel("recording, mel bin")
    grid[1, 0].set_ylabel("imitation, mel bin")
    return figure


def plot_experiment_training(results: Mapping[str, Any]) -> Figure:
    """Plot the paper's figure 2 from results.json: each model's learning curves."""
    figure = create_figure(11, 4)
    panels = figure.subplots(1, len(results["models"]), squeeze=False)[0]
    for axes, (model_name, model_results) in zip(panels, results["models"].items()):
        history = model_results["history"]
        axes.plot(_get_validation_snrs(history), "k.-", label="all")
        if model_name == "many":
            for speaker in history[0]["speaker_snr"]:
                speaker_snrs = [row["speaker_snr"][speaker] for row in history]
                axes.plot(speaker_snrs, label=escape_mathtext(speaker))
        loss_axes = axes.twinx()
        loss_axes.semilogy(range(1, len(history)), _sum_losses(history), ":", color="grey")
        loss_axes.set_ylabel("training loss (dotted)")
        _label_validation_axes(axes, f"{model_name} model")
        axes.legend(fontsize=8, loc="center right")
    return figure


def plot_experiment_transfer(results: Mapping[str, Any]) -> Figure:
    """Plot the paper's figure 4 from results.json: unseen speakers, then each adaptation."""
    panel_count = 1 + len(results["adaptation"])
    figure = create_figure(5 * panel_count, 4)
    unseen_axes, *adaptation_panels = figure.subplots(1, panel_count, squeeze=False)[0]
    for model_name, model_results in results["models"].items():
        speaker_scores = model_results.get("unseen", {}).get("speakers", {})
        unseen_axes.errorbar(
            [escape_mathtext(speaker) for speaker in speaker_scores],
            [scores["snr"] for scores in speaker_scores.values()],
            yerr=[scores["snr_deviation"] for scores in speaker_scores.values()],
            fmt="o",
            capsize=3,
            label=f"{model_name} model",
        )
    unseen_axes.set(title="unseen speakers", ylabel=SNR_LABEL)
    unseen_axes.tick_params("x", rotation=30)
    unseen_axes.legend()
    for axes, (split_name, runs) in zip(adaptation_panels, results["adaptation"].items()):
        for clip_count, run in runs.items():
            if "history" in run:  # The entry for 0 clips is the model before adaptation.
                axes.plot(_get_validation_snrs(run["history"]), ".-", label=f"{clip_count} clips")
                axes.legend()
        _label_validation_axes(axes, escape_mathtext(split_name))
    return figure


def _label_validation_axes(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="iteration", ylabel=f"validation {SNR_LABEL}")
    axes.locator_params(axis="x", integer=True)


def _get_validation_snrs(history: History) -> list[float]:
    return [row["valid_snr"] for row in history]


def _sum_losses(history: History) -> list[float]:
    """Return the sum of the `*_loss` metrics of each iteration from 1."""
    return [
        sum(value for name, value in row.items() if name.endswith("_loss")) for row in history[1:]
    ]
