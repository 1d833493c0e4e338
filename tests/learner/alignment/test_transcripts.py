import pytest

from learner.alignment.pronunciation import Lexicon, load_lexicon, strip_stress
from learner.alignment.transcripts import is_english, parse_phrases


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        ("“You’re well‐known,” she said—'tis so.", "you're well known she said tis so"),
        ("18, 105 and 1,200", "eighteen one hundred five and one thousand two hundred"),
        ("in 1984, 1905, 2005", "in nineteen eighty four nineteen oh five two thousand five"),
        ("the 21st of the 1960s", "the twenty first of the nineteen sixties"),
        ("$1 or £5.50 & 2.05%", "one dollar or five pounds fifty and two point zero five percent"),
        ("at 9:05 dial 007", "at nine oh five dial zero zero seven"),
        ("so [cough] <unk> of\u00adten", "so often"),
        ("$5 million or £1.5bn", "five million dollars or one point five billion pounds"),
        ("-5, −2 or 3-5 in COVID-19", "minus five minus two or three five in covid nineteen"),
        (".5 of $0.25", "point five of twenty five cents"),
        ("so (laughs) &=sighs (0.5) *coughs* (be)cause (he left)", "so cause he left"),
    ],
)
def test_transcripts_are_split_into_spoken_words(transcript, expected):
    words = [word for readings in parse_phrases(transcript) for word in readings[0]]
    assert " ".join(words) == expected


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        ("THE NORTH WIND AND THE SUN WERE DISPUTING", True),
        ("Say bima again.", True),
        ("heed", True),
        ("La bise et le soleil se disputaient.", False),
        ("Einst stritten sich Nordwind und Sonne.", False),
        ("北风", False),
    ],
)
def test_other_languages_are_identified(transcript, expected):
    assert is_english(transcript) == expected


def test_dictionary_gives_all_variants_with_stress():
    assert load_lexicon().look_up("read") == [("R", "EH1", "D"), ("R", "IY1", "D")]
    assert load_lexicon().look_up("café") == load_lexicon().look_up("cafe")


@pytest.mark.parametrize(
    ("word", "expected"),
    [("blick", "B L IH K"), ("glimping", "G L IH M P IH NG"), ("wug's", "W AH G Z")],
)
def test_unlisted_words_are_guessed_by_analogy(word, expected):
    lexicon = Lexicon({key: value for key, value in load_lexicon().entries.items() if key != word})
    assert " ".join(map(strip_stress, lexicon.predict_pronunciation(word))) == expected


def test_word_without_vowels_is_spelled_and_other_scripts_are_not_guessed():
    assert " ".join(load_lexicon().predict_pronunciation("bxq")) == "B IY1 EH1 K S K Y UW1"
    assert load_lexicon().predict_pronunciation("мир") == ()


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("750", "seven hundred and fifty"),
        ("750", "seven fifty"),
        ("100", "a hundred"),
        ("1,200", "twelve hundred"),
        ("1984", "one thousand nine hundred eighty four"),
        ("2005", "twenty oh five"),
        ("0.05", "point oh five"),
        ("$5.50", "five dollars and fifty cents"),
        ("9:00", "nine"),
        ("May 5", "the fifth"),
        ("1½", "and a half"),
        ("3-5", "to five"),
        ("(he left)", ""),
    ],
)
def test_usual_readings_are_alternatives(text, reading):
    assert tuple(reading.split()) in parse_phrases(text)[-1]
