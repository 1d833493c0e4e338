"""The words of a transcript in any language, with their IPA phones."""

import itertools
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from learner.alignment.espeak import convert_to_phonemes, list_voices
from learner.alignment.espeak_notation import LANGUAGE_SWITCH, convert_espeak_word
from learner.alignment.layouts import find_corpus_language, find_transcript
from learner.alignment.transcripts import normalize_transcript
from trm.errors import InputError, MissingExtraError

# The codes of corpora and of ISO 639-1 that eSpeak NG does not have.
_VOICES_BY_LANGUAGE = {"zh": "cmn", "zh-hk": "yue", "zh-yue": "yue", "no": "nb", "nn": "nb"}
# The Thai voice reads each letter as a syllable, ignoring the order in which vowels are written.
_UNUSABLE_VOICES = frozenset(["th"])
# Most speakers of Common Voice's "pt" are Brazilian.
_LANGUAGES_BY_LOCALE = {"pt": "pt-br"}
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_TOKEN = re.compile(rf"[{_HAN}][^\w\s]*|[^\s{_HAN}]+")


class IpaWord(NamedTuple):
    """A word as written, and its phones as `trm.ipa.segment_ipa` gives them."""

    text: str
    phones: tuple[str, ...]


def find_voice(language: str) -> str | None:
    """Return eSpeak NG's voice for a code such as "fr", "pt-BR" or "zh-CN", or None."""
    code = language.lower().replace("_", "-")
    for candidate in (code, code.partition("-")[0]):
        voice = _VOICES_BY_LANGUAGE.get(candidate, candidate)
        if voice in list_voices() and voice not in _UNUSABLE_VOICES:
            return voice
    return None


def convert_to_ipa_words(text: str, language: str) -> list[IpaWord]:
    """Return the spoken words of `text`. Each Han character is one word.

    Raises InputError if eSpeak NG lacks `language`, or cannot read a word, such as Japanese kanji.
    """
    if (voice := find_voice(language)) is None:
        raise InputError(f"eSpeak NG has no usable voice for the language {language!r:.40}")
    text = normalize_transcript(text)
    tokens = [(token, strip_punctuation(token)) for token in _TOKEN.findall(text)]
    tokens = [(token, word) for token, word in tokens if word]
    spoken_words = [convert_to_phonemes(token, voice) for token, _ in tokens]
    # The sentence has liaison and weak forms, but can be used only if its words correspond.
    in_context = convert_to_phonemes(text, voice)
    if len(in_context) == sum(map(len, spoken_words)):
        remaining = iter(in_context)
        spoken_words = [list(itertools.islice(remaining, len(each))) for each in spoken_words]
    words = []
    for (_, word), spoken in zip(tokens, spoken_words):
        # A voice names the characters that it cannot read, in English.
        if not word.isascii() and any(map(LANGUAGE_SWITCH.search, spoken)):
            raise InputError(f"eSpeak NG's voice {voice} cannot read the word {word!r:.60}")
        if phones := tuple(phone for each in spoken for phone in convert_espeak_word(each, voice)):
            words.append(IpaWord(word.lower(), phones))
    return words


def strip_punctuation(token: str) -> str:
    """Return `token` without punctuation at its ends. "%" and "&" are spoken, so they stay."""
    marks = [x for x in token if unicodedata.category(x)[0] == "P" and x not in "%&"]
    return token.strip("".join(marks))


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
