"""The commands that are timed on their own, without an earlier release beside them."""

import numpy as np
import soundfile
from timing import (
    REPEAT_COUNT,
    Measurement,
    format_speed,
    measure_command,
    print_row,
    read_metrics,
    select_recordings,
)

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings

TIMED_ITERATIONS = slice(2, 5)  # iteration 1 includes the warm-up

READ_CORPUS_SCRIPT = """
import pathlib, sys
from learner.corpus.clips import read_clips
read_clips([pathlib.Path(argument) for argument in sys.argv[1:]])
"""
# Paths are relative to --speech.
STUDY_ARGUMENTS = {
    "pca": "ema-samples",
    "denoise": "arctic/train/slt --test arctic/test/slt",
    "agent": "arctic/train/slt librispeech/train --test arctic/test/slt librispeech/test",
    "predict": "grid-mouths",
    "units": "arctic/train/slt --test arctic/test/slt",
}


def measure_fastest_run(*arguments):
    return min(measure_command(*arguments) for _ in range(REPEAT_COUNT))


def report_throughput(name, speech_seconds, *arguments, **command_options):
    measurement = measure_command(*arguments, **command_options)
    print_row(name, measurement, format_speed(speech_seconds, measurement.seconds))


def sum_timed_iterations(rows, *keys):
    return sum(row[key] for row in rows[TIMED_ITERATIONS] for key in keys)


def benchmark_short_commands(options, output_directory):
    clip_path = find_recordings([options.speech / "arctic/test"])[0].path
    trm_path = output_directory / f"{clip_path.stem}.trm"
    output_options = ("--out", output_directory, "--overwrite")
    measure_command("invert", clip_path, *output_options)
    print_row("`--help`", measure_fastest_run("--help"))
    print_row("`synth`, a sentence", measure_fastest_run("synth", trm_path, *output_options))
    for suffix in ("html", "png", "mp4"):
        measurement = measure_command("show", clip_path, "--out", output_directory / f"a.{suffix}")
        print_row(f"`show`, a sentence as {suffix}", measurement)


def benchmark_batches(options, output_directory):
    arctic = options.speech / "arctic"
    for minutes in (2, 20):
        paths, speech_seconds = select_recordings(arctic / "train", minutes)
        inverted_directory = output_directory / f"sentences-{minutes}"
        arguments = ("invert", *paths, "--out", inverted_directory)
        report_throughput(f"`invert`, {minutes} min of sentences", speech_seconds, *arguments)
    arguments = ("synth", inverted_directory, "--out", output_directory / "synthesized")
    report_throughput("`synth`, 20 min of sentences", speech_seconds, *arguments)

    for minutes in (6, 60):
        paths, speech_seconds = select_recordings(options.speech / "librispeech/train", minutes)
        clip_path = output_directory / f"{minutes}.wav"
        samples = np.concatenate([read_recording(path) for path in paths])
        soundfile.write(clip_path, samples, SAMPLE_RATE)
        arguments = ("invert", clip_path, "--out", output_directory / "long")
        report_throughput(f"`invert`, one clip of {minutes} min", speech_seconds, *arguments)

    paths, speech_seconds = select_recordings(arctic / "test", 5)
    arguments = ("evaluate", *paths, "--no-wer", "--out", output_directory / "evaluation")
    report_throughput("`evaluate --no-wer`, 5 min", speech_seconds, *arguments)

    for minutes in (3.5, 35):
        paths, speech_seconds = select_recordings(arctic / "train", minutes)
        report_throughput(
            f"reading a corpus of {minutes} min, not cached",
            speech_seconds,
            *paths,
            program=("-c", READ_CORPUS_SCRIPT),
            environment={"TUBETALK_CACHE": str(output_directory / f"cache-{minutes}")},
        )


def benchmark_measuring(options, output_directory):
    corpus_directory = options.speech / "librispeech/train"
    recordings = find_recordings([corpus_directory])
    speech_seconds = sum(soundfile.info(path).duration for path, _ in recordings)
    name = f"`measure`, {speech_seconds / 60:.0f} min of LibriSpeech"
    table_path = output_directory / "tokens.csv"
    arguments = ("measure", corpus_directory, "--out", table_path, "--overwrite")
    environment = {"TUBETALK_CACHE": str(output_directory / "cache")}
    report_throughput(
        f"{name}, with alignment", speech_seconds, *arguments, environment=environment
    )
    arguments += ("--curves", "--z-scores", "--gestures")
    name = "the same with cached alignments, and `--curves --z-scores --gestures`"
    report_throughput(name, speech_seconds, *arguments, environment=environment)
    print_row("`plot` of those curves", measure_command("plot", table_path))


def benchmark_ray(options, output_directory):
    arctic = options.speech / "arctic"
    command = ("train", "--data", arctic / "train", "--valid", arctic / "valid")
    command += ("--iters", TIMED_ITERATIONS.stop - 1)

    def measure_iterations(flag):
        run_directory = output_directory / flag.lstrip("-")
        peak_bytes = measure_command(*command, flag, "--out", run_directory).peak_bytes
        rows = read_metrics(run_directory)
        seconds = sum_timed_iterations(rows, "training_seconds", "waiting_seconds")
        wait_fraction = sum_timed_iterations(rows, "waiting_seconds") / seconds
        return Measurement(seconds, peak_bytes), wait_fraction

    local, _ = measure_iterations("--without-ray")
    print_row("three iterations `--without-ray`", local)
    ray, wait_fraction = measure_iterations("--local")
    note = f"{ray.seconds / local.seconds:.2f}× the time; the learner waits {wait_fraction:.1%}"
    print_row("the same iterations on Ray", ray, note)


def benchmark_studies(options, output_directory):
    for name, argument_line in STUDY_ARGUMENTS.items():
        arguments = [
            argument if argument.startswith("--") else options.speech / argument
            for argument in argument_line.split()
        ]
        measurement = measure_command("study", name, *arguments, "--out", output_directory / name)
        print_row(f"`study {name}`", measurement)


BENCHMARKS = {
    "short-commands": benchmark_short_commands,
    "batches": benchmark_batches,
    "measuring": benchmark_measuring,
    "ray": benchmark_ray,
    "studies": benchmark_studies,
}
