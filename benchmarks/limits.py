"""Print the CPU time and peak memory of commands at a baseline size and at ten times that size.

    python benchmarks/limits.py SPEECH_DIRECTORY [--only align measure ...] [--sentence-count 28]

SPEECH_DIRECTORY holds arctic/train/slt and usc-timit/train/F1. Each run starts with an empty
feature cache, so run any command once before to compile the kernels. CPU time includes child
processes, and memory is the peak resident size of the largest process. It needs Linux.
"""

import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import tyro

SAMPLE_RATE = 16000  # of both corpora
SCALES = (1, 10)
BYTES_PER_RSS_UNIT = 1024
BYTES_PER_MB = 1e6
RECORDING_SECONDS = 30
TAKE_SECONDS = 6  # ten times this is the limit of `compare` and `live`
DISTILLATION_STEP_COUNT = 5  # a step's cost does not depend on the amount of data


class Measurement(NamedTuple):
    size: str
    cpu_seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Workload:
    """The inputs of one scale, which are created in `directory` on first use."""

    speech_directory: Path
    directory: Path
    scale: int
    sentence_count: int

    @functools.cached_property
    def transcribed_directory(self) -> Path:
        return self._copy_sentences("arctic/train/slt")

    @functools.cached_property
    def ema_directory(self) -> Path:
        return self._copy_sentences("usc-timit/train/F1")

    @property
    def corpus_size(self) -> str:
        return f"{self.sentence_count} sentences"

    def _copy_sentences(self, corpus: str) -> Path:
        source = self.speech_directory / corpus
        destination = shutil.copytree(source, self.directory / source.name)
        destination.chmod(0o700)
        paths = sorted(destination.glob("*.flac"))
        if len(paths) < self.sentence_count:
            sys.exit(f"{source} has only {len(paths)} of {self.sentence_count} sentences")
        for path in paths[self.sentence_count :]:
            path.unlink()
        return destination

    def join_sentences(self, max_seconds: float) -> tuple[Path, str]:
        """Write whole sentences as one recording with a transcript. Return its path and size."""
        source = self.speech_directory / "arctic/train/slt"
        waveforms: list[np.ndarray] = []
        transcripts = []
        for line in (source / "metadata.csv").read_text(encoding="utf-8").splitlines():
            clip_id, transcript, *_ = line.split("|")
            waveform, _ = soundfile.read(source / f"{clip_id}.flac", dtype="int16")
            if sum(map(len, waveforms)) + len(waveform) > max_seconds * self.scale * SAMPLE_RATE:
                break
            waveforms.append(waveform)
            transcripts.append(transcript)
        samples = np.concatenate(waveforms)
        samples = np.pad(samples, (0, round(max_seconds * self.scale * SAMPLE_RATE) - len(samples)))
        path = self.directory / f"joined-{max_seconds}.wav"
        soundfile.write(path, samples, SAMPLE_RATE)
        path.with_suffix(".txt").write_text(" ".join(transcripts), encoding="utf-8")
        return path, f"{max_seconds * self.scale} s"

    def run_command(
        self,
        size: str,
        *arguments: object,
        input_path: Path = Path(os.devnull),
        interact: Callable[[subprocess.Popen], None] | None = None,
    ) -> Measurement:
        """Run `tubetalk` in `directory`. `interact` receives the process, and must end it."""
        command = [sys.executable, "-m", "tubetalk", *map(str, arguments)]
        environment = os.environ | {"TUBETALK_CACHE": tempfile.mkdtemp(dir=self.directory)}
        output = subprocess.PIPE if interact else subprocess.DEVNULL
        with input_path.open("rb") as file:
            process = subprocess.Popen(
                command, stdin=file, stdout=output, cwd=self.directory, env=environment
            )
        if interact:
            interact(process)
        _, status, usage = os.wait4(process.pid, 0)
        if status and not interact:
            sys.exit(f"{command} exited with status {os.waitstatus_to_exitcode(status)}")
        peak_bytes = usage.ru_maxrss * BYTES_PER_RSS_UNIT
        return Measurement(size, usage.ru_utime + usage.ru_stime, peak_bytes)


def measure_corpus_alignment(workload: Workload) -> Measurement:
    arguments = workload.transcribed_directory, "--out", "grids"
    return workload.run_command(workload.corpus_size, "align", *arguments)


def measure_corpus_measurement(workload: Workload) -> Measurement:
    arguments = workload.transcribed_directory, "--curves", "--z-scores", "--gestures"
    return workload.run_command(workload.corpus_size, "measure", *arguments, "--out", "curves.csv")


def measure_recording_measurement(workload: Workload) -> Measurement:
    path, size = workload.join_sentences(RECORDING_SECONDS)
    return workload.run_command(size, "measure", path, "--gestures", "--out", "recording.csv")


def measure_plot(workload: Workload) -> Measurement:
    path = workload.directory / "curves.csv"
    if not path.exists():
        measure_corpus_measurement(workload)
    return workload.run_command(f"{path.stat().st_size / BYTES_PER_MB:.0f} MB", "plot", path)


def measure_calibration(workload: Workload) -> Measurement:
    arguments = workload.ema_directory, "--out", "calibrated.safetensors"
    return workload.run_command(workload.corpus_size, "calibrate", *arguments)


def measure_distillation(workload: Workload) -> Measurement:
    arguments = "--data", workload.transcribed_directory, "--steps", DISTILLATION_STEP_COUNT
    return workload.run_command(
        workload.corpus_size, "distill", *arguments, "--out", "student.safetensors"
    )


def measure_comparison(workload: Workload) -> Measurement:
    path, size = workload.join_sentences(TAKE_SECONDS)
    return workload.run_command(size, "compare", path, path)


def measure_stream(workload: Workload) -> Measurement:
    path, size = workload.join_sentences(RECORDING_SECONDS)
    return workload.run_command(size, "invert", "-", input_path=path)


def measure_lesson(workload: Workload) -> Measurement:
    """Start a lesson of the whole corpus and one long recording, and repeat that recording."""
    path, size = workload.join_sentences(TAKE_SECONDS)
    take = soundfile.read(path, dtype="float32")[0].tobytes()

    def post_take(process: subprocess.Popen) -> None:
        assert process.stdout is not None
        try:
            origin, query = process.stdout.readline().decode().split()[-1].split("/?")
            url = f"{origin}/take?{query}&sample_rate={SAMPLE_RATE}&lesson=0"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(url, take).read()
        finally:
            os.kill(process.pid, signal.SIGTERM)

    arguments = path, workload.transcribed_directory, "--no-browser"
    return workload.run_command(
        f"{workload.corpus_size}, a take of {size}", "live", *arguments, interact=post_take
    )


CASES = {
    "align": measure_corpus_alignment,
    "measure": measure_corpus_measurement,
    "measure-recording": measure_recording_measurement,
    "plot": measure_plot,
    "calibrate": measure_calibration,
    "distill": measure_distillation,
    "compare": measure_comparison,
    "stream": measure_stream,
    "live": measure_lesson,
}


def main(
    speech_directory: Path, /, only: Sequence[str] = tuple(CASES), sentence_count: int = 28
) -> None:
    """Run the cases named in `only`. `sentence_count` is the size of the baseline corpus."""
    print("| case | size | CPU seconds | peak MB | size | CPU seconds | peak MB |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as root:
        workloads = []
        for scale in SCALES:
            directory = Path(tempfile.mkdtemp(dir=root))
            workloads.append(
                Workload(speech_directory.resolve(), directory, scale, scale * sentence_count)
            )
        for name in only:
            cells = [
                f"{size} | {cpu_seconds:.1f} | {peak_bytes / BYTES_PER_MB:.0f}"
                for size, cpu_seconds, peak_bytes in map(CASES[name], workloads)
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
