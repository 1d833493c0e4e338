"""Measure the time from a gesture on the live page until its changed word starts to play.

python -m benchmarks.lesson arctic/valid/slt

Run it from the repository's root on an idle machine. It needs Chromium.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from playwright.sync_api import Locator, Page

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings
from tests.helpers.live_server import open_page, run_live_server

DRAG_PX = 16
DRAG_STEP_COUNT = 6
TIMEOUT_MS = 60_000


def drag_handle(page: Page, handle: Locator) -> None:
    """Drag `handle` downward, and wait until the result plays."""
    latencies = page.evaluate_handle("livePage.lessonPanel.editLatenciesMs")
    previous_count = latencies.evaluate("list => list.length")
    box = handle.bounding_box()
    assert box is not None
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y + DRAG_PX, steps=DRAG_STEP_COUNT)
    page.mouse.up()
    page.wait_for_function(f"list => list.length > {previous_count}", arg=latencies)


def measure_latencies(paths: list[Path], model_path: Path | None) -> list[float]:
    """Return the milliseconds from releasing each handle, in each recording, to its audio."""
    with tempfile.TemporaryDirectory() as directory, run_live_server(paths, model_path) as url:
        microphone_path = Path(directory, "speech.wav")
        soundfile.write(microphone_path, read_recording(paths[0]), SAMPLE_RATE)
        with open_page(url, microphone_path) as page:
            page.set_default_timeout(TIMEOUT_MS)
            for index in range(len(paths)):
                if index > 0:
                    page.click("#next")
                page.wait_for_selector("#play-lesson:enabled")
                page.wait_for_selector("#lesson-panel .handle")
                for handle in page.locator("#lesson-panel .handle").all():
                    drag_handle(page, handle)
            return page.evaluate("livePage.lessonPanel.editLatenciesMs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="recordings of words or sentences")
    parser.add_argument("--model", type=Path, help="a model that streams")
    parser.add_argument("--count", type=int, default=10, help="the number of recordings")
    options = parser.parse_args()
    paths = [file.path for file in find_recordings([options.directory])][: options.count]
    latencies_ms = measure_latencies(paths, options.model)
    median, high, maximum = np.percentile(latencies_ms, [50, 95, 100])
    print(
        f"{len(latencies_ms)} drags, release to audio: median {median:.0f} ms, "
        f"95th percentile {high:.0f} ms, maximum {maximum:.0f} ms"
    )


if __name__ == "__main__":
    main()
