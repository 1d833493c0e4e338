"""The paper's figures 2 and 4, from the results of `tubetalk experiments`."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tubetalk.view.plotting import SNR_LABEL, create_figure, escape_mathtext

# The rows of metrics.jsonl. Row 0 is the validation before training, and has no losses.
History = Sequence[Mapping[str, Any]]


def plot_experiment_training(results: Mapping[str, Any]) -> Figure:
    """Plot the paper's figure 2 from results.json: each model's learning curves."""
    figure = create_figure(11, 4)
    panels = figure.subplots(1, len(results["models"]), squeeze=False)[0]
    for axes, (model_name, model_results) in zip(panels, results["models"].items()):
        history = model_results["history"]
        axes.plot(get_validation_snrs(history), "k.-", label="all")
        if model_name == "many":
            for speaker in history[0]["speaker_snr"]:
                speaker_snrs = [row["speaker_snr"][speaker] for row in history]
                axes.plot(speaker_snrs, label=escape_mathtext(speaker))
        loss_axes = axes.twinx()
        loss_axes.semilogy(range(1, len(history)), _sum_losses(history), ":", color="grey")
        loss_axes.set_ylabel("training loss (dotted)")
        label_validation_axes(axes, f"{model_name} model")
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
                axes.plot(get_validation_snrs(run["history"]), ".-", label=f"{clip_count} clips")
                axes.legend()
        label_validation_axes(axes, escape_mathtext(split_name))
    return figure


def label_validation_axes(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="iteration", ylabel=f"validation {SNR_LABEL}")
    axes.locator_params(axis="x", integer=True)


def get_validation_snrs(history: History) -> list[float]:
    return [row["valid_snr"] for row in history]


def _sum_losses(history: History) -> list[float]:
    """Return the sum of the `*_loss` metrics of each iteration from 1."""
    return [
        sum(value for name, value in row.items() if name.endswith("_loss")) for row in history[1:]
    ]
