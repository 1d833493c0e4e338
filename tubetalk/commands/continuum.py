"""`tubetalk continuum`: stimuli whose movements step from one token to another."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from trm.errors import InputError
from tubetalk.shipped import find_model_path

logger = logging.getLogger(__name__)

TABLE_NAME = "continuum.csv"
FIGURE_NAME = "continuum.png"


@dataclass(frozen=True, kw_only=True)
class ContinuumOptions:
    """Make stimuli that step from one token's movements to another's, in the first one's voice.

    Example: tubetalk continuum heed.wav hid.wav --steps 9 --out stimuli
    """

    first: tyro.conf.Positional[Path]
    """The recording that gives the first step, and the voice, pitch and timing of all steps."""
    second: tyro.conf.Positional[Path]
    """The recording whose movements the last step has."""
    out: Path
    """The output directory for the stimuli, a table of their formants and a figure."""
    steps: int = 9
    """The number of stimuli, including both ends."""
    span: tuple[float, float] | None = None
    """The start and end of the part of the first recording to change, in seconds. Default: all."""
    other_span: tuple[float, float] | None = None
    """The part of the second recording to stretch onto --span. Default: align the recordings."""
    articulators: tuple[Literal["tongue", "lips", "velum"], ...] = ("tongue", "lips", "velum")
    """The articulators that move. The jaw's movement is a part of the tongue's and the lips'."""
    formant_scale: float | None = None
    """Multiplies the second recording's formants: 1 for the same speaker. Default: estimate it."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace earlier results."""


def run_continuum(options: ContinuumOptions) -> None:
    from learner.audio.io.codec import encode_wav, read_recording
    from tubetalk.audio_input import Recording
    from tubetalk.continuum import report, stimuli
    from tubetalk.formats.output_paths import check_output_paths, write_output
    from tubetalk.formats.tables import encode_records
    from tubetalk.model import Model
    from tubetalk.phonetic_edits import check_range
    from tubetalk.result import format_fit_warning
    from tubetalk.view.plotting import encode_figure

    check_range("steps", options.steps, *stimuli.STEP_COUNT_RANGE)
    token_paths = (options.first, options.second)
    names = [f"step-{index + 1:02}.wav" for index in range(options.steps)]
    output_paths = [options.out / name for name in (*names, TABLE_NAME, FIGURE_NAME)]
    check_output_paths(output_paths, [*token_paths, options.model], options.overwrite)
    if other_paths := sorted(set(options.out.glob("step-*.wav")) - set(output_paths)):
        raise InputError(
            f"{other_paths[0]}: would be mistaken for one of these {options.steps} steps: "
            "move it, or choose another `out`"
        )

    model = Model(find_model_path(options.model))
    recordings = [
        Recording(read_recording(path, options.channel, stimuli.MAX_SECONDS), path.stem, path)
        for path in token_paths
    ]
    first, second = model.invert_recordings(recordings, refine=False, speaker=None)
    for path, result in zip(token_paths, (first, second)):
        if warning := format_fit_warning(path, result.clip_fit):
            logger.warning("%s", warning)
    settings = stimuli.ContinuumSettings(
        options.steps, options.span, options.other_span, options.articulators, options.formant_scale
    )
    steps = stimuli.render_continuum(first, second, settings)
    rows = report.measure_steps(steps, options.span)
    contents = [encode_wav(step.samples, round(first.recording_rate)) for step in steps]
    contents.append(encode_records([{"file": name} | row for name, row in zip(names, rows)]))
    contents.append(encode_figure(report.plot_steps(steps, rows, f"{first.name} to {second.name}")))
    for path, content in zip(output_paths, contents, strict=True):
        write_output(path, content, durable=False)
    print(f"{len(steps)} stimuli, {TABLE_NAME} and {FIGURE_NAME}: {options.out}")
