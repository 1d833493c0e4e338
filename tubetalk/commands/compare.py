"""`tubetalk compare`: feedback on a learner's pronunciation, against a reference recording."""

import contextlib
import json
import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from trm.errors import InputError
from tubetalk.phones.options import LabelOptions
from tubetalk.shipped import find_model_path

if TYPE_CHECKING:
    from tubetalk.feedback.records import Comparison

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(LabelOptions):
    """List the phones that a learner says unlike native speakers, with what to change.

    Example: tubetalk compare reference.wav learner.wav --text "very good"
    """

    reference: tyro.conf.Positional[Path]
    """The reference speaker's recording."""
    learners: tyro.conf.Positional[tuple[Path, ...]]
    """The learner's recordings of the same words. Several attempts are summarized by phone."""
    text: str | None = None
    """The words. Default: the reference's labels, transcript or file name."""
    language: str | None = None
    """The code of the words' language, such as fr. Default: English."""
    other_references: tuple[Path, ...] = ()
    """More reference speakers' recordings of the same words."""
    json: bool = False
    """Print every phone with its times, score and advice, as JSON."""
    model: Path | None = None
    """A model file or a run directory, for the inversion. The shipped model always scores."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""


def run_compare(options: CompareOptions) -> None:
    from learner.alignment.user_dictionary import load_dictionary
    from tubetalk.feedback.comparison import compare_attempt
    from tubetalk.feedback.exercise import prepare_exercise
    from tubetalk.model import Model
    from tubetalk.result import format_fit_warning

    if not options.learners:
        raise InputError(f"expected a learner's recording after the reference {options.reference}")
    references = [options.reference, *options.other_references]
    with contextlib.redirect_stdout(sys.stderr):  # a warning would make the JSON invalid
        exercise = prepare_exercise(
            Model(find_model_path(options.model)),
            references,
            text=options.text,
            channel=options.channel,
            alphabet=options.alphabet,
            dictionary=load_dictionary(options.dictionary, options.language),
        )
        comparisons = [
            compare_attempt(exercise, path, channel=options.channel) for path in options.learners
        ]
        results = [each.result for each in exercise.references]
        results += [comparison.learner for comparison in comparisons]
        for path, result in dict(zip([*references, *options.learners], results)).items():
            if warning := format_fit_warning(path, result.clip_fit):
                logger.warning("%s", warning)
    if len(comparisons) == 1:
        print(json.dumps(comparisons[0].to_dict(), indent=2) if options.json else comparisons[0])
    else:
        print(_format_session(options.learners, comparisons, options.json))


def _format_session(
    paths: Sequence[Path], comparisons: "Sequence[Comparison]", as_json: bool
) -> str:
    from tubetalk.feedback.summary import summarize_session

    attempts = list(zip(paths, comparisons, strict=True))
    summary = summarize_session(comparisons)
    if as_json:
        rows = [{"path": str(path)} | comparison.to_dict() for path, comparison in attempts]
        return json.dumps({"attempts": rows, "summary": list(map(asdict, summary))}, indent=2)
    lines = [f"{path}: {comparison}" for path, comparison in attempts]
    if flagged_rows := [f"  {row}" for row in summary if row.flagged_count]:
        lines += [f"In all {len(attempts)} attempts:", *flagged_rows]
    return "\n".join(lines)
