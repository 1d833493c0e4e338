import math

import pytest

from learner.alignment.layouts import list_annotation_paths, read_transcript
from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid
from trm.errors import InputError

INTERVIEW = [(0.5, 2.0, "Ann", "How much was it?"), (1.5, 61.25, "Bob", "Nine pounds.")]


def make_textgrid(**tiers):
    intervals = {name: [Interval(*row) for row in rows] for name, rows in tiers.items()}
    return encode_textgrid(intervals, 70).decode()


def make_elan(tiers, header=""):
    times = (500, 2000, 1500, 61250)
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{time}" TIME_VALUE="{time}"/>' for time in times)
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT>'
        f"<HEADER>{header}</HEADER><TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"
    )


def make_elan_tier(attributes, text, span=None, parent=None):
    element = "ALIGNABLE_ANNOTATION" if span else "REF_ANNOTATION"
    links = f'ANNOTATION_REF="{parent}"'
    if span:
        links = f'TIME_SLOT_REF1="t{span[0]}" TIME_SLOT_REF2="t{span[1]}"'
    return (
        f'<TIER {attributes}><ANNOTATION><{element} ANNOTATION_ID="{text}" {links}>'
        f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{element}></ANNOTATION></TIER>"
    )


INTERVIEW_FILES = {
    "textgrid": (
        "a.TextGrid",
        make_textgrid(
            Ann=[(0.5, 2, "How much was it?")],
            Bob=[(1.5, 61.25, "Nine pounds.")],
            notes=[(3, 4, "a door closes")],
            mood=[(3, 40, "calm")],
        ),
    ),
    "srt": (
        "a.SRT",
        "1\r\n00:00:00,500 --> 00:00:02,000\r\nAnn: <i>How much</i>\r\nwas it?\r\n\r\n"
        "2\r\n00:00:01,500 --> 00:01:01,250\r\n{\\an8}- Bob: Nine pounds.\r\n",
    ),
    "vtt": (
        "a.vtt",
        "WEBVTT\nKind: captions\n\nfirst\n00:00.500 --> 00:02.000 align:start\n"
        "<v Ann>How much&nbsp;was it?</v>\n\nNOTE checked\ntwice\n\n"
        "second\n00:01.500 --> 01:01.250\n<v.loud Bob>Nine pounds.\n",
    ),
    "chat": (
        "a.cha",
        "@UTF8\n@Begin\n*Ann:\tHow much &=coughs\n\twas it? \x15500_2000\x15\n%mor:\tadv|how\n"
        "\tqn|much\n*Bob:\t<Nine> [!] (.) pou:nds. [+ exc] \x151500_61250\x15\n@End\n",
    ),
    "fave": ("a.txt", "A\tAnn\t0.5\t2\tHow much was it?\nB\tBob\t1.5\t61.25\tNine +pounds.\n"),
    "fave with a header, from a spreadsheet": (
        "a.txt",
        'ID;Name;Start;End;Text\n1;Ann;0,5;2,0;"How much was it?"\n2;Bob;1,5;61,25;Nine pounds.\n',
    ),
    "elan export": (
        "a.txt",
        "tx\tAnn\t00:00:00.500\t0.5\t00:00:02.000\t2.0\t00:00:01.500\t1.5\tHow much was it?\n"
        "tx2\tBob\t00:00:01.500\t1.5\t00:01:01.250\t61.25\t00:00:59.750\t59.75\tNine pounds.\n",
    ),
    "elan": (
        "a.eaf",
        make_elan(
            make_elan_tier('TIER_ID="Ann"', "How much was it?", (500, 2000))
            + make_elan_tier(
                'TIER_ID="fr" PARENT_REF="Ann"', "Quel prix", parent="How much was it?"
            )
            + make_elan_tier('TIER_ID="B" PARTICIPANT="Bob"', "Nine pounds.", (1500, 61250))
        ),
    ),
    "elan with dependent text": (
        "a.eaf",
        make_elan(
            make_elan_tier('TIER_ID="ref@Ann"', "r1", (500, 2000))
            + make_elan_tier(
                'TIER_ID="tx@Ann" PARENT_REF="ref@Ann"', "How much was it?", None, "r1"
            )
            + make_elan_tier('TIER_ID="tx@Bob"', "Nine pounds.", (1500, 61250))
        ),
    ),
}


def read_rows(directory, name, content):
    (directory / name).write_bytes(content.encode())
    transcript = read_transcript(directory / "a.wav")
    if transcript is None:
        return None
    assert transcript.path in list_annotation_paths(directory / "a.wav")
    rows = []
    for utterance in transcript.utterances:
        for speaker, text in utterance.turns:
            if rows and rows[-1][:3] == (utterance.start, utterance.end, speaker):
                text = f"{rows.pop()[3]} {text}"
            rows.append((utterance.start, utterance.end, speaker, text))
    return rows


@pytest.mark.parametrize("transcript_format", INTERVIEW_FILES)
def test_every_format_gives_the_same_utterances(tmp_path, transcript_format):
    assert read_rows(tmp_path, *INTERVIEW_FILES[transcript_format]) == INTERVIEW


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Speaker 1: Yes.\nIt is.\nSpeaker 2: No.",
            [("Speaker 1", "Yes. It is."), ("Speaker 2", "No.")],
        ),
        ("Q: Why? A: Because.", [("Q", "Why?"), ("A", "Because.")]),
        ("*MOT:\tcome here .", [("MOT", "come here .")]),
        ("[00:01:02] SMITH: Yes", [("SMITH", "Yes")]),
        ("Mary Ann (0:03): Yes\nJo: No", [("Mary Ann", "Yes"), ("Jo", "No")]),
        ("Speaker 1  0:03\nYes", [("Speaker 1", "Yes")]),
        ("He said: go\nShe said: stay", [("", "He said: go She said: stay")]),
        ("Step 1: stir\nStep 2: pour", [("", "Step 1: stir Step 2: pour")]),
        ("one, two, 3, 4, five", [("", "one, two, 3, 4, five")]),
    ],
)
def test_speaker_labels_are_not_words(tmp_path, text, expected):
    assert read_rows(tmp_path, "a.txt", text) == [(0, math.inf, *turn) for turn in expected]


def test_chat_turns_without_times_lie_between_their_neighbors(tmp_path):
    content = (
        "*A:\tone \x150_1000\x15\n*B:\t&-um xxx (be)cause\n*A:\ttwo \x153000_4000\x15\n*B:\tend"
    )
    assert read_rows(tmp_path, "a.cha", content) == [
        (0, 1, "A", "one"),
        (1, 3, "B", "um cause"),
        (3, 4, "A", "two"),
        (4, math.inf, "B", "end"),
    ]


def test_elan_times_follow_the_offset_of_the_recording(tmp_path):
    header = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///data/a.wav" TIME_ORIGIN="1000"/>'
    content = make_elan(make_elan_tier('TIER_ID="default"', "Hello", (500, 2000)), header)
    assert read_rows(tmp_path, "a.eaf", content) == [(1.5, 3, "", "Hello")]


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        (
            {"words": [(1, 2, "i"), (2, 3, "do"), (4, 5, "so")]},
            [(1, 3, "", "i do"), (4, 5, "", "so")],
        ),
        ({"ann": [(1, 2, "heed")]}, [(1, 2, "ann", "heed")]),
        ({"ann": [(1, 2, "i")], "phones": [(1, 2, "AY1")]}, None),
        ({"v": [(1, 2, "ae"), (3, 4, "iy")], "condition": [(0, 5, "fast speech")]}, None),
    ],
)
def test_only_tiers_of_text_are_transcripts(tmp_path, tiers, expected):
    assert read_rows(tmp_path, "a.TextGrid", make_textgrid(**tiers)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.srt", "1\n00:00:02,000 --> 00:00:01,000\nYes", "a.srt, line 2: 2 s to 1 s"),
        ("a.vtt", "WEBVTT\n\nsoon --> later\nYes", "a.vtt, line 3"),
        ("a.txt", "A\tAnn\tn/a\t1\tYes\nA\tAnn\t1\t2\tNo", "a.txt, line 1"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>", "a.eaf: is not a valid ELAN file"),
        ("a.txt", "A\tAnn\t0\t1\tYes\nA\tAnn\t1\tlater\tNo", "a.txt, line 2"),
    ],
)
def test_invalid_files_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path, name, content)
