import numpy as np
import pytest

from trm.errors import InputError
from trm.ipa import LETTERS, parse_ipa_phone, segment_ipa
from trm.ipa_postures import get_ipa_posture
from trm.phone_features import get_ipa_symbol
from trm.phonological_features import FEATURE_NAMES, get_english_feature_matrix, get_feature_names
from trm.postures import ARTICULATED_REGIONS, PHONES, POSTURES


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("bɔ̃.ˈʒuːʁ", "b ɔ̃ ʒ ˈuː ʁ"),
        ("ˈt͜saɪ̯t", "t͡s ˈa ɪ̯ t"),
        ("ʧʰa˧˥ts", "t͡ʃʰ a t s"),
        ("ic\u0327gu\u0303", "i ç ɡ ũ"),
        ("a͡ɪdʒ", "a ɪ d͡ʒ"),
    ],
)
def test_words_are_segmented_into_phones(word, expected):
    assert segment_ipa(word) == tuple(expected.split())


def test_other_characters_are_named():
    with pytest.raises(InputError, match="character 'Q'"):
        segment_ipa("aQ")
    assert [parse_ipa_phone(label) for label in ("spn", "unk", "", "AA1")] == 4 * [None]


def test_feature_order_is_that_of_stored_models():
    assert " ".join(FEATURE_NAMES) == (
        "pause syllabic sonorant consonantal continuant delayed_release lateral nasal strident "
        "voiced spread_glottis constricted_glottis anterior coronal distributed labial high low "
        "back round tense front rhotic tap trill"
    )


def test_features_separate_all_letters_but_four_rare_ones():
    letters = LETTERS - set("ɱʜʢʡ")
    assert len(set(map(get_feature_names, letters))) == len(letters)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("ɔ̃", "ɔ", "nasal"), ("y", "i", "round"), ("pʰ", "p", "spread_glottis"), ("ɚ", "ə", "rhotic")],
)
def test_minimal_pairs_differ_in_one_feature(first, second, expected):
    assert get_feature_names(first) == get_feature_names(second) | {expected}


def test_english_diphthongs_move():
    onset, offset = get_english_feature_matrix().transpose(1, 0, 2)
    moving_phones = {PHONES[index] for index in np.flatnonzero((onset != offset).any(axis=1))}
    assert moving_phones == {"ey", "ay", "oy", "aw", "ow"}


def test_english_phones_keep_their_postures():
    for phone in set(POSTURES) - {"pau"}:
        assert get_ipa_posture(get_ipa_symbol(phone)) == POSTURES[phone]


@pytest.mark.parametrize(
    ("symbol", "region", "is_closed"),
    [("ʁ", 4, False), ("q", 4, True), ("ʈ", 6, True), ("ɲ", 6, True), ("x", 5, False),
     ("r", 7, False), ("ħ", 2, False), ("t͡s", 7, True), ("β", 8, False)],
)  # fmt: skip
def test_consonants_constrict_their_place(symbol, region, is_closed):
    posture = get_ipa_posture(symbol)
    assert ARTICULATED_REGIONS[np.argmin(posture.radii_cm)] == region
    assert region in posture.critical_regions
    assert (min(posture.radii_cm) < 0) == is_closed


def test_rounding_moves_only_the_lips_and_nasality_only_the_velum():
    rounded, spread = get_ipa_posture("y").radii_cm, get_ipa_posture("i").radii_cm
    assert rounded[:-1] == spread[:-1] and rounded[-1] < spread[-1] / 2
    assert get_ipa_posture("ɑ̃") == get_ipa_posture("ɑ")
    is_nasal = ["nasal" in get_feature_names(symbol) for symbol in ("ɑ̃", "ɴ", "ɑ", "")]
    assert is_nasal == [True, True, False, False]
