"""The figures of an evaluation: SNR distributions, tract shapes and the tube's vowel space."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from learner.audio.mel import MEL_BIN_COUNT
from trm.formants import compute_formants
from trm.parameters import SECTION_REGIONS
from trm.postures import VOWELS
from trm.utterance import Utterance
from tubetalk.view.plotting import SNR_LABEL, create_figure, escape_mathtext

TRACT_SHAPE_COLUMN_COUNT = 7


def plot_local_snr(local_snr: np.ndarray) -> Figure:
    """Plot a box for each mel bin of `local_snr`, which has shape (frames, bins) in dB."""
    figure = create_figure(11, 3.6)
    axes = figure.subplots()
    axes.boxplot(local_snr, positions=range(MEL_BIN_COUNT), showfliers=False, manage_ticks=False)
    axes.set(xlabel="mel bin", ylabel="local SNR (dB)")
    return figure


def plot_speaker_snr(snrs_by_speaker: Mapping[str, Sequence[float]]) -> Figure:
    """Plot a box of clip SNRs for each speaker."""
    figure = create_figure(7, 1.2 + 0.3 * len(snrs_by_speaker))
    axes = figure.subplots()
    labels = [escape_mathtext(speaker) for speaker in snrs_by_speaker]
    axes.boxplot(list(snrs_by_speaker.values()), tick_labels=labels, orientation="horizontal")
    axes.set_xlabel(SNR_LABEL)
    return figure


def plot_tract_shapes(tokens_by_phone: Mapping[str, Sequence[Utterance]]) -> Figure:
    """Plot each phone's mean radii at the midpoint of its tokens, from the glottis to the lips."""
    midpoints_by_phone = {
        phone: _select_midpoints(tokens) for phone, tokens in tokens_by_phone.items() if tokens
    }
    row_count = math.ceil(len(midpoints_by_phone) / TRACT_SHAPE_COLUMN_COUNT)
    figure = create_figure(13, 0.6 + 1.3 * row_count)
    panels = figure.subplots(
        row_count, TRACT_SHAPE_COLUMN_COUNT, sharex=True, sharey=True, squeeze=False
    ).ravel()
    radius_names = [f"r{region + 1}" for region in SECTION_REGIONS]
    for axes, (phone, midpoints) in zip(panels, midpoints_by_phone.items()):
        radii = np.array([[midpoint[name][0] for name in radius_names] for midpoint in midpoints])
        lower_quartile, upper_quartile = np.percentile(radii, (25, 75), axis=0)
        axes.stairs(upper_quartile, baseline=lower_quartile, fill=True, alpha=0.3)
        axes.stairs(radii.mean(axis=0), baseline=None, color="black")
        velum_radius = np.mean([midpoint["velum"][0] for midpoint in midpoints])
        axes.set_title(f"{phone} (n={len(midpoints)}, velum {velum_radius:.2f})", size=8)
    for unused_axes in panels[len(midpoints_by_phone) :]:
        unused_axes.set_visible(False)
    figure.supxlabel("section, from the glottis to the lips")
    figure.supylabel("radius (cm): mean and quartiles")
    return figure


def plot_vowel_space(tokens_by_phone: Mapping[str, Sequence[Utterance]]) -> Figure:
    """Plot the tube's F1 against its F2 at the midpoint of each vowel token."""
    figure = create_figure(6, 5)
    axes = figure.subplots()
    for vowel in VOWELS:
        midpoints = _select_midpoints(tokens_by_phone[vowel])
        if not midpoints:
            continue
        f1_hz, f2_hz = np.concatenate([compute_formants(midpoint, 2) for midpoint in midpoints]).T
        (markers,) = axes.plot(f2_hz, f1_hz, ".", alpha=0.2, markersize=4)
        center = (np.nanmedian(f2_hz), np.nanmedian(f1_hz))
        axes.annotate(vowel, center, color=markers.get_color(), weight="bold", size=13, ha="center")
    axes.set(xlabel="the tube's F2 (Hz)", ylabel="the tube's F1 (Hz)")
    axes.invert_xaxis()
    axes.invert_yaxis()
    return figure


def _select_midpoints(tokens: Sequence[Utterance]) -> list[Utterance]:
    """Return a one-frame utterance for each token."""
    return [
        Utterance(token.voice, token.controls[len(token.controls) // 2, None]) for token in tokens
    ]
