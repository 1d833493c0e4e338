"""The text of transcripts: normalization, language identification and splitting into words."""

import functools
import itertools
import re
import threading
import unicodedata
from collections.abc import Container
from typing import Any

from learner.alignment.numbers import NUMBER, list_readings

# A transcript is English unless another language is over 50 times as probable.
MIN_ENGLISH_PROBABILITY_RATIO = 0.02
LANGUAGE_SAMPLE_CHARACTERS = 2000
MAX_PARENTHESIS_READINGS = 16

Reading = tuple[str, ...]  # words in lower case; none if the text may not have been spoken
Phrase = tuple[Reading, ...]  # alternatives, the most usual first

_APOSTROPHES = re.compile("[’‘ʼ´`′]")
# Normalization would turn /pʰ/ into two phones. It still applies to "19ᵗʰ" and "itʼs".
_IPA_MODIFIERS = re.compile(
    r"((?<![\dᵗ])[ʰʱʲʷˠˡˤⁿᵐᵑᵝᶣ]+|(?<=[ptʈckqsʃɬxχʷ])ʼ(?!(?i:s|d|ll|re|ve)\b))"
)
_VULGAR_FRACTION = re.compile("(?<=[0-9])(?=[¼-¾⅐-⅞])")
_NOTE_WORD = (
    "(?:laugh|chuckl|giggl|cough|sigh|sneez|sniff|gasp|groan|yawn|whisper|mumbl|paus|breath|inhal"
    "|exhal|clap|overlap|interrupt)(?:e|e?s|p?ing|ter|ion)?|inaudible|unintelligible|indistinct"
    "|unclear|crosstalk|applause|music|noise|silence|static|beep|clears throat|crying|sic|x{2,}"
)
_NOTE = re.compile(rf"(?:(?:both|all|long|short|background) )?(?:{_NOTE_WORD})(?: \w+ly)?")
_ANNOTATION = re.compile(
    r"\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}"
    r"|&=\S+|\(\d*\.\d*\)"  # CHAT's events, and the durations of pauses
    rf"|\*(?:{_NOTE.pattern})\*|\((?:inaudible|unintelligible|crosstalk)[\d:. ]*\)"
)
_OMITTED_LETTERS = re.compile(r"(?<=[^\W\d])\([a-z]{1,3}\)|\([a-z]{1,3}\)(?=[^\W\d])")  # (be)cause
_PARENTHESIS = re.compile(r"\(([^()]*)\)")
_POSSIBLE_LABEL = re.compile(r"^([^\W\d][\w.'-]*(?: [A-Z0-9][\w.'-]*){0,2}): ")
_TOKEN = re.compile(r"[^\W_](?:\S*[^\W_])?")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_SYMBOL_NAMES = str.maketrans({"%": " percent ", "&": " and ", "+": " plus ", "°": " degrees "})

_LANGUAGE_MODEL_LOCK = threading.Lock()  # reader threads would otherwise each load the model


def normalize_transcript(text: str) -> str:
    """Return `text` on one line, with composed characters and ASCII apostrophes."""
    parts = _IPA_MODIFIERS.split(_VULGAR_FRACTION.sub(" ", text))
    parts[::2] = [unicodedata.normalize("NFKC", _APOSTROPHES.sub("'", each)) for each in parts[::2]]
    text = "".join(parts)
    # Format characters, such as soft hyphens, are invisible and would split a word.
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(text.split())


@functools.cache
def _load_language_model() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def is_english(transcript: str) -> bool:
    """Return False if `transcript` is evidently in another language. A word or two rarely is."""
    sample = transcript[:LANGUAGE_SAMPLE_CHARACTERS].lower()
    letters = [character for character in sample if character.isalpha()]
    latin_count = sum("LATIN" in unicodedata.name(letter, "") for letter in letters)
    if latin_count < len(letters) / 2:
        return False
    with _LANGUAGE_MODEL_LOCK:
        probabilities = dict(_load_language_model().rank(sample))
    return probabilities["en"] >= MIN_ENGLISH_PROBABILITY_RATIO * max(probabilities.values())


def remove_annotations(text: str) -> str:
    """Return `text` without notes such as "[noise]" and "(laughs)", which are not spoken."""
    return _PARENTHESIS.sub(
        lambda match: " " if _NOTE.fullmatch(match[1].lower()) else match[0],
        _ANNOTATION.sub(" ", text),
    )


def parse_phrases(transcript: str, vocabulary: Container[str] = ()) -> list[Phrase]:
    """Return the alternative readings of each word, number or parenthesis, without annotations.

    Words in parentheses, and a name before an initial colon, may or may not have been spoken.
    A token in `vocabulary`, such as "r2-d2", is one word whatever characters it has.
    """
    text = _POSSIBLE_LABEL.sub(r"(\1) ", normalize_transcript(transcript))
    text = _ANNOTATION.sub(" ", _OMITTED_LETTERS.sub("", text.lower()))
    phrases: list[Phrase] = []
    for index, part in enumerate(_PARENTHESIS.split(text)):
        part_phrases = _parse_plain_text(part, vocabulary)
        words = tuple(word for readings in part_phrases for word in readings[0])
        if index % 2 == 0:
            phrases += part_phrases
        elif words and not _NOTE.fullmatch(" ".join(words)):
            variants = itertools.islice(itertools.product(*part_phrases), MAX_PARENTHESIS_READINGS)
            phrases.append((*(tuple(itertools.chain(*variant)) for variant in variants), ()))
    return phrases


def _parse_plain_text(text: str, vocabulary: Container[str]) -> list[Phrase]:
    phrases: list[Phrase] = []
    start = 0
    for token in _TOKEN.finditer(text):
        if token[0] in vocabulary and not token[0].isalpha():
            phrases += [*_parse_words_and_numbers(text[start : token.start()]), ((token[0],),)]
            start = token.end()
    return phrases + _parse_words_and_numbers(text[start:])


def _parse_words_and_numbers(text: str) -> list[Phrase]:
    def find_words(part: str) -> Reading:
        return tuple(_WORD.findall(part.translate(_SYMBOL_NAMES)))

    phrases: list[Phrase] = []
    start = 0
    for number in NUMBER.finditer(text):
        phrases += [((word,),) for word in find_words(text[start : number.start()])]
        phrases.append(tuple(dict.fromkeys(map(find_words, list_readings(number)))))
        start = number.end()
    return phrases + [((word,),) for word in find_words(text[start:])]
