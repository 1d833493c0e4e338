"""`tubetalk measure`: one token table for a corpus."""

import sys
from dataclasses import dataclass

from tubetalk.batch.config import MeasurementConfig
from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class MeasureOptions(MeasurementConfig):
    """Write one table for a corpus, with a row for each phone.

    Phones come from the labels beside each recording, or else from aligning its transcript, or
    else from the model's phone recognition.

    Example: tubetalk measure corpus --out tokens.csv
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A speaker is a directory, unless labels name one."""


def run_measure(options: MeasureOptions) -> None:
    from tubetalk.batch.measurement import measure_corpus

    if measure_corpus(options.audio, options):
        sys.exit(1)
