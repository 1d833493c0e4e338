import parselmouth
import pytest
from parselmouth.praat import call

from learner.alignment.forced_alignment import Alignment
from learner.alignment.generated_textgrids import (
    build_tiers,
    compute_provenance,
    get_textgrid_status,
    has_stale_textgrid,
)
from learner.alignment.user_dictionary import UserDictionary
from learner.labels.formats import find_phones, find_tier, find_words
from learner.labels.intervals import Interval
from learner.labels.provenance import add_provenance
from learner.labels.textgrid import encode_textgrid

WORDS = [Interval(0, 0.4, "oh", speaker="A"), Interval(0.3, 0.5, "eh", speaker="B")]
PHONES = [Interval(0, 0.4, "OW1", speaker="A"), Interval(0.3, 0.5, "EH1", speaker="B")]


def write_textgrid(recording, alignment=None):
    tiers = build_tiers(alignment or Alignment(WORDS[:1], PHONES[:1], {}))
    content = add_provenance(encode_textgrid(tiers, 0.5), compute_provenance(recording))
    recording.with_suffix(".TextGrid").write_bytes(content)


def get_status(recording, *arguments):
    expected = compute_provenance(recording, *arguments)
    return get_textgrid_status(recording.with_suffix(".TextGrid"), expected)


@pytest.fixture
def recording(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"audio")
    (tmp_path / "metadata.csv").write_text("a|Oh")
    assert get_status(tmp_path / "a.wav") == "absent"
    write_textgrid(tmp_path / "a.wav")
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("metadata.csv", "a|Oh\nb|Another", "current"),
        ("metadata.csv", "a|Oh no", "stale"),
        ("a.txt", "Owe", "stale"),
        ("a.wav", "other audio", "stale"),
        ("metadata.csv", "b|Another", "user"),  # it now holds the only copy of the words
    ],
)
def test_status_follows_the_inputs(recording, name, content, expected):
    recording.with_name(name).write_text(content)
    assert get_status(recording) == expected
    assert has_stale_textgrid(recording) == (expected == "stale")


def test_dictionary_and_settings_are_inputs(recording):
    dictionary = UserDictionary({}, "0123")
    assert get_status(recording, dictionary) == get_status(recording, None, [2]) == "stale"
    assert has_stale_textgrid(recording, dictionary)


def test_added_transcript_makes_an_estimate_stale(recording):
    recording.with_name("metadata.csv").unlink()
    write_textgrid(recording)
    assert get_status(recording) == "current"
    recording.with_suffix(".txt").write_text("Oh")
    assert has_stale_textgrid(recording)
    assert find_phones(recording, use_generated=False) is None
    assert find_words(recording, use_generated=False) is None


@pytest.mark.parametrize(
    ("old", "new", "status", "phone"),
    [(b"\n", b"\r\n", "current", "uw"), (b"OW1", b"AA1", "user", "aa")],
)
def test_only_a_corrected_textgrid_outranks_other_labels(recording, old, new, status, phone):
    recording.with_name("phones.tsv").write_text("clip,start,end,phone\na,0,0.4,uw\n")
    path = recording.with_suffix(".TextGrid")
    path.write_bytes(path.read_bytes().replace(old, new))
    assert get_status(recording) == status
    assert find_phones(recording)[0].phone == find_tier(recording, "phones")[0].phone == phone


def test_praat_opens_the_tiers_and_saving_makes_them_the_users(recording):
    write_textgrid(recording, Alignment(WORDS, PHONES, {"eh": "EH1"}))
    path = str(recording.with_suffix(".TextGrid"))
    textgrid = parselmouth.read(path)
    names = [call(textgrid, "Get tier name", number) for number in range(1, 6)]
    assert names == ["A - words", "A - phones", "B - words", "B - phones", "B - guessed"]
    assert find_phones(recording, keep_overlaps=True) == PHONES
    call(textgrid, "Save as text file", path)
    assert get_status(recording) == "user"
