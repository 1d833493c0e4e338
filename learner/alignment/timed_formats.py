"""Transcripts with times: SRT and WebVTT subtitles, CHAT, and tables such as FAVE's."""

import csv
import html
import itertools
import math
import re
from pathlib import Path

from learner.alignment.transcripts import normalize_transcript
from learner.alignment.utterances import Turn, Utterance, find_speaker_labels, split_turns
from trm.errors import InputError
from trm.file_format import read_text

MAX_TABLE_HEADER_ROWS = 3
FAVE_ANNOTATION_SPEAKERS = ("noise", "style")

_TIME = re.compile(r"(?:\d{1,3}:){0,2}(?:\d{1,9}(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d\d?)?")
_CUE_TIMES = re.compile(rf"\s*({_TIME.pattern})\s*-{{1,2}}>\s*({_TIME.pattern})(?:\s.*)?")
_VOICE_TAG = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]+)>")
_STYLE_TAG = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_WORD_TIME_TAG = re.compile(r"<\d[\d:.]+>")
_METADATA_BLOCK = re.compile(r"(NOTE|STYLE|REGION)\b")

_CHAT_TURN = re.compile(r"\*([^\s:]+):(.*)")
_CHAT_BULLET = re.compile(r'\x15(?:%\w+:"[^"]*"_)?(\d+)_(\d+)-?\x15|[•·]?\b(\d+)_(\d+)\b[•·]?')
_CHAT_UNSPOKEN = re.compile(
    r"""
    \[[^\[\]]*\]  # comments, replacements, and marks of repetition or overlap
    | (?<![^\s<]) (?: &[=*{}+~]\S* | 0\S* | \+\S* | (?:xxx|yyy|www)\b )  # events, fragments, codes
    | @[\w:$]+  # the marker of a special form
    | \([^()]*\)  # pauses, and sounds that were omitted
    | &-? | [<>:^↑↓≠ˈˌ]
    """,
    re.VERBOSE,
)


def parse_time(text: str) -> float:
    """Return the seconds in a match of `[[hours:]minutes:]seconds`."""
    parts = reversed(text.replace(",", ".").split(":"))
    return sum(float(part) * 60**power for power, part in enumerate(parts))


def make_utterance(location: str, turns: list[Turn], start: float, end: float) -> Utterance:
    """Return the utterance, or raise an InputError that starts with `location`."""
    if not 0 <= start <= end:
        raise InputError(f"{location}: {start:g} s to {end:g} s is not a time interval")
    return Utterance(tuple(turns), start, end)


def read_subtitles(path: Path) -> list[Utterance]:
    """Read SRT or WebVTT. A speaker is named by a voice tag, or by a label such as `ANN:`."""
    text = read_text(path)
    cues = _split_cues(path, text)
    labels = find_speaker_labels(_STYLE_TAG.sub("", line) for *_, lines in cues for line in lines)
    is_rolling = (
        _WORD_TIME_TAG.search(text) is not None
    )  # YouTube repeats each line in the next cue
    utterances = []
    speaker = previous_line = ""
    for line_number, start, end, lines in cues:
        turns = []
        for line in lines:
            voices = [speaker, *_VOICE_TAG.split(line)]
            for speaker, part in zip(voices[::2], voices[1::2]):
                part = html.unescape(_STYLE_TAG.sub("", part)).strip()
                if part and not (is_rolling and part == previous_line):
                    turns += split_turns([part], labels, speaker.strip())
                    previous_line = part
                    speaker = turns[-1].speaker if turns else speaker
        if turns:
            utterances.append(make_utterance(f"{path}, line {line_number}", turns, start, end))
    return utterances


def _split_cues(path: Path, text: str) -> list[tuple[int, float, float, list[str]]]:
    """Return the line number, the start, the end and the lines of text of each cue."""
    cues: list[tuple[int, float, float, list[str]]] = []
    lines = [line.strip() for line in text.splitlines()]
    is_metadata = False
    for index, line in enumerate(lines):
        starts_block = index == 0 or not lines[index - 1]
        precedes_times = _CUE_TIMES.fullmatch("".join(lines[index + 1 : index + 2]))
        if match := _CUE_TIMES.fullmatch(line):
            cues.append((index + 1, parse_time(match[1]), parse_time(match[2]), []))
            is_metadata = False
        elif "-->" in line:
            raise InputError(f"{path}, line {index + 1}: {line!r:.60} is not a time interval")
        elif starts_block and _METADATA_BLOCK.match(line) and text.lstrip().startswith("WEBVTT"):
            is_metadata = True
        elif precedes_times and (line.isdecimal() or (starts_block and cues and cues[-1][-1])):
            continue  # the identifier of the next cue
        elif line and cues and not is_metadata:
            cues[-1][-1].append(line)
    if not cues and any(line and not line.startswith("WEBVTT") for line in lines):
        raise InputError(f"{path}: has no line of times, such as 00:00:01,000 --> 00:00:02,500")
    return cues


def read_chat(path: Path) -> list[Utterance]:
    """Read the main tiers of TalkBank's CHAT. Turns without times lie between their neighbors."""
    records: list[tuple[int, list[str]]] = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if line.lstrip().startswith(("*", "%", "@")):
            records.append((line_number, [line.lstrip()]))
        elif records:
            records[-1][1].append(line)
    utterances: list[Utterance] = []
    untimed_turns: list[Turn] = []
    previous_end = 0.0
    for line_number, lines in records:
        if not (match := _CHAT_TURN.match(" ".join(lines))):
            continue
        bullets = _CHAT_BULLET.findall(match[2])
        times = [float(time) / 1000 for bullet in bullets for time in bullet if time]
        text = normalize_transcript(_CHAT_UNSPOKEN.sub("", _CHAT_BULLET.sub(" ", match[2])))
        turns = [Turn(match[1], text.replace("+", " "))] if re.search(r"\w", text) else []
        if not times:
            untimed_turns += turns
            continue
        if untimed_turns:
            utterances.append(Utterance(tuple(untimed_turns), *sorted([previous_end, times[0]])))
        if turns:
            location = f"{path}, line {line_number}"
            utterances.append(make_utterance(location, turns, times[0], times[-1]))
        untimed_turns, previous_end = [], max(previous_end, times[-1])
    if untimed_turns:
        utterances.append(Utterance(tuple(untimed_turns), previous_end, math.inf))
    return utterances


def parse_utterance_table(path: Path, text: str) -> list[Utterance] | None:
    """Parse rows of `[code] [name] start end text`, or return None if `text` is not such a table.

    FAVE has all five columns, ELAN's export may add durations, and Audacity has the last three.
    """
    lines = [
        (number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip("\t ;,")
    ]
    for delimiter in "\t;,":
        rows = [_split_table_row(line, delimiter) for _, line in lines[: MAX_TABLE_HEADER_ROWS + 1]]
        if any(rows):
            # A row with a time is data, and so an error if it is invalid.
            first_index = next(
                index
                for index, (_, line) in enumerate(lines)
                if rows[index] or any(map(_TIME.fullmatch, line.split(delimiter)[1:-1]))
            )
            return _parse_table_rows(path, lines[first_index:], delimiter)
    return None


def _parse_table_rows(path: Path, lines: list[tuple[int, str]], delimiter: str) -> list[Utterance]:
    rows = []
    for number, line in lines:
        if (row := _split_table_row(line, delimiter)) is None:
            raise InputError(
                f"{path}, line {number}: expected a speaker, a start, an end and a text, "
                f"as in the other rows, but found {line!r:.60}"
            )
        rows.append((number, *row))
    # The name identifies a speaker across recordings, unless several codes share it.
    speakers = {names for _, names, *_ in rows}
    has_unique_names = len({names[-1:] for names in speakers}) == len(speakers)
    utterances = []
    for number, names, start, end, text in rows:
        speaker = names[-1 if has_unique_names else 0] if names else ""
        text = normalize_transcript(re.sub(r"(?<!\S)\+(?=[^\W\d])", "", text))  # FAVE's "+word"
        if text and speaker.lower() not in FAVE_ANNOTATION_SPEAKERS:
            turns = [Turn(speaker, text)]
            utterances.append(make_utterance(f"{path}, line {number}", turns, start, end))
    return utterances


def _split_table_row(line: str, delimiter: str) -> tuple[tuple[str, ...], float, float, str] | None:
    """Return the cells that name the speaker, the start, the end and the text, or None."""
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter))
    cells = [cell.strip() for cell in cells]
    is_time = [_TIME.fullmatch(cell) is not None for cell in cells]
    first = next((index for index in (0, 1, 2) if is_time[index : index + 2] == [True, True]), None)
    if first is None or len(cells) < first + 3:
        return None
    if len(cells) == 5 and is_time[2:4] == [True, True] and cells[0].isdecimal() and is_time[1]:
        first = 2  # the code and the name are numbers
    time_count = len(list(itertools.takewhile(bool, is_time[first:-1])))
    times = cells[first : first + time_count]
    if delimiter != "\t" and (first < 2 or len(cells) > 5 or "".join(times).isdecimal()):
        return None  # prose may list numbers between commas
    clock_times = [time for time in times if ":" in time]  # ELAN writes each time in two formats
    start, end = map(parse_time, (clock_times if len(clock_times) > 1 else times)[:2])
    text = " ".join(cells[first + time_count :])
    return tuple(filter(None, cells[:first])), start, end, text
