"""The result of a study, and statistics over random seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

JSON_DECIMALS = 5
BAR_COLOR = "#8fb0cc"


@dataclass(frozen=True)
class StudyResult:
    metrics: dict[str, Any]  # the content of results.json
    figure: Figure
    summary_lines: list[str]
    extra_files: dict[str, bytes] = field(default_factory=dict)  # content by relative path


class SeedStatistics(TypedDict):
    """A metric as results.json stores it. For a curve, `mean` and `deviation` are lists."""

    mean: Any
    deviation: Any  # the sample standard deviation
    seeds: list[Any]  # the value for each seed


def summarize_seeds(values: Sequence[Any] | np.ndarray) -> SeedStatistics:
    """Return the statistics of `values`, whose first axis is the seed."""
    array = np.asarray(values, float)
    return SeedStatistics(
        mean=array.mean(axis=0).round(JSON_DECIMALS).tolist(),
        deviation=array.std(axis=0, ddof=1).round(JSON_DECIMALS).tolist(),
        seeds=array.round(JSON_DECIMALS).tolist(),
    )


def summarize_trials(trials: Sequence[Mapping[str, Any]]) -> dict[str, SeedStatistics]:
    """Return the statistics of each metric, given one mapping of metrics per seed."""
    return {name: summarize_seeds([trial[name] for trial in trials]) for name in trials[0]}


def format_mean_std(statistics: SeedStatistics, scale: float = 1, decimals: int = 2) -> str:
    mean = statistics["mean"] * scale
    std = statistics["deviation"] * scale
    return f"{mean:.{decimals}f} ± {std:.{decimals}f}"


def format_percentage(statistics: SeedStatistics) -> str:
    """Format a fraction in percent, without the percent sign."""
    return format_mean_std(statistics, scale=100, decimals=1)


def plot_bars(axes: Axes, metrics: Mapping[str, SeedStatistics], axis_label: str) -> None:
    """Plot a horizontal bar with an error bar for each of `metrics`."""
    names = [name.replace("_", " ") for name in metrics]
    means = [statistics["mean"] for statistics in metrics.values()]
    stds = [statistics["deviation"] for statistics in metrics.values()]
    axes.barh(names, means, xerr=stds, color=BAR_COLOR)
    axes.set(xlabel=axis_label)
    axes.invert_yaxis()
