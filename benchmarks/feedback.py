"""What `tubetalk.compare` detects, how stable its flags are, and how often it flags a native.

    python benchmarks/feedback.py SPEECH_DIRECTORY SPEECHOCEAN_DIRECTORY [--model MODEL]

The first directory holds hillenbrand/ and arctic/. `--split valid` is for choosing
settings: Hillenbrand's speakers below 25, arctic/valid and speechocean762's train split. Every
attempt has 0.5 to 1 s of room noise at each end. No native speaker has recorded speechocean762's
prompts, so its references are two voices of the program `flite`.
"""

import dataclasses
import itertools
import subprocess
import tempfile
import typing
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import tyro

import tubetalk
from learner.alignment.layouts import find_transcript
from learner.audio.augmentation.degradation import DEGRADATIONS, add_noise
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_rms
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from trm.errors import InputError
from trm.phone_features import get_ipa_symbol
from tubetalk.assets.hillenbrand import Split, SpokenWord, list_words
from tubetalk.assets.simulated_errors import replace_samples
from tubetalk.audio_input import Recording
from tubetalk.evaluation.articulation import compute_auc
from tubetalk.feedback.advice import TONGUE_ADVICE
from tubetalk.feedback.comparison import judge_attempt
from tubetalk.feedback.exercise import Exercise, prepare_exercise
from tubetalk.feedback.labeled_prompts import convert_labels
from tubetalk.feedback.recordings import AnalyzedRecording, analyze_recording
from tubetalk.feedback.records import Comparison
from tubetalk.model import Model
from tubetalk.phones.labels import resolve_labels

Section = Literal["vowels", "natives", "swaps", "learners"]

PAUSE_RANGE_SECONDS = (0.5, 1)
ROOM_SNR_DB = 30
SHIFT_SAMPLES = 96  # 6 ms
# heed and hid, head and had, who'd and hood, hod and hud.
VOWEL_CONTRASTS = (("iy", "ih"), ("eh", "ae"), ("uw", "uh"), ("aa", "ah"))
LEARNERS_PER_REFERENCE = 4
CONSONANT_SWAPS = (
    ("s", "sh"), ("th", "s"), ("r", "l"), ("n", "d"), ("v", "b"), ("v", "w"), ("b", "w"),
)  # fmt: skip
SPLICES_PER_DIRECTION = 6  # for each speaker
LONG_TOKEN_SECONDS = 0.06
CHANNEL_NAMES = ("telephone", "noise-20", "reverberation")
CHANNEL_SENTENCE_COUNT = 8
FLITE_VOICES = ("slt", "rms")
# The axis (F1, F2) and the sign of the change that each instruction asks for.
FORMANT_CHANGES = {
    TONGUE_ADVICE[0][0]: (0, 1),
    TONGUE_ADVICE[0][1]: (0, -1),
    TONGUE_ADVICE[1][0]: (1, -1),
    TONGUE_ADVICE[1][1]: (1, 1),
}


class Sentence(NamedTuple):
    samples: np.ndarray
    phones: list[Interval]
    exercise: Exercise
    """With the other speaker's reading as the reference."""


class Room:
    """Records attempts between pauses, with pink noise throughout."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rng = np.random.default_rng(0)

    def add_pauses(self, samples: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the noisy samples, and the seconds added before them."""
        lengths = (self.rng.uniform(*PAUSE_RANGE_SECONDS, 2) * SAMPLE_RATE).astype(int)
        padded = np.pad(samples, lengths)
        snr_db = ROOM_SNR_DB + 20 * np.log10(compute_rms(padded) / compute_rms(samples))
        return add_noise(padded, self.rng, snr_db), lengths[0] / SAMPLE_RATE

    def analyze_samples(self, samples: np.ndarray) -> AnalyzedRecording:
        return analyze_recording(self.model, Recording(samples.astype(np.float32), "attempt"))

    def record_attempt(self, samples: np.ndarray) -> AnalyzedRecording:
        return self.analyze_samples(self.add_pauses(samples)[0])


def format_fraction(flags: Iterable[bool]) -> str:
    values = list(flags)
    return f"{100 * sum(values) / max(len(values), 1):.1f}% of {len(values)}"


def format_survival(pairs: Iterable[tuple[Comparison, Comparison]]) -> str:
    """Return how many flags of either comparison the other has, with the same advice."""

    def list_flags(comparison: Comparison) -> set[tuple[object, ...]]:
        return {
            (phone.word_index, index, phone.phone, phone.heard, phone.advice)
            for _, word in itertools.groupby(comparison.phones, lambda each: each.word_index)
            for index, phone in enumerate(word)
            if phone.is_flagged
        }

    return format_fraction(
        flag in other
        for pair in pairs
        for flags, other in itertools.permutations(map(list_flags, pair))
        for flag in flags
    )


def check_advice(advice: str, reference: SpokenWord, learner: SpokenWord) -> bool:
    """Return whether `advice` moves the tongue, and as the published formants require."""
    if advice not in FORMANT_CHANGES:
        return False
    axis, sign = FORMANT_CHANGES[advice]
    return bool(np.sign(reference.log_formants - learner.log_formants)[axis] == sign)


def treat_as_foreign(exercise: Exercise) -> Exercise:
    """Return `exercise` as it is scored in another language: against its reference alone."""
    phones = [Interval(each.start, each.end, each.ipa, "ipa") for each in exercise.list_phones()]
    grid = exercise.references[0].grids[0]
    words, intervals = convert_labels(phones, exercise.words, grid, is_english=False)
    prompt = exercise.prompt._replace(words=words, intervals=intervals, has_native_statistics=False)
    return dataclasses.replace(exercise, prompt=prompt)


def report_vowels(room: Room, directory: Path, split: Split) -> None:
    vowels = sum(VOWEL_CONTRASTS, ())
    words = {(x.speaker, x.vowel): x for x in list_words(directory, split) if x.vowel in vowels}
    attempts = {key: room.record_attempt(read_recording(x.path)) for key, x in words.items()}
    exercises = {
        key: prepare_exercise(room.model, [x.path], text=x.text) for key, x in words.items()
    }
    print("minimal pairs, in English:")
    report_minimal_pairs(words, attempts, exercises)
    print("minimal pairs, scored as another language is:")
    report_minimal_pairs(words, attempts, {k: treat_as_foreign(x) for k, x in exercises.items()})


def report_minimal_pairs(
    words: dict[tuple[str, str], SpokenWord],
    attempts: dict[tuple[str, str], AnalyzedRecording],
    exercises: dict[tuple[str, str], Exercise],
) -> None:
    rng = np.random.default_rng(0)
    speakers = list(dict.fromkeys(speaker for speaker, _ in words))
    scores = defaultdict(list)
    advice_checks: dict[object, list[bool]] = defaultdict(list)
    correct_takes, name_checks, reference_changes = [], [], []
    for contrast, speaker in itertools.product(VOWEL_CONTRASTS, speakers):
        for vowel, wrong_vowel in (contrast, contrast[::-1]):
            others = rng.permutation([name for name in speakers if name != speaker])
            for learner in others[:LEARNERS_PER_REFERENCE]:
                wrong, right = (
                    judge_attempt(exercises[speaker, vowel], attempts[learner, each])
                    for each in (wrong_vowel, vowel)
                )
                second = judge_attempt(exercises[others[-1], vowel], attempts[learner, wrong_vowel])
                reference_changes.append((wrong, second))
                correct_takes.append(right)
                symbol = get_ipa_symbol(vowel)
                trial_scores = [
                    max((each.score for each in take.phones if each.ipa == symbol), default=0)
                    for take in (wrong, right)
                ]
                flags = [each for each in wrong.flagged if each.ipa == symbol]
                name_checks += [each.heard == get_ipa_symbol(wrong_vowel) for each in flags]
                pair = words[speaker, vowel], words[learner, wrong_vowel]
                for key in ("all", "/".join(contrast)):
                    scores[key].append(trial_scores)
                    if np.isfinite(pair[0].log_formants - pair[1].log_formants).all():
                        advice_checks[key] += [check_advice(x.advice, *pair) for x in flags]
    for key, values in scores.items():
        wrong_scores, right_scores = np.array(values).T
        print(
            f"  {key}: AUC {compute_auc(wrong_scores, right_scores):.3f}; flagged: wrong "
            f"{format_fraction(wrong_scores > 1)}, right {format_fraction(right_scores > 1)}; "
            f"advice agrees {format_fraction(advice_checks[key])}"
        )
    print(f"  the heard vowel is named: {format_fraction(name_checks)}")
    print(f"  flags that survive another reference: {format_survival(reference_changes)}")
    report_native_flags("  correct words", correct_takes)


def load_sentences(model: Model, directory: Path, max_count: int) -> list[list[Sentence]]:
    """Return the sentences of each of ARCTIC's two speakers."""
    speakers = sorted(path for path in directory.iterdir() if path.is_dir())
    sentences: list[list[Sentence]] = []
    for speaker, other_speaker in (speakers, speakers[::-1]):
        sentences.append([])
        for path in sorted(speaker.glob("*.flac"))[:max_count]:
            samples = read_recording(path)
            labels = resolve_labels(path, samples, model.phone_recognizer.recognize_blocks)
            exercise = prepare_exercise(
                model, [other_speaker / path.name], text=find_transcript(path)
            )
            sentences[-1].append(Sentence(samples, labels.phones, exercise))
    return sentences


def report_native_flags(name: str, comparisons: Sequence[Comparison]) -> None:
    phones = [phone for comparison in comparisons for phone in comparison.phones]
    print(
        f"{name}: phones above 1 {format_fraction(each.score > 1 for each in phones)}; "
        f"refused {format_fraction(each.status != 'ok' for each in comparisons)}"
    )


def report_natives(room: Room, sentences: Sequence[Sentence]) -> None:
    exercises = [each.exercise for each in sentences]
    attempts = [room.record_attempt(each.samples) for each in sentences]
    report_native_flags("ARCTIC", list(map(judge_attempt, exercises, attempts)))
    foreign = list(map(judge_attempt, map(treat_as_foreign, exercises), attempts))
    report_native_flags("ARCTIC, scored as another language is", foreign)
    unpadded = [room.analyze_samples(each.samples) for each in sentences]
    report_native_flags("ARCTIC without pauses", list(map(judge_attempt, exercises, unpadded)))
    report_native_flags("ARCTIC, another text", list(map(judge_attempt, exercises[1:], attempts)))
    for name in CHANNEL_NAMES:
        degraded = [
            room.analyze_samples(DEGRADATIONS[name](room.add_pauses(each.samples)[0], room.rng))
            for each in sentences[:CHANNEL_SENTENCE_COUNT]
        ]
        report_native_flags(f"ARCTIC with {name}", list(map(judge_attempt, exercises, degraded)))


def convert_to_indices(interval: Interval) -> list[int]:
    return [round(seconds * SAMPLE_RATE) for seconds in (interval.start, interval.end)]


def report_swaps(room: Room, speakers: Sequence[Sequence[Sentence]]) -> None:
    """Replace a consonant by a random token of another, and check that it scores worst."""
    rng = np.random.default_rng(0)
    hits = defaultdict(list)
    for sentences in speakers:
        tokens = defaultdict(list)
        for sentence in sentences:
            for interval in sentence.phones:
                tokens[interval.phone].append((sentence, interval))
        for phone, replacement in (*CONSONANT_SWAPS, *(swap[::-1] for swap in CONSONANT_SWAPS)):
            for index in rng.permutation(len(tokens[phone]))[:SPLICES_PER_DIRECTION]:
                sentence, target = tokens[phone][index]
                source, donor = tokens[replacement][rng.integers(len(tokens[replacement]))]
                spans = [convert_to_indices(each) for each in (target, donor)]
                spliced = replace_samples(sentence.samples, spans[0], source.samples, spans[1])
                samples, delay_seconds = room.add_pauses(spliced)
                phones = judge_attempt(sentence.exercise, room.analyze_samples(samples)).phones
                worst = max(phones, key=lambda each: each.score, default=None)
                start = target.start + delay_seconds
                is_hit = (
                    worst is not None
                    and worst.phone == phone
                    and worst.learner_start <= start + donor.end - donor.start
                    and worst.learner_end >= start
                )
                keys = ["all", "/".join(sorted([phone, replacement]))]
                if not {phone, replacement} <= {"v", "b", "w"}:
                    keys.append("without /v b w/")
                if min(x.end - x.start for x in (target, donor)) >= LONG_TOKEN_SECONDS:
                    keys.append("60 ms or longer")
                for key in keys:
                    hits[key].append(is_hit)
    fractions = "; ".join(f"{key} {format_fraction(flags)}" for key, flags in hits.items())
    print(f"a swapped consonant has the worst score: {fractions}")


def synthesize_reference(text: str, voice: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "reference.wav")
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", path], check=True)
        return read_recording(path)


def report_learners(room: Room, directory: Path, split: Split, count: int) -> None:
    """Report on `count` evenly spaced readings. Every third is also shifted and recorded again."""
    table_directory = directory / ("test" if split == "test" else "train")
    texts, paths = (
        dict(line.split(maxsplit=1) for line in (table_directory / name).read_text().splitlines())
        for name in ("text", "wav.scp")
    )
    comparisons, other_texts = [], []
    changes = defaultdict(list)
    previous_exercise = None
    for index, key in enumerate(list(texts)[:: len(texts) // count][:count]):
        text, is_repeated = texts[key].lower(), index % 3 == 0
        try:
            exercises = [
                prepare_exercise(
                    room.model, [synthesize_reference(text, voice)], SAMPLE_RATE, text=text
                )
                for voice in FLITE_VOICES[: 1 + is_repeated]
            ]
        except InputError as error:
            print(f"skipped {key}: {error}")
            continue
        original = read_recording(directory / paths[key])
        samples, _ = room.add_pauses(original)
        attempt = room.analyze_samples(samples)
        comparison = judge_attempt(exercises[0], attempt)
        comparisons.append(comparison)
        if previous_exercise:
            other_texts.append(judge_attempt(previous_exercise, attempt).status != "ok")
        previous_exercise = exercises[0]
        if is_repeated:
            shifted = room.analyze_samples(np.pad(samples, (SHIFT_SAMPLES, 0)))
            for name, other in {
                "a shift of 6 ms": judge_attempt(exercises[0], shifted),
                "another reference": judge_attempt(exercises[1], attempt),
                "other noise": judge_attempt(exercises[0], room.record_attempt(original)),
            }.items():
                changes[name].append((comparison, other))
    report_native_flags("learners", comparisons)
    flags = [phone.is_flagged for comparison in comparisons for phone in comparison.phones]
    refusals = [comparison.status == "different_words" for comparison in comparisons]
    print(f"  phones flagged {format_fraction(flags)}")
    print(f"  told that the words differ {format_fraction(refusals)}")
    print(f"  refused for another text {format_fraction(other_texts)}")
    for name, pairs in changes.items():
        print(f"  flags and advice that survive {name}: {format_survival(pairs)}")


def main(
    speech_directory: Path,
    speechocean_directory: Path,
    /,
    model: str | None = None,
    split: Split = "test",
    sections: tuple[Section, ...] = typing.get_args(Section),
    sentence_count: int = 20,
    learner_count: int = 100,
) -> None:
    """Report on `split`, with `sentence_count` sentences of each ARCTIC speaker."""
    loaded_model = tubetalk.load(model)
    if "vowels" in sections:
        report_vowels(Room(loaded_model), speech_directory / "hillenbrand", split)
    if {"natives", "swaps"} & set(sections):
        speakers = load_sentences(loaded_model, speech_directory / "arctic" / split, sentence_count)
        if "natives" in sections:
            report_natives(Room(loaded_model), sum(speakers, []))
        if "swaps" in sections:
            report_swaps(Room(loaded_model), speakers)
    if "learners" in sections:
        report_learners(Room(loaded_model), speechocean_directory, split, learner_count)


if __name__ == "__main__":
    tyro.cli(main)
