"""What `tubetalk.compare` detects, and how often it flags a native speaker.

    python benchmarks/feedback.py SPEECH_DIRECTORY [--model MODEL] [--split valid]

The directory holds hillenbrand/, arctic/, usc-timit/ and mocha/. The `valid` split is for choosing
settings: Hillenbrand's speakers below 25, arctic/valid and usc-timit/valid. The `test` split is
the other Hillenbrand speakers, arctic/test and mocha/valid.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from scipy.signal import lfilter

import tubetalk
from learner.audio.augmentation.degradation import DEGRADATIONS
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from tubetalk.assets.native_pairs import (
    Clip,
    Reading,
    Split,
    Word,
    Words,
    analyze_audio,
    get_samples,
    iterate_both_orders,
    iterate_word_trials,
    load_readings,
    load_words,
    pair_clips,
    pair_vowels,
)
from tubetalk.evaluation.articulation import compute_auc
from tubetalk.feedback.advice import advise_on_quality
from tubetalk.feedback.comparison import PhoneFeedback, build_feedback
from tubetalk.model import Model
from tubetalk.shipped import Thresholds, read_thresholds

PHONE_BY_CODE = {"oo": "uh", "ah": "aa", "uh": "ah"}
CONSONANT_SWAPS = (("s", "sh"), ("th", "s"), ("r", "l"), ("n", "d"))
SPLICES_PER_DIRECTION = 10  # for each speaker
CROSSFADE_SAMPLES = 80
LONG_TOKEN_SECONDS = 0.06
CHANNELS = {name: DEGRADATIONS[name] for name in ("telephone", "noise-20", "reverberation")} | {
    "a lowpass tilt of 19 dB": lambda samples, _: lfilter([1], [1, -0.8], samples)
}
CHANNEL_SENTENCE_COUNT = 20
OTHER_CORPUS_SENTENCE_COUNT = 50
MAX_MISMATCH = read_thresholds()["words"]["mismatch"]
# The sign of the change of (F1, F2) that each direction asks for.
FORMANT_DIRECTIONS = {
    r"raise the tongue\b": (0, -1),
    r"lower the tongue\b": (0, 1),
    r"move (it|the tongue) forward": (1, 1),
    r"move (it|the tongue) back": (1, -1),
}


class Splice(NamedTuple):
    clip: Clip
    original: Clip
    other_speaker: Clip
    phone: str
    replacement: str
    span: tuple[float, float]
    is_long: bool


def splice_phone(clip: Clip, target: Interval, donor_clip: Clip, donor: Interval) -> np.ndarray:
    """Return the samples of `clip` with `donor` in place of `target`, crossfaded at both ends."""
    margin = CROSSFADE_SAMPLES // 2
    start, end, donor_start, donor_end = (
        round(seconds * SAMPLE_RATE) + margin for seconds in (*target[:2], *donor[:2])
    )
    samples, donor_samples = (np.pad(get_samples(each), margin) for each in (clip, donor_clip))
    output = samples[: start + margin]
    fade = np.linspace(0, 1, CROSSFADE_SAMPLES)
    for part in (donor_samples[donor_start - margin : donor_end + margin], samples[end - margin :]):
        overlap = output[-len(fade) :] * (1 - fade) + part[: len(fade)] * fade
        output = np.concatenate([output[: -len(fade)], overlap, part[len(fade) :]])
    return output[margin:-margin]


def make_splices(model: Model, readings: Sequence[Reading]) -> list[Splice]:
    rng = np.random.default_rng(0)
    waveforms, descriptions = [], []
    for ordered in (readings, [reading[::-1] for reading in readings]):
        tokens = defaultdict(list)
        for clip, other_speaker in ordered:
            for interval in clip.phones:
                tokens[interval.phone].append((clip, interval, other_speaker))
        for phone, replacement in (*CONSONANT_SWAPS, *(swap[::-1] for swap in CONSONANT_SWAPS)):
            for index in rng.permutation(len(tokens[phone]))[:SPLICES_PER_DIRECTION]:
                clip, target, other_speaker = tokens[phone][index]
                donor_clip, donor, _ = tokens[replacement][rng.integers(len(tokens[replacement]))]
                waveforms.append(splice_phone(clip, target, donor_clip, donor))
                span = (target.start, target.start + donor.end - donor.start)
                is_long = min(x.end - x.start for x in (target, donor)) >= LONG_TOKEN_SECONDS
                descriptions.append((clip, other_speaker, phone, replacement, span, is_long))
    clips = analyze_audio(model, waveforms)
    return [Splice(clip, *values) for clip, values in zip(clips, descriptions, strict=True)]


def apply_channels(model: Model, readings: Sequence[Reading]) -> dict[str, list[Reading]]:
    """Return some of `readings` with the second passed through each of CHANNELS."""
    rng = np.random.default_rng(0)
    references, learners = zip(*readings[:CHANNEL_SENTENCE_COUNT], strict=True)
    channels = {}
    for name, apply_channel in CHANNELS.items():
        clips = analyze_audio(model, (apply_channel(get_samples(clip), rng) for clip in learners))
        channels[name] = list(zip(references, clips, strict=True))
    return channels


def check_advice(advice: str, reference: Word, learner: Word) -> bool:
    """Return whether `advice` moves the tongue, and only as the published formants require."""
    required_change = reference.log_formants - learner.log_formants
    agreements = [
        np.sign(required_change[formant]) == sign
        for pattern, (formant, sign) in FORMANT_DIRECTIONS.items()
        if re.search(pattern, advice)
    ]
    return bool(agreements) and all(agreements)


def format_fraction(flags: Sequence[bool]) -> str:
    return f"{100 * sum(flags) / max(len(flags), 1):.1f}% of {len(flags)}"


def label_words(words: Words) -> Words:
    """Return `words` with the published vowel as their label, in place of recognized phones."""

    def label_word(word: Word, vowel: str) -> Word:
        phones = [Interval(*word.vowel_span, PHONE_BY_CODE.get(vowel, vowel))]
        return word._replace(clip=Clip(word.clip.result, word.clip.analysis, phones))

    return {
        speaker: {vowel: label_word(word, vowel) for vowel, word in speaker_words.items()}
        for speaker, speaker_words in words.items()
    }


def report_vowels(name: str, words: Words, thresholds: Thresholds) -> None:
    scores, advice_checks, forced_checks = defaultdict(list), defaultdict(list), []
    for contrast, reference, right, wrong in iterate_word_trials(words):
        trial_scores = []
        for learner in (wrong, right):
            pairs = pair_vowels(reference, learner, MAX_MISMATCH)
            feedback = [build_feedback(pair, thresholds) for pair in pairs]
            trial_scores.append(max((phone.score for phone in feedback), default=0))
            is_published = np.isfinite(reference.log_formants - learner.log_formants).all()
            if learner is wrong and pairs and is_published:
                worst = int(np.argmax([phone.score for phone in feedback]))
                forced_advice = ", ".join(advise_on_quality(pairs[worst]))
                forced_checks.append(check_advice(forced_advice, reference, wrong))
                if feedback[worst].is_flagged:
                    is_correct = check_advice(feedback[worst].advice, reference, wrong)
                    for key in ("all", contrast):
                        advice_checks[key].append(is_correct)
        for key in ("all", contrast):
            scores[key].append(trial_scores)
    for key, values in scores.items():
        wrong_scores, right_scores = np.array(values).T
        print(
            f"{name} vowels, {key}: AUC {compute_auc(wrong_scores, right_scores):.3f}; "
            f"flagged: wrong {format_fraction(wrong_scores > 1)}, "
            f"right {format_fraction(right_scores > 1)}; "
            f"advice agrees {format_fraction(advice_checks[key])}"
        )
    print(f"advice agrees if every wrong vowel gets some: {format_fraction(forced_checks)}")


def report_native_flags(name: str, trials: Iterable[Reading], thresholds: Thresholds) -> None:
    comparisons = [pair_clips(*trial, MAX_MISMATCH) for trial in trials]
    flags = [build_feedback(pair, thresholds).is_flagged for pairs in comparisons for pair in pairs]
    refusals = format_fraction([not pairs for pairs in comparisons])
    print(f"native readers, {name}: phones flagged {format_fraction(flags)}; refused {refusals}")


def is_splice_worst(feedback: Sequence[PhoneFeedback], splice: Splice) -> bool:
    if not feedback:
        return False
    worst = max(feedback, key=lambda phone: phone.score)
    overlaps = worst.learner_start <= splice.span[1] and worst.learner_end >= splice.span[0]
    return worst.phone == splice.phone and overlaps


def report_splices(splices: Sequence[Splice], thresholds: Thresholds) -> None:
    for role in ("original", "other_speaker"):
        hits = defaultdict(list)
        for splice in splices:
            pairs = pair_clips(getattr(splice, role), splice.clip, MAX_MISMATCH)
            is_hit = is_splice_worst([build_feedback(pair, thresholds) for pair in pairs], splice)
            swap = "/".join(sorted([splice.phone, splice.replacement]))
            for key in ("all", swap, *(["60 ms or longer"] if splice.is_long else [])):
                hits[key].append(is_hit)
        fractions = "; ".join(f"{key} {format_fraction(flags)}" for key, flags in hits.items())
        print(f"swapped consonant is worst, against the {role}: {fractions}")


def report_different_words(name: str, readings: Sequence[Reading]) -> None:
    refusals = [not pair_clips(a[0], b[1], MAX_MISMATCH) for a, b in itertools.pairwise(readings)]
    print(f"different sentences, {name}: refused {format_fraction(refusals)}")


def main(speech_directory: Path, /, model: str | None = None, split: Split = "test") -> None:
    """Report on `split`."""
    loaded_model = tubetalk.load(model)
    thresholds = read_thresholds()
    arctic = load_readings(loaded_model, speech_directory / "arctic" / split, None)
    other_name = "usc-timit" if split == "valid" else "mocha"
    other_directory = speech_directory / other_name / "valid"
    other = load_readings(loaded_model, other_directory, OTHER_CORPUS_SENTENCE_COUNT)
    words = load_words(loaded_model, speech_directory / "hillenbrand", split)
    report_vowels("recognized", words, thresholds)
    report_vowels("labeled", label_words(words), thresholds)
    for name, readings in {"arctic": arctic, other_name: other}.items():
        report_native_flags(name, iterate_both_orders(readings), thresholds)
        report_different_words(name, readings)
    report_splices(make_splices(loaded_model, arctic), thresholds)
    for name, readings in apply_channels(loaded_model, arctic).items():
        report_native_flags(f"arctic with {name}", readings, thresholds)


if __name__ == "__main__":
    tyro.cli(main)
