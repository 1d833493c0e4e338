"""What a learner is asked to say: words, each with its accepted pronunciations."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from learner.alignment.pronunciation import Pronunciation, load_lexicon
from learner.alignment.transcripts import parse_phrases
from learner.alignment.user_dictionary import UserDictionary
from learner.labels.intervals import Interval
from trm.errors import InputError, MissingExtraError
from trm.phone_features import get_ipa_symbol
from tubetalk.phones.classes import PHONE_INDEX

MAX_TEXT_CHARACTERS = 2000  # more than can be read in 60 s
MAX_VARIANT_COUNT = 16  # of one word or number

_SENTENCE_END = re.compile(r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMrs)(?<!\b[A-Z])[.!?]+\s+")


class ExpectedPhone(NamedTuple):
    """One phone of a pronunciation.

    Attributes:
        name: lower-case ARPAbet, or outside English the IPA symbol.
        class_index: into PHONE_CLASSES. Outside English, the class that the reference resembles.
    """

    name: str
    ipa: str
    class_index: int


@dataclass(frozen=True)
class PromptWord:
    """A word, or with an empty `spelling` a run of phones whose words are unknown."""

    spelling: str
    variants: tuple[tuple[ExpectedPhone, ...], ...]
    sentence_index: int = 0

    @property
    def class_indices(self) -> list[list[int]]:
        return [[phone.class_index for phone in variant] for variant in self.variants]


def make_english_phone(name: str) -> ExpectedPhone:
    return ExpectedPhone(name, get_ipa_symbol(name), PHONE_INDEX[name])


def check_text_length(text: str) -> None:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"the text has {len(text)} characters, but the limit is {MAX_TEXT_CHARACTERS}"
        )


def parse_text(text: str, dictionary: UserDictionary | None = None) -> list[PromptWord]:
    """Return the words of English `text`. A number is one word, with each of its readings."""
    try:
        load_lexicon()
    except ImportError:
        raise MissingExtraError(
            "pronouncing a text needs the extra: pip install 'tubetalk[align]'"
        ) from None
    words = []
    for sentence_index, sentence in enumerate(_SENTENCE_END.split(text)):
        for readings in parse_phrases(sentence, dictionary.entries if dictionary else ()):
            if not all(readings):  # such as a parenthesis, which may not have been spoken
                continue
            variants = [each for reading in readings for each in _pronounce(reading, dictionary)]
            spelling = " ".join(readings[0])
            if not variants:
                raise InputError(f"the text's word {spelling!r:.60} has no English pronunciation")
            unique_variants = tuple(dict.fromkeys(variants))[:MAX_VARIANT_COUNT]
            words.append(PromptWord(spelling, unique_variants, sentence_index))
    if not words:
        raise InputError(f"the text has no words: {text!r:.60}")
    return words


def look_up_word(word: str, dictionary: UserDictionary | None) -> Sequence[Pronunciation]:
    """Return the pronunciations that `dictionary`, or else the CMU dictionary, lists."""
    if dictionary and word in dictionary.entries:
        return dictionary.entries[word]
    return load_lexicon().look_up(word)


def _pronounce(
    reading: Sequence[str], dictionary: UserDictionary | None
) -> list[tuple[ExpectedPhone, ...]]:
    """Return the pronunciations of consecutive words; none if one cannot be predicted."""
    alternatives = [
        look_up_word(word, dictionary) or [load_lexicon().predict_pronunciation(word)]
        for word in reading
    ]
    return [
        tuple(
            make_english_phone(name)
            for label in itertools.chain(*pronunciations)
            if (name := Interval(0, 0, label).phone)
        )
        for pronunciations in itertools.islice(itertools.product(*alternatives), MAX_VARIANT_COUNT)
        if all(pronunciations)
    ]
