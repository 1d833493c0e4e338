"""The operations that are timed beside a baseline: an earlier release, GamaTTS or wav2vec2.

Every ratio is the baseline's time over ours, from the same run.
"""

import functools
import json
import math
import shutil
import time

from threadpoolctl import threadpool_limits
from timing import (
    CURRENT_CHECKOUT,
    REPEAT_COUNT,
    Measurement,
    format_speed,
    measure_command,
    print_row,
    read_metrics,
    select_recordings,
)
from tube import run_tube_benchmark

import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings

DIRECTORY_MINUTES = 30
LIST_MINUTES = 2
LIST_REPEAT_COUNT = 2
REFINE_MINUTES = 0.5
TARGET_SNR_DB = 20
ENCODER_NAME = "facebook/wav2vec2-base-960h"


def compare_releases(name, options, measure, repeat_count=1, describe=lambda *_: ""):
    """Print the fastest `measure(label, checkout)` of each release. Their runs alternate.

    `describe(label, checkout, measurement)` returns a note for the release's row.
    """
    checkouts = {"before": options.before} if options.before else {}
    checkouts["now"] = CURRENT_CHECKOUT
    runs = [[measure(*release) for release in checkouts.items()] for _ in range(repeat_count)]
    fastest = dict(zip(checkouts, map(min, zip(*runs))))
    for label, measurement in fastest.items():
        notes = [describe(label, checkouts[label], measurement)]
        if label == "now" and options.before:
            notes.append(
                f"{fastest['before'].seconds / measurement.seconds:.2f}× the earlier release"
            )
        row_name = name if label == "now" else f"{name}: the earlier release"
        print_row(row_name, measurement, ", ".join(filter(None, notes)))


def get_sentence_path(options):
    return find_recordings([options.speech / "arctic/test"])[0].path


def measure_inversion(arguments, output_directory, label, checkout, **command_options):
    """Time `invert` into an empty directory."""
    shutil.rmtree(output_directory / label, ignore_errors=True)
    arguments = ("invert", *arguments, "--out", output_directory / label)
    return measure_command(*arguments, checkout=checkout, **command_options)


def compare_inversion(name, options, output_directory, arguments, speech_seconds, repeat_count):
    """Time `invert` on `arguments`, after a sentence has filled each release's caches."""
    flags = [argument for argument in arguments if str(argument).startswith("--")]
    for checkout in filter(None, (options.before, CURRENT_CHECKOUT)):
        measure_inversion([get_sentence_path(options), *flags], output_directory, "warm", checkout)

    def describe_speed(label, checkout, measurement):
        return format_speed(speech_seconds, measurement.seconds) if speech_seconds else ""

    measure = functools.partial(measure_inversion, arguments, output_directory)
    compare_releases(name, options, measure, repeat_count, describe_speed)


def benchmark_tube(options, output_directory):
    with threadpool_limits(1):
        for timing in run_tube_benchmark(options.peer, options.peer_voice):
            note = format_speed(timing.speech_seconds, timing.cpu_seconds)
            if timing.peer_cpu_seconds:
                note += f", {timing.peer_cpu_seconds / timing.cpu_seconds:.1f}× GamaTTS"
            print_row(f"tube, CPU time: {timing.case_name}", Measurement(timing.cpu_seconds), note)


def benchmark_directory(options, output_directory):
    paths, speech_seconds = select_recordings(options.speech / "arctic/train", DIRECTORY_MINUTES)
    input_directory = output_directory / "recordings"
    input_directory.mkdir()
    for index, path in enumerate(paths):
        shutil.copy(path, input_directory / f"{index:04}{path.suffix}")
    name = f"`invert`, a directory of {DIRECTORY_MINUTES} min"
    compare_inversion(name, options, output_directory, [input_directory], speech_seconds, 2)


def benchmark_sentence(options, output_directory):
    arguments = [get_sentence_path(options)]
    name = "`invert`, a sentence"
    compare_inversion(name, options, output_directory, arguments, None, REPEAT_COUNT)


def benchmark_first_run(options, output_directory):
    def measure(label, checkout):
        empty_caches = {
            "NUMBA_CACHE_DIR": str(output_directory / f"numba-{label}"),
            "TUBETALK_CACHE": str(output_directory / f"cache-{label}"),
        }
        arguments = [get_sentence_path(options)]
        return measure_inversion(
            arguments, output_directory, label, checkout, environment=empty_caches
        )

    compare_releases("the first `invert` after installing", options, measure)


def benchmark_list(options, output_directory):
    """Time both models on decoded sentences. The encoder takes one at a time, without padding."""
    import torch
    from transformers import Wav2Vec2Model

    paths, speech_seconds = select_recordings(options.speech / "arctic/test", LIST_MINUTES)
    clips = [read_recording(path) for path in paths]
    model, encoder = tubetalk.load(), Wav2Vec2Model.from_pretrained(ENCODER_NAME).eval()

    @torch.inference_mode()
    def encode_clips(clips):
        return [encoder(torch.from_numpy(clip)[None]) for clip in clips]

    def measure_call(function):
        function(clips[:2])
        durations = []
        for _ in range(LIST_REPEAT_COUNT):
            start_time = time.perf_counter()
            function(clips)
            durations.append(time.perf_counter() - start_time)
        return Measurement(min(durations))

    ours = measure_call(lambda clips: model.invert(clips, SAMPLE_RATE))
    baseline = measure_call(encode_clips)
    name = (
        f"wav2vec2-base alone, {LIST_MINUTES} min of sentences, {torch.get_num_threads()} threads"
    )
    print_row(name, baseline, format_speed(speech_seconds, baseline.seconds))
    note = f"{format_speed(speech_seconds, ours.seconds)}, "
    note += f"{baseline.seconds / ours.seconds:.1f}× wav2vec2-base"
    print_row("`model.invert(list)` on the same", ours, note)


def benchmark_refinement(options, output_directory):
    paths, speech_seconds = select_recordings(options.speech / "arctic/test", REFINE_MINUTES)
    name = f"`invert --refine`, {60 * REFINE_MINUTES:.0f} s of sentences"
    arguments = [*paths, "--refine"]
    compare_inversion(name, options, output_directory, arguments, speech_seconds, REPEAT_COUNT)


def benchmark_training(options, output_directory):
    """Time each run by its own clock, up to the first validation that reaches the target."""
    arctic = options.speech / "arctic"

    def measure(label, checkout):
        def find_target_times():
            rows = read_metrics(output_directory / label)
            return [row["seconds"] for row in rows if row["valid_snr"] >= TARGET_SNR_DB]

        measurement = measure_command(
            *("train", "--local", "--data", arctic / "train", "--valid", arctic / "valid"),
            f"--out={output_directory / label}",
            checkout=checkout,
            should_stop=find_target_times,
            environment={"TUBETALK_CACHE": str(output_directory / f"cache-{label}")},
        )
        return measurement._replace(seconds=min(find_target_times(), default=math.nan))

    compare_releases(f"`train` to {TARGET_SNR_DB} dB, corpus not cached", options, measure)


def benchmark_adapting(options, output_directory):
    """Time `adapt`, and note the SNR of the adapted model on the speaker's test clips."""
    ljspeech = options.speech / "ljspeech"

    def measure(label, checkout):
        arguments = (
            "adapt",
            ljspeech / "adapt",
            "--out",
            output_directory / f"{label}.safetensors",
        )
        environment = {"TUBETALK_CACHE": str(output_directory / f"cache-{label}")}
        return measure_command(*arguments, checkout=checkout, environment=environment)

    def describe_snr(label, checkout, measurement):
        # The current release scores both models, so that the measure is the same.
        arguments = ("--model", output_directory / f"{label}.safetensors", "--no-wer")
        measure_command(
            "evaluate", ljspeech / "test", *arguments, "--out", output_directory / label
        )
        summary = json.loads((output_directory / label / "summary.json").read_bytes())
        return f"{summary['all']['snr']:.2f} dB on the test clips"

    compare_releases("`adapt`, 40 clips", options, measure, describe=describe_snr)


BENCHMARKS = {
    "tube": benchmark_tube,
    "directory": benchmark_directory,
    "sentence": benchmark_sentence,
    "first-run": benchmark_first_run,
    "list": benchmark_list,
    "refine": benchmark_refinement,
    "training": benchmark_training,
    "adapting": benchmark_adapting,
}
