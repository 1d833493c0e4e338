"""The files and the console table of an evaluation."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from learner.storage.atomic import write_atomically
from tubetalk.evaluation.articulation import collect_phone_tokens
from tubetalk.evaluation.ema_report import format_ema_scores, plot_ema_tracks
from tubetalk.evaluation.figures import (
    plot_local_snr,
    plot_speaker_snr,
    plot_tract_shapes,
    plot_vowel_space,
)
from tubetalk.evaluation.scoring import Evaluation
from tubetalk.formats.tables import encode_records
from tubetalk.view.plotting import encode_figure, plot_spectrogram_pairs

TABLE_FILE_NAMES = ("summary.json", "clips.csv", "speakers.csv")
FIGURE_FILE_NAMES = (
    "spectrograms.png",
    "local-snr.png",
    "speakers.png",
    "tract-shapes.png",
    "vowel-space.png",
    "ema-tracks.png",
)
LISTED_METRICS = (
    "recording_model_snr",
    "short_window_error_db",
    "vowel_frication_db",
    "frication_centre_step_hz",
    "correlation_with_clean",
)
# Every file that `write_report` can write, for checking before an evaluation starts.
REPORT_FILE_NAMES = (*TABLE_FILE_NAMES, *FIGURE_FILE_NAMES)


def write_report(
    evaluation: Evaluation, summary: Mapping[str, Any], output_directory: Path
) -> None:
    """Replace the report in `output_directory`. `summary` is `evaluation.summarize()`.

    The last three figures need phone labels or EMA. The tables are written first, so that a
    failure in plotting loses no score.
    """
    for file_name, content in _encode_tables(evaluation, summary).items():
        write_atomically(output_directory / file_name, content)
    for file_name in FIGURE_FILE_NAMES:  # an earlier report's figure would pass for this one's
        (output_directory / file_name).unlink(missing_ok=True)
    for file_name, content in _encode_figures(evaluation).items():
        write_atomically(output_directory / file_name, content)


def format_summary(summary: Mapping[str, Any]) -> str:
    """Return a text table of `Evaluation.summarize()`."""
    lines = [f"{'speaker':24} clips  SNR (dB)     baseline STOI   WER (recordings)"]
    for speaker, scores in [*summary["speakers"].items(), ("all", summary["all"])]:
        line = (
            f"{speaker:24} {scores['clips']:5}"
            f"  {scores['snr']:5.2f} ±{scores['snr_deviation']:4.2f}"
            f"  {scores['trivial_snr']:5.2f}    {scores.get('stoi', math.nan):.3f}"
        )
        if "wer" in scores:
            line += f"  {scores['wer']:.1%} ({scores['recording_wer']:.1%})"
        lines.append(line)

    movement_metrics = {name: summary["all"].get(name) for name in LISTED_METRICS}
    movement_metrics |= summary.get("articulation", {})
    for name, value in movement_metrics.items():
        if value is not None:
            lines.append(f"{name:26} {value:.3f}")
    if unknown_labels := summary.get("unknown_labels"):
        lines.append(f"unknown phone labels, left out: {' '.join(unknown_labels)}")
    if "ema" in summary:
        lines += ["", format_ema_scores(summary["ema"])]
    return "\n".join(lines)


def _encode_tables(evaluation: Evaluation, summary: Mapping[str, Any]) -> dict[str, bytes]:
    speaker_rows = [{"speaker": name} | scores for name, scores in summary["speakers"].items()]
    return {
        "summary.json": json.dumps(summary, indent=2).encode(),
        "clips.csv": encode_records(evaluation.clip_rows),
        "speakers.csv": encode_records(speaker_rows),
    }


def _encode_figures(evaluation: Evaluation) -> dict[str, bytes]:
    snrs_by_speaker = {
        speaker: [row["snr"] for row in rows]
        for speaker, rows in evaluation.group_by_speaker().items()
    }
    figures = {
        "spectrograms.png": plot_spectrogram_pairs(evaluation.plotted_mels),
        "local-snr.png": plot_local_snr(np.concatenate(evaluation.local_snr_samples)),
        "speakers.png": plot_speaker_snr(snrs_by_speaker),
    }
    tokens_by_phone = collect_phone_tokens(evaluation.labeled_segments)
    if any(tokens_by_phone.values()):
        figures["tract-shapes.png"] = plot_tract_shapes(tokens_by_phone)
        figures["vowel-space.png"] = plot_vowel_space(tokens_by_phone)
    if evaluation.ema_sentences:
        figures["ema-tracks.png"] = plot_ema_tracks(evaluation.ema_sentences)
    return {file_name: encode_figure(figure) for file_name, figure in figures.items()}
