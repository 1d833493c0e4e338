"""The console table of the EMA measures, and the figure of predicted over measured tracks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from learner.audio.mel import FRAME_RATE
from learner.model_config import SENSOR_CHANNELS
from tubetalk.evaluation.ema import Sentence, predict_with_probe
from tubetalk.view.plotting import create_figure, escape_mathtext

MAX_PLOTTED_SPEAKERS = 4
MAX_PLOTTED_FRAMES = 6 * FRAME_RATE
COLUMN_TITLES = {
    "tract_probe": "probe",
    "baseline_probe": "(baseline)",
    "lips": "lips",
    "tip": "tip",
    "body": "body",
    "velum": "velum",
    "sensors": "sensors",
    "token_level": "token-level",
    "nasalisation_auc": "nasal AUC",
    "consistency_probe": "consistency",
}
MIN_COLUMN_WIDTH = 5


def format_ema_scores(summary: Mapping[str, Any]) -> str:
    """Return a text table of the output of `score_speakers`. An undefined score is a dash."""
    rows = [("agreement with EMA", list(COLUMN_TITLES.values()))]
    for speaker, scores in [*summary["speakers"].items(), ("all", summary["all"])]:
        values = [scores.get(name) for name in COLUMN_TITLES]
        rows.append((speaker, ["-" if value is None else f"{value:.3f}" for value in values]))
    widths = [max(len(title), MIN_COLUMN_WIDTH) for title in COLUMN_TITLES.values()]
    return "\n".join(
        f"{name:24} " + "  ".join(cell.rjust(width) for cell, width in zip(cells, widths))
        for name, cells in rows
    )


def plot_ema_tracks(sentences_by_speaker: Mapping[str, Sequence[Sentence]]) -> Figure:
    """Plot a row per channel, and a column per speaker with a sentence that the probe left out.

    The tracks are centered on their means, because speakers' coordinates differ.
    """
    speakers = list(sentences_by_speaker.items())[:MAX_PLOTTED_SPEAKERS]
    figure = create_figure(1 + 5.5 * len(speakers), 11)
    grid = figure.subplots(len(SENSOR_CHANNELS), len(speakers), sharex="col", squeeze=False)
    legend_lines = {}
    for column, (speaker, sentences) in zip(grid.T, speakers, strict=True):
        for (label, color), tracks in _get_plotted_tracks(sentences).items():
            for axes, track in zip(column, tracks[:MAX_PLOTTED_FRAMES].T, strict=True):
                times = np.arange(len(track)) / FRAME_RATE
                centered = track - np.ma.masked_invalid(track).mean()
                (legend_lines[label],) = axes.plot(times, centered, color=color, linewidth=1.2)
        column[0].set_title(escape_mathtext(speaker))
        column[-1].set_xlabel("time (s)")
    for axes, name in zip(grid[:, 0], SENSOR_CHANNELS, strict=True):
        axes.set_ylabel(f"{name}\n(mm)")
    figure.legend(legend_lines.values(), legend_lines, loc="outside upper center", ncols=3)
    return figure


def _get_plotted_tracks(sentences: Sequence[Sentence]) -> dict[tuple[str, str], np.ndarray]:
    """Return the second sentence's (frames, 12) tracks, or the only one's, by label and color."""
    sentence = sentences[:2][-1]
    tracks = {("measured", "black"): sentence.measured_sensors}
    if sentence.predicted_sensors is not None:
        tracks["virtual sensors", "tab:red"] = sentence.predicted_sensors
    if len(sentences) > 1:
        predictions = predict_with_probe(
            [item.radii for item in sentences], [item.measured_sensors for item in sentences]
        )
        tracks["probe of the radii", "tab:blue"] = predictions[: len(sentence.radii)]
    return tracks
