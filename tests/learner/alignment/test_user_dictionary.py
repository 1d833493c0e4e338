import pytest

from learner.alignment.transcripts import parse_phrases
from learner.alignment.user_dictionary import load_dictionary
from trm.errors import InputError


@pytest.mark.parametrize(
    "content",
    [
        ";;; CMU\nDATA  D EY1 T AH0\nDATA(2)  D AE1 T AH0 # rare\n",
        "<unk>\tspn\ndata\t0.99\t0.1\t1.0\t1.0\td ey1 t ah0\ndata\t1\td ae1 t ah0\n",
        'word,phones\ndata,"D EY1 T AH0, D AE1 T AH0"\n',
        "data d ˈej t ə\ndata d ˈæ t ə\n",
    ],
)
def test_every_format_gives_the_same_pronunciations(tmp_path, content):
    (tmp_path / "words.dict").write_text(content, "utf-8")
    entries = load_dictionary(tmp_path / "words.dict", "en").entries
    assert entries == {"data": [("D", "EY1", "T", "AH0"), ("D", "AE1", "T", "AH0")]}


@pytest.mark.parametrize("line", ["data", "data D QX1", "phones,word"])
def test_invalid_entry_is_named(tmp_path, line):
    (tmp_path / "words.dict").write_text(f"tea T IY1\n{line}")
    with pytest.raises(InputError, match="words.dict, line 2"):
        load_dictionary(tmp_path / "words.dict", "en")


def test_listed_token_is_one_word():
    assert parse_phrases("See R2-D2.", {"r2-d2"}) == [(("see",),), (("r2-d2",),)]
