import pytest

from learner.labels.intervals import Interval, assign_alphabet
from trm.postures import PHONES


def read_phones(labels, prefer_sampa=False):
    intervals = assign_alphabet([(0, 1, label) for label in labels.split()], prefer_sampa)
    return " ".join(interval.phone or "?" for interval in intervals)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("sil DH AH0 S AH1 N Y R spn", "pau dh ax s ah n y r ?"),
        ("T aa S", "t aa s"),
        ("h# tcl t ix q dx axr", "pau t t ih ? d er"),
        ("<p:> D I s S V N T Z U E @", "pau dh ih s sh ah ng th zh uh eh ax"),
        (r'tS dZ "{ i: eI @U 3` r\ n= t_h j', "ch jh ae iy ey ow er r n t y"),
        ("S I p", "sh ih p"),
        ("c ɲ ʎ ɟ ç t̪ ɱ cʰ ʔ əw", "k n l g hh t m k ? ow"),
        ("æ̃ ɹ̥ t̚ iˑ t͡ʃ ˈɑː ə˞ c\u0327", "ae r t iy ch aa er hh"),
        (r"\sh \ng \sw \ae\~^ \tf t\^h i\:f", "sh ng ax ae th t iy"),
        ("ʃ aa m iy ə", "sh aa m iy ax"),
        ("breath dh i s w @ ii uh a u ou ow", "pau dh ih s w ax iy ah ae uh ow aw"),
    ],
)
def test_alphabet_is_detected_from_the_whole_tier(labels, expected):
    assert read_phones(labels) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("t y ʁ ø j ɲ", "t ? ? ? y ?"), ("ɪ ç x a", "ih ? ? aa"), ("t y R 2: @ C", "t ? ? ? ax ?")],
)
def test_phones_of_other_languages_are_not_mapped_to_english(labels, expected):
    assert read_phones(labels) == expected


def test_ambiguous_labels_follow_the_preference():
    assert read_phones("S V N") == "s v n"
    assert read_phones("S V N", prefer_sampa=True) == "sh ah ng"


def test_every_phone_name_maps_to_itself():
    assert read_phones(" ".join(PHONES)) == " ".join(PHONES)


@pytest.mark.parametrize(
    ("label", "alphabet", "expected"),
    [
        ("AH0", "arpabet", 0),
        ("ey2", "arpabet", 2),
        ("T", "arpabet", None),
        ("ˈɑ", "ipa", 1),
        ("%E", "sampa", 2),
        ("2", "sampa", None),
    ],
)
def test_stress_is_read_in_each_alphabet(label, alphabet, expected):
    assert Interval(0, 1, label, alphabet).stress == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("sil_S ay_S hh_B AE1_I d_E", "pau ay hh ae d"),
        ("ʃ_B i_E", "sh iy"),
        ("[SIL] AY1 {sp} (pause) [UNK]", "pau ay pau pau ?"),
        ("TH,S,s AH0,AO1*,s D,sil,d sil,AH0,a", "s ao pau ax"),
    ],
)
def test_markup_is_not_part_of_the_phone(labels, expected):
    assert read_phones(labels) == expected


@pytest.mark.parametrize(
    "labels",
    ["P a V i T e S o M u K EU", "B a D i V u S o", "sh eng1 b ao4 d eng3 zh ou1 h ao3 f eng1"],
)
def test_no_alphabet_is_forced_on_labels_that_fit_none(labels):
    assert set(read_phones(labels).split()) == {"?"}


def test_noises_and_notes_do_not_count_against_an_alphabet():
    assert read_phones("spn {NS} <unk> closure burst AA1") == "? ? ? ? ? aa"


def test_tier_without_an_arpabet_vowel_has_the_ipa_vowel_y():
    assert read_phones("p y") == "p ?"
    assert read_phones("p y uw") == "p y uw"
