"""Measure a model's movements against EMA, and across voices. docs/articulation.md has the methods.

python benchmarks/ema.py --ema mocha/valid --hillenbrand hillenbrand --voices arctic/test \
    --languages commonvoice/* --children speechocean762/children

Each section runs if its data is given. --sections selects among them.
"""

import argparse
import csv
import functools
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import parselmouth
from parselmouth.praat import call
from threadpoolctl import threadpool_limits

import tubetalk
from learner.alignment.layouts import get_speaker_names
from learner.audio.augmentation.degradation import DEGRADATIONS
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_gain, compute_rms
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_baseline_snr, compute_sentence_snr
from learner.ema.channels import find_audio_paths, find_ema, read_labeled_recording
from learner.storage.model_file import write_model_file
from trm.formants import compute_formants
from tubetalk.calibration import calibrate_model
from tubetalk.evaluation.articulation import MAX_CLOSED_RADIUS_CM, compute_auc
from tubetalk.evaluation.ema import average_scores, score_speaker, score_speakers, split_sentences
from tubetalk.evaluation.ema_report import format_ema_scores

ROOMS = ("noise-10", "telephone", "rate-11k")
CALIBRATION_SENTENCE_COUNT = 40
FRONT_VOWELS = ("iy", "ih", "ey", "eh")
BACK_VOWELS = ("uw", "uh", "ow", "ao")
FIRST_REPORTED_SPEAKER = 25  # Hillenbrand's lower numbers are for choosing settings
SPEAKER_GROUPS = {"m": "men", "w": "women", "b": "children", "g": "children"}
ROUNDED_VOWELS, SPREAD_VOWELS = ("oa", "oo", "uw"), ("iy", "ih", "ei")  # Hillenbrand's codes
PITCH_RANGE_HZ = (60, 500)
WHISPER_LPC_ORDER = 18
LANGUAGES_WITH_Y = ("fr", "de", "tr")
NASAL_CONSONANTS = ("m", "n", "ɲ", "ŋ")
FRENCH_NASAL_VOWELS = ("ɑ̃", "ɛ̃", "ɔ̃", "œ̃")
FRENCH_ORAL_VOWELS = ("a", "ɛ", "ɔ", "œ")  # of the same heights


def select_evenly(items, count):
    return items[:: max(1, len(items) // count)][:count]


def get_value_at(track, seconds):
    return track[min(round(seconds * FRAME_RATE), len(track) - 1)]


def format_contrast(positive, negative, unit):
    """Return both groups' medians and sizes, and the AUC by which `positive` is higher."""
    if not positive or not negative or np.isnan([*positive, *negative]).any():
        return "not available"
    return (
        f"{np.median(positive):.2f} against {np.median(negative):.2f} {unit}, "
        f"AUC {compute_auc(positive, negative):.3f} ({len(positive)} and {len(negative)} tokens)"
    )


@functools.cache
def find_speaker_paths(directory):
    paths, paths_by_speaker = find_audio_paths([directory]), defaultdict(list)
    for path, speaker in zip(paths, get_speaker_names(paths)):
        paths_by_speaker[speaker].append(path)
    return paths_by_speaker


@functools.cache
def read_ema_clip(path):
    return *read_labeled_recording(path), find_ema(path)


@functools.cache
def invert_ema_clip(model, path):
    return model.invert(read_ema_clip(path)[0], SAMPLE_RATE)


def collect_sentences(model, paths, room=None, refine=False):
    sentences, rng = [], np.random.default_rng(0)
    for path in paths:
        samples, phones, ema = read_ema_clip(path)
        if room or refine:
            samples = DEGRADATIONS[room](samples, rng) if room else samples
            result = model.invert(samples, SAMPLE_RATE, refine=refine)
        else:
            result = invert_ema_clip(model, path)
        sentences += split_sentences(result, compute_log_mel(samples), ema, phones)
    return sentences


def score_ema(model, directory, clip_count=None, **conditions):
    return score_speakers(
        {
            speaker: collect_sentences(model, paths[:clip_count], **conditions)
            for speaker, paths in find_speaker_paths(directory).items()
        }
    )


def print_agreement(model, options):
    summary = score_ema(model, options.ema)
    print(format_ema_scores(summary))
    for prefix in ("sensor_", "consistency_"):
        scores = {name: value for name, value in summary["all"].items() if name.startswith(prefix)}
        print(", ".join(f"{name} {value:.2f}" for name, value in scores.items()))


def print_probe_change(label, model, directory, clip_count=None, **conditions):
    before = score_ema(model, directory, clip_count)["all"]
    after = score_ema(model, directory, clip_count, **conditions)["all"]
    changes = (
        f"{name} {after[name]:.3f} ({after[name] - before[name]:+.3f})"
        for name in ("tract_probe", "sensors")
        if name in after
    )
    print(f"{label}: {', '.join(changes)}")


def print_rooms(model, options):
    for room in ROOMS:
        print_probe_change(room, model, options.ema, room=room)


def print_refinement(model, options):
    label = f"refined, on each speaker's first {options.clips} clips"
    print_probe_change(label, model, options.ema, options.clips, refine=True)


def print_calibration(model, options):
    scores_before, scores_after = [], []
    for speaker, paths in find_speaker_paths(options.ema).items():
        test_paths = paths[CALIBRATION_SENTENCE_COUNT:]
        calibration = calibrate_model(model, paths[:CALIBRATION_SENTENCE_COUNT])
        with tempfile.TemporaryDirectory() as directory:
            write_model_file(Path(directory, speaker), calibration.model_file)
            calibrated = tubetalk.load(Path(directory, speaker))
        before = score_speaker(collect_sentences(model, test_paths)).get("sensors", np.nan)
        after = score_speaker(collect_sentences(calibrated, test_paths))["sensors"]
        scores_before.append(before)
        scores_after.append(after)
        print(
            f"{speaker}: sensors {before:.3f} before and {after:.3f} after, on {len(test_paths)} "
            f"other clips; cross-validated {average_scores(calibration.correlations_after):.3f}"
        )
    before, after = average_scores(scores_before), average_scores(scores_after)
    print(f"mean: {before:.3f} before, {after:.3f} after")


def print_velar_place(model, options):
    for speaker, paths in find_speaker_paths(options.ema).items():
        distances: dict[tuple[str, ...], list[float]] = {FRONT_VOWELS: [], BACK_VOWELS: []}
        for path in paths:
            track, phones = (
                invert_ema_clip(model, path)["tongue_body_place"],
                read_ema_clip(path)[1],
            )
            for stop, vowel in zip(phones, phones[1:]):
                for vowels, values in distances.items():
                    if stop.phone in ("k", "g") and vowel.phone in vowels:
                        values.append(get_value_at(track, (stop.start + stop.end) / 2))
        contrast = format_contrast(distances[BACK_VOWELS], distances[FRONT_VOWELS], "cm")
        print(f"{speaker}: /k g/ from the lips, before back against front vowels: {contrast}")


def print_vowels(model, options):
    with (options.hillenbrand / "measurements.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    lengths, f1_errors, protrusions, velum_radii = defaultdict(list), [], defaultdict(list), []
    for row in rows:
        speaker = row["clip"][:3]
        if (int(speaker[1:]) < FIRST_REPORTED_SPEAKER) != options.development:
            continue
        result = model.invert(options.hillenbrand / speaker / f"{row['clip']}.flac")
        seconds = float(row["steady_s"])
        lengths[SPEAKER_GROUPS[speaker[0]]].append(result["length"][0])
        protrusions[row["vowel"]].append(get_value_at(result["lip_protrusion"], seconds))
        if row["vowel"] in ("iy", "uw"):
            velum_radii.append(get_value_at(result["velum"], seconds))
        if expected_hz := float(row["F1_Hz"] or 0):
            tube_f1_hz = get_value_at(compute_formants(result.stretches[0]), seconds)[0]
            f1_errors.append(tube_f1_hz / expected_hz - 1)
    print(
        f"the tube's F1: median error {np.nanmedian(f1_errors):+.1%}, median absolute error "
        f"{np.nanmedian(np.abs(f1_errors)):.1%} ({len(f1_errors)} vowels)"
    )
    for group, values in lengths.items():
        print(f"length, {group}: median {np.median(values):.1f} cm, SD {np.std(values):.1f}")
    rounded, spread = (
        [value for vowel in vowels for value in protrusions[vowel]]
        for vowels in (ROUNDED_VOWELS, SPREAD_VOWELS)
    )
    print(f"protrusion, /o ʊ u/ against /i ɪ e/: {format_contrast(rounded, spread, 'cm')}")
    closed_fraction = np.mean(np.array(velum_radii) < MAX_CLOSED_RADIUS_CM)
    print(
        f"velum in /i u/: median radius {np.median(velum_radii):.2f} cm, "
        f"{closed_fraction:.0%} under {MAX_CLOSED_RADIUS_CM} cm"
    )


def shift_pitch(sound, factor):
    """Multiply the pitch by Praat's PSOLA, which keeps the formants."""
    manipulation = call(sound, "To Manipulation", 0.01, *PITCH_RANGE_HZ)
    tier = call(manipulation, "Extract pitch tier")
    call(tier, "Multiply frequencies", sound.xmin, sound.xmax, factor)
    call([tier, manipulation], "Replace pitch tier")
    return call(manipulation, "Get resynthesis (overlap-add)")


def convert_to_whisper(sound):
    """Excite the sound's linear prediction filters with white noise."""
    lpc = call(sound, "To LPC (autocorrelation)", WHISPER_LPC_ORDER, 0.025, 0.005, 50)
    noise = np.random.default_rng(0).normal(size=sound.n_samples)
    return call([lpc, parselmouth.Sound(noise, SAMPLE_RATE)], "Filter", True)


def print_length_changes(model, options):
    conversions: dict[str, Callable[[parselmouth.Sound], parselmouth.Sound]] = {
        "octave up": functools.partial(shift_pitch, factor=2),
        "octave down": functools.partial(shift_pitch, factor=0.5),
        "whisper": convert_to_whisper,
    }

    def measure_length(sound):
        samples = sound.values[0]
        return model.invert(samples / (2 * abs(samples).max()), SAMPLE_RATE)["length"][0]

    for speaker, paths in find_speaker_paths(options.voices).items():
        sounds = [
            parselmouth.Sound(read_recording(path).astype(float), SAMPLE_RATE)
            for path in select_evenly(paths, options.clips)
        ]
        lengths = np.array([measure_length(sound) for sound in sounds])
        for name, convert in conversions.items():
            changes = [measure_length(convert(sound)) for sound in sounds] - lengths
            print(
                f"{speaker}, {lengths.mean():.1f} cm, {name}: mean change {changes.mean():+.2f} "
                f"cm, largest {abs(changes).max():.2f}"
            )


def print_snr(model, directory, clip_count):
    scores = []
    for path in select_evenly(find_audio_paths([directory]), clip_count):
        recording = read_recording(path)
        imitation = model.invert(recording, SAMPLE_RATE).synthesize(tube_only=True)[
            : len(recording)
        ]
        imitation *= compute_gain(compute_rms(recording), compute_rms(imitation))
        mel = compute_log_mel(recording)
        snr = compute_sentence_snr(mel, compute_log_mel(imitation))
        scores.append((snr, compute_baseline_snr(mel)))
    snr, baseline = np.mean(scores, axis=0)
    print(f"{directory.name}: SNR {snr:.1f} dB, baseline {baseline:.1f} ({len(scores)} clips)")


def print_language_snr(model, options):
    for directory in options.languages:
        print_snr(model, directory, options.clips)


def print_child_snr(model, options):
    print_snr(model, options.children, 4 * options.clips)


def print_phonemes(model, options):
    from phoneme_alignment import PhonemeAligner

    aligner = PhonemeAligner()
    for directory in options.languages:
        if directory.name not in LANGUAGES_WITH_Y:
            continue
        with (directory / "validated.tsv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        tokens, aligned_count = defaultdict(list), 0  # by track name and phoneme
        for row in rows:
            samples = read_recording(directory / "clips" / row["path"])
            phonemes = aligner.align_text(samples, row["sentence"], directory.name)
            if not phonemes:
                continue
            aligned_count += 1
            result = model.invert(samples, SAMPLE_RATE)
            for index, (seconds, phoneme) in enumerate(phonemes):
                neighbors = [symbol for _, symbol in phonemes[max(index - 1, 0) : index + 2]]
                names = ["lip_protrusion", "lip_opening"]
                if not set(neighbors) & set(NASAL_CONSONANTS):
                    names.append("velum")
                for name in names:
                    tokens[name, phoneme].append(get_value_at(result[name], seconds))
        print(f"{directory.name}: {aligned_count} of {len(rows)} clips aligned")
        for name, positive, negative in (
            ("lip_protrusion", ("y", "ʏ"), ("i", "ɪ")),
            ("lip_opening", ("i", "ɪ"), ("y", "ʏ")),
            ("velum", FRENCH_NASAL_VOWELS, FRENCH_ORAL_VOWELS),
        ):
            if name != "velum" or directory.name == "fr":
                groups = [
                    [value for phoneme in group for value in tokens[name, phoneme]]
                    for group in (positive, negative)
                ]
                label = f"/{' '.join(positive)}/ against /{' '.join(negative)}/"
                print(f"  {name}, {label}: {format_contrast(groups[0], groups[1], 'cm')}")


# Each section's function, and the option that names its data.
SECTIONS = {
    "agreement": (print_agreement, "ema"),
    "velars": (print_velar_place, "ema"),
    "calibration": (print_calibration, "ema"),
    "rooms": (print_rooms, "ema"),
    "refine": (print_refinement, "ema"),
    "vowels": (print_vowels, "hillenbrand"),
    "length": (print_length_changes, "voices"),
    "languages": (print_language_snr, "languages"),
    "phonemes": (print_phonemes, "languages"),
    "children": (print_child_snr, "children"),
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--ema", type=Path, help="speakers' directories with EMA and phones")
    parser.add_argument("--hillenbrand", type=Path, help="the vowels, with measurements.csv")
    parser.add_argument("--development", action="store_true", help="use speakers 1 to 24 of those")
    parser.add_argument("--voices", type=Path, help="speakers' directories, to shift and whisper")
    parser.add_argument("--languages", type=Path, nargs="+", help="Common Voice directories")
    parser.add_argument("--children", type=Path, help="recordings of children")
    parser.add_argument("--clips", type=int, default=20, help="clips per speaker or language")
    return parser.parse_args()


def main():
    options = parse_arguments()
    threadpool_limits(1, "blas")
    model = tubetalk.load(options.model)
    for name in options.sections:
        run_section, data_option = SECTIONS[name]
        if getattr(options, data_option):
            print(f"\n{name}", flush=True)
            run_section(model, options)


if __name__ == "__main__":
    main()
