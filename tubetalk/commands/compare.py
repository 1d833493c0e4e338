"""`tubetalk compare`: feedback on a learner's pronunciation, against a reference recording."""

import contextlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from tubetalk.shipped import find_model_path


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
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
    from tubetalk.feedback.comparison import compare_recordings
    from tubetalk.model import Model

    with contextlib.redirect_stdout(sys.stderr):  # a warning would make the JSON invalid
        model = Model(find_model_path(options.model))
        comparison = compare_recordings(
            model, options.reference, options.learner, channel=options.channel
        )
    print(json.dumps(comparison.to_dict(), indent=2) if options.json else comparison)
