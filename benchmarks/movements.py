"""Check a model's pitch and movements against evidence that `tubetalk evaluate` does not use.

python benchmarks/movements.py --labeled slt/ --same-sentences bdl/ --pitch slt/ bdl/ \
    --synthesized sentence-*.trm
"""

import argparse
from pathlib import Path

import numpy as np
import parselmouth
import soxr
from librosa.sequence import dtw
from scipy.fft import dct

import trm
import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.levels import normalize_level
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from learner.labels.formats import find_phones
from learner.storage.discovery import find_recordings
from trm.parameters import MIDDLE_C_HZ, ControlColumn
from trm.postures import TRACT_RADIUS_NAMES
from tubetalk.evaluation.articulation import collect_phone_tokens, score_articulation

PITCH_CLIP_COUNT = 30
PITCH_SPEEDS = (1, 1.5)  # at 1.5, a woman's voice has a child's pitch and tract length
ZERO_TOLERANCE = 1e-6
CEPSTRAL_COEFFICIENT_COUNT = 13
MEL_FLOOR = 0.3  # log-mel values below this are background noise
SPEECH_C0_RANGE = 1.5  # a speech frame's first coefficient is this close to the peak's: 19 dB


def compute_cepstra(samples):
    """Return (frames, coefficients) cepstra, normalized to remove the speaker and channel."""
    mel = compute_log_mel(normalize_level(samples))
    cepstra = dct(np.maximum(mel, MEL_FLOOR), norm="ortho")[:, :CEPSTRAL_COEFFICIENT_COUNT]
    speech_cepstra = cepstra[cepstra[:, 0] >= np.percentile(cepstra[:, 0], 95) - SPEECH_C0_RANGE]
    return (cepstra - speech_cepstra.mean(axis=0)) / np.sqrt(speech_cepstra.std(axis=0) + 1e-3)


def align_frames(reference, query):
    """Return each frame's fractional index in `query`, without using the model under test."""
    _, warping_path = dtw(compute_cepstra(reference).T, compute_cepstra(query).T)
    reference_indices, query_indices = warping_path.T
    return np.bincount(reference_indices, query_indices) / np.bincount(reference_indices)


def score_with_warped_labels(model, labeled_directory, unlabeled_directory):
    """Score an unlabeled speaker, with phone times warped from a labeled reading of each text."""
    labeled_utterances = []
    for path, relative_path in find_recordings([labeled_directory]):
        result = model.invert(unlabeled_directory / relative_path)
        alignment = align_frames(read_recording(path), result.recording)
        source_times = np.arange(len(alignment)) / FRAME_RATE
        target_times = alignment / FRAME_RATE
        phones = []
        for interval in find_phones(path) or []:
            start, end = np.interp([interval.start, interval.end], source_times, target_times)
            phones.append(interval._replace(start=start, end=end))
        labeled_utterances.append((result.stretches[0], phones))
    return score_articulation(collect_phone_tokens(labeled_utterances))


def measure_pitch_error(model, directory, speed):
    """Return the median error in semitones against Praat, on the frames that Praat finds voiced."""
    errors = []
    for path, _ in find_recordings([directory])[:PITCH_CLIP_COUNT]:
        samples = soxr.resample(read_recording(path), SAMPLE_RATE * speed, SAMPLE_RATE)
        result = model.invert(samples, SAMPLE_RATE)
        praat_pitch = parselmouth.Sound(samples.astype(float), SAMPLE_RATE).to_pitch()
        expected_hz = np.array([praat_pitch.get_value_at_time(time) for time in result.times])
        errors.append(abs(result["pitch"] - 12 * np.log2(expected_hz / MIDDLE_C_HZ)))
    return np.nanmedian(np.concatenate(errors))


def correlate_with_trm(model, path):
    """Return each moving region's correlation between a `.trm` and the inversion of its `.wav`."""
    target = trm.read(path).resample_controls(FRAME_RATE)
    result = model.invert(path.with_suffix(".wav"))
    volumes = target.controls[:, ControlColumn.VOLUMES]
    active_frames = np.flatnonzero(volumes.max(axis=1) > ZERO_TOLERANCE)
    return {
        name: np.corrcoef(target[name][active_frames], result[name][active_frames])[0, 1]
        for name in TRACT_RADIUS_NAMES
        if np.ptp(target[name][active_frames]) > ZERO_TOLERANCE
    }


def format_scores(scores, decimals):
    return ", ".join(
        f"{name} {value:.{decimals}f}" for name, value in scores.items() if value is not None
    )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--labeled", "--same-sentences"):
        parser.add_argument(name, type=Path)
    for name in ("--pitch", "--synthesized"):
        parser.add_argument(name, type=Path, nargs="+", default=[])
    options = parser.parse_args()
    if bool(options.labeled) != bool(options.same_sentences):
        parser.error("--labeled and --same-sentences must be given together")
    return options


def main():
    options = parse_arguments()
    model = tubetalk.load(options.model)
    if options.labeled:
        scores = score_with_warped_labels(model, options.labeled, options.same_sentences)
        print(f"{options.same_sentences.name}, warped labels: {format_scores(scores, 3)}")
    for directory in options.pitch:
        for speed in PITCH_SPEEDS:
            error = measure_pitch_error(model, directory, speed)
            print(f"{directory.name} at speed {speed}: median pitch error {error:.2f} semitones")
    mean_correlations = []
    for path in options.synthesized:
        correlations = correlate_with_trm(model, path)
        mean_correlations.append(np.mean(list(correlations.values())))
        print(f"{path.stem}: {mean_correlations[-1]:.2f} ({format_scores(correlations, 2)})")
    if mean_correlations:
        print(f"mean correlation: {np.mean(mean_correlations):.3f}")


if __name__ == "__main__":
    main()
