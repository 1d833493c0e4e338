"""A recording as each of its speakers' own audio and labels."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learner.alignment.layouts import read_transcript
from learner.alignment.speakers import find_speaker_channels, list_speaker_intervals
from learner.alignment.user_dictionary import UserDictionary
from learner.audio.io.codec import read_recording
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from learner.labels.alphabets import Alphabet
from learner.labels.formats import find_other_tiers
from learner.labels.intervals import Interval, group_by_speaker, remove_overlaps
from learner.labels.tiers import split_tier_name
from trm.errors import InputError
from tubetalk.phones.labels import Labels, read_stored_labels, resolve_labels

logger = logging.getLogger(__name__)

TURN_MARGIN_SECONDS = 1.0  # farther from a named speaker's labels, someone else may be speaking
OVERLAP_TOLERANCE_SECONDS = 0.001  # absorbs the rounding of a boundary that two tiers share


class SpeakerPart(NamedTuple):
    """One speaker's share of a recording. Times are those of the whole recording.

    Attributes:
        speaker: as the labels name them, or empty.
        labels: only this speaker's intervals.
        other_tiers: the intervals of the TextGrid's other tiers that apply to this speaker.
        overlapped: those of `labels.phones` during which another speaker talks on `channel`.
        turns: (turns, 2) the start and stop frames of the speaker's own audio.
    """

    speaker: str
    channel: int | None
    labels: Labels
    other_tiers: Mapping[str, Sequence[Interval]]
    overlapped: frozenset[Interval]
    turns: np.ndarray

    def join_turns(self, samples: np.ndarray) -> np.ndarray:
        """Return the speaker's turns within the (samples,) `channel`, concatenated."""
        pieces = [samples[start:stop] for start, stop in self.turns * HOP_LENGTH]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def get_removed_seconds(self, times: np.ndarray) -> np.ndarray:
        """Return how much of the recording `join_turns` removes before each of `times`."""
        starts, stops = self.turns.T
        removed_frames = np.cumsum(starts - np.concatenate([[0], stops[:-1]]))
        indices = np.searchsorted(starts, times * FRAME_RATE, "right") - 1
        return removed_frames[indices.clip(min=0)] / FRAME_RATE


class SplitRecording(NamedTuple):
    """`audio` holds the (samples,) at 16 kHz of each channel that `parts` name."""

    parts: list[SpeakerPart]
    audio: dict[int | None, np.ndarray]
    failed_utterance_count: int


def split_recording(
    path: Path,
    recognize: Callable[[Iterable[np.ndarray]], list[Interval]],
    *,
    channel: int | None = None,
    tier: str | None = None,
    alphabet: Alphabet | None = None,
    dictionary: UserDictionary | None = None,
    use_files: bool = True,
) -> SplitRecording:
    """Label the recording at `path` as `resolve_labels` does, and split it by speaker.

    Speakers who have channels of their own are read from those, whatever `channel` is.
    """
    stored = None
    if use_files:
        stored = read_stored_labels(
            path, tier=tier, alphabet=alphabet, dictionary=dictionary, keep_overlaps=True
        )
    speech = _find_speech(path, stored, tier, alphabet, dictionary)
    own_channels = find_speaker_channels(path, speech)
    if channel and set(own_channels.values()) - {channel}:
        listed = ", ".join(f"{name} on {number}" for name, number in own_channels.items())
        logger.info("%s: each speaker is measured on their own channel: %s", path, listed)
    channels = sorted(set(own_channels.values())) or [channel]
    audio = {each: read_recording(path, each) for each in channels}

    def get_channel(speaker: str) -> int | None:
        return own_channels.get(speaker, channels[0])

    is_aligned_by_channel = stored is None and len(channels) > 1
    transcript = read_transcript(path) if is_aligned_by_channel else None
    first_speakers = {each.turns[0].speaker for each in transcript.utterances} if transcript else ()
    labels = _merge_labels(
        [
            resolve_labels(
                path,
                audio[each],
                recognize,
                tier=tier,
                alphabet=alphabet,
                dictionary=dictionary,
                speakers={name for name in first_speakers if get_channel(name) == each} or None,
                keep_overlaps=True,
                use_files=use_files,
            )
            for each in (channels if is_aligned_by_channel else channels[:1])
        ]
    )
    speech_by_speaker = group_by_speaker(speech if stored else labels.phones)
    intervals_by_speaker = _assign_speakers(labels.phones, speech_by_speaker) or {"": []}
    duration_seconds = len(audio[channels[0]]) / SAMPLE_RATE
    other_tiers = find_other_tiers(path, duration_seconds) if use_files else {}
    # A tier that is named after a speaker holds the transcript.
    for name in (split_tier_name(tier or "")[1], *map(str.lower, speech_by_speaker)):
        other_tiers.pop(name, None)

    parts = []
    for speaker, intervals in intervals_by_speaker.items():
        own_speech = speech_by_speaker.get(speaker, intervals)
        others = [
            each
            for name, group in speech_by_speaker.items()
            if name != speaker and len(speech_by_speaker) > 1
            for each in group
        ]
        audible_others = [
            each for each in others if get_channel(each.speaker) == get_channel(speaker)
        ]
        overlapped = _find_overlapping(intervals, audible_others)
        if labels.source == "aligned":  # the utterances of unnamed speakers may overlap too
            overlapped |= set(intervals) - set(remove_overlaps(intervals))
        frame_count = -(-len(audio[get_channel(speaker)]) // HOP_LENGTH)
        if speaker or others:
            clear_speech = set(own_speech) - _find_overlapping(own_speech, audible_others)
            turns = _find_turns(clear_speech | (set(intervals) - overlapped), others, frame_count)
        else:
            turns = np.array([[0, frame_count]])
        own_labels = labels._replace(phones=intervals, words=_select(labels.words, speaker))
        own_tiers = {name: _select(each, speaker) for name, each in other_tiers.items()}
        parts.append(
            SpeakerPart(
                speaker, get_channel(speaker), own_labels, own_tiers, frozenset(overlapped), turns
            )
        )
    return SplitRecording(parts, audio, len(labels.failures))


def _find_speech(
    path: Path,
    stored: Labels | None,
    tier: str | None,
    alphabet: Alphabet | None,
    dictionary: UserDictionary | None,
) -> list[Interval]:
    """Return the intervals that tell who speaks when, as far as that is known without audio."""
    if stored is None:
        transcript = read_transcript(path)
        return list_speaker_intervals(transcript) if transcript else []
    if tier:  # it may be sparse, or name no speaker
        with contextlib.suppress(InputError):  # the phones were not requested
            labels = read_stored_labels(
                path, alphabet=alphabet, dictionary=dictionary, keep_overlaps=True
            )
            if labels and len(group_by_speaker(labels.phones)) > 1:
                return labels.phones
    return stored.phones


def _merge_labels(channel_labels: Sequence[Labels]) -> Labels:
    first, *others = channel_labels
    if not others:
        return first
    return first._replace(
        phones=sorted(phone for each in channel_labels for phone in each.phones),
        words=sorted(word for each in channel_labels for word in each.words),
        guessed_words={
            word: phones for each in channel_labels for word, phones in each.guessed_words.items()
        },
        failures=[failure for each in channel_labels for failure in each.failures],
    )


def _assign_speakers(
    intervals: Iterable[Interval], speech_by_speaker: Mapping[str, Sequence[Interval]]
) -> dict[str, list[Interval]]:
    """Group the labeled `intervals`. One without a speaker is of whoever speaks most during it."""
    labeled = [interval for interval in intervals if interval.label.strip()]
    names = list(speech_by_speaker)
    default_speakers = [""] * len(labeled)
    if len(names) > 1 and "" not in names and labeled:
        bounds = np.array([interval[:2] for interval in labeled])
        seconds = [_measure_speech(bounds, speech_by_speaker[name]) for name in names]
        default_speakers = [names[index] for index in np.argmax(seconds, axis=0)]
    groups: dict[str, list[Interval]] = {}
    for interval, default_speaker in zip(labeled, default_speakers, strict=True):
        groups.setdefault(interval.speaker or default_speaker, []).append(interval)
    return groups


def _measure_speech(bounds: np.ndarray, speech: Sequence[Interval]) -> np.ndarray:
    """Return the seconds of `speech` within each of the (intervals, 2) `bounds`."""
    starts, ends = np.array(sorted(interval[:2] for interval in speech)).T
    ends = np.maximum.accumulate(ends)
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    totals = np.cumsum(ends - starts)
    times = np.column_stack([starts, ends]).ravel()
    elapsed = np.interp(bounds, times, np.column_stack([totals - (ends - starts), totals]).ravel())
    return elapsed[:, 1] - elapsed[:, 0]


def _find_overlapping(intervals: Sequence[Interval], speech: Sequence[Interval]) -> set[Interval]:
    if not (intervals and speech):
        return set()
    seconds = _measure_speech(np.array([interval[:2] for interval in intervals]), speech)
    return {
        each for each, overlap in zip(intervals, seconds) if overlap > OVERLAP_TOLERANCE_SECONDS
    }


def _find_turns(
    own: Iterable[Interval], others: Iterable[Interval], frame_count: int
) -> np.ndarray:
    """Return the (turns, 2) runs of frames that are near `own`, and nearer than to `others`."""
    own_distances = _measure_distances(own, frame_count)
    max_distances = np.minimum(
        _measure_distances(others, frame_count), TURN_MARGIN_SECONDS * FRAME_RATE
    )
    is_own = own_distances <= max_distances
    if not is_own.any():  # every interval is overlapped, so none is measured
        return np.array([[0, 1]])
    return np.flatnonzero(np.diff(is_own, prepend=False, append=False)).reshape(-1, 2)


def _measure_distances(intervals: Iterable[Interval], frame_count: int) -> np.ndarray:
    """Return the (frames,) distance in frames to the nearest of `intervals`, or infinity."""
    is_inside = np.zeros(frame_count, bool)
    for start, end, *_ in intervals:
        is_inside[max(int(start * FRAME_RATE), 0) : max(int(end * FRAME_RATE) + 1, 0)] = True
    frames = np.arange(frame_count)
    previous = np.maximum.accumulate(np.where(is_inside, frames, -np.inf))
    following = np.minimum.accumulate(np.where(is_inside, frames, np.inf)[::-1])[::-1]
    return np.minimum(frames - previous, following - frames)


def _select(intervals: Iterable[Interval], speaker: str) -> list[Interval]:
    """Return the `intervals` that may be of `speaker`. An empty name matches any other."""
    return [each for each in intervals if not speaker or each.speaker in ("", speaker)]
