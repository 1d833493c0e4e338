"""What the name of an annotation tier says: whose speech it describes, and in which units."""

import re
from collections.abc import Mapping, Sequence

from learner.labels.intervals import Interval

RECOGNIZED_TIER = "phones-recognized"  # phones that a model estimated without a transcript
GUESSED_TIER = "guessed"  # aligned words that are in no dictionary
MAUS_PHONE_TIER = "MAU"  # WebMAUS writes SAMPA by default
SPEAKER_SEPARATOR = " - "  # the Montreal Forced Aligner names tiers "SPEAKER - phones"
ELAN_SPEAKER_SEPARATOR = "@"  # "phones@SPEAKER"

_PHONE_KIND = re.compile("phon|segment|^mau$")
_EXACT_PHONE_KINDS = ("phone", "phones", "mau")
_WORD_KINDS = ("word", "words", "ort", "ort-mau")

Tiers = Mapping[str, Sequence[Interval]]


def split_tier_name(name: str) -> tuple[str, str]:
    """Return the speaker, which may be empty, and the rest of `name` in lower case: its kind."""
    speaker, _, kind = name.rpartition(SPEAKER_SEPARATOR)
    if not speaker:
        kind, _, speaker = name.partition(ELAN_SPEAKER_SEPARATOR)
    return speaker.strip(), kind.strip().lower()


def join_tier_name(speaker: str, kind: str) -> str:
    return f"{speaker}{SPEAKER_SEPARATOR}{kind}" if speaker else kind


def list_phone_tiers(tiers: Tiers) -> list[str]:
    """Return the names of the labeled tiers that could hold the phones, but for recognized ones."""
    kinds = {
        name: split_tier_name(name)[1]
        for name, tier in tiers.items()
        if name != RECOGNIZED_TIER and any(interval.label for interval in tier)
    }
    exact_names = [name for name, kind in kinds.items() if kind in _EXACT_PHONE_KINDS]
    return exact_names or [name for name, kind in kinds.items() if _PHONE_KIND.search(kind)]


def list_word_tiers(tiers: Tiers) -> list[str]:
    return [name for name in tiers if split_tier_name(name)[1] in _WORD_KINDS]
