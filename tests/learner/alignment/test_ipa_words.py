import pytest

from learner.alignment.ipa_words import convert_to_ipa_words, find_ipa_words
from learner.alignment.transcripts import normalize_transcript
from learner.alignment.user_dictionary import load_dictionary
from trm.errors import InputError


def format_words(words):
    return " ".join("".join(word.phones) for word in words).replace("ˈ", "").replace("ˌ", "")


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "Les amis [bruit], bon !", "lez ami bɔ̃"),
        ("pt-BR", "bom sim campo", "bõ sĩ kɐ̃pʊ"),
        ("de", "Zeit", "t͡saɪt"),
        ("zh-CN", "中他", "ʈ͡ʂʊŋ tʰɑ"),
        ("ipa", "/ˈpʰa.ta/ [kʼaː]", "pʰata kʼaː"),
    ],
)
def test_transcripts_become_ipa(language, text, expected):
    assert format_words(convert_to_ipa_words(text, language)) == expected


def test_number_is_one_word():
    words = convert_to_ipa_words("Hay 35 gatos.", "es")
    assert [word.text for word in words] == ["hay", "35", "gatos"]
    assert format_words(words[1:2]).endswith("θinko")


@pytest.mark.parametrize(("language", "text"), [("ja", "弟"), ("th", "มัน"), ("ipa", "Paris")])
def test_unreadable_word_is_named(language, text):
    with pytest.raises(InputError, match=text):
        convert_to_ipa_words(text, language)


def test_normalization_keeps_only_the_modifiers_of_ipa():
    assert normalize_transcript("tʲa kʼa itʼs 19ᵗʰ") == "tʲa kʼa it's 19th"


@pytest.mark.parametrize(("locale", "expected"), [("fr", "bɔ̃"), ("en", None), ("kab", None)])
def test_common_voice_states_the_language(tmp_path, locale, expected):
    (tmp_path / "validated.tsv").write_text(f"path\tsentence\tlocale\na.mp3\tBon\t{locale}\n")
    words = find_ipa_words(tmp_path / "clips" / "a.mp3")
    assert (words and format_words(words)) == expected


@pytest.mark.parametrize("content", ["l' l\nrue ʁ y\nrue\t0.5\tr y\n", "l',/l/\r\nRue,ʁy,ry\r\n"])
def test_dictionary_with_foreign_phones_needs_no_language(tmp_path, content):
    (tmp_path / "words.dict").write_text(content, "utf-8")
    dictionary = load_dictionary(tmp_path / "words.dict", None)
    words = convert_to_ipa_words("L'rue.", dictionary.language, dictionary.entries)
    assert words == [("l'", ("l",), ()), ("rue", ("ʁ", "y"), (("r", "y"),))]
    with pytest.raises(InputError, match="'pont' is not in `dictionary`"):
        convert_to_ipa_words("pont", dictionary.language, dictionary.entries)


def test_unknown_language_is_refused():
    with pytest.raises(InputError, match="`language` is 'french'"):
        load_dictionary(None, "french")
