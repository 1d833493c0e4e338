"""The `pca` study: each speaker's articulatory parameters, from EMA or virtual sensors."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from learner.audio.mel import SAMPLE_RATE
from learner.ema.channels import find_audio_paths, read_labeled_recording
from learner.ema.readers import SENSORS, EmaRecording, read_ema
from learner.model_config import SENSOR_NAMES
from trm.errors import InputError
from tubetalk.formats.output_paths import make_output_stems
from tubetalk.formats.tables import TIME_COLUMN, encode_records
from tubetalk.model import Model
from tubetalk.shipped import SHIPPED_MODEL
from tubetalk.studies.data import (
    UtteranceFiles,
    find_input_files,
    group_by_speaker,
    is_recording,
    select_common_sensors,
)
from tubetalk.studies.guided_pca import STAGES, GuidedPca, select_complete_frames
from tubetalk.studies.options import StudyConfig
from tubetalk.studies.reporting import (
    JSON_DECIMALS,
    StudyResult,
    format_percentage,
    summarize_seeds,
)
from tubetalk.view.plotting import create_figure, escape_mathtext

# Neighboring frames are correlated, so contiguous blocks of frames are held out.
BLOCK_COUNT = 20
HELD_OUT_BLOCK_COUNT = 5
MIN_FRAME_COUNT = 4 * BLOCK_COUNT
MAX_PLOTTED_SPEAKERS = 12
PLOTTED_STD = 2  # each parameter is plotted at plus and minus this many standard deviations
TONGUE_SENSOR_INDICES = [index for index, name in enumerate(SENSORS) if name.startswith("tongue")]


def run_pca_study(config: StudyConfig) -> StudyResult:
    input_files = find_input_files(config.data_paths, config.output_directory)
    ema_files = [file for file in input_files if not is_recording(file.path)]
    read_positions: Callable[[Path], EmaRecording] = read_ema
    articulation_source = "EMA"
    if config.articulation == "inferred":
        model = Model(config.model_path or SHIPPED_MODEL)
        ema_files = ema_files or input_files
        read_positions = functools.partial(_infer_positions, model, config.channel)
        articulation_source = f"virtual sensors of {model.path.name}"
    if not ema_files:
        raise InputError(f"{config.data_paths[0]}: has no EMA files, which this study needs")
    output_stems = make_output_stems(ema_files)

    metrics, models, extra_files = {}, {}, {}
    groups = group_by_speaker(UtteranceFiles(path, path) for path in output_stems)
    for speaker, group in groups.items():
        paths = [files.audio_path for files in group]
        positions, models[speaker], tables = _fit_speaker(paths, read_positions)
        metrics[speaker] = cross_validate_pca(positions, config.seed_count)
        for path, table in zip(paths, tables):
            extra_files[f"parameters/{output_stems[path]}.csv"] = table
    model_fields = {speaker: dataclasses.asdict(model) for speaker, model in models.items()}
    models_json = json.dumps(model_fields, indent=1, default=np.ndarray.tolist)
    return StudyResult(
        metrics={"articulation": articulation_source, "speakers": metrics},
        figure=_plot_models(models, metrics),
        summary_lines=_format_summary(metrics),
        extra_files=extra_files | {"models.json": models_json.encode()},
    )


def cross_validate_pca(positions: np.ndarray, seed_count: int) -> dict[str, Any]:
    """Return the variance that guided PCA explains in held-out frames of `positions`.

    The baseline is the same measure after shuffling each coordinate independently over time.
    """
    block_indices = np.arange(len(positions)) * BLOCK_COUNT // len(positions)
    held_out_fractions, shuffled_totals = [], []
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        held_out_blocks = rng.choice(BLOCK_COUNT, HELD_OUT_BLOCK_COUNT, replace=False)
        is_held_out = np.isin(block_indices, held_out_blocks)
        held_out_fractions.append(_score_held_out(positions, is_held_out))
        shuffled_totals.append(_score_held_out(rng.permuted(positions, axis=0), is_held_out).sum())
    model = GuidedPca.fit(positions)
    fitted_fractions = model.compute_explained_variance(positions).round(JSON_DECIMALS)
    return {
        "frames": len(positions),
        "explained": dict(zip(model.names, fitted_fractions.tolist())),
        "held_out": {
            name: summarize_seeds(fractions)
            for name, fractions in zip(model.names, np.transpose(held_out_fractions))
        },
        "held_out_total": summarize_seeds(np.sum(held_out_fractions, axis=1)),
        "shuffled_total": summarize_seeds(shuffled_totals),
    }


def _score_held_out(positions: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    return GuidedPca.fit(positions[~is_held_out]).compute_explained_variance(positions[is_held_out])


def _infer_positions(model: Model, channel: int | None, path: Path) -> EmaRecording:
    """Return the virtual sensors for a recording, or for the one that belongs to an EMA file."""
    (audio_path,) = find_audio_paths([path])
    result = model.invert(read_labeled_recording(audio_path, channel).samples, SAMPLE_RATE)
    if result.sensors is None:
        raise InputError(f"{model.path}: has no virtual sensors, which this study needs")
    names = list(SENSOR_NAMES.values())
    order = [names.index(name) for name in SENSORS if name in names]
    return EmaRecording(result.times, result.sensors.reshape(-1, len(names), 2)[:, order])


def _fit_speaker(
    paths: Sequence[Path], read_positions: Callable[[Path], EmaRecording]
) -> tuple[np.ndarray, GuidedPca, list[bytes]]:
    """Return a speaker's complete frames, their model, and a CSV of parameters for each path."""
    time_tracks, position_tracks = [], []
    for path in paths:
        ema = read_positions(path)  # its audio is not kept, to save memory
        time_tracks.append(ema.times)
        position_tracks.append(ema.positions)
    position_tracks = select_common_sensors(position_tracks)
    complete_positions = select_complete_frames(np.concatenate(position_tracks))
    if len(complete_positions) < MIN_FRAME_COUNT:
        raise InputError(
            f"{paths[0]}: its speaker has {len(complete_positions)} complete frames,"
            f" and the minimum is {MIN_FRAME_COUNT}"
        )
    model = GuidedPca.fit(complete_positions)
    column_names = [TIME_COLUMN, *model.names]
    tables = []
    for times, positions in zip(time_tracks, position_tracks):
        rows = np.column_stack([times, model.encode(positions)]).tolist()
        tables.append(encode_records([dict(zip(column_names, row)) for row in rows]))
    return complete_positions, model, tables


def _format_summary(metrics: Mapping[str, Any]) -> list[str]:
    lines = []
    for speaker, row in metrics.items():
        fractions = (f"{name} {fraction:.0%}" for name, fraction in row["explained"].items())
        lines.append(f"{speaker}: {', '.join(fractions)}")
        lines.append(
            f"  held-out frames: {format_percentage(row['held_out_total'])}% explained;"
            f" shuffled: {format_percentage(row['shuffled_total'])}%"
        )
    return lines


def _plot_models(models: Mapping[str, GuidedPca], metrics: Mapping[str, Any]) -> Figure:
    """Plot one row per speaker and one column per parameter."""
    speakers = list(models)[:MAX_PLOTTED_SPEAKERS]
    figure = create_figure(15, 2.2 * len(speakers))
    axes_grid = figure.subplots(len(speakers), len(STAGES), squeeze=False)
    for axes in axes_grid.flat:
        axes.set_axis_off()
    for speaker, axes_row in zip(speakers, axes_grid):
        for axes, (name, fraction) in zip(axes_row, metrics[speaker]["explained"].items()):
            _plot_parameter(axes, models[speaker], name)
            title = f"{speaker}: {name.replace('_', ' ')}, {fraction:.0%}"
            axes.set_title(escape_mathtext(title), size=9)
    return figure


def _plot_parameter(axes: Axes, model: GuidedPca, name: str) -> None:
    """Plot the sensors at -PLOTTED_STD (blue), 0 (gray) and +PLOTTED_STD (red), facing right."""
    parameters = np.zeros((3, len(model.names)))
    parameters[:, model.names.index(name)] = (-PLOTTED_STD, 0, PLOTTED_STD)
    low, neutral, high = model.decode(parameters)
    x, y = np.moveaxis(np.stack([low, high]), -1, 0)
    axes.plot(x, y, color="0.7", linewidth=1)
    for positions, color in ((low, "tab:blue"), (high, "tab:red"), (neutral, "0.2")):
        axes.plot(*positions.T, ".", color=color)
        axes.plot(*positions[TONGUE_SENSOR_INDICES].T, color=color, linewidth=1)
    axes.set_aspect("equal", "datalim")
