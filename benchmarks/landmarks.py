"""Compare a model's gesture landmarks with the same landmarks on real EMA sensors.

python benchmarks/landmarks.py mocha/valid

Each recording needs an EMA file and phone labels beside it. Statistics are computed within each
speaker, and then averaged over the speakers. Scores that can be trusted are printed in bold.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas

import tubetalk
from learner.alignment.layouts import get_speaker_names
from learner.ema.channels import find_ema, sample_sensor_channels
from learner.labels.formats import find_phones
from learner.storage.discovery import find_recordings
from tubetalk.token_tables.gestures import (
    GESTURE_COLUMNS,
    compute_constrictions,
    compute_sensor_constrictions,
    measure_gestures,
)
from tubetalk.token_tables.tokens import make_tokens

ARTICULATORS = ("lips", "tongue_tip", "tongue_dorsum")  # /j/ alone is too rare
# The acoustic boundary from which each landmark's latency is counted.
BOUNDARY_BY_LANDMARK = {
    "onset_s": "start_s",
    "target_s": "start_s",
    "release_s": "end_s",
    "offset_s": "end_s",
}
MS_PER_SECOND = 1000
MIN_TRUSTED_CORRELATION = 0.5


def measure_recording(model, path):
    """Return a row per gesture. Real sensors' columns have the prefix `ema_`."""
    result = model.invert(path)
    phones, ema = find_phones(path), find_ema(path)
    assert phones is not None and ema is not None, f"{path} needs phone labels and EMA"
    tokens = make_tokens(phones)
    real_sensors = sample_sensor_channels(ema, result.frame_count)
    predicted = pandas.DataFrame(measure_gestures(tokens, compute_constrictions(result)))
    real = pandas.DataFrame(measure_gestures(tokens, compute_sensor_constrictions(real_sensors)))
    rows = predicted.join(real.add_prefix("ema_"))
    rows["start_s"] = [token.start for token in tokens]
    rows["end_s"] = [token.end for token in tokens]
    # In a cluster, which phone's boundary a landmark belongs to is undefined.
    return rows[rows["cluster_size"] == 1]


def score_landmark(rows, name):
    boundaries = rows[BOUNDARY_BY_LANDMARK[name]]
    latencies, real_latencies = rows[name] - boundaries, rows[f"ema_{name}"] - boundaries
    errors_ms = MS_PER_SECOND * (latencies - real_latencies)
    # The baseline knows each phone's boundary, and this speaker's true median latency.
    baseline_errors_ms = MS_PER_SECOND * (real_latencies - real_latencies.median())
    return [
        latencies.corr(real_latencies),
        errors_ms.median(),
        errors_ms.abs().median(),
        baseline_errors_ms.abs().median(),
    ]


def score_kinematics(rows, name):
    return [rows[name].corr(rows[f"ema_{name}"]), (rows[name] / rows[f"ema_{name}"]).median()]


def average_over_speakers(gestures, articulator, name, score):
    rows = gestures[gestures["articulator"] == articulator].dropna(subset=[name, f"ema_{name}"])
    return np.mean([score(group, name) for _, group in rows.groupby("speaker")], axis=0)


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def print_detection_rates(gestures):
    rows = []
    for articulator in ARTICULATORS:
        tokens = gestures[gestures["articulator"] == articulator]
        is_detected = tokens[["target_s", "ema_target_s"]].notna()
        fractions = [*is_detected.mean(), is_detected.all(axis=1).mean()]
        rows.append([f"`{articulator}`", str(len(tokens)), *(f"{each:.0%}" for each in fractions)])
    print_table(["articulator", "consonants", "closing found: model", "EMA", "both"], rows)


def format_landmark(correlation, lag_ms, error_ms, baseline_error_ms):
    text = f"{lag_ms:+.0f}; {error_ms:.0f} ({baseline_error_ms:.0f}); {correlation:.2f}"
    return f"**{text}**" if round(error_ms) < round(baseline_error_ms) else text


def format_kinematics(correlation, ratio):
    text = f"{correlation:.2f}; {ratio:.2f}"
    return f"**{text}**" if round(correlation, 2) >= MIN_TRUSTED_CORRELATION else text


def print_scores(gestures, names, title, score, format_scores):
    rows = []
    for name in names:
        scores = [average_over_speakers(gestures, each, name, score) for each in ARTICULATORS]
        rows.append([f"`{name}`", *(format_scores(*values) for values in scores)])
    print_table([title, *(f"`{articulator}`" for articulator in ARTICULATORS)], rows)


def print_report(gestures):
    print_detection_rates(gestures)
    title = "lag; error (baseline), in ms; r"
    print_scores(gestures, BOUNDARY_BY_LANDMARK, title, score_landmark, format_landmark)
    names = [name for name in GESTURE_COLUMNS if name not in BOUNDARY_BY_LANDMARK]
    print_scores(gestures, names, "r; ratio", score_kinematics, format_kinematics)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, nargs="+", help="recordings, or directories of them")
    parser.add_argument("--model", type=Path, help="default: the shipped model")
    options = parser.parse_args()
    model = tubetalk.load(options.model)
    paths = [input_file.path for input_file in find_recordings(options.audio)]
    tables = [
        measure_recording(model, path).assign(speaker=speaker)
        for path, speaker in zip(paths, get_speaker_names(paths))
    ]
    print_report(pandas.concat(tables, ignore_index=True))


if __name__ == "__main__":
    main()
