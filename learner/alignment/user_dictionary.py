"""A user's pronunciation dictionary, in the format of CMU, Kaldi or the Montreal Forced Aligner."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from learner.alignment.ipa_words import IPA_LANGUAGE, find_recording_language, find_voice
from learner.alignment.pronunciation import Pronunciation
from learner.alignment.transcripts import normalize_transcript
from learner.labels.alphabet_detection import detect_alphabet
from learner.labels.alphabets import Alphabet, normalize_phone_label, parse_stress
from learner.labels.provenance import compute_digest
from trm.errors import InputError
from trm.file_format import read_text
from trm.ipa import segment_ipa, segment_phoneme
from trm.phone_features import PAUSE

ENGLISH_LANGUAGE = "en"  # a regional code, such as en-GB, selects a voice of eSpeak NG
UNDETERMINED_LANGUAGE = "und"  # ISO 639-2

_COMMENT = re.compile(r"^\s*;;;.*|(?:^|\s)#.*")
_ENTRY = re.compile(r'"?([^\s,;"]+?)(?:\(\d+\))?"?[\s,;]+(?:\d*\.\d+(?:e-?\d+)?\s+|[01]\s+)*(.*)')
_HEADER_WORDS = ("pronunciation", "phones", "transcription")
_NOISE_PHONES = frozenset(["spn", "nsn", "sil", "sp"])
_MODEL_PHONES = {"ax": "AH0", "e": "EY", "o": "OW"}  # the acoustic model lacks these phones


class UserDictionary(NamedTuple):
    """The pronunciations of lower-case words, which replace the built-in ones, and their digest.

    Attributes:
        language: empty for English, whose entries are ARPAbet. Otherwise the entries are IPA, and
            this is the code of the language that pronounces other words, or IPA_LANGUAGE.
    """

    entries: Mapping[str, Sequence[Pronunciation]]
    digest: str
    language: str = ""


class _Row(NamedTuple):
    location: str
    word: str
    labels: list[str]


def load_dictionary(path: Path | None, language: str | None) -> UserDictionary | None:
    """Return what the options `dictionary` and `language` select, or None for the defaults.

    The file has lines of `word [probabilities] phones`. A word has several pronunciations on
    several lines, or on one line between commas.
    Without `language`, a dictionary in IPA that has phones which English lacks is not English.
    """
    rows = _read_rows(path) if path else []
    if language is None:
        is_foreign = detect_alphabet(_list_symbols(rows)) == "ipa"
        language = UNDETERMINED_LANGUAGE if is_foreign else None
    if language is None:
        return _make_english_dictionary(rows) if rows else None
    language = language.strip().lower()
    if language == ENGLISH_LANGUAGE:
        return _make_english_dictionary(rows)
    if not language or not (rows or language == IPA_LANGUAGE or find_voice(language)):
        raise InputError(
            f"`language` is {language!r:.40}, for which eSpeak NG has no usable voice. Pass a code "
            f"such as fr or pt-BR, or a `dictionary`, or {IPA_LANGUAGE} for transcripts in IPA"
        )
    entries = defaultdict(list)
    for row in rows:
        entries[row.word].append(_convert_to_ipa_phones(row))
    return make_ipa_dictionary(language, dict(entries))


def make_ipa_dictionary(
    language: str, entries: Mapping[str, Sequence[Pronunciation]]
) -> UserDictionary:
    return UserDictionary(entries, compute_digest([language, sorted(entries.items())]), language)


def select_dictionary(recording: Path, dictionary: UserDictionary | None) -> UserDictionary | None:
    """Return `dictionary`, or else one for the language that the recording's corpus states."""
    if dictionary is None and (language := find_recording_language(recording)):
        return make_ipa_dictionary(language.lower(), {})
    return dictionary


def _list_symbols(rows: Sequence[_Row]) -> list[str]:
    """Return the phones of `rows`, also of a pronunciation that is IPA without spaces."""
    symbols: list[str] = []
    for row in rows:
        is_unspaced = len(row.labels) == 1 and not row.labels[0].isascii()
        symbols += _convert_to_ipa_phones(row) if is_unspaced else row.labels
    return symbols


def _convert_to_ipa_phones(row: _Row) -> Pronunciation:
    labels = [label.strip("/[]") for label in row.labels]
    segment = segment_ipa if len(labels) == 1 else segment_phoneme
    try:
        phones = tuple(phone for label in labels for phone in segment(label))
    except InputError as error:
        raise InputError(f"{row.location}: {error}") from None
    if not phones:
        raise InputError(f"{row.location}: {row.word!r:.60} has no phones")
    return phones


def _read_rows(path: Path) -> list[_Row]:
    rows = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not (line := _COMMENT.sub("", line).strip(" \t,;")):
            continue
        if not (entry := _ENTRY.fullmatch(line)):
            raise InputError(f"{path}, line {line_number}: {line!r:.60} has no phones")
        if entry[1].lower() in _HEADER_WORDS and entry[2].lower() == "word":
            raise InputError(f"{path}, line {line_number}: the column word must come first")
        for variant in re.sub('^"(.*)"$', r"\1", entry[2]).split(","):
            if (
                variant.lower() not in _HEADER_WORDS
                and set(variant.lower().split()) - _NOISE_PHONES
            ):
                word = normalize_transcript(entry[1]).lower()
                rows.append(_Row(f"{path}, line {line_number}", word, variant.split()))
    if not rows:
        raise InputError(f"{path}: has no line of a word and its phones")
    return rows


def _make_english_dictionary(rows: Sequence[_Row]) -> UserDictionary:
    alphabet = detect_alphabet(label for *_, labels in rows for label in labels)
    if alphabet in ("ipa", "other"):  # so that the error names the first phone that is not English
        alphabet = "english-ipa" if alphabet == "ipa" else "arpabet"
    entries = defaultdict(list)
    for location, word, labels in rows:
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
