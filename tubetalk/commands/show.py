"""`tubetalk show`: the moving vocal tract as a page, a video or a figure."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    import numpy as np

    from learner.labels.intervals import Interval
    from tubetalk.model import Model
    from tubetalk.view.scene import Scene

logger = logging.getLogger(__name__)

OUTPUT_FORMATS = ("html", "mp4", "gif", "png", "svg", "pdf")
MAX_GIF_SECONDS = 30  # all frames are held in memory
RECOGNIZED_TITLE = "phone (guess)"


@dataclass(frozen=True, kw_only=True)
class ShowOptions:
    """See the mouth move with the sound. Two recordings of the same words are overlaid.

    Example: tubetalk show reference.wav learner.wav --out lesson.html
    """

    audio: PositionalPaths
    """One recording, or two to compare."""
    out: Path | None = None
    """An .html page, an .mp4 or .gif video, or a .png, .svg or .pdf figure. Default: NAME.html."""
    time: float | None = None
    """The time in seconds of a figure, or of a page's cursor. Default: the loudest voiced frame."""
    mouth_only: bool = False
    """Leave everything but the mouth out of a figure or a video."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    refine: bool = False
    """Optimize each trajectory further. Slower, and closer to the recording."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier file at --out."""


def run_show(options: ShowOptions) -> None:
    from learner.storage.atomic import write_atomically
    from tubetalk.formats.output_paths import check_output_paths

    if len(options.audio) > 2:
        raise InputError(f"`audio` must be one or two recordings, not {len(options.audio)}")
    output_path = options.out or Path(f"{options.audio[0].stem}.html")
    output_format = output_path.suffix.lower().removeprefix(".")
    if output_format not in OUTPUT_FORMATS:
        raise InputError(f"{output_path}: the name must end in .{', .'.join(OUTPUT_FORMATS)}")
    if options.mouth_only and output_format == "html":
        raise InputError("`mouth_only` needs a figure or a video as `out`, such as mouth.pdf")
    check_output_paths([output_path], options.audio, options.overwrite)
    scene = _build_scene(options, output_format)
    if scene.warning:
        print(scene.warning)
    write_atomically(output_path, _encode_scene(scene, output_format, options))
    print(f"Wrote {output_path}")


def _build_scene(options: ShowOptions, output_format: str) -> "Scene":
    from learner.audio.io.codec import read_recording
    from learner.audio.mel import SAMPLE_RATE
    from tubetalk.model import Model
    from tubetalk.result import align_scene_inputs
    from tubetalk.view import scene

    paths = options.audio
    is_comparison = len(paths) == 2
    max_seconds = scene.MAX_COMPARISON_SECONDS if is_comparison else scene.MAX_DURATION_SECONDS
    if output_format == "gif":
        max_seconds = MAX_GIF_SECONDS
    recordings = [read_recording(path, options.channel, max_seconds) for path in paths]
    if options.time is not None:
        scene.check_time(options.time, len(recordings[0]) / SAMPLE_RATE)

    has_equal_stems = is_comparison and paths[0].stem == paths[1].stem
    model = Model(find_model_path(options.model))
    scene_inputs = []
    for path, samples in zip(paths, recordings):
        name = f"{path.absolute().parent.name}/{path.stem}" if has_equal_stems else path.stem
        scene_input = model.invert(samples, SAMPLE_RATE, refine=options.refine).to_scene_input()
        tiers = {} if options.mouth_only else _find_tiers(model, path, samples)
        scene_inputs.append(dataclasses.replace(scene_input, name=name, tiers=tiers))
    primary, *others = scene_inputs
    comparison = align_scene_inputs(primary, others[0], model.phone_recognizer) if others else None
    return scene.build_scene(primary, comparison, _find_optional_transcript(paths[0]))


def _find_optional_transcript(path: Path) -> str:
    """Return the transcript of the recording at `path`, or "" if it has no readable one."""
    from learner.alignment.layouts import find_transcript

    try:
        return find_transcript(path) or ""
    except InputError as error:
        logger.warning("the transcript is not shown: %s", error)
        return ""


def _find_tiers(model: "Model", path: Path, samples: "np.ndarray") -> "dict[str, list[Interval]]":
    """Return the words and the phones without pauses, by title. Either may be absent."""
    from trm.phone_features import PAUSE
    from tubetalk.phones.labels import resolve_labels

    def recognize_if_supported(blocks: "Iterable[np.ndarray]") -> "list[Interval]":
        with contextlib.suppress(InputError):  # the model has no trained phone outputs
            return model.phone_recognizer.recognize_blocks(blocks)
        return []

    labels = resolve_labels(path, samples, recognize_if_supported, best_effort=True)
    tiers = {"word": labels.words} if labels.words else {}
    if labels.phones:
        title = RECOGNIZED_TITLE if labels.source == "recognized" else "phone"
        tiers[title] = [interval for interval in labels.phones if interval.phone != PAUSE]
    return tiers


def _encode_scene(scene: "Scene", output_format: str, options: ShowOptions) -> bytes:
    if output_format == "html":
        from tubetalk.view.page import render_page

        return render_page(scene, options.time).encode()

    # Imported only here, so that a page does not wait for matplotlib.
    from tubetalk.view.figure import plot_scene
    from tubetalk.view.plotting import encode_figure
    from tubetalk.view.video import encode_gif, encode_video

    if output_format == "mp4":
        return encode_video(scene, options.mouth_only)
    if output_format == "gif":
        return encode_gif(scene, options.mouth_only)
    return encode_figure(plot_scene(scene, options.time, options.mouth_only), output_format)
