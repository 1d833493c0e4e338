"""Hillenbrand's /hVd/ words, with their texts and published formants."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

Split = Literal["valid", "test"]

FIRST_TEST_SPEAKER = 25  # the lower numbers are the `valid` split
# The word and its vowel, by the corpus's code.
WORD_BY_CODE = {
    "iy": ("heed", "iy"), "ih": ("hid", "ih"), "ei": ("hayed", "ey"), "eh": ("head", "eh"),
    "ae": ("had", "ae"), "ah": ("hod", "aa"), "aw": ("hawed", "ao"), "oa": ("hoed", "ow"),
    "oo": ("hood", "uh"), "uw": ("who'd", "uw"), "uh": ("hud", "ah"), "er": ("heard", "er"),
}  # fmt: skip


class SpokenWord(NamedTuple):
    """One recording.

    Attributes:
        log_formants: the published F1 and F2, less the speaker's mean; NaN if absent.
    """

    path: Path
    speaker: str
    text: str
    vowel: str
    log_formants: np.ndarray


def list_words(directory: Path, split: Split) -> list[SpokenWord]:
    """Return the recordings of `split` that `directory`/measurements.csv lists."""
    rows_by_speaker = defaultdict(list)
    with (directory / "measurements.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if (int(row["clip"][1:3]) >= FIRST_TEST_SPEAKER) == (split == "test"):
                rows_by_speaker[row["clip"][:3]].append(row)
    words = []
    for speaker, rows in rows_by_speaker.items():
        formants = np.log(
            [[float(row[key] or "nan") for key in ("F1_Hz", "F2_Hz")] for row in rows]
        )
        formants -= np.nanmean(formants, axis=0).mean()
        for row, log_formants in zip(rows, formants, strict=True):
            path = directory / speaker / f"{row['clip']}.flac"
            words.append(SpokenWord(path, speaker, *WORD_BY_CODE[row["vowel"]], log_formants))
    return words
