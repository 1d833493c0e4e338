"""Measure the page that `tubetalk show` writes for ten minutes of speech.

python benchmarks/page_size.py librispeech/train
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings
from tubetalk.commands.main import main as run_command
from tubetalk.view.scene import MAX_DURATION_SECONDS


def concatenate_recordings(directory: Path, sample_count: int) -> np.ndarray:
    clips: list[np.ndarray] = []
    for recording in find_recordings([directory]):
        clips.append(read_recording(recording.path))
        if sum(map(len, clips)) >= sample_count:
            break
    return np.concatenate(clips)[:sample_count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="recordings to concatenate")
    parser.add_argument("--out", type=Path, help="keep the page at this path")
    arguments = parser.parse_args()
    samples = concatenate_recordings(arguments.directory, MAX_DURATION_SECONDS * SAMPLE_RATE)
    with tempfile.TemporaryDirectory() as directory:
        audio_path = Path(directory, "long.wav")
        page_path = arguments.out or Path(directory, "long.html")
        soundfile.write(audio_path, samples, SAMPLE_RATE)
        start_time = time.perf_counter()
        run_command(["show", str(audio_path), "--out", str(page_path)])
        print(
            f"{len(samples) / SAMPLE_RATE:.0f} s: {page_path.stat().st_size / 1e6:.1f} MB,"
            f" written in {time.perf_counter() - start_time:.1f} s"
        )


if __name__ == "__main__":
    main()
