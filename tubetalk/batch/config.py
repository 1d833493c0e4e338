"""The settings of each batch job. The commands inherit these fields, with their help texts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tubetalk.phones.options import LabelOptions


@dataclass(frozen=True, kw_only=True)
class InversionConfig:
    out: Path
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    formats: tuple[Literal["csv", "trm", "wav", "parquet", "praat"], ...] = ("csv", "trm", "wav")
    """The files to write for each recording."""
    tier: str | None = None
    """Also write a row for each interval of this tier, from the TextGrid beside each recording."""
    refine: bool = False
    """Optimize each trajectory further. Slower, and closer to the recording."""
    one_voice: bool = False
    """Use one voice for all of a speaker's clips. Speakers are the directories, unless a
    corpus's table names them."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    resume: bool = False
    """Skip the results that this model already wrote, from the same recordings and options."""
    overwrite: bool = False
    """Replace earlier results. An input, or a table that was edited, is never replaced."""


@dataclass(frozen=True, kw_only=True)
class MeasurementConfig(LabelOptions):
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
    language: str | None = None
    """A code such as fr or pt-BR, or ipa for transcripts in IPA. Phones are then IPA, and so is the
    dictionary. Default: a Common Voice corpus's language, or else English."""
    speaker_pattern: str | None = None
    """A regular expression whose first group, or else match, in a file's name is its speaker."""
    one_voice: bool = False
    """Take a directory for one speaker, even if its recordings sound like several people."""
    voice_per_clip: bool = False
    """Estimate a voice for each clip, as `invert` does. Default: one voice for each speaker."""
    formant_ceiling: float | None = None
    """The frequency in Hz above five formants, as in Praat. Default: from each speaker's tract."""
    model: Path | None = None
    """A model file or a run directory. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    overwrite: bool = False
    """Replace an earlier table. An input is never replaced."""


@dataclass(frozen=True, kw_only=True)
class AlignmentConfig:
    out: Path
    """The output directory. Other commands read a TextGrid that lies beside its recording."""
    transcripts: bool = True
    """Use the transcripts. Without them, the phones of every recording are recognized."""
    model: Path | None = None
    """The model file or run directory that recognizes phones, and aligns other languages than
    English. Default: the shipped model."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    language: str | None = None
    """A code such as fr or pt-BR, or ipa for transcripts in IPA. Phones are then IPA, and so is the
    dictionary. Default: a Common Voice corpus's language, or else English."""
    dictionary: Path | None = None
    """A pronunciation dictionary, with a word and its ARPAbet or IPA phones on each line."""
    overwrite: bool = False
    """Also redo the TextGrids that are current. One that you made or edited is never replaced."""
