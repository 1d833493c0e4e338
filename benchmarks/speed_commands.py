"""The benchmarks of speed.py that time whole commands."""

import json
import math
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from timing import (
    Measurement,
    format_speed,
    measure_command,
    measure_median,
    print_row,
    read_metrics,
    select_recordings,
)

from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE
from learner.storage.discovery import find_recordings

DIRECTORY_MINUTES = 30
REFINE_SECONDS = 30
TARGET_SNR_DB = 20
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


def measure_median_run(*arguments: object) -> Measurement:
    return measure_median(lambda: measure_command(*arguments))


def get_sentence_path(options: Namespace) -> Path:
    return find_recordings([options.speech / "arctic/test"])[0].path


def report_inversion(
    name: str, speech_seconds: float | None, output_directory: Path, *arguments: object
) -> None:
    """Time `invert` into an empty directory."""

    def measure_once() -> Measurement:
        shutil.rmtree(output_directory / "results", ignore_errors=True)
        return measure_command("invert", *arguments, "--out", output_directory / "results")

    measurement = measure_median(measure_once)
    note = format_speed(speech_seconds, measurement.seconds) if speech_seconds else ""
    print_row(name, measurement, note)


def report_throughput(
    name: str, speech_seconds: float, *arguments: object, **command_options: Any
) -> None:
    measurement = measure_command(*arguments, **command_options)
    print_row(name, measurement, format_speed(speech_seconds, measurement.seconds))


def sum_timed_iterations(rows: list[dict[str, float]], *keys: str) -> float:
    return sum(row[key] for row in rows[TIMED_ITERATIONS] for key in keys)


def benchmark_sentence(options: Namespace, output_directory: Path) -> None:
    report_inversion("`invert`, a sentence", None, output_directory, get_sentence_path(options))


def benchmark_directory(options: Namespace, output_directory: Path) -> None:
    paths, speech_seconds = select_recordings(options.speech / "arctic/train", DIRECTORY_MINUTES)
    input_directory = output_directory / "recordings"
    input_directory.mkdir()
    for index, path in enumerate(paths):
        shutil.copy(path, input_directory / f"{index:04}{path.suffix}")
    name = f"`invert`, a directory of {DIRECTORY_MINUTES} min"
    report_inversion(name, speech_seconds, output_directory, input_directory)


def benchmark_first_run(options: Namespace, output_directory: Path) -> None:
    caches = {name: str(output_directory / name) for name in ("NUMBA_CACHE_DIR", "TUBETALK_CACHE")}
    arguments = ("invert", get_sentence_path(options), "--out", output_directory / "results")
    measurement = measure_command(*arguments, environment=caches)
    print_row("the first `invert` after installing", measurement)


def benchmark_refinement(options: Namespace, output_directory: Path) -> None:
    paths, speech_seconds = select_recordings(options.speech / "arctic/test", REFINE_SECONDS / 60)
    name = f"`invert --refine`, {REFINE_SECONDS} s of sentences"
    report_inversion(name, speech_seconds, output_directory, *paths, "--refine")


def benchmark_training(options: Namespace, output_directory: Path) -> None:
    """Time the run by its own clock, up to the first validation that reaches the target."""
    arctic, run_directory = options.speech / "arctic", output_directory / "run"

    def find_target_times() -> list[float]:
        rows = read_metrics(run_directory)
        return [row["seconds"] for row in rows if row["valid_snr"] >= TARGET_SNR_DB]

    measurement = measure_command(
        *("train", "--local", "--data", arctic / "train", "--valid", arctic / "valid"),
        f"--out={run_directory}",
        should_stop=find_target_times,
        environment={"TUBETALK_CACHE": str(output_directory / "cache")},
    )
    measurement = measurement._replace(seconds=min(find_target_times(), default=math.nan))
    print_row(f"`train` to {TARGET_SNR_DB} dB, corpus not cached", measurement)


def benchmark_adapting(options: Namespace, output_directory: Path) -> None:
    """Time `adapt`, and note the SNR of the adapted model on the speaker's test clips."""
    ljspeech, model_path = options.speech / "ljspeech", output_directory / "adapted.safetensors"
    cache = {"TUBETALK_CACHE": str(output_directory / "cache")}
    timing = measure_command("adapt", ljspeech / "adapt", "--out", model_path, environment=cache)
    arguments = ("--model", model_path, "--no-wer", "--out", output_directory / "evaluation")
    measure_command("evaluate", ljspeech / "test", *arguments)
    summary = json.loads((output_directory / "evaluation/summary.json").read_bytes())
    print_row("`adapt`, 40 clips", timing, f"{summary['all']['snr']:.2f} dB on the test clips")


def benchmark_short_commands(options: Namespace, output_directory: Path) -> None:
    clip_path = get_sentence_path(options)
    trm_path = output_directory / f"{clip_path.stem}.trm"
    output_options = ("--out", output_directory, "--overwrite")
    measure_command("invert", clip_path, *output_options)
    print_row("`--help`", measure_median_run("--help"))
    print_row("`synth`, a sentence", measure_median_run("synth", trm_path, *output_options))
    for suffix in ("html", "png", "mp4"):
        measurement = measure_command("show", clip_path, "--out", output_directory / f"a.{suffix}")
        print_row(f"`show`, a sentence as {suffix}", measurement)


def benchmark_batches(options: Namespace, output_directory: Path) -> None:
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

    for corpus_minutes in (3.5, 35):
        paths, speech_seconds = select_recordings(arctic / "train", corpus_minutes)
        report_throughput(
            f"reading a corpus of {corpus_minutes} min, not cached",
            speech_seconds,
            *paths,
            program=("-c", READ_CORPUS_SCRIPT),
            environment={"TUBETALK_CACHE": str(output_directory / f"cache-{corpus_minutes}")},
        )


def benchmark_measuring(options: Namespace, output_directory: Path) -> None:
    corpus_directory = options.speech / "librispeech/train"
    recordings = find_recordings([corpus_directory])
    speech_seconds = sum(soundfile.info(path).duration for path, _ in recordings)
    name = f"`measure`, {speech_seconds / 60:.0f} min of LibriSpeech"
    table_path = output_directory / "tokens.csv"
    arguments = ["measure", corpus_directory, "--out", table_path, "--overwrite"]
    environment = {"TUBETALK_CACHE": str(output_directory / "cache")}
    report_throughput(
        f"{name}, with alignment", speech_seconds, *arguments, environment=environment
    )
    arguments += ("--curves", "--z-scores", "--gestures")
    name = "the same with cached alignments, and `--curves --z-scores --gestures`"
    report_throughput(name, speech_seconds, *arguments, environment=environment)
    print_row("`plot` of those curves", measure_command("plot", table_path))


def benchmark_ray(options: Namespace, output_directory: Path) -> None:
    arctic = options.speech / "arctic"
    command = ["train", "--data", arctic / "train", "--valid", arctic / "valid"]
    command += ("--iters", TIMED_ITERATIONS.stop - 1)

    def measure_iterations(flag: str) -> tuple[Measurement, float]:
        run_directory = output_directory / flag.lstrip("-")
        peak_bytes = measure_command(*command, flag, "--out", run_directory).peak_bytes
        rows = read_metrics(run_directory)
        seconds = sum_timed_iterations(rows, "training_seconds", "waiting_seconds")
        wait_fraction = sum_timed_iterations(rows, "waiting_seconds") / seconds
        return Measurement(seconds, peak_bytes), wait_fraction

    local, _ = measure_iterations("--without-ray")
    print_row("three iterations `--without-ray`", local)
    ray, wait_fraction = measure_iterations("--local")
    note = f"{ray.seconds / local.seconds:.2f}× the time; the trainer waits {wait_fraction:.1%}"
    print_row("the same iterations on Ray", ray, note)


def benchmark_studies(options: Namespace, output_directory: Path) -> None:
    for name, argument_line in STUDY_ARGUMENTS.items():
        arguments = [
            argument if argument.startswith("--") else options.speech / argument
            for argument in argument_line.split()
        ]
        measurement = measure_command("study", name, *arguments, "--out", output_directory / name)
        print_row(f"`study {name}`", measurement)


BENCHMARKS = {
    "directory": benchmark_directory,
    "sentence": benchmark_sentence,
    "first-run": benchmark_first_run,
    "refine": benchmark_refinement,
    "training": benchmark_training,
    "adapting": benchmark_adapting,
    "short-commands": benchmark_short_commands,
    "batches": benchmark_batches,
    "measuring": benchmark_measuring,
    "ray": benchmark_ray,
    "studies": benchmark_studies,
}
