"""`tubetalk measure`: its options. `batch_measurement` does the work."""

from dataclasses import dataclass
from pathlib import Path

from tubetalk.commands.path_arguments import PositionalPaths


@dataclass(frozen=True, kw_only=True)
class MeasureOptions:
    """Write one table for a corpus, with a row for each phone.

    Phones come from the labels beside each recording, or else from aligning its transcript, or
    else from the model's phone recognition.

    Example: tubetalk measure corpus --out tokens.csv
    """

    audio: PositionalPaths
    """Recordings, or directories of them. A speaker is a directory."""
    out: Path
    """The table, as .csv or .parquet."""
    variables: tuple[str, ...] = (
        "lip_opening",
        "tongue_tip_degree",
        "tongue_body_degree",
        "velum_opening",
        "jaw",
        "f0",
        "F1",
        "F2",
        "F3",
    )
    """The columns of `tubetalk invert`'s table to measure, such as tt_y or velum_opening."""
    points: tuple[int, ...] = ()
    """Where to measure, in percent of each phone. Default: 20 50 80, or 0 10 ... 100 for curves."""
    curves: bool = False
    """Write time-normalized curves in long form, with a row for each phone and point."""
    z_scores: bool = False
    """Add each variable as a z-score within its speaker."""
    gestures: bool = False
    """Add the landmarks, peak velocities and stiffness of each consonant's own articulator."""
    tier: str | None = None
    """Measure the intervals of this TextGrid tier. The name phones also selects phones.tsv."""
    realign: bool = False
    """Ignore the labels beside the recordings, and align the transcripts."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier table. An input is never replaced."""


def run_measure(options: MeasureOptions) -> None:
    from tubetalk.batch.measurement import measure_corpus

    measure_corpus(options)
