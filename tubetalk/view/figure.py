"""Rendering of a scene as a matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from learner.audio.mel import FRAME_RATE
from tubetalk.view import anatomy
from tubetalk.view.mouth import FrameUpdater, plot_mouth
from tubetalk.view.plotting import create_figure, escape_mathtext
from tubetalk.view.scene import (
    FLAG_COLOR,
    FREQUENCY_TICKS,
    SPEAKER_COLORS,
    TRACK_TITLES,
    Scene,
    Tier,
    shorten_names,
)

FIGURE_SIZE_INCHES = (12.8, 7.2)
FIGURE_DPI = 100
MOUTH_FIGURE_SIZE_INCHES = (3.4, 3.6)  # one column of a journal
MOUTH_FIGURE_DPI = 300
MAX_TITLE_LENGTH = 110
MAX_TALKER_LENGTH = 16
MAX_ADVICE_COUNT = 3
CURSOR_COLOR = "#e08a00"
WARNING_COLOR = "#a33c00"
# The relative heights of the rows on the time axis.
TIER_HEIGHT, SPECTROGRAM_HEIGHT, TRACK_HEIGHT = 0.3, 2, 1
TIER_CHARACTER_COUNT = 105  # that fit across the time axis


def plot_scene(scene: Scene, time: float | None = None, mouth_only: bool = False) -> Figure:
    """Plot `scene` at `time` in seconds, or by default at its loudest voiced frame."""
    frame_index = scene.select_frame(time)
    figure, update_frame = build_figure(scene, mouth_only)
    update_frame(frame_index)
    return figure


def build_figure(scene: Scene, mouth_only: bool) -> tuple[Figure, FrameUpdater]:
    speaker_poses = [speaker.poses for speaker in scene.speakers]
    if mouth_only:
        figure = create_figure(*MOUTH_FIGURE_SIZE_INCHES, MOUTH_FIGURE_DPI)
        updaters = [plot_mouth(figure.subplots(), speaker_poses)]
    else:
        figure = create_figure(*FIGURE_SIZE_INCHES, FIGURE_DPI)
        grid = figure.add_gridspec(1, 2, width_ratios=(5, 8))
        left_panel, right_panel = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        mouth_axes, area_axes = left_panel.subplots(2, 1, height_ratios=(4.5, 1))
        mouth_axes.set_title(f"{anatomy.CAPTION}\n{anatomy.MARK_LEGEND}", size=9)
        right_panel.suptitle(escape_mathtext(scene.transcript[:MAX_TITLE_LENGTH]), size=10)
        if advice := scene.feedback.advice[:MAX_ADVICE_COUNT]:
            right_panel.supxlabel(escape_mathtext("\n".join(advice)), size=9, color=FLAG_COLOR)
        heights = [TIER_HEIGHT] * len(scene.tiers) + [SPECTROGRAM_HEIGHT] * len(scene.spectrograms)
        heights += [TRACK_HEIGHT] * len(TRACK_TITLES)
        axes_rows = right_panel.subplots(len(heights), 1, sharex=True, height_ratios=heights)
        updaters = [
            plot_mouth(mouth_axes, speaker_poses),
            _plot_timeline(list(axes_rows), scene),
            _plot_area_function(area_axes, scene),
        ]
    if len(scene.speakers) > 1:
        _add_legend(figure, scene, column_count=1 if mouth_only else 2)
    if scene.warning:
        size = 6 if mouth_only else 9
        figure.suptitle(escape_mathtext(scene.warning), color=WARNING_COLOR, size=size, wrap=True)

    def update_frame(frame_index: int) -> list[Artist]:
        return [artist for updater in updaters for artist in updater(frame_index)]

    return figure, update_frame


def _add_legend(figure: Figure, scene: Scene, column_count: int) -> None:
    handles = [Line2D([], [], color=color) for color in SPEAKER_COLORS]
    names = shorten_names([speaker.name for speaker in scene.speakers])
    # The leading space stops the legend from hiding a name that starts with an underscore.
    labels = [
        escape_mathtext(f" {name} ({speaker.legend})")
        for name, speaker in zip(names, scene.speakers)
    ]
    figure.legend(
        handles, labels, loc="outside lower left", ncols=column_count, fontsize=7, frameon=False
    )


def _plot_area_function(axes: Axes, scene: Scene) -> FrameUpdater:
    step_patches = [
        axes.stairs(speaker.areas[0], baseline=None, color=color, linewidth=2)
        for speaker, color in zip(scene.speakers, SPEAKER_COLORS)
    ]
    length_limit, area_limit = scene.compute_area_limits()
    axes.set(xlim=(0, length_limit), xlabel="distance from the lips (cm)")
    axes.set(ylim=(0, area_limit), ylabel="area (cm²)")
    if len(scene.speakers) == 1:  # a comparison has a legend
        axes.set_title(escape_mathtext(scene.speakers[0].name), size=9, loc="left", pad=2)
    axes.spines[["top", "right"]].set_visible(False)

    def update_frame(frame_index: int) -> list[Artist]:
        for step_patch, speaker in zip(step_patches, scene.speakers):
            areas = speaker.areas[frame_index]
            section_edges = np.linspace(0, speaker.tract_lengths[frame_index], len(areas) + 1)
            step_patch.set_data(areas, section_edges)
        return [*step_patches]

    return update_frame


def _plot_tier(axes: Axes, tier: Tier, frame_count: int) -> None:
    """Draw each interval as a box, with its label if that fits."""
    spans = [(start / FRAME_RATE, (end - start) / FRAME_RATE) for start, end, _ in tier.intervals]
    box_color = (FLAG_COLOR, 1) if tier.is_flagged else (SPEAKER_COLORS[tier.speaker_index], 0.13)
    style: dict[str, Any] = {"size": 7, "color": "white" if tier.is_flagged else "black"}
    axes.broken_barh(spans, (0, 1), facecolor=box_color, edgecolor="white")
    for start, end, label in tier.intervals:
        if len(label) <= TIER_CHARACTER_COUNT * (end - start) / frame_count:
            center = (start + end) / 2 / FRAME_RATE
            axes.text(center, 0.45, escape_mathtext(label), ha="center", va="center", **style)
    axes.set(ylim=(0, 1), yticks=[], frame_on=False)
    axes.tick_params(bottom=False)
    title = tier.title.replace(" (", "\n(")
    if tier.talker:
        title = f"{tier.talker[:MAX_TALKER_LENGTH]}: {title}"
    axes.set_ylabel(escape_mathtext(title), size=7, rotation=0, ha="right", va="center")


def _plot_timeline(axes_rows: Sequence[Axes], scene: Scene) -> FrameUpdater:
    """Plot one row for each tier, spectrogram and track, with a time cursor across them."""
    times = scene.speakers[0].times
    time_limits = (-0.5 / FRAME_RATE, times[-1] + 0.5 / FRAME_RATE)
    remaining_rows = iter(axes_rows)
    for tier, axes in zip(scene.tiers, remaining_rows):
        _plot_tier(axes, tier, scene.frame_count)
    for (title, mel), axes in zip(scene.spectrograms.items(), remaining_rows):
        extent = (*time_limits, 0, 1)
        axes.imshow(mel.T, "Greys", vmin=0, vmax=1, origin="lower", aspect="auto", extent=extent)
        axes.set_yticks(list(FREQUENCY_TICKS.values()), list(FREQUENCY_TICKS), size=8)
        axes.set_ylabel("frequency\n(kHz)", size=8)
        axes.set_title(escape_mathtext(title), size=9, loc="left", pad=2)
    for index, (limit, axes) in enumerate(zip(scene.compute_track_limits(), remaining_rows)):
        for speaker, color in zip(scene.speakers, SPEAKER_COLORS):
            axes.plot(times, speaker.tracks[:, index], color=color, linewidth=1.2)
        axes.set_ylim(0, limit)
        axes.tick_params(axis="y", labelsize=8)
        label = TRACK_TITLES[index].replace(" (", "\n(")
        axes.set_ylabel(label, size=8, rotation=0, ha="right", va="center")
        axes.spines[["top", "right"]].set_visible(False)
    first_name, *other_names = shorten_names([speaker.name for speaker in scene.speakers])
    time_label = f"time in {first_name} (s)" if other_names else "time (s)"
    axes_rows[-1].set(xlim=time_limits, xlabel=escape_mathtext(time_label))
    cursors = [axes.axvline(0, color=CURSOR_COLOR) for axes in axes_rows[len(scene.tiers) :]]

    def update_frame(frame_index: int) -> list[Artist]:
        for cursor in cursors:
            cursor.set_xdata([times[frame_index]])
        return [*cursors]

    return update_frame
