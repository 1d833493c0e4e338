"""Draw the mouth for twelve phones of a man and a woman.

python benchmarks/mouth.py usc-timit/valid/{M1,F1} --out sheet.png
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import tubetalk
from learner.labels.formats import find_phones
from learner.labels.intervals import get_frame_indices, normalize_phone_label
from learner.storage.discovery import find_recordings
from tubetalk.view.mouth import plot_mouth
from tubetalk.view.plotting import create_figure
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses

SHEET_PHONES = "i u ɑ p t k s ʃ m n l ɹ".split()
SHEET_COLUMN_COUNT = 6
PANEL_SIZE_INCHES = (2.6, 3.1)
MAX_CLIP_COUNT = 60
# A label's interval includes a stop's release, so a stop is shown where this radius is smallest.
CLOSING_RADII = {"p": "r8", "t": "r7", "k": "r5"}


def compute_median_poses(model: "tubetalk.Model", directory: Path) -> dict[str | None, np.ndarray]:
    """Return the (1, POSE_SIZE) median pose of each phone in one speaker's labeled recordings."""
    token_poses = defaultdict(list)
    for recording in find_recordings([directory])[:MAX_CLIP_COUNT]:
        result = model.invert(recording.path)
        tracks = {name: result[name] for name in POSE_TRACK_NAMES}
        poses = compute_poses(tracks, result.standard_sensors)
        for interval in find_phones(recording.path) or []:
            frames = get_frame_indices(interval, result.frame_count)
            phone = interval.phone
            if len(frames) == 0:
                continue
            radius_name = CLOSING_RADII.get(phone or "")
            index = tracks[radius_name][frames].argmin() if radius_name else len(frames) // 2
            token_poses[phone].append(poses[frames[index]])
    return {phone: np.median(poses, axis=0)[None] for phone, poses in token_poses.items()}


def draw_sheet(model: "tubetalk.Model", directories: list[Path], output_path: Path) -> None:
    row_count = len(directories) * len(SHEET_PHONES) // SHEET_COLUMN_COUNT
    width, height = PANEL_SIZE_INCHES
    figure = create_figure(width * SHEET_COLUMN_COUNT, height * row_count)
    grid = figure.subplots(row_count, SHEET_COLUMN_COUNT).reshape(len(directories), -1)
    for directory, panels in zip(directories, grid):
        poses = compute_median_poses(model, directory)
        for symbol, axes in zip(SHEET_PHONES, panels):
            plot_mouth(axes, [poses[normalize_phone_label(symbol)]])
            axes.set_title(f"/{symbol}/ {directory.name}")
    figure.savefig(output_path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speakers", nargs="+", type=Path, help="directories with phone labels")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    draw_sheet(tubetalk.load(arguments.model), arguments.speakers, arguments.out)


if __name__ == "__main__":
    main()
