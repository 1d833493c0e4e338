"""Transcripts in the tiers of an annotation: Praat's TextGrid, and ELAN's `.eaf`."""

import bisect
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree

from learner.alignment.timed_formats import make_utterance
from learner.alignment.utterances import Utterance, find_speaker_labels, is_role_name, split_turns
from learner.labels.alphabets import is_pause_label
from learner.labels.formats import read_tiers
from learner.labels.intervals import Interval
from learner.labels.provenance import read_provenance
from learner.labels.tiers import (
    RECOGNIZED_TIER,
    Tiers,
    list_phone_tiers,
    list_word_tiers,
    split_tier_name,
)
from trm.errors import InputError
from trm.file_format import read_text

_TRANSCRIPT_KIND = re.compile(
    r"(utterance|utt|sentence|transcript|transcription|text|tx|ortho|orthography|phrase|ipu|turn)s?"
)
_ANNOTATION_KIND = re.compile(
    r"(?<![a-z])(note|comment|translation|ft|gloss|ref|noise|silence|pause|event|gesture|gaze|topic"
    r"|style|condition|task|trial|item|label|target|vowel|consonant|syllable|tone|stress|accent"
    r"|break|pos|vot|guessed|language|emotion)s?(?![a-z])"
)
_UNNAMED_KINDS = ("default", "speech", "tier")


def read_textgrid_transcript(path: Path, recording: Path) -> list[Utterance]:
    """Read the utterances in a user's TextGrid, such as the Montreal Forced Aligner's input."""
    if read_provenance(path):
        return []
    tiers = read_tiers(path, recording, None)
    tiers.pop(RECOGNIZED_TIER, None)
    if list_phone_tiers(tiers):
        tiers = {name: tier for name, tier in tiers.items() if _is_transcript_name(name)}
    return _select_utterances(path, tiers)


def read_elan(path: Path) -> list[Utterance]:
    """Read the independent tiers of an ELAN file, or the dependent ones named as transcripts."""
    try:
        root = ElementTree.fromstring(read_text(path).strip())
        spans = _read_elan_spans(root, path.stem)
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path}: is not a valid ELAN file: {error}") from None
    tiers = {}
    for tier in root.iter("TIER"):
        name = tier.get("TIER_ID", "")
        if tier.get("PARENT_REF") and not _is_transcript_name(name):
            continue
        texts_by_span = defaultdict(list)  # subdivisions share the span of their parent
        for annotation in tier.iterfind("ANNOTATION/*"):
            if span := spans.get(annotation.get("ANNOTATION_ID")):
                texts_by_span[span].append(annotation.findtext("ANNOTATION_VALUE", ""))
        speaker = tier.get("PARTICIPANT", "").strip() or split_tier_name(name)[0]
        tiers[name] = sorted(
            Interval(*span, " ".join(texts).strip(), speaker=speaker)
            for span, texts in texts_by_span.items()
        )
    return _select_utterances(path, tiers)


def _read_elan_spans(root: ElementTree.Element, stem: str) -> dict[str | None, tuple[float, float]]:
    """Return the start and end in seconds of each annotation that has times, or refers to one."""
    origin_ms = 0.0  # where the annotation starts in the recording
    for media in root.iter("MEDIA_DESCRIPTOR"):
        if PurePosixPath(unquote(media.get("MEDIA_URL", ""))).stem == stem:
            origin_ms = float(media.get("TIME_ORIGIN", 0))
    times = {
        slot.get("TIME_SLOT_ID"): (float(value) + origin_ms) / 1000
        for slot in root.iter("TIME_SLOT")
        if (value := slot.get("TIME_VALUE"))
    }
    spans = {}
    for annotation in root.iter("ALIGNABLE_ANNOTATION"):
        start, end = (times.get(annotation.get(f"TIME_SLOT_REF{number}")) for number in (1, 2))
        if start is not None and end is not None:
            spans[annotation.get("ANNOTATION_ID")] = start, end
    children = defaultdict(list)
    for annotation in root.iter("REF_ANNOTATION"):
        children[annotation.get("ANNOTATION_REF")].append(annotation.get("ANNOTATION_ID"))
    parent_ids = list(spans)
    while parent_ids:
        parent_id = parent_ids.pop()
        child_ids = children.pop(parent_id, [])
        spans |= dict.fromkeys(child_ids, spans[parent_id])
        parent_ids += child_ids
    return spans


def _is_transcript_name(name: str) -> bool:
    return _TRANSCRIPT_KIND.fullmatch(split_tier_name(name)[1]) is not None


def _select_utterances(path: Path, tiers: Tiers) -> list[Utterance]:
    """Return the intervals of the tiers named as transcripts, else of words, else of speakers."""
    tiers = {
        name: intervals
        for name, tier in tiers.items()
        if (intervals := [each for each in tier if not is_pause_label(each.label, is_word=True)])
    }
    selected = [tiers[name] for name in tiers if _is_transcript_name(name)]
    selected = selected or [_join_adjacent_words(tiers[name]) for name in list_word_tiers(tiers)]
    intervals = [each for tier in selected or _select_speaker_tiers(tiers) for each in tier]
    labels = find_speaker_labels(interval.label for interval in intervals)
    return [
        make_utterance(str(path), turns, max(each.start, 0), max(each.end, 0))
        for each in sorted(intervals)
        if (turns := split_turns(each.label.splitlines(), labels, each.speaker))
    ]


def _join_adjacent_words(words: Sequence[Interval]) -> list[Interval]:
    """Return an interval for each run of words, because one word is too short to align reliably."""
    runs: list[list[Interval]] = []
    for word in words:
        if not runs or word.start > runs[-1][-1].end or " " in word.label:
            runs.append([])
        runs[-1].append(word)
    return [
        run[0]._replace(end=run[-1].end, label=" ".join(word.label for word in run)) for run in runs
    ]


def _select_speaker_tiers(tiers: Tiers) -> list[Sequence[Interval]]:
    """Return the tiers that hold text, with the tier's name as the speaker of each interval."""
    candidates = {
        name: tier
        for name, tier in tiers.items()
        if not _ANNOTATION_KIND.search(split_tier_name(name)[1])
        and 2 * sum(map(_is_text, tier)) >= len(tier)
    }
    sentence_tiers = [tier for tier in candidates.values() if any(" " in i.label for i in tier)]
    selected: list[Sequence[Interval]] = []
    for name, tier in candidates.items():
        # Single words that mostly lie within another tier's sentences annotate those.
        is_annotation = tier not in sentence_tiers and any(
            2 * _count_contained(tier, sentences) > len(tier) for sentences in sentence_tiers
        )
        if is_role_name(name) or not is_annotation:
            speaker = "" if name.lower() in _UNNAMED_KINDS else name.strip()
            selected.append([each._replace(speaker=each.speaker or speaker) for each in tier])
    return selected


def _is_text(interval: Interval) -> bool:
    """Tell words from phones, numbers and codes."""
    return interval.phone is None and re.search(r"[^\W\d_]{2}", interval.label) is not None


def _count_contained(intervals: Sequence[Interval], containers: Sequence[Interval]) -> int:
    """Count the `intervals` whose midpoint lies in one of the sorted `containers`."""
    count = 0
    for interval in intervals:
        midpoint = (interval.start + interval.end) / 2
        index = bisect.bisect_right(containers, midpoint, key=lambda each: each.start) - 1
        count += index >= 0 and midpoint < containers[index].end
    return count
