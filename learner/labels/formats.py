"""Finding the labels beside a recording: which file and tier hold them, and in which alphabet."""

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.labels.alphabet_detection import (
    CorpusEvidence,
    collect_evidence,
    detect_alphabet,
    is_decisive,
)
from learner.labels.alphabets import Alphabet, is_pause_label
from learner.labels.intervals import (
    Interval,
    merge_phone_tiers,
    remove_overlaps,
    shift_intervals,
)
from learner.labels.provenance import read_provenance
from learner.labels.text_formats import PHONE_READERS, read_timit, select_table_rows
from learner.labels.textgrid import TextGrid, read_textgrid
from learner.labels.tiers import (
    GUESSED_TIER,
    MAUS_PHONE_TIER,
    RECOGNIZED_TIER,
    list_phone_tiers,
    list_word_tiers,
    split_tier_name,
)
from trm.errors import InputError
from trm.ipa import parse_ipa_phone

TEXTGRID_SUFFIX = ".TextGrid"
LABEL_SUFFIXES = (TEXTGRID_SUFFIX, ".phn", ".lab", ".wrd")
PHONE_TABLE_NAME = "phones.tsv"
DURATION_TOLERANCE_SECONDS = 0.05
# The sample of a directory's label files that decides the alphabet of its short tiers.
MAX_SAMPLED_FILES = 64
MAX_SAMPLED_BYTES = 2**22

_RELEASES_BY_CLOSURE = {
    "pcl": ("p",),
    "bcl": ("b",),
    "tcl": ("t", "ch"),
    "dcl": ("d", "jh"),
    "kcl": ("k",),
    "gcl": ("g",),
}


def list_sidecar_paths(recording: Path, suffix: str) -> list[Path]:
    """Return the paths with the name of `recording` and `suffix`, in each usual letter case."""
    spellings = dict.fromkeys((suffix, suffix.lower(), suffix.upper(), suffix.title()))
    return [recording.with_suffix(spelling) for spelling in spellings]


def find_sidecar_file(recording: Path, suffix: str) -> Path | None:
    return next(filter(os.path.isfile, list_sidecar_paths(recording, suffix)), None)


def find_tier(
    recording: Path,
    tier_name: str,
    duration_seconds: float | None = None,
    *,
    alphabet: Alphabet | None = None,
) -> list[Interval]:
    """Return the named interval tier of the TextGrid beside `recording`.

    "words" also names the tiers "A - words" and "B - words" together. The name "phones" falls back
    to `find_phones`, which also describes the other arguments.
    """
    path = find_sidecar_file(recording, TEXTGRID_SUFFIX)
    tiers = read_tiers(path, recording, duration_seconds) if path else {}
    kind = tier_name.strip().lower()
    names = [tier_name] if tier_name in tiers else [n for n in tiers if n.strip().lower() == kind]
    if kind == "phones" and (len(names) != 1 or (path and read_provenance(path))):
        if phones := find_phones(recording, duration_seconds, alphabet=alphabet):
            return phones
    if path is None:
        raise InputError(
            f"{recording}: the tier {tier_name} needs the missing file {recording.stem}.TextGrid"
        )
    speaker_tier_names = [name for name in tiers if split_tier_name(name)[1] == kind]
    if len(names) > 1 or not (names := names or speaker_tier_names):
        raise InputError(
            f"{path}: no interval tier is named {tier_name}; it has {', '.join(tiers)}"
        )
    intervals = _decide_alphabet(path, names[0], _join_tiers(tiers, names), alphabet)
    _check_duration(path, intervals, duration_seconds)
    return intervals


def find_phones(
    recording: Path,
    duration_seconds: float | None = None,
    *,
    alphabet: Alphabet | None = None,
    keep_overlaps: bool = False,
    use_generated: bool = True,
) -> list[Interval] | None:
    """Return the phones of `recording` from the first label file that has any, or None.

    Args:
        duration_seconds: of the recording. Labels that lie mostly outside it are an InputError.
        alphabet: that of the user's labels. None detects it.
        keep_overlaps: also return the phones during which another speaker talks.
        use_generated: False ignores a TextGrid that tubetalk wrote and the user has not changed.
    """
    sources = _iterate_phone_sources(recording, duration_seconds, alphabet, use_generated)
    for path, intervals in sources:
        if any(interval.label for interval in intervals):
            _check_duration(path, intervals, duration_seconds)
            phones = _merge_closures(intervals)
            has_speakers = len({phone.speaker for phone in phones} - {""}) > 1
            return remove_overlaps(phones) if has_speakers and not keep_overlaps else phones
    return None


def find_words(recording: Path, *, use_generated: bool = True) -> list[Interval] | None:
    """Return the words of `recording`, without pauses, from its TextGrid or TIMIT `.wrd` file."""
    intervals: list[Interval] = []
    timit_path = find_sidecar_file(recording, ".wrd")
    path = find_sidecar_file(recording, TEXTGRID_SUFFIX)
    if path and ((use_generated and not timit_path) or not read_provenance(path)):
        tiers = read_tiers(path, recording, None)
        intervals = [word for name in list_word_tiers(tiers) for word in tiers[name]]
    if not intervals and timit_path:
        intervals = read_timit(timit_path)
    return (
        sorted(each for each in intervals if not is_pause_label(each.label, is_word=True)) or None
    )


def find_other_tiers(
    recording: Path, duration_seconds: float | None = None
) -> dict[str, list[Interval]]:
    """Return the sorted, labeled intervals of each TextGrid tier that is not of phones or words.

    The keys are in lower case. "A - style" and "B - style" are joined as "style".
    """
    path = find_sidecar_file(recording, TEXTGRID_SUFFIX)
    if path is None or read_provenance(path):
        return {}
    tiers = read_tiers(path, recording, duration_seconds)
    used_names = {*list_phone_tiers(tiers), *list_word_tiers(tiers), RECOGNIZED_TIER}
    other_tiers: dict[str, list[Interval]] = defaultdict(list)
    for name, tier in tiers.items():
        if name not in used_names and (kind := split_tier_name(name)[1]) != GUESSED_TIER:
            other_tiers[kind] += [interval for interval in tier if interval.label]
    return {kind: sorted(intervals) for kind, intervals in other_tiers.items()}


def _iterate_phone_sources(
    recording: Path, duration_seconds: float | None, alphabet: Alphabet | None, use_generated: bool
) -> Iterator[tuple[Path, list[Interval]]]:
    """Yield each label file with its phones, in order of precedence. Estimates come last."""
    estimates: list[tuple[Path, list[Interval]]] = []
    if path := find_sidecar_file(recording, TEXTGRID_SUFFIX):
        is_generated = read_provenance(path) is not None
        tiers = read_tiers(path, recording, duration_seconds)
        names = _select_phone_tiers(path, tiers)
        phones = _join_tiers(tiers, names)
        if is_generated:
            estimates.append((path, _set_generated_alphabet(phones)))
        elif names:
            yield path, _decide_alphabet(path, names[0], phones, alphabet)
        estimates.append((path, tiers.get(RECOGNIZED_TIER, [])))
        if is_generated and not use_generated:
            estimates.clear()
    for suffix, read_phones in PHONE_READERS.items():
        if path := find_sidecar_file(recording, suffix):
            yield path, _decide_alphabet(path, "", read_phones(path), alphabet)
    if (path := recording.with_name(PHONE_TABLE_NAME)).is_file():
        phones = select_table_rows(path, recording)
        yield path, _set_alphabet(phones, alphabet) if alphabet else phones
    yield from estimates


def _set_alphabet(intervals: Sequence[Interval], alphabet: Alphabet) -> list[Interval]:
    return [interval._replace(alphabet=alphabet) for interval in intervals]


def _set_generated_alphabet(intervals: Sequence[Interval]) -> list[Interval]:
    """tubetalk writes English phones in upper-case ARPAbet, and those of other languages in IPA."""
    labels = {interval.label for interval in intervals}
    is_ipa = not any(map(str.isupper, labels)) and any(map(parse_ipa_phone, labels))
    return _set_alphabet(intervals, "ipa" if is_ipa else "arpabet")


def _decide_alphabet(
    path: Path, tier_name: str, intervals: Sequence[Interval], alphabet: Alphabet | None
) -> list[Interval]:
    """Return a tier of the file at `path` in `alphabet`, or else in that of its directory."""
    labels = [interval.label for interval in intervals]
    if tier_name == RECOGNIZED_TIER or not labels:
        return _set_generated_alphabet(intervals)
    if alphabet is None:
        corpus = None if is_decisive(labels) else _find_evidence(path, tier_name)
        alphabet = detect_alphabet(labels, tier_name == MAUS_PHONE_TIER, corpus)
    return _set_alphabet(intervals, alphabet)


def _find_evidence(path: Path, tier_name: str) -> CorpusEvidence:
    """Return the evidence of the same tier in the label files like `path` in its directory."""
    directory, suffix = Path(os.path.abspath(path)).parent, path.suffix.lower()
    # A large directory is sampled once. Listing it after each output would take quadratic time.
    paths = _list_label_files(directory, suffix, None)
    if len(paths) < MAX_SAMPLED_FILES:
        paths = _list_label_files(directory, suffix, directory.stat().st_mtime_ns)
    return _sample_evidence(paths, split_tier_name(tier_name)[1])


@functools.lru_cache(256)
def _list_label_files(directory: Path, suffix: str, _version: int | None) -> tuple[Path, ...]:
    """Return up to MAX_SAMPLED_FILES paths with `suffix`, evenly spaced in sorted order."""
    names = sorted(name for name in os.listdir(directory) if name.lower().endswith(suffix))
    count = min(len(names), MAX_SAMPLED_FILES)
    return tuple(directory / names[index * len(names) // count] for index in range(count))


@functools.lru_cache(256)
def _sample_evidence(paths: tuple[Path, ...], kind: str) -> CorpusEvidence:
    tiers: list[list[Interval]] = []
    byte_count = 0
    for path in paths:
        # A file that cannot be read is reported with its own recording.
        with contextlib.suppress(InputError, OSError):
            if (byte_count := byte_count + path.stat().st_size) > MAX_SAMPLED_BYTES:
                break
            if read_phones := PHONE_READERS.get(path.suffix.lower()):
                tiers.append(read_phones(path))
            elif not read_provenance(path):
                named_tiers = read_textgrid(path).tiers.items()
                tiers += [tier for name, tier in named_tiers if split_tier_name(name)[1] == kind]
    return collect_evidence([interval.label for interval in tier] for tier in tiers)


def _check_duration(
    path: Path, intervals: Sequence[Interval], duration_seconds: float | None
) -> None:
    if duration_seconds is None:
        return
    outside_count = sum(each.start > duration_seconds or each.end < 0 for each in intervals)
    if outside_count > len(intervals) / 2:
        raise InputError(
            f"{path}: its labels run from {intervals[0].start:g} to {intervals[-1].end:g} s, but "
            f"the recording lasts {duration_seconds:g} s: check the file and its unit of time"
        )


def read_tiers(
    path: Path, recording: Path, duration_seconds: float | None
) -> dict[str, list[Interval]]:
    """Return the tiers of the TextGrid at `path`, with times from the start of `recording`."""
    textgrid = read_textgrid(path)
    if textgrid.start == 0:
        return textgrid.tiers
    if duration_seconds is None:
        duration_seconds = len(read_recording(recording, channel=1)) / SAMPLE_RATE
    offset = _find_time_offset(path, textgrid, duration_seconds)
    return {name: shift_intervals(tier, -offset) for name, tier in textgrid.tiers.items()}


def _find_time_offset(path: Path, textgrid: TextGrid, duration_seconds: float) -> float:
    """Return the time in `textgrid` at which the recording starts."""
    # An audio file cannot store a start time, so Praat's "Extract part" keeps it only in the grid.
    excerpt_error = abs(textgrid.end - textgrid.start - duration_seconds)
    if excerpt_error <= min(DURATION_TOLERANCE_SECONDS, abs(textgrid.end - duration_seconds)):
        return textgrid.start
    if max(-textgrid.start, textgrid.end - duration_seconds) <= DURATION_TOLERANCE_SECONDS:
        return 0.0  # the grid annotates a part of the recording
    raise InputError(
        f"{path}: it runs from {textgrid.start:g} to {textgrid.end:g} s, which does not match "
        f"the recording, from 0 to {duration_seconds:g} s"
    )


def _select_phone_tiers(path: Path, tiers: dict[str, list[Interval]]) -> list[str]:
    names = list_phone_tiers(tiers)
    if len(names) > 1 and len({split_tier_name(name)[0] for name in names} - {""}) < len(names):
        raise InputError(
            f"{path}: more than one tier could hold the phones: {', '.join(names)}. "
            "Rename the phone tier to 'phones'"
        )
    return names


def _join_tiers(tiers: dict[str, list[Interval]], names: Sequence[str]) -> list[Interval]:
    intervals = [interval for name in names for interval in tiers[name]]
    if len(names) <= 1:
        return intervals
    return merge_phone_tiers(intervals, max((each.end for each in intervals), default=0))


def _merge_closures(intervals: Sequence[Interval]) -> list[Interval]:
    """Join each TIMIT closure, such as "tcl", with its release."""
    merged: list[Interval] = []
    for interval in intervals:
        releases = _RELEASES_BY_CLOSURE.get(merged[-1].symbol.lower(), ()) if merged else ()
        if interval.phone in releases and interval.speaker == merged[-1].speaker:
            interval = interval._replace(start=merged.pop().start)
        merged.append(interval)
    return merged
