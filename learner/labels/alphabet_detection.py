"""Deciding the alphabet of a tier, from its own labels and those of the rest of its corpus."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from learner.labels.alphabets import (
    Alphabet,
    convert_sampa_to_ipa,
    is_english_ipa_symbol,
    is_ipa_phone,
    is_pause_label,
    look_up_arpabet,
    normalize_phone_label,
    strip_ipa_diacritics,
    strip_markup,
)

# An alphabet does not fit a tier if both limits are exceeded by the labels outside it.
MAX_OUTSIDE_FRACTION = 0.2  # of the intervals
MAX_OUTSIDE_SYMBOLS = 1
MIN_DECISIVE_LABEL_COUNT = 100  # a tier of this length needs no evidence from other files
MIN_FOREIGN_TIER_FRACTION = 0.2  # of a corpus's IPA tiers, for the corpus not to be English
MAX_SYMBOLS_WITHOUT_LOWER_CASE_CONSONANT = 4  # in SAMPA, whose common consonants are lower case

_ALPHABET_ORDER: tuple[Alphabet, ...] = ("arpabet", "ipa", "sampa", "mocha")
# Noises, notes and interval numbers occur beside any alphabet.
_NON_PHONE_LABEL = re.compile(r"(?i:spn|nsn|oov|unk|err|[a-z]{4,})|[<{(*].*[>})*]|[\d?]+|.* .*")
_NON_ASCII_IPA_LETTER = re.compile("[æçðøħŋœ\u0250-\u02afβθχᵻ]")
# Affricates and diphthongs of other languages than English.
_IPA_SEQUENCE = re.compile("ts|dz|pf|[td][ʃʒɕʑʂʐ]|[aeiouyæɐɑɒɔəɛɜɪʊʌʏøœ]{2,3}")
_SAMPA_UPPER_CASE_CONSONANTS = frozenset("CDHJLNRSTZ")
_LOWER_CASE_CONSONANT = re.compile("[b-df-hj-np-tv-xz]")


class CorpusEvidence(NamedTuple):
    """What the tiers of a corpus show about its alphabet.

    Attributes:
        tier_counts: for each alphabet, the number of tiers that no other alphabet fits better.
        is_foreign: whether its IPA has phones that English lacks.
        other_symbols: its symbols if no alphabet fits it, and otherwise none.
    """

    tier_counts: Counter[Alphabet]
    is_foreign: bool
    other_symbols: frozenset[str]


def detect_alphabet(
    labels: Iterable[str], prefer_sampa: bool = False, corpus: CorpusEvidence | None = None
) -> Alphabet:
    """Return the alphabet that contains the most distinct `labels`, or "other" if none fits them.

    A tie is decided by `prefer_sampa`, then by `corpus`, then in the order ARPAbet, IPA, SAMPA
    and MOCHA's.
    """
    symbols = _count_symbols(labels)
    candidates = _list_best_alphabets(symbols)
    if prefer_sampa and "sampa" in candidates:
        return "sampa"
    candidates = [alphabet for alphabet in candidates if _fits_alphabet(symbols, alphabet)]
    if not candidates or (
        corpus and 2 * len(corpus.other_symbols & set(symbols)) >= len(symbols) > 0
    ):
        return "other"
    if "ipa" in candidates and "y" in symbols:
        # Only consonants are common to ARPAbet and IPA, so `p y` would be a word without a vowel.
        candidates.sort(key=lambda alphabet: alphabet != "ipa")
    alphabet = max(candidates, key=lambda each: corpus.tier_counts[each] if corpus else 0)
    if (
        alphabet == "ipa"
        and not _has_foreign_phones(symbols)
        and not (corpus and corpus.is_foreign)
    ):
        return "english-ipa"
    return alphabet


def is_decisive(labels: Iterable[str]) -> bool:
    """Return whether `labels` decide their alphabet whatever the rest of the corpus holds."""
    symbols = _count_symbols(labels)
    is_upper_case_arpabet = all(each.isupper() and look_up_arpabet(each) for each in symbols)
    return symbols.total() >= MIN_DECISIVE_LABEL_COUNT or (
        is_upper_case_arpabet and _list_best_alphabets(symbols) == ["arpabet"]
    )


def collect_evidence(tiers: Iterable[Iterable[str]]) -> CorpusEvidence:
    """Summarize the labels of each tier. The tiers may be in different alphabets."""
    tier_counts: Counter[Alphabet] = Counter()
    tier_count = foreign_count = 0
    inexact_tiers = []
    for symbols in filter(None, map(_count_symbols, tiers)):
        tier_count += 1
        alphabets = _list_best_alphabets(symbols)
        tier_counts.update(each for each in alphabets if _fits_alphabet(symbols, each))
        foreign_count += "ipa" in alphabets and _has_foreign_phones(symbols)
        if all(_list_outside_symbols(symbols, alphabet) for alphabet in alphabets):
            inexact_tiers.append(symbols)
    pooled = sum(inexact_tiers, Counter[str]())
    is_other = 2 * len(inexact_tiers) > tier_count and not any(
        _fits_alphabet(pooled, alphabet) for alphabet in _list_best_alphabets(pooled)
    )
    is_foreign = foreign_count > MIN_FOREIGN_TIER_FRACTION * tier_counts["ipa"]
    return CorpusEvidence(tier_counts, is_foreign, frozenset(pooled if is_other else ()))


def _count_symbols(labels: Iterable[str]) -> Counter[str]:
    symbols: Counter[str] = Counter()
    for label, count in Counter(labels).items():
        if not is_pause_label(label):
            symbols[strip_markup(label)] += count
    return symbols


def _list_best_alphabets(symbols: Counter[str]) -> list[Alphabet]:
    """Return the alphabets that contain the most of the distinct `symbols`."""
    arpabet_symbols = list(filter(look_up_arpabet, symbols))
    counts = (
        # An ARPAbet tier has one letter case; in SAMPA the case distinguishes phones.
        max(sum(map(str.isupper, arpabet_symbols)), sum(map(str.islower, arpabet_symbols))),
        sum(is_ipa_phone(strip_ipa_diacritics(each)) for each in symbols),
        # Numbered intervals are more common than the SAMPA phones that are written as digits.
        sum(is_ipa_phone(convert_sampa_to_ipa(each)) for each in symbols if not each.isdigit()),
        sum(normalize_phone_label(each, "mocha") is not None for each in symbols),
    )
    return [alphabet for alphabet, count in zip(_ALPHABET_ORDER, counts) if count == max(counts)]


def _list_outside_symbols(symbols: Counter[str], alphabet: Alphabet) -> list[str]:
    """Return the `symbols` that look like phones, and are not phones in `alphabet`."""
    has_ipa_letters = any(_NON_ASCII_IPA_LETTER.search(strip_ipa_diacritics(s)) for s in symbols)
    if has_ipa_letters and alphabet in ("arpabet", "ipa"):
        return []  # no other alphabet has these letters, and these two may be mixed

    def is_inside(symbol: str) -> bool:
        if alphabet == "arpabet":
            return look_up_arpabet(symbol) is not None
        if alphabet == "mocha":
            return normalize_phone_label(symbol, alphabet) is not None
        ipa = convert_sampa_to_ipa(symbol) if alphabet == "sampa" else strip_ipa_diacritics(symbol)
        return is_ipa_phone(ipa) or _IPA_SEQUENCE.fullmatch(ipa) is not None

    return [each for each in symbols if not (is_inside(each) or _NON_PHONE_LABEL.fullmatch(each))]


def _fits_alphabet(symbols: Counter[str], alphabet: Alphabet) -> bool:
    outside_symbols = _list_outside_symbols(symbols, alphabet)
    if (
        alphabet == "sampa"
        and not _SAMPA_UPPER_CASE_CONSONANTS.isdisjoint(symbols)
        and not any(map(_LOWER_CASE_CONSONANT.match, symbols))
    ):
        return not outside_symbols and len(symbols) <= MAX_SYMBOLS_WITHOUT_LOWER_CASE_CONSONANT
    outside_count = sum(symbols[symbol] for symbol in outside_symbols)
    return (
        len(outside_symbols) <= MAX_OUTSIDE_SYMBOLS
        or outside_count <= MAX_OUTSIDE_FRACTION * symbols.total()
    )


def _has_foreign_phones(symbols: Iterable[str]) -> bool:
    ipa_symbols = filter(is_ipa_phone, map(strip_ipa_diacritics, symbols))
    return not all(map(is_english_ipa_symbol, ipa_symbols))
