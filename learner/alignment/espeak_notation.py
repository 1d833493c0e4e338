"""Conversion of eSpeak NG's phonemes to IPA phones.

Where a voice defines no IPA for a phoneme, eSpeak NG writes its ASCII mnemonic or a guess from it.
"""

import functools
import re
import unicodedata

from learner.alignment.espeak import PHONEME_SEPARATOR
from trm.ipa import LONG, NASALIZED, VOWEL_HEIGHT, segment_phoneme

LANGUAGE_SWITCH = re.compile(r"\([a-z][\w-]*\)")

_VOWEL = f"[{''.join(VOWEL_HEIGHT)}]"
_END = "(?=_|$)"  # of a phoneme
_TONE_3 = ("ɜ", "")  # the digit is converted as if it were SAMPA
_INDIC_AFFRICATES = (("ɟ", "dʒ"), ("c", "tʃ"))
# Regular expressions and their replacements, applied in order to a word in NFD.
_RULES_BY_VOICE: dict[str, tuple[tuple[str, str], ...]] = {
    **dict.fromkeys(("as", "bn", "gu", "hi", "mr", "pa", "ur"), _INDIC_AFFRICATES),
    **dict.fromkeys(("hak", "my", "shn"), (_TONE_3,)),
    "ar": ((r"a\.", "ɑ"), ("([st])\u032a", r"\1ˤ")),
    "cmn": (
        _TONE_3, (r"ts\.", "ʈʂ"), (r"s\.", "ʂ"), (r"i[.\u032a]", "ɨ"), ("o-", "ɤ"), ("χ", "x"),
        ("(?<=[ptksɕʂ])h", "ʰ"), ("onɡ", "ʊŋ"), ("nɡ", "ŋ"),
    ),
    "cv": (("ɵ", "ɘ"), ("c\u0327", "ɕ")),
    "cy": (("ø", "ə"),),
    "de": (("ɜ", "ɐ"), ("ɑ(?!\u0303)", "a"), ("ɔø", "ɔʏ"), ("r", "ʁ"), ("ɾ", "ɐ\u032f")),
    "et": (("ɵ", "ɤ"), (r"\^", "ʲ")),
    "fr": ((f"(?<![ˈˌ])y(?=_[ˈˌ]?{_VOWEL})", "ɥ"),),
    "hu": (("ɑ", "ɒ"),),
    "ky": (("oe", "ø"),),
    "lt": (("ʂ", "sʲ"), ("ɭ", "lʲ"), ("l\u0329", "ɫ"), ("ee", "ɛ")),
    "mt": (("[ˈˌ]?iu", "j"),),
    "or": (*_INDIC_AFFRICATES, ("l\u0329", "ɭ")),
    "pt": (
        ("y", "ɪ"), ("æ", "ɐ"), ("eɪ(?=_[ŋmn]_[^ˈˌaeiouɐɛɔɪʊɨ])", "e"),
        # A vowel and a nasal in the coda are one nasal vowel.
        (f"({_VOWEL})\u0303?({_VOWEL}?)\u0303?_(?:ŋ|m(?=_[pb])|n(?=_[td]))", "\\1\u0303\\2"),
        (f"(?<=\u0303)(_?[ɪʊjw]){_END}", f"\\1{NASALIZED}"),
    ),
    "ru": (("y", "ɨ"), ("ɭʲ", "lʲ"), ("ɭ", "ɫ"), ("ʌ", "ɐ"), ("ɑ", "a"), ('u"', "ʉ"), ("ʑ", "zʲ")),
    "sv": (("sx", "ɧ"),),
    "vi": (_TONE_3, ("y", "ɨ"), ("e-", "a")),
    # The voice writes Jyutping.
    "yue": (
        _TONE_3, ("nɡ", "ŋ"), ("aa", "Aː"), ("a", "ɐ"), ("A", "a"), ("oe", "œ"), ("eo", "ɵ"),
        ("yu", "y"), ("e(?!i)", "ɛ"), ("o(?!u)", "ɔ"), ("^([ptk])", r"\1ʰ"), ("c", "tsʰ"),
        ("z", "ts"), ("b", "p"), ("d", "t"), ("ɡ", "k"),
    ),
}  # fmt: skip
_COMMON_RULES = (
    (r"r\.", "ɽ"), (r"\[", "\u032a"), ("S", "ʃ"), ("Z", "ʒ"), ("N", "ŋ"), ("X", "χ"), ("A", "ɑ"),
    ("ʲ+", "ʲ"), ("(?:^|(?<=_))ʲ", "j"), (r'[-+`^"#.;!?/@\d]', ""),
    (r"(?:^|(?<=[_ˈˌ]))([^_ˈˌ]+)\1" + _END, rf"\1{LONG}"),  # a geminate
)  # fmt: skip


@functools.lru_cache(65536)
def convert_espeak_word(word: str, voice: str) -> tuple[str, ...]:
    """Return the IPA phones of one word from `convert_to_phonemes`, or raise InputError."""
    word = unicodedata.normalize("NFD", word)
    rules = _RULES_BY_VOICE.get(voice.partition("-")[0], ())
    if LANGUAGE_SWITCH.search(word):  # a loanword, in the notation of another voice
        word, rules = LANGUAGE_SWITCH.sub("", word), ()
    for pattern, replacement in (*rules, *_COMMON_RULES):
        word = re.sub(pattern, replacement, word)
    return tuple(phone for each in word.split(PHONEME_SEPARATOR) for phone in segment_phoneme(each))
