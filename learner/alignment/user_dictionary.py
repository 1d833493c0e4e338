"""A user's pronunciation dictionary, in the format of CMU, Kaldi or the Montreal Forced Aligner."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from learner.alignment.pronunciation import Pronunciation
from learner.alignment.transcripts import normalize_transcript
from learner.labels.alphabet_detection import detect_alphabet
from learner.labels.alphabets import Alphabet, normalize_phone_label, parse_stress
from learner.labels.provenance import compute_digest
from trm.errors import InputError
from trm.file_format import read_text
from trm.phone_features import PAUSE

_COMMENT = re.compile(r"^\s*;;;.*|(?:^|\s)#.*")
_ENTRY = re.compile(r'"?([^\s,;"]+?)(?:\(\d+\))?"?[\s,;]+(?:\d*\.\d+(?:e-?\d+)?\s+|[01]\s+)*(.*)')
_HEADER_WORDS = ("pronunciation", "phones", "transcription")
_NOISE_PHONES = frozenset(["spn", "nsn", "sil", "sp"])
_MODEL_PHONES = {"ax": "AH0", "e": "EY", "o": "OW"}  # the acoustic model lacks these phones


class UserDictionary(NamedTuple):
    """The pronunciations of lower-case words, which replace the built-in ones, and their digest."""

    entries: Mapping[str, Sequence[Pronunciation]]
    digest: str


def read_dictionary(path: Path) -> UserDictionary:
    """Read lines of `word [probabilities] phones`, with English phones in any known alphabet.

    A word has several pronunciations on several lines, or on one line between commas.
    """
    rows = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not (line := _COMMENT.sub("", line).strip(" \t,;")):
            continue
        if not (entry := _ENTRY.fullmatch(line)):
            raise InputError(f"{path}, line {line_number}: {line!r:.60} has no phones")
        for variant in re.sub('^"(.*)"$', r"\1", entry[2]).split(","):
            if (
                variant.lower() not in _HEADER_WORDS
                and set(variant.lower().split()) - _NOISE_PHONES
            ):
                rows.append((line_number, normalize_transcript(entry[1]).lower(), variant.split()))
    if not rows:
        raise InputError(f"{path}: has no line of a word and its phones")
    alphabet = detect_alphabet(label for *_, labels in rows for label in labels)
    if alphabet in ("ipa", "other"):  # so that the error names the first phone that is not English
        alphabet = "english-ipa" if alphabet == "ipa" else "arpabet"
    entries = defaultdict(list)
    for line_number, word, labels in rows:
        location = f"{path}, line {line_number}"
        entries[word].append(tuple(_convert_phone(location, each, alphabet) for each in labels))
    return UserDictionary(dict(entries), compute_digest(sorted(entries.items())))


def _convert_phone(location: str, label: str, alphabet: Alphabet) -> str:
    """Return the CMU Pronouncing Dictionary's name for `label`, with its stress if it has one."""
    phone = "t" if label == "ʔ" else normalize_phone_label(label, alphabet)
    if phone is None or phone == PAUSE:
        raise InputError(
            f"{location}: {label!r:.40} is not an English phone in {alphabet}. "
            "Separate the phones by spaces, as in: tomato T AH0 M EY1 T OW2"
        )
    name, stress = _MODEL_PHONES.get(phone, phone.upper()), parse_stress(label, alphabet)
    return name if stress is None else f"{name.rstrip('0')}{stress}"
