"""The words of a transcript in any language, with their IPA phones."""

import itertools
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from learner.alignment.espeak import convert_to_phonemes, list_voices
from learner.alignment.espeak_notation import LANGUAGE_SWITCH, convert_espeak_word
from learner.alignment.layouts import find_corpus_language, find_transcript
from learner.alignment.pronunciation import Pronunciation
from learner.alignment.transcripts import normalize_transcript, remove_annotations
from trm.errors import InputError, MissingExtraError
from trm.ipa import segment_ipa

IPA_LANGUAGE = "ipa"
MAX_WORD_CHARACTERS = 150  # eSpeak NG truncates a longer word
MAX_CLAUSE_WORDS = 30

# The codes of corpora and of ISO 639-1 that eSpeak NG does not have.
# In release 1.51, the voice "cmn" reads most characters as English.
_VOICES_BY_LANGUAGE = {
    "zh": "cmn-latn-pinyin",
    "zh-hk": "yue",
    "zh-yue": "yue",
    "no": "nb",
    "nn": "nb",
}
# The Thai voice reads each letter as a syllable, ignoring the order in which vowels are written.
_UNUSABLE_VOICES = frozenset(["th"])
# Most speakers of Common Voice's "pt" are Brazilian.
_LANGUAGES_BY_LOCALE = {"pt": "pt-br"}
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_CLITIC_BOUNDARY = re.compile(r"(?<=\w')(?=\w)|(?<=\w)-(?=\w)")
_TOKEN = re.compile(rf"[{_HAN}][^\w\s]*|[^\s{_HAN}]+")


class IpaWord(NamedTuple):
    """A word as written, and its phones as `trm.ipa.segment_ipa` gives them.

    `alternatives` are its other pronunciations in a dictionary.
    """

    text: str
    phones: Pronunciation
    alternatives: tuple[Pronunciation, ...] = ()


def find_voice(language: str) -> str | None:
    """Return eSpeak NG's voice for a code such as "fr", "pt-BR" or "zh-CN", or None."""
    code = language.lower().replace("_", "-")
    for candidate in (code, code.partition("-")[0]):
        voice = _VOICES_BY_LANGUAGE.get(candidate, candidate)
        if voice in list_voices() and voice not in _UNUSABLE_VOICES:
            return voice
    return None


def convert_to_ipa_words(
    text: str, language: str, entries: Mapping[str, Sequence[Pronunciation]] | None = None
) -> list[IpaWord]:
    """Return the spoken words of `text`. A Han character is one word, unless `entries` joins it.

    Raises InputError for a word that has no pronunciation, such as one in Japanese kanji.

    Args:
        language: the code of a language, or IPA_LANGUAGE if `text` is IPA.
        entries: IPA pronunciations of lower-case words, which outrank those of eSpeak NG.
    """
    entries = entries or {}
    text = normalize_transcript(text)
    is_ipa = language == IPA_LANGUAGE
    words = []
    for clause in _split_clauses(text if is_ipa else remove_annotations(text), entries):
        spellings = list(map(_strip_punctuation, clause))
        is_listed = [spelling.lower() in entries for spelling in spellings]
        needs_voice = not (is_ipa or all(is_listed))
        voice = find_voice(language) if needs_voice else None
        spoken_words = _convert_clause(clause, voice) if voice else []
        for index, spelling in enumerate(spellings):
            if is_listed[index]:
                phones, *alternatives = entries[spelling.lower()]
            elif is_ipa:
                phones, alternatives = segment_ipa(spelling), []
            elif voice:
                phones, alternatives = _convert_word(spelling, spoken_words[index], voice), []
            else:
                raise InputError(
                    f"the word {spelling!r:.60} is not in `dictionary`, and eSpeak NG has no "
                    f"usable voice for `language` {language}"
                )
            if phones:
                words.append(IpaWord(spelling.lower(), phones, tuple(alternatives)))
    return words


def _split_clauses(text: str, vocabulary: Container[str]) -> Iterator[list[str]]:
    """Yield the tokens, with their punctuation, of each clause."""
    clause: list[str] = []
    for part in text.split():
        for token in _split_token(part, vocabulary):
            if len(token) > MAX_WORD_CHARACTERS:
                raise InputError(
                    f"the word {token!r:.60} has {len(token)} characters, but the limit is "
                    f"{MAX_WORD_CHARACTERS}"
                )
            if _strip_punctuation(token):
                clause.append(token)
            if clause and (_is_punctuation(token[-1]) or len(clause) == MAX_CLAUSE_WORDS):
                yield clause
                clause = []
    if clause:
        yield clause


def _split_token(token: str, vocabulary: Container[str]) -> list[str]:
    """Split at Han characters, or at clitics and hyphens if `vocabulary` has all the parts."""
    for parts in ([token], _CLITIC_BOUNDARY.split(token)):
        if all(_strip_punctuation(part).lower() in vocabulary for part in parts):
            return parts
    return _TOKEN.findall(token)


def _convert_clause(tokens: Sequence[str], voice: str) -> list[list[str]]:
    """Return the spoken words of each token. A number may have several."""
    in_isolation = [convert_to_phonemes(token, voice) for token in tokens]
    # The clause has liaison and weak forms, but can be used only if its words correspond.
    in_context = convert_to_phonemes(" ".join(tokens), voice)
    if len(in_context) != sum(map(len, in_isolation)):
        return in_isolation
    remaining = iter(in_context)
    return [list(itertools.islice(remaining, len(each))) for each in in_isolation]


def _convert_word(spelling: str, spoken_words: Sequence[str], voice: str) -> Pronunciation:
    # A voice names the characters that it cannot read, in English.
    if not spelling.isascii() and any(map(LANGUAGE_SWITCH.search, spoken_words)):
        raise InputError(
            f"eSpeak NG's voice {voice} cannot read the word {spelling!r:.60}: "
            "add it to `dictionary`"
        )
    return tuple(phone for each in spoken_words for phone in convert_espeak_word(each, voice))


def _is_punctuation(character: str) -> bool:
    """The characters that are excluded are spoken, or are letters in some languages."""
    return unicodedata.category(character).startswith("P") and character not in "%&'"


def _strip_punctuation(token: str) -> str:
    word = token.strip("".join(filter(_is_punctuation, token)))
    is_quoted = word.startswith("'") and word.endswith("'")
    return word.strip("'") if is_quoted else word


def find_recording_language(recording: Path) -> str | None:
    """Return the language that the recording's corpus states, unless that is English."""
    locale = find_corpus_language(recording)
    if locale is None or locale.lower().partition("-")[0] == "en":
        return None
    return _LANGUAGES_BY_LOCALE.get(locale, locale)


def find_ipa_words(recording: Path) -> list[IpaWord] | None:
    """Return the words of a recording whose corpus states a language other than English.

    Returns None for any other recording, and if it has no transcript that eSpeak NG can read.
    """
    language = find_recording_language(recording)
    if language is None or (transcript := find_transcript(recording)) is None:
        return None
    try:
        return convert_to_ipa_words(transcript, language) or None
    except MissingExtraError:
        raise
    except InputError:
        return None
