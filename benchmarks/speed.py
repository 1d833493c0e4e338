"""Time every user-facing operation, and print a Markdown table.

The --speech directory contains arctic/{train,valid,test}, librispeech, ljspeech/{adapt,test},
grid-mouths and ema-samples. Commands are timed as whole processes, with warm caches unless noted.
"""

import argparse
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import speed_commands
from threadpoolctl import threadpool_limits
from timing import Measurement, format_speed, measure_median, print_row, select_recordings
from tube import run_tube_benchmark

import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE

LIST_MINUTES = 2
ENCODER_NAME = "facebook/wav2vec2-base-960h"


def benchmark_tube(options: Namespace, output_directory: Path) -> None:
    with threadpool_limits(1):
        for timing in run_tube_benchmark(options.peer, options.peer_voice):
            note = format_speed(timing.speech_seconds, timing.cpu_seconds)
            if timing.peer_cpu_seconds:
                note += f", {timing.peer_cpu_seconds / timing.cpu_seconds:.1f}× GamaTTS"
            print_row(f"tube, CPU time: {timing.case_name}", Measurement(timing.cpu_seconds), note)


def benchmark_list(options: Namespace, output_directory: Path) -> None:
    """Time both models on decoded sentences. The encoder takes one at a time, without padding."""
    import torch
    from transformers import Wav2Vec2Model

    paths, speech_seconds = select_recordings(options.speech / "arctic/test", LIST_MINUTES)
    clips = [read_recording(path) for path in paths]
    model, encoder = tubetalk.load(), Wav2Vec2Model.from_pretrained(ENCODER_NAME).eval()

    @torch.inference_mode()
    def encode_clips(clips: list[np.ndarray]) -> list[object]:
        return [encoder(torch.from_numpy(clip)[None]) for clip in clips]

    def measure_call(function: Callable[[list[np.ndarray]], object]) -> Measurement:
        def measure_once() -> Measurement:
            start_time = time.perf_counter()
            function(clips)
            return Measurement(time.perf_counter() - start_time)

        function(clips[:2])
        return measure_median(measure_once)

    ours = measure_call(lambda clips: model.invert(clips, SAMPLE_RATE))
    baseline = measure_call(encode_clips)
    name = (
        f"wav2vec2-base alone, {LIST_MINUTES} min of sentences, {torch.get_num_threads()} threads"
    )
    print_row(name, baseline, format_speed(speech_seconds, baseline.seconds))
    note = f"{format_speed(speech_seconds, ours.seconds)}, "
    note += f"{baseline.seconds / ours.seconds:.1f}× wav2vec2-base"
    print_row("`model.invert(list)` on the same", ours, note)


BENCHMARKS = {"tube": benchmark_tube, "list": benchmark_list} | speed_commands.BENCHMARKS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", type=Path, required=True, help="the recordings")
    parser.add_argument("--peer", type=Path, help="the gama_tts program")
    parser.add_argument("--peer-voice", type=Path, help="the voice directory of gama_tts")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--keep", type=Path, help="a new directory for the outputs")
    options = parser.parse_args()
    print("| operation | seconds | peak MB | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in options.only:
            output_directory = Path(options.keep or temporary_directory, name)
            output_directory.mkdir(parents=True)
            BENCHMARKS[name](options, output_directory)


if __name__ == "__main__":
    main()
