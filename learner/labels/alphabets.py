"""Phonetic alphabets, and the mapping of their labels to the entries of PHONES.

One symbol names different phones in different alphabets ("S" is /s/ in ARPAbet and /ʃ/ in SAMPA),
so the alphabet is detected once for all the labels of a tier.
"""

import csv
import functools
import re
import unicodedata
from typing import Literal

from trm.ipa import NASALIZED, TIE_BAR
from trm.phone_features import PAUSE, index_by_member
from trm.phonological_features import read_panphon_file
from trm.postures import PHONES, VOWELS

# The labels of "other" are kept as written, and none of them is taken for an English phone.
Alphabet = Literal["arpabet", "english-ipa", "ipa", "sampa", "mocha", "other"]


def _parse_pairs(pairs: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in pairs.split())


_PAUSE_LABELS = frozenset(["", *"pau sil sp h# epi _ # !sil <p:> <p> <eps> <s> </s> [pad]".split()])
_PAUSE_NAMES = ("breath", "pause", "silence")  # in a tier of words, these are words
_ENCLOSED_PAUSE = re.compile(r"[\[<{(](sil|sp|sl|pau|pause|silence|breath)[\]>})]")
# L2-ARCTIC's `canonical,perceived,type`. An asterisk marks an accented variant of the phone.
_ERROR_ANNOTATION = re.compile(r"[^,]+,\s*([^,*\s]+)\*?\s*,\s*[sad]", re.IGNORECASE)
_ENCLOSED_PHONE = re.compile(r"\[(.+)\]|/(.+)/")
_WORD_POSITION_SUFFIX = re.compile("(?<=.)_[BIES]$", re.IGNORECASE)  # Kaldi's and gentle's
_COMMON_CONSONANTS = {phone: phone for phone in "p b t d k g m n f v s z l r w".split()}

# With TIMIT's additions.
_ARPABET = {phone: phone for phone in PHONES if phone not in ("e", "o")} | index_by_member(
    ih="ix", ax="ah0 ax-h", uw="ux", er="axr", l="el", hh="hv", m="em", n="en nx", ng="eng",
    p="pcl", b="bcl", t="tcl", d="dcl dx", k="kcl", g="gcl",
)  # fmt: skip
_IPA = _COMMON_CONSONANTS | index_by_member(
    iy="i", ih="ɪ ɨ ᵻ ɪə", e="e", eh="ɛ eə ɛə", ae="æ", aa="ɑ a ɒ", ao="ɔ", ah="ʌ ɐ", ax="ə",
    o="o", uh="ʊ ʊə", uw="u ʉ", er="ɝ ɚ ɜ", ey="eɪ ej", ay="aɪ aj", oy="ɔɪ ɔj", aw="aʊ aw",
    ow="oʊ əʊ ow əw", r="ɹ ɻ", l="ɫ", w="ʍ", y="j", hh="h ɦ", ng="ŋ", d="ɾ", g="ɡ", ch="tʃ ʧ",
    jh="dʒ ʤ", th="θ", dh="ð", sh="ʃ", zh="ʒ",
)  # fmt: skip
# The Montreal Forced Aligner writes these allophones. Other languages have them as phonemes.
_ENGLISH_ALLOPHONES = index_by_member(k="c", g="ɟ", n="ɲ", l="ʎ", hh="ç", m="ɱ")
_ENGLISH_IPA = _IPA | _ENGLISH_ALLOPHONES
_GLOTTAL_STOP = "ʔ"  # occurs in English, but has no posture
_MOCHA = _COMMON_CONSONANTS | index_by_member(
    iy="ii iy", ih="i i@", eh="e eir", ae="a", aa="aa o", ao="oo", ah="uh", ax="@", uh="u",
    uw="uu", er="@@", ey="ei", ay="ai", oy="oi", aw="ow", ow="ou", hh="h", y="y", ng="ng",
    ch="ch", jh="jh", th="th", dh="dh", sh="sh", zh="zh",
)  # fmt: skip

# Lower-case letters are the same in SAMPA and IPA.
_IPA_BY_SAMPA = _parse_pairs(
    r"3`=ɝ @`=ɚ @@=ɜ r\=ɹ h\=ɦ A=ɑ E=ɛ I=ɪ O=ɔ Q=ɒ U=ʊ V=ʌ Y=ʏ @=ə {=æ }=ʉ 1=ɨ 2=ø 3=ɜ 6=ɐ 9=œ "
    "C=ç D=ð H=ɥ J=ɲ L=ʎ N=ŋ R=ʁ S=ʃ T=θ Z=ʒ 4=ɾ 5=ɫ ?=ʔ"
)
_SAMPA_SYMBOL = re.compile("|".join(map(re.escape, _IPA_BY_SAMPA)))
_SAMPA_DIACRITIC = re.compile(r"""_.|[:=~"%'!]""")

# Praat's backslash trigraphs, without the backslash.
_IPA_BY_TRIGRAPH = _parse_pairs(
    "ic=ɪ i-=ɨ ef=ɛ ae=æ as=ɑ ab=ɒ at=ɐ ct=ɔ vt=ʌ sw=ə sr=ɚ er=ɜ hs=ʊ u-=ʉ ng=ŋ tf=θ dh=ð sh=ʃ "
    "zh=ʒ rt=ɹ r.=ɻ fh=ɾ l~=ɫ h^=ɦ gs=ɡ wt=ʍ ?g=ʔ mj=ɱ nj=ɲ yt=ʎ c,=ç j-=ɟ :f=ː .f=ˑ '1=ˈ '2=ˌ "
    "^h=ʰ ^j=ʲ ^w=ʷ hr=˞ ~^=\u0303 0v=\u0325 |v=\u0329 Nv=\u032a cn=\u031a li=\u0361"
)
_TRIGRAPH = re.compile(r"\\(..)")
_DIACRITIC_CATEGORIES = ("Mn", "Lm", "Sk")  # Unicode: combining marks and modifier letters
_IPA_LETTER = re.compile("[a-zæçðøħŋœ\u0250-\u02afβθχᵻ]")
_STRESS_DIGITS = "012"


def strip_markup(label: str) -> str:
    """Return the symbol of the phone that was spoken, with its stress mark and diacritics."""
    label = label.strip()
    if match := _ERROR_ANNOTATION.fullmatch(label):
        label = match[1]
    elif match := _ENCLOSED_PHONE.fullmatch(label):
        label = match[1] or match[2]
    return _WORD_POSITION_SUFFIX.sub("", label)


def is_pause_label(label: str, is_word: bool = False) -> bool:
    """Return whether `label` marks a pause, in a tier of phones or, with `is_word`, of words."""
    label = label.strip().lower()
    if label in _PAUSE_LABELS or _ENCLOSED_PAUSE.fullmatch(label):
        return True
    return not is_word and (label in _PAUSE_NAMES or strip_markup(label) in _PAUSE_LABELS)


def expand_trigraphs(label: str) -> str:
    """Replace Praat's backslash codes by their IPA characters."""
    return _TRIGRAPH.sub(lambda match: _IPA_BY_TRIGRAPH.get(match[1], match[0]), label)


def strip_ipa_diacritics(label: str) -> str:
    label = unicodedata.normalize("NFD", expand_trigraphs(label))
    # These marks change the phone, so they are recomposed before the others are removed.
    label = label.replace("c\u0327", "ç").replace("ə˞", "ɚ")
    return "".join(
        character
        for character in label
        if unicodedata.category(character) not in _DIACRITIC_CATEGORIES
    ).rstrip(_STRESS_DIGITS + ":")


def convert_sampa_to_ipa(label: str) -> str:
    return _SAMPA_SYMBOL.sub(lambda match: _IPA_BY_SAMPA[match[0]], _SAMPA_DIACRITIC.sub("", label))


@functools.lru_cache(4096)
def convert_xsampa_to_ipa(label: str) -> str:
    """Return `label` in IPA with its diacritics, which `convert_sampa_to_ipa` removes."""
    symbols = _load_xsampa_symbols()
    pattern = "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
    ipa = re.sub(pattern, lambda match: symbols[match[0]], label.lstrip("\"%'"))
    return unicodedata.normalize("NFC", ipa.replace(TIE_BAR, ""))


@functools.cache
def _load_xsampa_symbols() -> dict[str, str]:
    rows = csv.DictReader(read_panphon_file("ipa-xsampa.csv").splitlines())
    return {row["X-SAMPA"]: row["IPA"] for row in rows} | {"@@": "ɜ", "_j": "ʲ", "_~": NASALIZED}


def look_up_arpabet(label: str) -> str | None:
    label = label.lower()
    unstressed_phone = _ARPABET.get(label.rstrip(_STRESS_DIGITS))
    return _ARPABET.get(label) or (unstressed_phone if unstressed_phone in VOWELS else None)


def is_ipa_phone(symbol: str) -> bool:
    """Return whether `symbol`, without diacritics, is a phone of any language."""
    return symbol in _IPA or _IPA_LETTER.fullmatch(symbol) is not None


def is_english_ipa_symbol(symbol: str) -> bool:
    return symbol in _ENGLISH_IPA or symbol == _GLOTTAL_STOP


@functools.lru_cache(4096)
def normalize_phone_label(label: str, alphabet: Alphabet = "arpabet") -> str | None:
    """Return the entry of PHONES for `label`, or None if it is unknown or not an English phone.

    ARPAbet and IPA may be mixed in one tier. `alphabet` then decides the symbols that both have.
    """
    if is_pause_label(label):
        return PAUSE
    if alphabet == "other":
        return None
    label = strip_markup(label)
    if alphabet == "mocha":
        return _MOCHA.get(label)
    if alphabet == "sampa":
        return _IPA.get(convert_sampa_to_ipa(label))
    symbol = strip_ipa_diacritics(label)
    if alphabet == "arpabet":
        phone = look_up_arpabet(label) or _IPA.get(symbol.lower())
        return phone or (None if label[-1].isdigit() else look_up_arpabet(symbol))
    if is_ipa_phone(symbol):
        return (_ENGLISH_IPA if alphabet == "english-ipa" else _IPA).get(symbol)
    return look_up_arpabet(label)


def parse_stress(label: str, alphabet: Alphabet) -> int | None:
    """Return a vowel's lexical stress (0 none, 1 primary, 2 secondary), or None if unmarked."""
    label = strip_markup(label)
    if alphabet == "arpabet" and (match := re.fullmatch("[A-Za-z]{2}([012])", label)):
        return int(match[1])
    primary_mark, secondary_mark = ('"', "%") if alphabet == "sampa" else ("ˈ", "ˌ")
    if primary_mark in label:
        return 1
    return 2 if secondary_mark in label else None
