"""`tubetalk evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from trm.errors import InputError
from tubetalk.commands.path_arguments import PositionalPaths
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.evaluation.wer import Recognizer

DEFAULT_EVALUATIONS_DIRECTORY = Path("evaluations")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions:
    """Score a model's imitations of recordings, and its movements against phone times and EMA.

    Example: tubetalk evaluate test-clips/ --out scores
    """

    audio: PositionalPaths
    """Recordings, or directories of them. Each directory counts as one speaker."""
    out: Path | None = None
    """The output directory for tables and figures. Default: a new one under evaluations/."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    wer: bool = True
    """Count Whisper's word errors where there are transcripts (needs the wer extra)."""
    refine: bool = False
    """Score refined inversions."""
    room: Literal["telephone", "rate-11k", "noise-20", "noise-10", "reverberation"] | None = None
    """Invert degraded audio, and score the imitation against the clean recording."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace earlier results."""


def run_evaluate(options: EvaluateOptions) -> None:
    from learner.ema.channels import find_audio_paths
    from learner.storage.atomic import make_unique_path
    from tubetalk.evaluation.report import REPORT_FILE_NAMES, format_summary, write_report
    from tubetalk.evaluation.scoring import evaluate_model
    from tubetalk.evaluation.wer import is_wer_available
    from tubetalk.formats.output_paths import check_output_paths
    from tubetalk.model import Model

    recording_paths = find_audio_paths(options.audio)
    output_directory = options.out or make_unique_path(DEFAULT_EVALUATIONS_DIRECTORY)
    output_paths = [output_directory / name for name in REPORT_FILE_NAMES]
    check_output_paths(output_paths, [options.model, *recording_paths], options.overwrite)
    scores_wer = options.wer and is_wer_available()
    if options.wer and not scores_wer:
        print("No WER without the extra: pip install 'tubetalk[wer]'")

    evaluation = evaluate_model(
        Model(find_model_path(options.model)),
        recording_paths,
        load_recognizer=_load_whisper if scores_wer else None,
        refine=options.refine,
        degradation=options.room,
        channel=options.channel,
    )
    summary = evaluation.summarize()
    write_report(evaluation, summary, output_directory)
    print(format_summary(summary))
    print(f"Each clip's scores, and figures: {output_directory}")
    if evaluation.failures:
        raise InputError("\n".join(evaluation.failures))


def _load_whisper() -> "Recognizer":
    from tubetalk.evaluation.wer import WhisperRecognizer

    try:
        return WhisperRecognizer()
    except OSError as error:  # the first use downloads the weights
        raise InputError(
            f"cannot load {WhisperRecognizer.name}: {error}\nPass --no-wer to score without it."
        ) from None
