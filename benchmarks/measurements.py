"""Print the accuracy of f0, the formants and `clip_fit`, and their robustness to other sounds.

python benchmarks/measurements.py --vowels hillenbrand/ --sentences arctic/test librispeech/test
"""

import argparse
import csv
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import parselmouth
from measurement_cases import CLIP_SECONDS, add_buzz, add_cough, add_louder_speaker, make_fit_cases
from scipy.stats import spearmanr

import tubetalk
from learner.audio.augmentation.degradation import add_noise
from learner.audio.fit import MIN_TRUSTED_FIT
from learner.audio.io.codec import read_recording
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.audio.pitch import semitones_to_hz
from learner.storage.discovery import find_recordings
from tubetalk.evaluation.articulation import compute_auc
from tubetalk.result import Result
from tubetalk.tracks.acoustic_variables import FORMANT_NAMES

FIRST_TEST_SPEAKER = 25  # settings were chosen on the Hillenbrand speakers below this number
SPEAKER_GROUPS = {"men": "m", "women": "w", "children": "bg"}  # by a clip name's first letter
GROSS_FORMANT_ERROR = 0.1
GROSS_PITCH_ERROR_CENTS = 50
PRAAT_PITCH_RANGE_HZ = (60, 600)
CLIPS_PER_CATEGORY = 40
MAX_SENTENCE_SECONDS = 4
NOISE_SNRS_DB = (30, 15, 5, -3)

Invert = Callable[[np.ndarray], Result]


def select_evenly(items: Sequence, count: int) -> list:
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).astype(int))]


def read_vowel_rows(directory: Path) -> list[dict]:
    """Return the test speakers' rows of measurements.csv, each with its `samples`."""
    with (directory / "measurements.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["steady_s"]]
    return [
        row | {"samples": read_recording(directory / row["clip"][:3] / f"{row['clip']}.flac")}
        for row in rows
        if int(row["clip"][1:3]) >= FIRST_TEST_SPEAKER
    ]


def report_vowels(invert: Invert, rows: list[dict]) -> None:
    """Compare f0 and formants with the authors' at each steady state. No value is an error."""
    names = ("f0", *FORMANT_NAMES)
    expected = np.array([[float(row[f"{name}_Hz"] or "nan") for name in names] for row in rows])
    values: dict[str, list] = {"tubetalk": [], "Praat": [], "tube": []}
    for row in rows:
        result, seconds = invert(row["samples"]), float(row["steady_s"])
        frame = round(seconds * FRAME_RATE)
        sound = parselmouth.Sound(row["samples"].astype(float), SAMPLE_RATE)
        formants = sound.to_formant_burg()
        values["tubetalk"].append([result[name][frame] for name in names])
        tube_formants_hz = [result[f"tube_{name}"][frame] for name in FORMANT_NAMES]
        values["tube"].append([semitones_to_hz(result["pitch"][frame]), *tube_formants_hz])
        values["Praat"].append(
            [
                sound.to_pitch().get_value_at_time(seconds),
                *(formants.get_value_at_time(number, seconds) for number in (1, 2, 3)),
            ]
        )
    print(f"{len(rows)} vowels: median error of {', '.join(names)} in percent")
    for method, measured in values.items():
        errors = np.nan_to_num(abs(np.array(measured) / expected - 1), nan=1)
        errors[np.isnan(expected)] = np.nan
        for group, initials in SPEAKER_GROUPS.items():
            group_errors = errors[[row["clip"][0] in initials for row in rows]]
            medians = (100 * np.nanmedian(group_errors, axis=0)).round(1)
            print(f"  {method:9} {group:9} {len(group_errors):3} {medians}")
        gross_count = (errors[:, 1:] > GROSS_FORMANT_ERROR).sum()
        total_count = np.isfinite(expected[:, 1:]).sum()
        print(f"  {method:9} formant errors over 10%: {gross_count} of {total_count}")


def get_samples(result: Result) -> np.ndarray:
    assert result.recording is not None
    return result.recording


def report_pitch(clean_results: list[Result]) -> None:
    praat_tracks = []
    for result in clean_results:
        sound = parselmouth.Sound(get_samples(result).astype(float), SAMPLE_RATE)
        pitch = sound.to_pitch(1 / FRAME_RATE, *PRAAT_PITCH_RANGE_HZ)
        praat_tracks.append([pitch.get_value_at_time(time) for time in result.times])
    praat_hz = np.concatenate(praat_tracks)
    f0_hz = np.concatenate([result["f0"] for result in clean_results])
    cents = abs(1200 * np.log2(f0_hz / praat_hz))
    cents = cents[np.isfinite(cents)]
    print(
        f"f0 against Praat's in {len(clean_results)} sentences: median {np.median(cents):.1f} "
        f"cents, {(cents > GROSS_PITCH_ERROR_CENTS).mean():.1%} of frames over 50 cents, "
        f"same voicing in {(np.isnan(f0_hz) == np.isnan(praat_hz)).mean():.1%}"
    )


def correlate_tracks(clean: Result, result: Result, name: str) -> float:
    """Return the correlation over the speech of `clean`, with which `result` starts."""
    frames = np.flatnonzero(clean.is_speech)
    return float(np.nan_to_num(np.corrcoef(clean[name][frames], result[name][frames])[0, 1]))


def report_robustness(invert: Invert, clean_results: list[Result]) -> None:
    rng = np.random.default_rng(0)
    sentences = [get_samples(result) for result in clean_results]
    others = sentences[len(sentences) // 2 :] + sentences[: len(sentences) // 2]
    conditions = {
        "cough": [add_cough(sentence, rng) for sentence in sentences],
        "louder speaker": [add_louder_speaker(*pair) for pair in zip(sentences, others)],
        "50 Hz buzz": [add_buzz(sentence, 50, rng) for sentence in sentences],
        "60 Hz buzz": [add_buzz(sentence, 60, rng) for sentence in sentences],
    }
    print("Against the clean sentence, as mean and minimum:")
    for condition, clips in conditions.items():
        scores = []
        for clean, clip in zip(clean_results, clips):
            result = invert(clip)
            frames = np.flatnonzero(clean["voiced"])
            cents = abs(1200 * np.log2(result["f0"][frames] / clean["f0"][frames]))
            kept_fraction = (cents < GROSS_PITCH_ERROR_CENTS).mean()
            speech_ratio = result.is_speech.sum() / clean.is_speech.sum()
            scores.append((kept_fraction, correlate_tracks(clean, result, "r8"), speech_ratio))
        means, minima = np.mean(scores, axis=0), np.min(scores, axis=0)
        print(
            f"  {condition:15} pitch kept {means[0]:.1%} {minima[0]:.1%}, lips' correlation "
            f"{means[1]:.3f} {minima[1]:.3f}, speech duration x{means[2]:.2f}"
        )


def report_fit(invert: Invert, accepted: dict[str, list], rejected: dict[str, list]) -> None:
    scores = {
        category: [invert(clip).clip_fit for clip in clips]
        for category, clips in (accepted | rejected).items()
    }
    accepted_scores = [score for category in accepted for score in scores[category]]
    rejected_scores = [score for category in rejected for score in scores[category]]
    print(f"clip_fit: AUC {compute_auc(accepted_scores, rejected_scores):.3f}")
    for category, values in scores.items():
        groups = (values, rejected_scores) if category in accepted else (accepted_scores, values)
        print(
            f"  {category:18} {len(values):3} clips, median {np.median(values):.2f}, "
            f"{(np.array(values) >= MIN_TRUSTED_FIT).mean():4.0%} pass, "
            f"AUC {compute_auc(*groups):.3f}"
        )


def report_fit_in_noise(invert: Invert, clean_results: list[Result]) -> None:
    """Relate `clip_fit` to how far noise changes the movements."""
    rng, rows = np.random.default_rng(0), []
    for index, clean in enumerate(clean_results):
        snr_db = NOISE_SNRS_DB[index % len(NOISE_SNRS_DB)]
        result = invert(add_noise(get_samples(clean), rng, snr_db))
        correlations = [correlate_tracks(clean, result, f"r{region}") for region in range(2, 9)]
        rows.append((result.clip_fit, np.mean(correlations)))
    fits, correlations = np.array(rows).T
    is_trusted = fits >= MIN_TRUSTED_FIT
    print(
        "In noise, the radii correlate with the clean clip's at "
        f"{correlations[is_trusted].mean():.2f} if clip_fit passes and "
        f"{correlations[~is_trusted].mean():.2f} if not; "
        f"Spearman's rho {spearmanr(fits, correlations).statistic:.2f}"
    )


def read_excerpts(directories: list[Path], seconds: float, count: int) -> list[np.ndarray]:
    """Return the start of up to `count` recordings, divided equally among `directories`."""
    return [
        read_recording(input_file.path, channel=1)[: round(seconds * SAMPLE_RATE)]
        for directory in directories
        for input_file in select_evenly(find_recordings([directory]), count // len(directories))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vowels", type=Path, required=True, help="Hillenbrand et al.'s corpus")
    parser.add_argument("--sentences", type=Path, nargs="+", required=True)
    parser.add_argument("--music", type=Path, nargs="*", default=[], help="recorded music")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    model = tubetalk.load(arguments.model)

    def invert(samples: np.ndarray) -> Result:
        return model.invert(samples, SAMPLE_RATE)

    rows = read_vowel_rows(arguments.vowels)
    report_vowels(invert, rows)
    sentences = read_excerpts(arguments.sentences, MAX_SENTENCE_SECONDS, CLIPS_PER_CATEGORY)
    clean_results = [invert(sentence) for sentence in sentences]
    report_pitch(clean_results)
    report_robustness(invert, clean_results[::2])
    words = [(row["samples"], float(row["steady_s"])) for row in rows]
    music = read_excerpts(arguments.music, CLIP_SECONDS, CLIPS_PER_CATEGORY)
    rng = np.random.default_rng(0)
    cases = make_fit_cases(select_evenly(words, CLIPS_PER_CATEGORY), sentences, music, rng)
    report_fit(invert, *cases)
    report_fit_in_noise(invert, clean_results)


if __name__ == "__main__":
    main()
