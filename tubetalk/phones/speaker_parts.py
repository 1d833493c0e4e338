"""A recording as each of its speakers' own audio and labels."""

import contextlib
import functools
import logging
import math
from collections import defaultdict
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
from tubetalk.phones.recognition import PhoneRecognizer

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
    load_recognizer: Callable[[], PhoneRecognizer] | None = None,
    use_files: bool = True,
) -> SplitRecording:
    """Label the recording at `path` as `resolve_labels` does, and split it by speaker.

    Speakers who have channels of their own are read from those, whatever `channel` is.
    """
    read_labels = functools.partial(
        read_stored_labels, path, alphabet=alphabet, dictionary=dictionary, keep_overlaps=True
    )
    stored = read_labels(tier=tier) if use_files else None
    transcript = None if stored else read_transcript(path)
    speech = stored.phones if stored else list_speaker_intervals(transcript) if transcript else []
    if stored and tier:  # it may be sparse, or name no speaker
        with contextlib.suppress(InputError):  # the phones were not requested
            if (phone_labels := read_labels()) and len(group_by_speaker(phone_labels.phones)) > 1:
                speech = phone_labels.phones
    channels = _find_channels(path, speech, channel)
    audio = {each: read_recording(path, each) for each in dict.fromkeys(channels.values())}

    resolve = functools.partial(
        resolve_labels,
        path,
        recognize=recognize,
        tier=tier,
        alphabet=alphabet,
        dictionary=dictionary,
        load_recognizer=load_recognizer,
        keep_overlaps=True,
        use_files=use_files,
    )
    if transcript and len(audio) > 1:
        speakers = {utterance.turns[0].speaker for utterance in transcript.utterances}
        labels = _merge_labels(
            [
                resolve(samples, speakers={name for name in speakers if channels[name] == number})
                for number, samples in audio.items()
            ]
        )
    else:
        labels = resolve(audio[channels[""]])
    speech_by_speaker = group_by_speaker(speech if stored else labels.phones)
    duration_seconds = len(audio[channels[""]]) / SAMPLE_RATE
    other_tiers = find_other_tiers(path, duration_seconds) if use_files else {}
    # A tier that is named after a speaker holds the transcript.
    for name in (split_tier_name(tier or "")[1], *map(str.lower, speech_by_speaker)):
        other_tiers.pop(name, None)

    parts = []
    for speaker, intervals in _assign_speakers(labels.phones, speech_by_speaker).items():
        own_labels = labels._replace(phones=intervals, words=_select(labels.words, speaker))
        own_tiers = {name: _select(each, speaker) for name, each in other_tiers.items()}
        frame_count = math.ceil(len(audio[channels[speaker]]) / HOP_LENGTH)
        overlapped, turns = _isolate_speaker(
            speaker, own_labels, speech_by_speaker, channels, frame_count
        )
        parts.append(
            SpeakerPart(speaker, channels[speaker], own_labels, own_tiers, overlapped, turns)
        )
    return SplitRecording(parts, audio, len(labels.failures))


def _find_channels(
    path: Path, speech: Sequence[Interval], channel: int | None
) -> defaultdict[str, int | None]:
    """Return the channel of any speaker. It is `channel`, unless some have their own."""
    own_channels = find_speaker_channels(path, speech)
    if channel and set(own_channels.values()) - {channel}:
        listed = ", ".join(f"{name} on {number}" for name, number in own_channels.items())
        logger.info("%s: each speaker is measured on their own channel: %s", path, listed)
    default = min(own_channels.values(), default=channel)
    return defaultdict(lambda: default, {"": default, **own_channels})


def _isolate_speaker(
    speaker: str,
    labels: Labels,
    speech_by_speaker: Mapping[str, Sequence[Interval]],
    channels: Mapping[str, int | None],
    frame_count: int,
) -> tuple[frozenset[Interval], np.ndarray]:
    """Return `SpeakerPart.overlapped` and `SpeakerPart.turns` for the speaker of `labels`."""
    intervals = labels.phones
    other_names = speech_by_speaker.keys() - {speaker} if len(speech_by_speaker) > 1 else set()
    others = [each for name in other_names for each in speech_by_speaker[name]]
    audible_others = [each for each in others if channels[each.speaker] == channels[speaker]]
    overlapped = _find_overlapping(intervals, audible_others)
    if labels.source == "aligned":  # the utterances of unnamed speakers may overlap too
        overlapped |= set(intervals) - set(remove_overlaps(intervals))
    if not (speaker or others):
        return frozenset(overlapped), np.array([[0, frame_count]])
    own_speech = speech_by_speaker.get(speaker, [])
    clear_speech = set(own_speech) - _find_overlapping(own_speech, audible_others)
    turns = _find_turns(clear_speech | (set(intervals) - overlapped), others, frame_count)
    return frozenset(overlapped), turns


def _merge_labels(channel_labels: Sequence[Labels]) -> Labels:
    return channel_labels[0]._replace(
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
    """Group the labeled `intervals`. One without a speaker is of whoever speaks most during it.

    If none is labeled, there is one empty group, so that the recording's fit is still reported.
    """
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
    return groups or {"": []}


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
