"""The measured formants of a continuum's steps, and its figure."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from learner.audio.io.codec import prepare_samples
from learner.audio.mel import SAMPLE_RATE
from learner.audio.numerics import compute_medians
from tubetalk.continuum.stimuli import Step
from tubetalk.phonetic_edits import Span, compute_span_weights
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES
from tubetalk.view.plotting import create_figure, escape_mathtext

CENTRAL_QUANTILES = (0.25, 0.75)  # of the voiced frames' power, accumulated over the span
MAX_SPECTROGRAM_COUNT = 5
WINDOW_LENGTH, WINDOW_OVERLAP, FFT_SIZE = 80, 64, 256  # a wideband window of 5 ms
PRE_EMPHASIS = 0.95
DISPLAY_RANGE_DB = 55
MAX_DISPLAY_HZ = 5000


def measure_steps(steps: Sequence[Step], span: Span) -> list[dict[str, Any]]:
    """Return a row per step, with its formants in the center of the span's voiced speech.

    `F1_Hz` is measured from the stimulus, and `requested_F1_Hz` is what the edit asked for.
    """
    frames = _find_central_frames(steps[0], span)
    rows = []
    for number, step in enumerate(steps, start=1):
        samples = prepare_samples(step.samples, step.result.recording_rate)
        measured = dataclasses.replace(step.result, recording=samples, stored_formants_hz=None)
        row: dict[str, Any] = {"step": number, "weight": round(step.weight, 4)}
        for prefix, result in (("", measured), ("requested_", step.result)):
            # The median of no voiced frame is NaN.
            medians_hz = compute_medians(np.where(frames, result.formants_hz.T, np.nan))
            for name, median_hz in zip(FORMANT_NAMES, medians_hz.tolist(), strict=True):
                row[f"{prefix}{name}_Hz"] = None if np.isnan(median_hz) else round(median_hz, 1)
        rows.append(row | {"gain_dB": round(step.gain_db, 2)})
    return rows


def plot_steps(steps: Sequence[Step], rows: Sequence[dict[str, Any]], title: str) -> Figure:
    """Plot the formants of `rows` by step, over wideband spectrograms of some of the steps."""
    indices = np.unique(np.linspace(0, len(steps) - 1, MAX_SPECTROGRAM_COUNT).round().astype(int))
    figure = create_figure(12, 7)
    figure.suptitle(escape_mathtext(title))
    upper, lower = np.asarray(figure.subfigures(2, 1))
    numbers = [row["step"] for row in rows]
    for axes, name in zip(upper.subplots(1, len(FORMANT_NAMES)), FORMANT_NAMES, strict=True):
        for column, style, label in (
            (f"requested_{name}", "-", "requested"),
            (name, "o", "measured"),
        ):
            values_hz = np.array([row[f"{column}_Hz"] for row in rows], dtype=float)
            axes.plot(numbers, values_hz, style, label=label)
        axes.set(xlabel="step", ylabel=f"{name} (Hz)")
        axes.locator_params(axis="x", integer=True)
    upper.axes[0].legend()

    levels_db = [_compute_wideband_levels(steps[index]) for index in indices]
    max_db = max(levels.max() for levels in levels_db)
    seconds = len(steps[0].samples) / steps[0].result.recording_rate
    for axes, index, levels in zip(
        lower.subplots(1, len(indices), sharey=True), indices, levels_db
    ):
        axes.imshow(
            levels,
            cmap="gray_r",
            vmin=max_db - DISPLAY_RANGE_DB,
            vmax=max_db,
            origin="lower",
            aspect="auto",
            extent=(0, seconds, 0, SAMPLE_RATE / 2),
        )
        axes.set(title=f"step {numbers[index]}", xlabel="time (s)", ylim=(0, MAX_DISPLAY_HZ))
    lower.axes[0].set_ylabel("frequency (Hz)")
    return figure


def _find_central_frames(step: Step, span: Span) -> np.ndarray:
    """Return (frames,) flags. Weighting by power leaves out a stop's voiced closure."""
    result = step.result
    is_candidate = result["voiced"] & (compute_span_weights(result, span, edge_seconds=0) == 1)
    starts = (result.times * result.recording_rate).astype(int).clip(max=len(step.samples) - 1)
    powers = np.add.reduceat(np.square(step.samples, dtype=float), starts) * is_candidate
    cumulative = np.cumsum(powers)
    low, high = np.array(CENTRAL_QUANTILES) * cumulative[-1]
    return is_candidate & (cumulative >= low) & (cumulative - powers <= high)


def _compute_wideband_levels(step: Step) -> np.ndarray:
    """Return (FFT bins, windows) levels in dB."""
    samples = prepare_samples(step.samples, step.result.recording_rate)
    emphasized = np.pad(samples[1:] - PRE_EMPHASIS * samples[:-1], WINDOW_LENGTH // 2)
    *_, power = spectrogram(
        emphasized, SAMPLE_RATE, "hann", WINDOW_LENGTH, WINDOW_OVERLAP, FFT_SIZE
    )
    return 10 * np.log10(power + 1e-20)
