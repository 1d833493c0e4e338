"""Figures of a token table: mean curves by condition, and a vowel space."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas
from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke
from matplotlib.typing import LineStyleType

from trm.errors import InputError
from tubetalk.token_tables.curves import (
    CONFIDENCE_LEVEL,
    MIN_BAND_OBSERVATIONS,
    MIN_BAND_TOKENS,
    TokenCurves,
    compute_mean_curve,
)
from tubetalk.token_tables.variables import Variable
from tubetalk.view.plotting import create_figure, escape_mathtext

# Okabe and Ito's colors, which stay distinct with color blindness, without their pale yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
VOWEL_COLORS = [to_hex(color) for name in ("tab10", "Dark2") for color in color_sequences[name]]
MAX_CONDITION_COUNT = len(COLORS) * len(LINE_STYLES)
MAX_PANEL_COLUMNS = 3
PANEL_INCHES = (3.3, 2.5)
SINGLE_PANEL_INCHES = (5.2, 3.8)
VOWEL_SPACE_INCHES = (5.8, 5.0)
VOWEL_SPACE_ASPECT = 0.85
LEGEND_ROW_INCHES = 0.22
FOOTER_INCHES = 0.6
MIDPOINT_PERCENT = 50
MAX_BAND_WIDTH_RATIO = 3  # to the narrowest condition's
MIN_ELLIPSE_TOKENS = 3
MAX_DRAWN_TOKENS = 3000  # in a vowel space; means and ellipses use all
AXIS_PERCENTILES = (1, 99)  # of the tokens, so that outliers do not shrink the vowel space
UNIT_LABELS = {"cm2": "cm²", "z": "z-score"}
MISSING_LABEL = "(none)"

# Curves by the name of their condition.
Conditions = Mapping[str, TokenCurves]


def split_conditions(curves: TokenCurves, label_names: Sequence[str]) -> dict[str, TokenCurves]:
    """Return the rows of each combination of values in the columns `label_names`.

    Conditions are in alphabetical order, and those with an empty value come last.
    """
    if not label_names:
        return {"all": curves}
    groups = curves.labels.groupby(list(label_names))
    if groups.ngroups > MAX_CONDITION_COUNT:
        raise InputError(
            f"`by` gives {groups.ngroups} conditions, and a figure can show "
            f"{MAX_CONDITION_COUNT}: select some with `where`"
        )
    group_numbers = groups.ngroup().to_numpy()
    conditions = {}
    for group_number in range(groups.ngroups):
        rows = curves.select_rows(group_numbers == group_number)
        values = rows.labels[list(label_names)].iloc[0]
        conditions[", ".join(value or MISSING_LABEL for value in values)] = rows
    return dict(sorted(conditions.items(), key=lambda item: MISSING_LABEL in item[0]))


def plot_token_table(
    curve_conditions: Conditions,
    curve_variables: Sequence[Variable],
    vowel_conditions: Conditions,
    formant_variables: Sequence[Variable],
    condition_title: str,
) -> Figure:
    """Plot the curves, and beside them the vowel space of (F1, F2) `formant_variables`.

    A part whose conditions are empty is left out.
    """
    sizes = []
    if curve_conditions:
        sizes.append(_get_curves_size(len(curve_variables), len(curve_conditions)))
    if vowel_conditions:
        sizes.append(VOWEL_SPACE_INCHES)
    widths, heights = zip(*sizes)
    figure = create_figure(sum(widths), max(heights))
    parts = figure.subfigures(1, len(sizes), squeeze=False, width_ratios=widths)[0]
    if curve_conditions:
        _plot_curves(parts[0], curve_conditions, curve_variables, condition_title)
    if vowel_conditions:
        _plot_vowel_space(parts[-1].subplots(), vowel_conditions, formant_variables)
        if len(vowel_conditions) > 1:
            labels = list(vowel_conditions)
            _add_legend(parts[-1], labels, condition_title, MAX_PANEL_COLUMNS)
    return figure


def _get_grid_shape(panel_count: int) -> tuple[int, int]:
    row_count = math.ceil(panel_count / MAX_PANEL_COLUMNS)
    return row_count, math.ceil(panel_count / row_count)


def _get_curves_size(panel_count: int, condition_count: int) -> tuple[float, float]:
    row_count, column_count = _get_grid_shape(panel_count)
    width, height = PANEL_INCHES if panel_count > 1 else SINGLE_PANEL_INCHES
    legend_height = LEGEND_ROW_INCHES * math.ceil(condition_count / column_count)
    return column_count * width, row_count * height + legend_height + FOOTER_INCHES


def _get_line_style(index: int) -> tuple[str, LineStyleType]:
    """Return a color and a line style. Neighbors differ in both, for printing in gray."""
    return COLORS[index % len(COLORS)], LINE_STYLES[index % len(LINE_STYLES)]


def _format_axis_label(variable: Variable) -> str:
    name = variable.name.replace("_", " ")
    return f"{name} ({UNIT_LABELS.get(variable.unit, variable.unit)})" if variable.unit else name


def _add_legend(figure: FigureBase, labels: Sequence[str], title: str, column_count: int) -> None:
    styles = map(_get_line_style, range(len(labels)))
    figure.legend(
        [Line2D([], [], color=color, linestyle=line_style) for color, line_style in styles],
        [escape_mathtext(label) for label in labels],
        title=escape_mathtext(title.replace("_", " ")),
        loc="outside upper center",
        ncols=column_count,
        frameon=False,
        fontsize="small",
    )


def _describe_condition(name: str, curves: TokenCurves) -> str:
    token_count = np.unique(curves.positions_percent, return_counts=True)[1].max()
    speaker_count = curves.labels["speaker"].nunique()
    speakers = f", {speaker_count} speakers" if speaker_count > 1 else ""
    return f"{name} (n = {token_count}{speakers})"


def _plot_curves(
    figure: FigureBase, conditions: Conditions, variables: Sequence[Variable], condition_title: str
) -> None:
    row_count, column_count = _get_grid_shape(len(variables))
    has_omitted_band = has_wide_interval = False
    for panel_number, variable in enumerate(variables, start=1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        summaries = [compute_mean_curve(curves, variable) for curves in conditions.values()]
        max_half_width = _compute_max_half_width(summaries)
        for index, summary in enumerate(summaries):
            is_wide = summary["half_width"].max() > max_half_width
            _plot_mean_curve(axes, summary, is_wide, *_get_line_style(index))
            has_wide_interval |= is_wide
            has_omitted_band |= summary["half_width"].isna().any()
        _fit_value_axis(axes, summaries, max_half_width)
        axes.set(ylabel=_format_axis_label(variable), xlim=(0, 100))
        axes.spines[["top", "right"]].set_visible(False)
    labels = [_describe_condition(name, curves) for name, curves in conditions.items()]
    _add_legend(figure, labels, condition_title, column_count)
    has_speakers = any(curves.labels["speaker"].nunique() > 1 for curves in conditions.values())
    caption = (
        f"time (% of the token); bands: {CONFIDENCE_LEVEL:.0%} confidence interval "
        f"over {'speakers' if has_speakers else 'tokens'}"
    )
    if has_wide_interval:
        caption += "\nvertical lines: an interval that is too wide for a band"
    if has_omitted_band:
        caption += f"\nno band for fewer than {MIN_BAND_TOKENS} tokens"
        caption += f", or for {MIN_BAND_OBSERVATIONS - 1} speakers" if has_speakers else ""
    figure.supxlabel(caption, fontsize="medium")


def _compute_max_half_width(summaries: Sequence[pandas.DataFrame]) -> float:
    """Return the half-width above which a band would cover the other conditions of its panel."""
    means = pandas.concat(summaries)["mean"]
    narrowest = pandas.Series([each["half_width"].max() for each in summaries]).min()
    return float(np.fmax((means.max() - means.min()) / 2, MAX_BAND_WIDTH_RATIO * narrowest))


def _fit_value_axis(
    axes: Axes, summaries: Sequence[pandas.DataFrame], max_half_width: float
) -> None:
    """Fit the axis to the means and their intervals, of which `max_half_width` at most counts."""
    points = pandas.concat(summaries)
    if points.empty:
        return
    means, half_widths = points["mean"], points["half_width"].fillna(0).clip(upper=max_half_width)
    axes.dataLim.intervaly = ((means - half_widths).min(), (means + half_widths).max())
    axes.autoscale_view()


def _plot_mean_curve(
    axes: Axes, summary: pandas.DataFrame, is_wide: bool, color: str, line_style: LineStyleType
) -> None:
    positions, means, half_widths = summary.index, summary["mean"], summary["half_width"]
    lower, upper = means - half_widths, means + half_widths
    axes.plot(positions, means, color=color, linestyle=line_style, marker=".", markersize=4)
    if len(summary) == 1:
        axes.errorbar(positions, means, half_widths, color=color, capsize=3)
    elif is_wide:
        axes.vlines(positions, lower, upper, color=color, alpha=0.5, linewidth=0.7)
    else:
        axes.fill_between(positions, lower, upper, color=color, alpha=0.18, linewidth=0)


def select_vowel_midpoints(
    curves: TokenCurves, formant_variables: Sequence[Variable]
) -> TokenCurves:
    """Return the vowels' rows at the point nearest to the midpoint, where both formants exist."""
    is_selected = (curves.labels["manner"] == "vowel").to_numpy()
    positions = np.unique(curves.positions_percent)
    midpoint = positions[np.nanargmin(abs(positions - MIDPOINT_PERCENT))]
    is_selected = is_selected & (curves.positions_percent == midpoint)
    for variable in formant_variables:
        is_selected &= np.isfinite(curves.values[variable])
    return curves.select_rows(is_selected)


def compute_ellipse(points: np.ndarray) -> tuple[float, float, float]:
    """Return the width, height and angle in degrees of (n, 2) `points` at 1 standard deviation."""
    variances, directions = np.linalg.eigh(np.cov(points.T))
    height, width = 2 * np.sqrt(variances.clip(min=0))
    return width, height, math.degrees(math.atan2(directions[1, 1], directions[0, 1]))


def _plot_vowel_space(
    axes: Axes, conditions: Conditions, formant_variables: Sequence[Variable]
) -> None:
    """Color by condition, or by vowel if there is only one condition."""
    f1_variable, f2_variable = formant_variables
    token_count = sum(len(curves.labels) for curves in conditions.values())
    stride = math.ceil(token_count / MAX_DRAWN_TOKENS)
    for condition_index, curves in enumerate(conditions.values()):
        points = np.column_stack([curves.values[f2_variable], curves.values[f1_variable]])
        symbols = curves.labels["ipa"].to_numpy()
        color, line_style = _get_line_style(condition_index)
        for vowel_index, symbol in enumerate(sorted(set(symbols))):
            if len(conditions) == 1:
                color = VOWEL_COLORS[vowel_index % len(VOWEL_COLORS)]
            _plot_vowel(axes, points[symbols == symbol], symbol, color, line_style, stride)
        axes.update_datalim(np.percentile(points, AXIS_PERCENTILES, axis=0))
    axes.autoscale_view()
    axes.set(xlabel=_format_axis_label(f2_variable), ylabel=_format_axis_label(f1_variable))
    axes.set_box_aspect(VOWEL_SPACE_ASPECT)
    axes.invert_xaxis()
    axes.invert_yaxis()
    position_percent = next(iter(conditions.values())).positions_percent[0]
    axes.set_title(
        f"{token_count} vowels at {position_percent:g}%; ellipses: 1 standard deviation",
        fontsize="medium",
    )


def _plot_vowel(
    axes: Axes, points: np.ndarray, symbol: str, color: str, line_style: LineStyleType, stride: int
) -> None:
    # Unlike `plot`, `add_artist` leaves the axis limits alone.
    markers = Line2D(*points[::stride].T, color=color, linestyle="", marker=".", alpha=0.35)
    markers.set(markersize=5, markeredgewidth=0)
    axes.add_artist(markers)
    f2_mean, f1_mean = points.mean(axis=0)
    center = (f2_mean, f1_mean)
    axes.update_datalim([center])
    if len(points) >= MIN_ELLIPSE_TOKENS:
        width, height, angle = compute_ellipse(points)
        ellipse = Ellipse(center, width, height, angle=angle, fill=False)
        ellipse.set(edgecolor=color, linestyle=line_style, linewidth=1.2)
        axes.add_patch(ellipse)
    text = axes.text(*center, escape_mathtext(symbol), color=color, size=16, weight="bold")
    text.set(ha="center", va="center", path_effects=[withStroke(linewidth=3, foreground="white")])
