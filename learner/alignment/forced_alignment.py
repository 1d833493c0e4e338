"""Word and phone intervals from English transcripts, by forced alignment with PocketSphinx.

The decoder's memory grows with the square of its input's duration, so a long recording is aligned
in windows. Each window takes as many of the remaining words as its audio supports.
"""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from learner.alignment.layouts import find_transcript
from learner.alignment.transcripts import is_english, split_words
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
from learner.labels.intervals import Interval, fill_gaps
from learner.storage.array_cache import hash_samples, load_or_compute_json

# The decoder numbers its 10 ms frames by the start of their 25.6 ms windows.
FRAME_OFFSET_SECONDS = 0.008
WINDOW_FRAMES = 20 * FRAME_RATE
# Words in the end of a window may be incomplete, and are aligned again in the next one.
LOOKAHEAD_FRAMES = 2 * FRAME_RATE
MIN_CUT_FRAME = 14 * FRAME_RATE
MAX_LEADING_PAUSE_FRAMES = FRAME_RATE  # of a long pause, before the next window's first word
MAX_WORDS_PER_WINDOW = 150
QUOTED_WORD_COUNT = 5
_DECODER_LOCK = threading.Lock()  # the decoder keeps state between calls


@dataclass(frozen=True)
class Alignment:
    """A recording's words and phones.

    Attributes:
        words: in lower case, with numbers spelled out. Pauses have no interval.
        phones: upper-case ARPAbet with stress digits. A pause has an empty label, and speech
            that the transcript omits has the label "spn".
        guessed_words: the guessed phones of each word that is not in the dictionary.
    """

    words: list[Interval]
    phones: list[Interval]
    guessed_words: dict[str, str]


@functools.cache
def _load_decoder() -> WindowDecoder:
    return WindowDecoder()


def align_recording(path: Path, samples: np.ndarray) -> Alignment | None:
    """Align the transcript of the recording at `path`, with caching. None if it has none."""
    transcript = find_transcript(path)
    if not transcript:
        return None
    try:
        fields = load_or_compute_json(
            ["alignment", hash_samples(samples), transcript],
            lambda: asdict(align_transcript(samples, transcript)),
        )
    except AlignmentError as error:
        raise AlignmentError(f"{path}: {error}") from None
    words, phones = ([Interval(*row) for row in fields[name]] for name in ("words", "phones"))
    return Alignment(words, phones, fields["guessed_words"])


def align_transcript(samples: np.ndarray, transcript: str) -> Alignment:
    """Align an English `transcript` with (samples,) audio at 16 kHz."""
    return align_blocks([samples], transcript)


def align_blocks(blocks: Iterable[np.ndarray], transcript: str) -> Alignment:
    """Align an English `transcript` with consecutive blocks of audio, holding only one window."""
    words = split_words(transcript)
    if not words:
        raise AlignmentError(f"the transcript has no words: {transcript!r:.60}")
    with _DECODER_LOCK:
        decoder = _load_decoder()
        unlisted_words = [word for word in words if not decoder.lexicon.look_up(word)]
        if unlisted_words and not is_english(transcript):
            raise AlignmentError(f"the transcript is not English: {transcript!r:.60}")
        for word in words:
            decoder.add_word(word)
        audio = SampleBuffer(blocks)
        aligned_words = list(_align_windows(decoder, audio, words))
        guessed_words = {word: " ".join(decoder.pronunciations[word]) for word in unlisted_words}

    duration_seconds = audio.start_index / SAMPLE_RATE
    remaining_words = iter(words)
    word_intervals: list[Interval] = []
    phone_intervals: list[Interval] = []
    for aligned in aligned_words:
        times = [_convert_to_seconds(frame, duration_seconds) for frame in aligned.boundaries]
        phone_intervals += map(Interval, times, times[1:], aligned.phones)
        if aligned.is_transcribed:
            word_intervals.append(Interval(times[0], times[-1], next(remaining_words)))
    return Alignment(word_intervals, fill_gaps(phone_intervals, duration_seconds), guessed_words)


def _convert_to_seconds(frame: int, duration_seconds: float) -> float:
    seconds = round(frame / FRAME_RATE + FRAME_OFFSET_SECONDS, 3)
    if seconds > duration_seconds - 2.5 / FRAME_RATE:  # the decoder's frames end before the audio
        return duration_seconds
    return seconds if frame > 0 else 0.0


def _align_windows(
    decoder: WindowDecoder, audio: SampleBuffer, words: Sequence[str]
) -> Iterator[AlignedWord]:
    """Consume all of `audio`, and yield words with frames counted from its start."""
    window_length = WINDOW_FRAMES * SAMPLES_PER_FRAME
    word_index = 0
    while len(window := audio.peek(window_length + 1)) > 0:
        first_frame = audio.start_index // SAMPLES_PER_FRAME
        is_last = len(window) <= window_length
        candidates = words[word_index : word_index + MAX_WORDS_PER_WINDOW]
        aligned_words = decoder.align_words(window, candidates, allow_prefix=not is_last)
        if aligned_words is None:
            break
        sample_count = len(window)
        if not is_last:
            cut_frame = _choose_cut_frame([word for word in aligned_words if word.is_transcribed])
            sample_count = cut_frame * SAMPLES_PER_FRAME
            aligned_words = [
                word._replace(boundaries=[min(each, cut_frame) for each in word.boundaries])
                for word in aligned_words
                if word.boundaries[0] < cut_frame
            ]
        if not is_plausible(aligned_words):
            break
        for word in aligned_words:
            yield word._replace(boundaries=[first_frame + each for each in word.boundaries])
        word_index += sum(word.is_transcribed for word in aligned_words)
        audio.advance(sample_count)
    if word_index < len(words) or len(window) > 0:
        raise AlignmentError(
            f"the transcript does not match the audio after {audio.start_index / SAMPLE_RATE:g} s, "
            f"from the words {' '.join(words[word_index : word_index + QUOTED_WORD_COUNT])!r}"
        )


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
