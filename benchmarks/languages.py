"""Measure alignment, articulation and imitation in languages that no training data has.

python benchmarks/languages.py --common-voice DIR --english DIR --measures alignment articulation
"""

import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import jiwer
import numpy as np
import tyro
from alignment import score_boundaries

import tubetalk
from learner.alignment.ipa_alignment import align_ipa_utterances
from learner.alignment.layouts import find_transcript
from learner.alignment.user_dictionary import make_ipa_dictionary
from learner.alignment.utterances import parse_untimed_text
from learner.alignment.window_decoder import AlignmentError
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_rms, compute_rms_gain
from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from learner.storage.discovery import find_recordings
from trm.ipa import NASALIZED, parse_ipa_phone
from tubetalk.commands.adapt import AdaptOptions, run_adapt
from tubetalk.evaluation.articulation import compute_auc
from tubetalk.evaluation.scoring import evaluate_model
from tubetalk.evaluation.wer import WhisperRecognizer
from tubetalk.model import Model
from tubetalk.phones.ipa_labels import align_ipa_blocks, recognize_ipa_blocks
from tubetalk.phones.recognition import iterate_segments
from tubetalk.token_tables.tokens import VOWEL_MANNER, make_tokens
from tubetalk.token_tables.variables import average_track

TEST_LANGUAGES = ("fr", "de", "pl", "tr", "vi", "ar", "hi", "zh-CN", "zh-HK", "zh-TW")
ROUNDING_LANGUAGES = ("fr", "de", "tr")
WHISPER_LANGUAGES = ("fr", "de", "pl")
ADAPTATION_CLIP_COUNT = 40

Measure = Literal["alignment", "articulation", "whisper", "mandarin"]


def list_clips(directory: Path, count: int | None) -> list[Path]:
    return sorted(file.path for file in find_recordings([directory]))[:count]


def align_phones(model: Model, path: Path, samples: np.ndarray, language: str) -> list[Interval]:
    """Return the phones that `tubetalk align --language` gives, or none if it refuses the clip."""
    utterances = parse_untimed_text(find_transcript(path) or "")
    dictionary = make_ipa_dictionary(language, {})
    try:
        return align_ipa_blocks(model.phone_recognizer, [samples], dictionary, utterances).phones
    except AlignmentError:
        return []


def score_coverage(model: Model, paths: Sequence[Path], language: str) -> np.ndarray:
    """Return the counts of clips that align with their own text, and with the previous clip's."""
    dictionary = make_ipa_dictionary(language, {})
    texts = [find_transcript(path) or "" for path in paths]
    counts = np.zeros(2, int)
    for index, path in enumerate(paths):
        samples = read_recording(path)
        segments = [segment for _, segment in iterate_segments([samples])]
        probabilities = np.concatenate([*map(model.phone_recognizer.predict_features, segments)])
        for offset in (0, 1):
            utterances = parse_untimed_text(texts[index - offset])
            with contextlib.suppress(AlignmentError):
                seconds = len(samples) / SAMPLE_RATE
                align_ipa_utterances(probabilities, seconds, utterances, dictionary)
                counts[offset] += 1
    print(f"{language}: {counts[0]} of {len(paths)} align, and {counts[1]} with another's text")
    return counts


def score_english(model: Model, paths: Sequence[Path]) -> None:
    """Score the language-independent path. A diphthong's second phone counts as an insertion."""
    score_boundaries(
        "English through eSpeak NG",
        paths,
        lambda path, samples: align_phones(model, path, samples, "en-us"),
    )
    score_boundaries(
        "English recognized as IPA",
        paths,
        lambda _, samples: recognize_ipa_blocks(model.phone_recognizer, [samples]),
    )


def score_articulation(model: Model, paths: Sequence[Path], language: str) -> None:
    """Print AUCs over the means of the aligned vowels, pooled across speakers."""
    rows = []
    for path in paths:
        samples = read_recording(path)
        tokens = make_tokens(align_phones(model, path, samples, language))
        vowels = [token for token in tokens if token.manner == VOWEL_MANNER]
        result = model.invert(samples, SAMPLE_RATE)
        means = [
            average_track(result[name], vowels) for name in ("velum_opening", "lip_protrusion")
        ]
        for vowel, velum, protrusion in zip(vowels, *means):
            if phone := parse_ipa_phone(vowel.ipa):
                rows.append((phone.letters, NASALIZED in phone.diacritics, velum, protrusion))
    letters, is_nasal, velum_openings, protrusions = map(np.array, zip(*rows))
    if language == "fr":
        name = "fr: velum, nasal against oral vowels"
        print_auc(name, velum_openings[is_nasal], velum_openings[~is_nasal])
    name = f"{language}: lip protrusion, /y/ against /i/"
    print_auc(name, protrusions[letters == "y"], protrusions[letters == "i"])


def print_auc(name: str, positives: np.ndarray, negatives: np.ndarray) -> None:
    auc = compute_auc(positives.tolist(), negatives.tolist())
    value = "undefined" if auc is None else f"{auc:.3f}"
    print(f"{name}: AUC {value} ({len(positives)} and {len(negatives)} tokens)")


def score_character_errors(
    model: Model, whisper: WhisperRecognizer, paths: Sequence[Path], language: str
) -> None:
    normalize_text = whisper.processor.tokenizer.basic_normalize
    expected = [normalize_text(find_transcript(path) or "") for path in paths]
    hypotheses = []
    for path in paths:
        recording = read_recording(path)
        imitation = model.invert(recording, SAMPLE_RATE).synthesize()[: len(recording)]
        imitation *= compute_rms_gain(compute_rms(recording), imitation)
        inputs = whisper.processor(
            [recording, imitation], sampling_rate=SAMPLE_RATE, return_tensors="pt"
        )
        tokens = whisper.model.generate(inputs.input_features, language=language, task="transcribe")
        texts = whisper.processor.batch_decode(tokens, skip_special_tokens=True)
        hypotheses.append(list(map(normalize_text, texts)))
    recording_rate, imitation_rate = (jiwer.cer(expected, list(each)) for each in zip(*hypotheses))
    print(
        f"{language}: character errors in {len(paths)} clips: recordings {recording_rate:.1%}, "
        f"imitations {imitation_rate:.1%}, {100 * (imitation_rate - recording_rate):+.1f} points"
    )


def score_adaptation(model: Model, directory: Path, count: int | None, iterations: int) -> None:
    """Adapt on the directory's first ADAPTATION_CLIP_COUNT clips, and score the others."""
    paths = list_clips(directory, None)
    adaptation_paths = paths[:ADAPTATION_CLIP_COUNT][:count]
    test_paths = paths[ADAPTATION_CLIP_COUNT:][:count]
    with tempfile.TemporaryDirectory() as output_directory:
        output_path = Path(output_directory) / "adapted.safetensors"
        run_adapt(
            AdaptOptions(
                audio=tuple(adaptation_paths), out=output_path, model=model.path, iters=iterations
            )
        )
        before, after = (
            evaluate_model(each, test_paths).summarize()["all"]["snr"]
            for each in (model, Model(output_path))
        )
    print(
        f"{directory}: SNR of {len(test_paths)} clips {before:.2f} dB, and {after:.2f} dB after "
        f"adapting on {len(adaptation_paths)} others"
    )


def main(
    common_voice: Path,
    english: Path | None = None,
    mandarin: Path | None = None,
    measures: tuple[Measure, ...] = ("alignment", "articulation", "whisper", "mandarin"),
    clip_count: int | None = None,
    adaptation_iterations: int = AdaptOptions.iters,
    model: Path | None = None,
) -> None:
    """Print the selected measures.

    Args:
        common_voice: A directory with a Common Voice corpus for each test language.
        english: Recordings with transcripts and reference phone times, to score boundaries on.
        mandarin: Over 40 clips of one speaker. Default: Common Voice's zh-CN, which has many.
        measures: The measures to print.
        clip_count: The most clips to use from each directory. Default: all.
        adaptation_iterations: Those of `tubetalk adapt`.
        model: Default: the shipped model.
    """
    loaded_model = tubetalk.load(model)
    clips = {each: list_clips(common_voice / each, clip_count) for each in TEST_LANGUAGES}
    if "alignment" in measures:
        counts = [score_coverage(loaded_model, clips[each], each) for each in TEST_LANGUAGES]
        own, other = np.sum(counts, axis=0) / sum(map(len, clips.values()))
        print(f"All test languages: {own:.1%} align, and {other:.1%} with another's text")
        if english:
            score_english(loaded_model, list_clips(english, clip_count))
    if "articulation" in measures:
        for language in ROUNDING_LANGUAGES:
            score_articulation(loaded_model, clips[language], language)
    if "whisper" in measures:
        whisper = WhisperRecognizer()
        for language in WHISPER_LANGUAGES:
            score_character_errors(loaded_model, whisper, clips[language], language)
    if "mandarin" in measures:
        directory = mandarin or common_voice / "zh-CN"
        score_adaptation(loaded_model, directory, clip_count, adaptation_iterations)


if __name__ == "__main__":
    tyro.cli(main)
