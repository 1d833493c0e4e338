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
