"""`tubetalk compare`: feedback on a learner's pronunciation, against a reference recording."""

import contextlib
import json
import logging
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from tubetalk.phones.options import LabelOptions
from tubetalk.shipped import find_model_path

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(LabelOptions):
    """List the phones that a learner says differently from a reference, with what to change.

    Example: tubetalk compare reference.wav learner.wav
    """

    reference: tyro.conf.Positional[Path]
    """The reference speaker's recording. Labels or a transcript beside it name its phones."""
    learner: tyro.conf.Positional[Path]
    """The learner's recording of the same words."""
    json: bool = False
    """Print every phone with its times, score and advice, as JSON."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""


def run_compare(options: CompareOptions) -> None:
    from learner.alignment.user_dictionary import read_dictionary
    from tubetalk.feedback.comparison import compare_recordings
    from tubetalk.model import Model
    from tubetalk.result import format_fit_warning

    with contextlib.redirect_stdout(sys.stderr):  # a warning would make the JSON invalid
        model = Model(find_model_path(options.model))
        comparison = compare_recordings(
            model,
            options.reference,
            options.learner,
            channel=options.channel,
            alphabet=options.alphabet,
            dictionary=read_dictionary(options.dictionary) if options.dictionary else None,
        )
        results = {options.reference: comparison.reference, options.learner: comparison.learner}
        for path, result in results.items():
            if warning := format_fit_warning(path, result.clip_fit):
                logger.warning("%s", warning)
    print(json.dumps(comparison.to_dict(), indent=2) if options.json else comparison)
