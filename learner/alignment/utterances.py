"""A transcript as utterances and speakers' turns, and the speaker labels in its text."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from learner.alignment.transcripts import normalize_transcript

# Names that tell the speakers of one recording apart, and mean someone else in the next one.
_ROLE_NAME = re.compile(
    r"(?i:speaker|spkr?|talker|participant|subject|person|voice|channel|interviewe[re]|respondent"
    r"|informant|moderator|host|guest|experimenter|clinician|patient|child|adult"
    r"|unknown(?: speaker)?)(?:[ _-]?\d{1,2}|[ _-][A-Z])?"
    r"|[A-Z]|INV|INT|PAR|CHI|MOT|FAT|EXP"
)
_TIMESTAMP = r"[\[(]?\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?[\])]?"
_NAME = r"[^\W\d_][\w.'-]{0,30}(?: [\w.'-]{1,30}){0,2}"
_LINE_START = rf"\s*(?:[-–>]+\s*)?(?:{_TIMESTAMP}\s*)?"
_LABEL = re.compile(
    rf"{_LINE_START}(?P<star>\*+)?\[?(?P<name>{_NAME})\]?\**(?: ?{_TIMESTAMP})? ?:(?!\d|//)\**"
)
# Without a colon: "[Speaker 1] text", or a line such as "Speaker 1  0:03".
_BARE_LABEL = re.compile(
    rf"{_LINE_START}(?:\[(?P<enclosed>{_NAME})\]|(?P<heading>{_NAME})\s+{_TIMESTAMP}\s*$)"
)
_INLINE_LABEL = re.compile(rf"(?<=[.?!])\s(?=(?:{_ROLE_NAME.pattern}): )")
_LEADING_TIMESTAMP = re.compile(r"^\s*(?:\d{1,2}:\d\d:\d\d(?:[.,]\d+)?|\(\d{1,2}(?::\d\d){1,2}\))")
_HEADING = re.compile(r"(?i:step|chapter|part|section|lesson|number|item|rule|note|warning)\b")


class Turn(NamedTuple):
    """Consecutive words of one speaker, whose name is empty if the transcript gives none."""

    speaker: str
    text: str


class Utterance(NamedTuple):
    """Turns that follow each other between `start` and `end`, in seconds."""

    turns: tuple[Turn, ...]
    start: float = 0.0
    end: float = math.inf


class Transcript(NamedTuple):
    """The utterances of one recording, which may overlap. A text without times is one utterance.

    Attributes:
        path: the file that it was read from.
        is_incidental: whether it is of a kind that accompanies recordings for other purposes, as
            subtitles do. It is then passed over if it is not English, instead of being an error.
    """

    path: Path
    utterances: tuple[Utterance, ...]
    is_incidental: bool = False

    @property
    def text(self) -> str:
        """All turns on one line, without speaker labels."""
        return " ".join(turn.text for utterance in self.utterances for turn in utterance.turns)


def is_role_name(speaker: str) -> bool:
    """Return whether `speaker` is a name such as "A" or "Speaker 1", rather than a person's."""
    return _ROLE_NAME.fullmatch(speaker) is not None


def find_speaker_labels(lines: Iterable[str]) -> set[str]:
    """Return the names that start `lines` as speaker labels, and so are not spoken."""
    names, capitalized_names = set(), []
    for line in lines:
        if match := _LABEL.match(line):
            name, text = match["name"], line[match.end() :]
            if is_role_name(name) or match["star"]:
                names.add(name)
            elif _HEADING.match(name) or any(word[0].islower() for word in name.split()):
                continue
            elif name.isupper() and not text.isupper():
                names.add(name)
            capitalized_names.append(name)
    # One line may start with a spoken word and a colon. The aligner decides that case.
    return names.union(capitalized_names) if len(capitalized_names) > 1 else names


def split_turns(lines: Sequence[str], labels: Collection[str], speaker: str = "") -> list[Turn]:
    """Return the turns in `lines`. `speaker` speaks until one of `labels` starts a line."""
    turns: list[tuple[str, list[str]]] = []
    for line in (part for each in lines for part in _INLINE_LABEL.split(each)):
        match = _LABEL.match(line)
        if match and (match["name"] in labels or is_role_name(match["name"])):
            speaker, line = match["name"], line[match.end() :]
        elif (match := _BARE_LABEL.match(line)) and is_role_name(match[1] or match[2]):
            speaker, line = match[1] or match[2], line[match.end() :]
        if text := normalize_transcript(_LEADING_TIMESTAMP.sub("", line)):
            if not turns or turns[-1][0] != speaker:
                turns.append((speaker, []))
            turns[-1][1].append(text)
    return [Turn(speaker, " ".join(texts)) for speaker, texts in turns]


def parse_untimed_text(text: str) -> list[Utterance]:
    """Return one utterance that spans the recording, or none if `text` is blank."""
    lines = text.splitlines()
    turns = split_turns(lines, find_speaker_labels(lines))
    return [Utterance(tuple(turns))] if turns else []
