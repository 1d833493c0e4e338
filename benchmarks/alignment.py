"""Measure forced alignment, phone recognition and guessed pronunciations.

python benchmarks/alignment.py --labeled DIR --transcribed DIR
"""

import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jiwer
import numpy as np
import tyro

import tubetalk
from learner.alignment.forced_alignment import AlignmentError, align_transcript
from learner.alignment.layouts import find_transcript
from learner.alignment.pronunciation import Lexicon, load_lexicon, strip_stress
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.labels.formats import find_phones
from learner.labels.intervals import Interval
from learner.storage.discovery import find_recordings

TOLERANCE_SECONDS = 0.025
HELD_OUT_WORD_COUNT = 1000
HELD_OUT_SEED = 1

Labeler = Callable[[Path, np.ndarray], list[Interval]]


def list_phone_onsets(intervals: Sequence[Interval]) -> tuple[list[str], list[float]]:
    """Return the phones and their start times. Adjacent pauses are one, and ax counts as ah."""
    phones: list[str] = []
    onsets = []
    for interval in intervals:
        phone = "ah" if interval.phone == "ax" else interval.phone or interval.label
        if phone != "pau" or phones[-1:] != ["pau"]:
            phones.append(phone)
            onsets.append(interval.start)
    return phones, onsets


def score_boundaries(name: str, paths: Sequence[Path], label_phones: Labeler) -> None:
    """Pair phones by minimum edit distance. A reference phone with no partner is a miss."""
    errors: list[float] = []
    edit_count = phone_count = 0
    for path in paths:
        expected, expected_onsets = list_phone_onsets(find_phones(path) or [])
        phones, onsets = list_phone_onsets(label_phones(path, read_recording(path)))
        edits = jiwer.process_words(" ".join(expected), " ".join(phones))
        edit_count += edits.substitutions + edits.deletions + edits.insertions
        phone_count += len(expected)
        clip_errors = np.full(len(expected), np.inf)
        for chunk in edits.alignments[0]:
            if chunk.type in ("equal", "substitute"):
                span = slice(chunk.ref_start_idx, chunk.ref_end_idx)
                paired_onsets = onsets[chunk.hyp_start_idx : chunk.hyp_end_idx]
                clip_errors[span] = np.subtract(paired_onsets, expected_onsets[span])
        errors.extend(clip_errors[1:])  # the start of the recording is not a boundary
    all_errors = np.array(errors)
    print(
        f"{name}: {np.mean(abs(all_errors) <= TOLERANCE_SECONDS):.1%} of {len(errors)} boundaries "
        f"within {TOLERANCE_SECONDS * 1000:g} ms, median offset "
        f"{1000 * np.median(all_errors[np.isfinite(all_errors)]):+.1f} ms, "
        f"phone error rate {edit_count / phone_count:.1%}"
    )


def align_phones(path: Path, samples: np.ndarray) -> list[Interval]:
    try:
        return align_transcript(samples, find_transcript(path) or "").phones
    except AlignmentError as error:
        print(f"{path}: {error}")
        return []


def score_coverage(paths: Sequence[Path]) -> None:
    aligned_count = 0
    audio_seconds = cpu_seconds = 0.0
    for path in paths:
        samples = read_recording(path)
        start_time = time.process_time()
        aligned_count += bool(align_phones(path, samples))
        cpu_seconds += time.process_time() - start_time
        audio_seconds += len(samples) / SAMPLE_RATE
    print(
        f"Aligned {aligned_count} of {len(paths)} clips, "
        f"at {audio_seconds / cpu_seconds:.0f} s of audio per CPU second"
    )


def score_guesses() -> None:
    """Guess random dictionary words from the rest of the dictionary."""
    lexicon = load_lexicon()
    candidates = sorted(filter(str.isalpha, lexicon.entries))
    words = random.Random(HELD_OUT_SEED).sample(candidates, HELD_OUT_WORD_COUNT)
    remaining_entries = dict(lexicon.entries)
    for word in words:
        del remaining_entries[word]
    guesser = Lexicon(remaining_entries)
    expected = [" ".join(map(strip_stress, lexicon.look_up(word)[0])) for word in words]
    guesses = [" ".join(map(strip_stress, guesser.predict_pronunciation(word))) for word in words]
    print(
        f"Guesses: {np.mean(np.equal(expected, guesses)):.1%} of {len(words)} words exact, "
        f"phone error rate {jiwer.wer(expected, guesses):.1%}"
    )


def main(
    labeled: tuple[Path, ...] = (),
    transcribed: tuple[Path, ...] = (),
    guesses: bool = False,
    model: Path | None = None,
) -> None:
    """Print the measures that the arguments select.

    Args:
        labeled: Recordings with transcripts and reference phone times, to score boundaries on.
        transcribed: Recordings with transcripts, to count how many align.
        guesses: Score the guessed pronunciations of held-out dictionary words.
        model: The model that recognizes phones. Default: the shipped model.
    """
    if labeled:
        paths = [file.path for file in find_recordings(labeled)]
        recognizer = tubetalk.load(model).phone_recognizer
        score_boundaries("Forced alignment", paths, align_phones)
        score_boundaries("Recognition", paths, lambda _, x: recognizer.recognize_blocks([x]))
    if transcribed:
        score_coverage([file.path for file in find_recordings(transcribed)])
    if guesses:
        score_guesses()


if __name__ == "__main__":
    tyro.cli(main)
