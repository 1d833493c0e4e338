import parselmouth
import pytest
from parselmouth.praat import call

from learner.labels.intervals import Interval
from learner.labels.textgrid import encode_textgrid, read_textgrid
from trm.errors import InputError

SAVE_COMMANDS = [
    "Save as text file",
    "Save as short text file",
    "Save as chronological text file",
    "Save as binary file",
]
WORD = 'say "tea" 3! \N{MUSICAL SYMBOL G CLEF}\nxmin = 2'


def write_with_praat(path, save_command):
    textgrid = call("Create TextGrid", 0, 0.5, "words marks phones", "marks")
    call(textgrid, "Set interval text", 1, 1, WORD)
    call(textgrid, "Insert point", 2, 0.3, "H*")
    for number, (start, label) in enumerate([(0.1, "tʰ"), (0.2, "iː")], 2):
        call(textgrid, "Insert boundary", 3, start)
        call(textgrid, "Set interval text", 3, number, label)
    call(textgrid, save_command, str(path))
    return path


@pytest.fixture
def textgrid_path(tmp_path):
    phones = [Interval(0.1, 0.2, "T"), Interval(0.2, 0.4, "IY1")]
    (tmp_path / "a.TextGrid").write_bytes(encode_textgrid({"phones": phones}, 0.5))
    return tmp_path / "a.TextGrid"


@pytest.mark.parametrize("save_command", SAVE_COMMANDS)
def test_every_praat_format_gives_the_same_tiers(tmp_path, save_command):
    tiers = read_textgrid(write_with_praat(tmp_path / "a.TextGrid", save_command)).tiers
    assert {name: [each[:3] for each in tier] for name, tier in tiers.items()} == {
        "words": [(0, 0.5, WORD)],
        "phones": [(0, 0.1, ""), (0.1, 0.2, "tʰ"), (0.2, 0.5, "iː")],
    }


def test_praat_reads_a_written_textgrid(tmp_path):
    path = tmp_path / "a.TextGrid"
    path.write_bytes(encode_textgrid({"words": [Interval(0.25, 3600.125, WORD)]}, 7200))
    textgrid = parselmouth.read(str(path))
    assert call(textgrid, "Get number of intervals", 1) == 3
    assert call(textgrid, "Get label of interval", 1, 2) == WORD
    assert call(textgrid, "Get end time of interval", 1, 2) == 3600.125


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("intervals: size = 4", "intervals: size = 2"),
        ("size = 1\n", "size = 0\n"),
        ("0.", "0,"),
        (" = ", "="),
        ("item []:", 'item []: ! 2 "comments"'),
    ],
)
def test_edited_textgrid_keeps_all_intervals(textgrid_path, old, new):
    expected = read_textgrid(textgrid_path)
    assert old in textgrid_path.read_text()
    textgrid_path.write_text(textgrid_path.read_text().replace(old, new))
    assert read_textgrid(textgrid_path) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("xmax = 0.4", "xmax = 0.15", "interval 3 of the tier phones starts at 0.2"),
        ("intervals: size = 4", "intervals: size = 9", "declares 9 intervals and holds 4"),
        ('"TextGrid"', '"PitchTier"', "object class"),
    ],
)
def test_invalid_textgrid_names_the_cause(textgrid_path, old, new, message):
    textgrid_path.write_text(textgrid_path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"a.TextGrid.*{message}"):
        read_textgrid(textgrid_path)
