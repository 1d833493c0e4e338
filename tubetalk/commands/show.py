"""`tubetalk show`: the moving vocal tract as a page, a video or a figure."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tubetalk
from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths

if TYPE_CHECKING:
    from tubetalk.view.scene import Scene

OUTPUT_FORMATS = ("html", "mp4", "gif", "png", "svg", "pdf")
MAX_GIF_SECONDS = 30  # all frames are held in memory


@dataclass(frozen=True, kw_only=True)
class ShowOptions:
    """See the mouth move with the sound. Two recordings of the same words are overlaid.

    Example: tubetalk show teacher.wav pupil.wav --out lesson.html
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
        raise InputError("name one recording to show, or two to compare")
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
    from tubetalk.commands.show_tiers import find_optional_transcript, find_tiers
    from tubetalk.phones.alignment import are_same_words
    from tubetalk.view.scene import (
        MAX_COMPARISON_SECONDS,
        MAX_DURATION_SECONDS,
        build_scene,
        check_time,
    )

    paths = options.audio
    is_comparison = len(paths) == 2
    max_seconds = MAX_COMPARISON_SECONDS if is_comparison else MAX_DURATION_SECONDS
    if output_format == "gif":
        max_seconds = MAX_GIF_SECONDS
    recordings = [read_recording(path, options.channel, max_seconds) for path in paths]
    if options.time is not None:
        check_time(options.time, len(recordings[0]) / SAMPLE_RATE)

    has_equal_stems = is_comparison and paths[0].stem == paths[1].stem
    model = tubetalk.load(options.model)
    scene_inputs = []
    for path, samples in zip(paths, recordings):
        name = f"{path.absolute().parent.name}/{path.stem}" if has_equal_stems else path.stem
        scene_input = model.invert(samples, SAMPLE_RATE, refine=options.refine).to_scene_input()
        tiers = {} if options.mouth_only else find_tiers(model, path, samples)
        scene_inputs.append(dataclasses.replace(scene_input, name=name, tiers=tiers))
    comparison = scene_inputs[1] if is_comparison else None
    has_same_words = not is_comparison or are_same_words(recordings[0], recordings[1], model)
    return build_scene(
        scene_inputs[0], comparison, find_optional_transcript(paths[0]), has_same_words
    )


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
