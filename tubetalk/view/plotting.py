"""Creating and encoding matplotlib figures, and the parts that several packages share."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from learner.audio.mel import FRAME_RATE, MEL_BIN_COUNT

SNR_LABEL = "sentence SNR (dB)"
FIGURE_DPI = 110
TRUETYPE_FONT_TYPE = 42
MEL_DISPLAY_RANGE = 0.7  # below the recording's maximum, in scaled log-mel units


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
