"""The IPA chart, and the segmentation of IPA text into phones."""

import functools
import re
import unicodedata
from typing import NamedTuple

from trm.errors import InputError
from trm.phone_features import index_by_member

TIE_BAR = "\u0361"
NASALIZED = "\u0303"
SYLLABIC = "\u0329"
NON_SYLLABIC = "\u032f"
DENTAL = "\u032a"
RHOTIC = "˞"
LONG = "ː"
STRESS_MARKS = "ˈˌ"

# /ɹ/, /l/ and /w/ have the places that `trm.phone_features.PLACE` gives them.
CONSONANT_PLACE = index_by_member(
    bilabial="p b m ʙ ɸ β ɓ ʘ",
    labiodental="f v ɱ ʋ ⱱ",
    dental="θ ð ǀ",
    alveolar="t d n s z r ɾ ɗ ǃ",
    lateral="l ɫ ɬ ɮ ɺ ǁ",
    rhotic="ɹ",
    postalveolar="ʃ ʒ",
    retroflex="ʈ ɖ ɳ ɽ ʂ ʐ ɻ ɭ",
    alveolopalatal="ɕ ʑ",
    palatal="c ɟ ɲ ç ʝ j ʎ ʄ ǂ",
    labiopalatal="ɥ",
    velar="k ɡ ŋ x ɣ ɰ ʟ ɠ ɧ",
    labiovelar="w ʍ",
    uvular="q ɢ ɴ ʀ χ ʁ ʛ",
    pharyngeal="ħ ʕ ʜ ʢ ʡ",
    glottal="h ɦ ʔ",
)
CONSONANT_MANNER = index_by_member(
    stop="p b t d ʈ ɖ c ɟ k ɡ q ɢ ʡ ʔ ɓ ɗ ʄ ɠ ʛ ʘ ǀ ǃ ǂ ǁ",
    nasal="m ɱ n ɳ ɲ ŋ ɴ",
    trill="ʙ r ʀ",
    tap="ⱱ ɾ ɽ ɺ",
    fricative="ɸ β f v θ ð s z ɬ ɮ ʃ ʒ ʂ ʐ ɕ ʑ ç ʝ x ɣ ɧ χ ʁ ħ ʕ ʜ ʢ h ɦ",
    approximant="ʋ ɹ ɻ j ɥ ɰ w ʍ l ɫ ɭ ʎ ʟ",
)
VOWEL_HEIGHT = index_by_member(
    high="i y ɨ ʉ ɯ u ɪ ʏ ʊ", mid="e ø ɘ ɵ ɤ o ə ɛ œ ɜ ɞ ʌ ɔ", low="æ ɐ a ɶ ɑ ɒ"
)
# Most languages write a central vowel as /a/.
VOWEL_BACKNESS = index_by_member(
    front="i y ɪ ʏ e ø ɛ œ æ ɶ", central="ɨ ʉ ɘ ɵ ə ɜ ɞ ɐ a", back="ɯ u ʊ ɤ o ʌ ɔ ɑ ɒ"
)
LETTERS = frozenset([*CONSONANT_PLACE, *VOWEL_HEIGHT])

_STANDARD_SPELLINGS = str.maketrans(
    {
        "g": "ɡ", "ε": "ɛ", "ǝ": "ə", "ɩ": "ɪ", "ɷ": "ʊ", "ᵻ": "ɨ", "ᵿ": "ʉ", "ɚ": "ə˞", "ɝ": "ɜ˞",
        "ʧ": "t͡ʃ", "ʤ": "d͡ʒ", "ʦ": "t͡s", "ʣ": "d͡z", "ʨ": "t͡ɕ", "ʥ": "d͡ʑ", "\u035c": TIE_BAR,
        ":": LONG, "'": "ˈ", "’": "ʼ", "\u030a": "\u0325", "\u030d": SYLLABIC,
        "\u0311": NON_SYLLABIC, "ˁ": "ˤ", "ʱ": "\u0324",
    }
)  # fmt: skip
_LETTER = f"[{''.join(sorted(LETTERS))}]"
_DIACRITICS = "[\u0300-\u0360ʰ-ʸʼˀːˑ˞ˠ-ˤⁿᵐᵑᵝᶣ]*"
_PHONE = re.compile(f"[ⁿᵐᵑˀʰ]?{_LETTER}{_DIACRITICS}(?:{TIE_BAR}{_LETTER}{_DIACRITICS})*")
# Tones, and the boundaries of syllables and phrases.
_PROSODY = re.compile("[˥-˩0-9¹²³⁴⁵⁰ꜛꜜ↑↓↗↘.|‖‿_-]")
# Without a tie bar, /ts/ and /pf/ are as often two phones as one, but these rarely are.
_UNTIED_AFFRICATE = re.compile("(?<=[tʈ])(?=[ʃɕʂ])|(?<=[dɖ])(?=[ʒʑʐ])")
_FIRST_VOWEL = re.compile(f"[{''.join(VOWEL_HEIGHT)}](?!{NON_SYLLABIC})|.{SYLLABIC}")


class IpaPhone(NamedTuple):
    """One phone. `letters` has two for an affricate, a double articulation or a diphthong."""

    letters: str
    diacritics: str

    @property
    def is_vowel(self) -> bool:
        return self.letters[0] in VOWEL_HEIGHT

    @property
    def is_affricate(self) -> bool:
        return [CONSONANT_MANNER.get(each) for each in self.letters] == ["stop", "fricative"]

    @property
    def main_letter(self) -> str:
        """The letter that has the phone's place: the last of a consonant, a vowel's first."""
        return self.letters[0 if self.is_vowel else -1]

    @property
    def manner(self) -> str:
        if self.is_vowel:
            return "approximant" if NON_SYLLABIC in self.diacritics else "vowel"
        return "affricate" if self.is_affricate else CONSONANT_MANNER[self.main_letter]

    @property
    def place(self) -> str | None:
        """A value of CONSONANT_PLACE. Of the vowels, only a rhotic one has a place."""
        if self.is_vowel:
            return "rhotic" if RHOTIC in self.diacritics else None
        place = CONSONANT_PLACE[self.main_letter]
        return "dental" if place == "alveolar" and DENTAL in self.diacritics else place


def _decompose(text: str) -> str:
    """Return `text` in NFD with standard letters. /ç/ stays composed, since it is one letter."""
    text = unicodedata.normalize("NFD", text).replace("c\u0327", "ç")
    return _PROSODY.sub("", text.translate(_STANDARD_SPELLINGS))


@functools.lru_cache(4096)
def parse_ipa_phone(symbol: str) -> IpaPhone | None:
    """Return the phone that `symbol` names, with or without a tie bar, or None if it is not IPA.

    Stress and tone are ignored. A doubled letter is one phone.
    """
    text = re.sub(f"[{STRESS_MARKS}]", "", _decompose(symbol.strip()))
    if not text or _PHONE.sub("", text):
        return None
    letters = re.sub(r"(.)\1", r"\1", "".join(re.findall(_LETTER, text)))
    phone = IpaPhone(letters, re.sub(f"{_LETTER}|{TIE_BAR}", "", text))
    if phone.is_vowel:
        if len(letters) == 1:
            return phone
        is_diphthong = len(letters) <= 3 and all(x in VOWEL_HEIGHT or x in "jwɥ" for x in letters)
        # The mark of a diphthong's non-syllabic part does not make it an approximant.
        diphthong = phone._replace(diacritics=phone.diacritics.replace(NON_SYLLABIC, ""))
        return diphthong if is_diphthong else None
    if len(letters) > 2 or not all(letter in CONSONANT_PLACE for letter in letters):
        return None
    is_prenasalized = [CONSONANT_MANNER[each] for each in letters] == ["nasal", "stop"]
    is_complex = phone.is_affricate or is_prenasalized or letters in ("kp", "ɡb", "ŋm")
    return phone if len(letters) == 1 or is_complex or TIE_BAR in text else None


def segment_ipa(word: str) -> tuple[str, ...]:
    """Return the phones of one IPA `word`, in NFC. A diphthong becomes two phones.

    Each keeps its diacritics and length mark. A stress mark moves to the syllable's vowel. Tones
    and syllable boundaries are dropped. Raises InputError for a character that is not IPA.
    """
    text = _UNTIED_AFFRICATE.sub(TIE_BAR, _decompose(word))
    phones: list[str] = []
    stress_mark = ""
    for match in re.finditer(f"({_PHONE.pattern})|.", text):
        if match[1] is None:
            if match[0] not in STRESS_MARKS:
                raise InputError(f"{word!r:.60} is not IPA: it has the character {match[0]!r}")
            stress_mark = match[0]
            continue
        phone = parse_ipa_phone(match[1])
        is_one_phone = phone is not None and not phone.is_vowel
        for symbol in [match[1]] if is_one_phone else match[1].split(TIE_BAR):
            if stress_mark and _FIRST_VOWEL.match(symbol):
                symbol, stress_mark = stress_mark + symbol, ""
            phones.append(unicodedata.normalize("NFC", symbol))
    return tuple(phones)


def segment_phoneme(phoneme: str) -> tuple[str, ...]:
    """Return `segment_ipa(phoneme)`, for text that is known to be one unit: "ts" is one phone."""
    phone = parse_ipa_phone(phoneme)
    if phone and phone.is_affricate and TIE_BAR not in (text := _decompose(phoneme)):
        phoneme = text.replace(phone.letters[1], TIE_BAR + phone.letters[1], 1)
    return segment_ipa(phoneme)
