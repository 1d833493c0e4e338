"""The options that the commands which read labels or align transcripts have in common."""

from dataclasses import dataclass
from pathlib import Path

from learner.labels.alphabets import Alphabet


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    alphabet: Alphabet | None = None
    """The phone alphabet of the label files. Default: detected for each directory."""
    dictionary: Path | None = None
    """A pronunciation dictionary for aligning transcripts: a word and its phones on each line."""
