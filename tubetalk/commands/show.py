"""`tubetalk show`: the moving vocal tract as a page, a video or a figure."""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.phones.options import LabelOptions
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.view.scene import Scene

logger = logging.getLogger(__name__)

OUTPUT_FORMATS = ("html", "mp4", "gif", "png", "svg", "pdf")
MAX_GIF_SECONDS = 30  # all frames are held in memory


@dataclass(frozen=True, kw_only=True)
class ShowOptions(LabelOptions):
    """See the mouth move with the sound. Two recordings of the same words are overlaid.

    The phones of the second recording that `tubetalk compare` flags are marked.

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
    text: str | None = None
    """The words of two recordings. Default: the first one's labels, transcript or file name."""
    language: str | None = None
    """The language of the recordings: a code such as fr or pt-BR, or ipa. Default: English."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    refine: bool = False
    """Optimize each trajectory further. Slower, and closer to the recording."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier file at --out."""


def run_show(options: ShowOptions) -> None:
    from tubetalk.formats.output_paths import check_output_paths, write_output

    if len(options.audio) > 2:
        raise InputError(f"`audio` must be one or two recordings, not {len(options.audio)}")
    output_path = options.out or Path(f"{options.audio[0].stem}.html")
    output_format = output_path.suffix.lower().removeprefix(".")
    if output_format not in OUTPUT_FORMATS:
        raise InputError(f"{output_path}: the name must end in .{', .'.join(OUTPUT_FORMATS)}")
    if options.mouth_only and output_format == "html":
        raise InputError("`mouth_only` needs a figure or a video as `out`, such as mouth.pdf")
    if options.text is not None and (len(options.audio) < 2 or options.mouth_only):
        raise InputError(
            "`text` is for flagging phones: it needs two recordings and no `mouth_only`"
        )
    input_paths = [*options.audio, options.model, options.dictionary]
    check_output_paths([output_path], input_paths, options.overwrite)
    scene = _build_scene(options, output_format)
    write_output(output_path, _encode_scene(scene, output_format, options))
    print(f"Wrote {output_path}")


def _build_scene(options: ShowOptions, output_format: str) -> "Scene":
    from learner.alignment.user_dictionary import load_dictionary
    from learner.audio.io.codec import read_recording
    from learner.audio.mel import SAMPLE_RATE
    from tubetalk.commands import show_labels
    from tubetalk.model import Model
    from tubetalk.result import align_scene_inputs, format_fit_warning
    from tubetalk.view import scene

    paths = options.audio
    is_comparison = len(paths) == 2
    max_seconds = scene.MAX_COMPARISON_SECONDS if is_comparison else scene.MAX_DURATION_SECONDS
    if output_format == "gif":
        max_seconds = MAX_GIF_SECONDS
    recordings = [read_recording(path, options.channel, max_seconds) for path in paths]
    if options.time is not None:
        scene.check_time(options.time, len(recordings[0]) / SAMPLE_RATE)

    dictionary = load_dictionary(options.dictionary, options.language)
    transcripts = list(map(show_labels.read_utterances, paths))
    model = Model(find_model_path(options.model))
    results, scene_inputs = [], []
    for path, name, samples, utterances in zip(paths, make_names(paths), recordings, transcripts):
        result = model.invert(samples, SAMPLE_RATE, refine=options.refine)
        if warning := format_fit_warning(path, result.clip_fit):
            logger.warning("%s", warning)
        results.append(dataclasses.replace(result, name=name, recording_path=path))
        scene_input = results[-1].to_scene_input()
        if not options.mouth_only:
            tiers = show_labels.find_tiers(
                model, path, samples, utterances, options.alphabet, dictionary
            )
            if options.channel is not None:
                tiers = show_labels.select_channel_speakers(tiers, path, options.channel)
            scene_input = dataclasses.replace(scene_input, tiers=tiers)
        scene_inputs.append(scene_input)
    primary, *others = scene_inputs
    feedback, comparison = scene.NO_FEEDBACK, None
    if others and not options.mouth_only:
        feedback = show_labels.find_feedback(
            model, results[0], results[1], options.text, options.alphabet, dictionary
        )
    if feedback.frame_positions is not None:
        comparison = scene.AlignedInput(others[0], feedback.frame_positions)
    elif others:
        comparison = align_scene_inputs(primary, others[0], model.phone_recognizer)
    if comparison and not comparison.has_same_words:
        logger.warning(scene.DIFFERENT_WORDS_WARNING)
    transcript = options.text or show_labels.format_transcript(transcripts[0])
    return scene.build_scene(primary, comparison, transcript, feedback)


def make_names(paths: Sequence[Path]) -> list[str]:
    """Return the stems of `paths`. Equal ones get the nearest directory or suffix that differs."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(stems):
        return stems
    for directories in zip(*(path.absolute().parents for path in paths)):
        if len({directory.name for directory in directories}) > 1:
            return [f"{directory.name}/{stems[0]}" for directory in directories]
    return [path.name for path in paths]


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
