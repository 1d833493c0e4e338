"""Forced alignment of one utterance of any length.

The decoder's memory grows with the square of its input's duration, so a long utterance is aligned
in windows. Each window takes as many of the remaining words as its audio supports.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from learner.alignment.transcripts import Phrase, Reading
from learner.alignment.window_decoder import (
    FRAME_RATE,
    SAMPLES_PER_FRAME,
    AlignedWord,
    AlignmentError,
    WindowDecoder,
    is_plausible,
)
from learner.audio.io.sample_buffer import SampleBuffer
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval

# The decoder numbers its 10 ms frames by the start of their 25.6 ms windows.
FRAME_OFFSET_SECONDS = 0.008
WINDOW_FRAMES = 20 * FRAME_RATE
# Words in the end of a window may be incomplete, and are aligned again in the next one.
LOOKAHEAD_FRAMES = 2 * FRAME_RATE
MIN_CUT_FRAME = 14 * FRAME_RATE
MAX_LEADING_PAUSE_FRAMES = FRAME_RATE  # of a long pause, before the next window's first word
MAX_PHRASES_PER_WINDOW = 150
QUOTED_WORD_COUNT = 5
TIME_DECIMALS = 7  # enough for the time of any sample at 16 kHz


class SpeakerPhrase(NamedTuple):
    speaker: str
    readings: Phrase


def align_utterance(
    decoder: WindowDecoder,
    blocks: Iterable[np.ndarray],
    phrases: Sequence[SpeakerPhrase],
    names: Mapping[str, str],
    start_seconds: float,
) -> tuple[list[Interval], list[Interval]]:
    """Return the words and phones, without pauses, in `blocks` that begin at `start_seconds`.

    `names` holds the result of `decoder.add_word` for each word of `phrases`.
    """
    audio = SampleBuffer(blocks)
    aligned_words = list(_align_windows(decoder, audio, deque(phrases), names, start_seconds))
    duration_seconds = audio.start_index / SAMPLE_RATE
    words: list[Interval] = []
    phones: list[Interval] = []
    for speaker, word in aligned_words:
        times = [
            round(start_seconds + _convert_to_seconds(frame, duration_seconds), TIME_DECIMALS)
            for frame in word.boundaries
        ]
        phones += [Interval(*row, speaker=speaker) for row in zip(times, times[1:], word.phones)]
        if word.is_transcribed:
            words.append(Interval(times[0], times[-1], word.text, speaker=speaker))
    return words, phones


def _convert_to_seconds(frame: int, duration_seconds: float) -> float:
    seconds = round(frame / FRAME_RATE + FRAME_OFFSET_SECONDS, 3)
    if seconds > duration_seconds - 2.5 / FRAME_RATE:  # the decoder's frames end before the audio
        return duration_seconds
    return seconds if frame > 0 else 0.0


def _align_windows(
    decoder: WindowDecoder,
    audio: SampleBuffer,
    phrases: deque[SpeakerPhrase],
    names: Mapping[str, str],
    start_seconds: float,
) -> Iterator[tuple[str, AlignedWord]]:
    """Consume `audio` and `phrases`, and yield speakers and words, timed from the audio's start."""
    window_length = WINDOW_FRAMES * SAMPLES_PER_FRAME
    speaker = phrases[0].speaker if phrases else ""
    while len(window := audio.peek(window_length + 1)) > 0:
        first_frame = audio.start_index // SAMPLES_PER_FRAME
        is_last = len(window) <= window_length
        candidates = [phrase.readings for phrase in islice(phrases, MAX_PHRASES_PER_WINDOW)]
        words = decoder.align_phrases(window, candidates, names, allow_prefix=not is_last)
        if words is None:
            break
        sample_count = len(window)
        if not is_last:
            cut_frame = _choose_cut_frame([word for word in words if word.is_transcribed])
            sample_count = cut_frame * SAMPLES_PER_FRAME
            words = [
                word._replace(boundaries=[min(frame, cut_frame) for frame in word.boundaries])
                for word in words
                if word.boundaries[0] < cut_frame
            ]
        if not is_plausible(words):
            break
        speakers = iter(_consume_phrases(phrases, [w.text for w in words if w.is_transcribed]))
        for word in words:
            speaker = next(speakers) if word.is_transcribed else speaker
            yield speaker, word._replace(boundaries=[first_frame + n for n in word.boundaries])
        audio.advance(sample_count)
    if len(window) > 0 or not all(() in phrase.readings for phrase in phrases):
        remaining_words = (word for phrase in phrases for word in phrase.readings[0])
        raise AlignmentError(
            "the transcript does not match the audio after "
            f"{start_seconds + audio.start_index / SAMPLE_RATE:g} s, "
            f"from the words {' '.join(islice(remaining_words, QUOTED_WORD_COUNT))!r}"
        )


def _consume_phrases(phrases: deque[SpeakerPhrase], words: Sequence[str]) -> list[str]:
    """Remove the decoded `words` from the start of `phrases`, and return the speaker of each.

    If the words end within a phrase, the rest of each reading that they match is left.
    """
    # A parse is the number of phrases begun and the rest of the last one's reading.
    speakers_by_parse: dict[tuple[int, Reading], list[str]] = {(0, ()): []}
    for word in words:
        speakers_by_parse = {
            (count, reading[1:]): [*speakers, phrases[count - 1].speaker]
            for parse, speakers in speakers_by_parse.items()
            for count, reading in _list_continuations(phrases, *parse)
            if reading[0] == word
        }
    phrase_count, _ = last_parse = max(speakers_by_parse)
    remainders = tuple(rest for count, rest in speakers_by_parse if count == phrase_count)
    consumed = [phrases.popleft() for _ in range(phrase_count)]
    if any(remainders):
        phrases.appendleft(consumed[-1]._replace(readings=remainders))
    return speakers_by_parse[last_parse]


def _list_continuations(
    phrases: deque[SpeakerPhrase], phrase_count: int, remainder: Reading
) -> list[tuple[int, Reading]]:
    """Return each nonempty reading that can come next, with the number of phrases then begun."""
    if remainder:
        return [(phrase_count, remainder)]
    continuations: list[tuple[int, Reading]] = []
    for count, phrase in enumerate(islice(phrases, phrase_count, None), phrase_count + 1):
        continuations += [(count, reading) for reading in phrase.readings if reading]
        if () not in phrase.readings:
            break
    return continuations


def _choose_cut_frame(words: Sequence[AlignedWord]) -> int:
    """Return the frame at which the next window starts: in this one's longest late pause."""
    last_frame = WINDOW_FRAMES - LOOKAHEAD_FRAMES
    gap_starts = [0, *(word.boundaries[-1] for word in words)]
    gap_ends = [*(word.boundaries[0] for word in words), WINDOW_FRAMES]
    cuts = []
    for start, end in zip(gap_starts, gap_ends):
        frame = min(max((start + end) // 2, end - MAX_LEADING_PAUSE_FRAMES), last_frame)
        if frame >= max(start, 1):
            late_pause_frames = min(end, last_frame) - start if frame >= MIN_CUT_FRAME else -1
            cuts.append((late_pause_frames, frame))
    return max(cuts)[1] if cuts else words[0].boundaries[-1]
