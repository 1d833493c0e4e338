import numpy as np
import pytest
import soundfile
from parselmouth.praat import call

from learner.labels import formats as label_formats
from learner.labels.formats import find_other_tiers, find_phones, find_tier, find_words
from learner.labels.intervals import Interval, label_frames
from learner.labels.textgrid import encode_textgrid
from trm.errors import InputError
from trm.postures import PHONES

TEA = [Interval(0.1, 0.2, "T"), Interval(0.2, 0.5, "IY1")]
LABEL_FILES = {
    "timit": ("a.PHN", "0 1600 h#\n1600 2400 tcl\n2400 3200 t\n3200 8000 iy\n"),
    "mocha": ("a.lab", "0 0.1 breath\n0.1 0.2 t\n0.2 0.5 ii\n"),
    "htk": ("a.lab", "0 1000000 sil -3.5\n1000000 2000000 t -9\n2000000 5000000 x^t-iy+x=x@1\n"),
    "esps": ("a.lab", "separator ;\nnfields 1\n#\n 0.1 26 #\n 0.2 26 t\n 0.5 26 i\n"),
    "table": (
        "phones.tsv",
        "\ufeffPhone;clip;End;start;x\r\nsil;a;0,1;0;\r\nIY1;a;0,5;0,2;\r\nT;a;0,2;0,1;\r\n\r\n",
    ),
    "table of file names": (
        "phones.tsv",
        "clip\tstart\tend\tphone\na.flac\t0\t.1\t\na.flac\t.1\t.2\tt\na.flac\t.2\t.5\tiː\n",
    ),
    "textgrid": ("a.textgrid", encode_textgrid({"phones": TEA}, 0.5).decode()),
}


def write_textgrid(directory, tiers):
    (directory / "a.TextGrid").write_bytes(encode_textgrid(tiers, 0.5))
    return directory / "a.wav"


@pytest.mark.parametrize("label_format", LABEL_FILES)
def test_every_label_format_gives_the_same_phones(tmp_path, label_format):
    name, content = LABEL_FILES[label_format]
    (tmp_path / name).write_bytes(content.encode())
    phones, _ = label_frames(find_phones(tmp_path / "a.wav"), 40)
    assert [PHONES[index] for index in phones] == ["pau"] * 8 + ["t"] * 8 + ["iy"] * 24
    assert find_tier(tmp_path / "a.wav", "phones") == find_phones(tmp_path / "a.wav")


def test_invalid_phone_time_names_the_line(tmp_path):
    (tmp_path / "phones.tsv").write_text("clip\tstart\tend\tphone\na\t0\tsoon\tp\n")
    with pytest.raises(InputError, match="phones.tsv, line 2"):
        find_phones(tmp_path / "a.wav")


def test_times_in_milliseconds_are_refused(tmp_path):
    (tmp_path / "a.lab").write_text("0 100 sil\n100 200 t\n200 500 iy\n")
    with pytest.raises(InputError, match="a.lab.*unit of time"):
        find_phones(tmp_path / "a.wav", duration_seconds=0.5)


def test_table_has_one_alphabet_for_all_clips(tmp_path):
    (tmp_path / "phones.tsv").write_text("clip,start,end,phone\na,0,1,S\nb,0,1,@\nb,1,2,I\n")
    assert find_phones(tmp_path / "a.wav")[0].phone == "sh"


def test_clip_number_without_leading_zeros_matches_unless_ambiguous(tmp_path):
    (tmp_path / "phones.tsv").write_text("clip,start,end,phone\n7,0,1,aa\n")
    assert find_phones(tmp_path / "007.wav")[0].phone == "aa"
    (tmp_path / "7.wav").touch()
    assert find_phones(tmp_path / "007.wav") is None


def test_maus_tier_is_sampa(tmp_path):
    tiers = {"MAU": [Interval(0, 0.5, "S")], "ORT-MAU": [Interval(0.1, 0.5, "sh")]}
    recording = write_textgrid(tmp_path, tiers)
    assert [interval.phone for interval in find_phones(recording)] == ["sh"]
    assert [word[:3] for word in find_words(recording)] == [(0.1, 0.5, "sh")]


def test_speaker_tiers_are_merged_without_overlapping_speech(tmp_path):
    tiers = {"A - phones": TEA, "B - phones": [Interval(0, 0.05, "M"), Interval(0.4, 0.5, "AA1")]}
    phones = find_phones(write_textgrid(tmp_path, tiers))
    assert [each[:3] for each in phones] == [(0, 0.05, "M"), (0.05, 0.1, ""), (0.1, 0.2, "T")]


def test_tier_named_phones_is_preferred_and_other_ties_are_refused(tmp_path):
    creak = [Interval(0, 0.5, "creak")]
    assert find_phones(write_textgrid(tmp_path, {"phonation": creak, "Phones": TEA}))[1:] == TEA
    with pytest.raises(InputError, match="phonetic, phonemic"):
        find_phones(write_textgrid(tmp_path, {"phonetic": TEA, "phonemic": TEA}))


@pytest.mark.parametrize(("duration_seconds", "expected_start"), [(2, 0.5), (4, 1.5), (1, None)])
def test_textgrid_that_starts_late_follows_the_recording(
    tmp_path, duration_seconds, expected_start
):
    textgrid = call("Create TextGrid", 1, 3, "phones", "")
    call(textgrid, "Insert boundary", 1, 1.5)
    call(textgrid, "Set interval text", 1, 2, "aa")
    call(textgrid, "Save as text file", str(tmp_path / "a.TextGrid"))
    soundfile.write(tmp_path / "a.wav", np.zeros(16000 * duration_seconds), 16000)
    if expected_start is None:
        with pytest.raises(InputError, match="a.TextGrid: it runs from 1 to 3 s"):
            find_tier(tmp_path / "a.wav", "phones")
    else:
        assert find_tier(tmp_path / "a.wav", "phones")[1].start == expected_start


@pytest.mark.parametrize("label_format", ["timit", "mocha", "table"])
def test_recognized_phones_do_not_hide_other_labels(tmp_path, label_format):
    recording = write_textgrid(tmp_path, {label_formats.RECOGNIZED_TIER: [Interval(0, 0.5, "M")]})
    assert [interval.phone for interval in find_phones(recording)] == ["m"]
    name, content = LABEL_FILES[label_format]
    (tmp_path / name).write_bytes(content.encode())
    assert [interval.phone for interval in find_phones(recording)] == ["pau", "t", "iy"]


def write_phone_tiers(directory, **labels_by_clip):
    for clip, labels in labels_by_clip.items():
        phones = [Interval(index, index + 1, label) for index, label in enumerate(labels.split())]
        content = encode_textgrid({"phones": phones}, len(phones))
        (directory / f"{clip}.TextGrid").write_bytes(content)


@pytest.mark.parametrize(
    ("labels", "other_labels", "expected"),
    [
        ("p y", ["p y uw", "y eh s"], ["p", "y"]),
        ("ɲ a", ["ʁ y", "p ø"], [None, "aa"]),
        ("ɲ a", ["ɹ i", "θ ɪ n"], ["n", "aa"]),
        ("S N", ["S I p", "s V N"], ["sh", "ng"]),
        ("b ao1", ["b ao4", "sh eng1", "zh ou1"], [None, None]),
        ("DH AH0", ["ʁ y", "p ø"], ["dh", "ax"]),
    ],
)
def test_directory_decides_the_alphabet_of_a_short_tier(tmp_path, labels, other_labels, expected):
    write_phone_tiers(tmp_path, a=labels, **dict(zip("bcd", other_labels)))
    assert [interval.phone for interval in find_phones(tmp_path / "a.wav")] == expected


def test_declared_alphabet_is_used(tmp_path):
    write_phone_tiers(tmp_path, a="S V N")
    assert find_phones(tmp_path / "a.wav", alphabet="sampa")[0].phone == "sh"


def test_tiers_keep_their_speakers(tmp_path):
    word = [Interval(0.1, 0.5, "tea")]
    tiers = {"A - phones": TEA, "B - phones": TEA, "A - words": word, "B - Style": word}
    recording = write_textgrid(tmp_path, tiers)
    phones = find_phones(recording, keep_overlaps=True)
    assert [phone.speaker for phone in phones] == ["", "A", "B", "A", "B"]
    assert [word.speaker for word in find_words(recording)] == ["A"]
    ((name, (interval,)),) = find_other_tiers(recording).items()
    assert (name, interval.label, interval.speaker) == ("style", "tea", "B")
