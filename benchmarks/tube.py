"""Time the tube in CPU seconds, beside GamaTTS if its path is given.

The voice directory is one of GamaTTS's own, set to `model = 1`, 22,050 Hz and a 15 cm tract.
Both programs get the same control frames, and each timing is the median of REPEAT_COUNT.
"""

import functools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import trm
from learner.config import DEFAULT_SIMULATOR_NAME
from learner.simulation.execution import simulate_requests
from learner.simulation.records import SynthesisRequest, TargetRms, encode_requests
from trm.babble import CONTROL_RATE_HZ, generate_babble

SAMPLE_RATE = 22050
PEER_CONTROL_RATE_HZ = 250
PEER_LENGTH_CM = 15
BATCH_SIZE = 64
CLIP_SECONDS = 4
REPEAT_COUNT = 5
SINGLE_CLIP_RUN_COUNT = 20  # child CPU time is too coarse to time one short run


class TubeTiming(NamedTuple):
    case_name: str
    cpu_seconds: float
    speech_seconds: float
    peer_cpu_seconds: float | None


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(REPEAT_COUNT):
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return statistics.median(durations)


def get_child_cpu_seconds() -> float:
    cpu_times = psutil.Process().cpu_times()
    return cpu_times.children_user + cpu_times.children_system


def measure_peer_cpu_seconds(
    program: Path, voice_directory: Path, utterances: Sequence[trm.Utterance]
) -> float:
    """Time the peer on all frames in one file, so that it starts only once."""
    run_count = SINGLE_CLIP_RUN_COUNT if len(utterances) == 1 else 1
    with tempfile.TemporaryDirectory() as directory:
        frames_path = Path(directory, "frames.txt")
        np.savetxt(frames_path, np.concatenate([each.controls for each in utterances]), "%.5g")
        command = [
            str(program),
            "vtm",
            str(voice_directory),
            str(frames_path),
            f"{directory}/o.wav",
        ]
        durations = []
        for _ in range(REPEAT_COUNT):
            start_seconds = get_child_cpu_seconds()
            for _ in range(run_count):
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            durations.append((get_child_cpu_seconds() - start_seconds) / run_count)
    return statistics.median(durations)


def make_utterance(rng: np.random.Generator, seconds: float, length_cm: float) -> trm.Utterance:
    utterance = generate_babble(rng, round(CONTROL_RATE_HZ * seconds))
    utterance = utterance.resample_controls(PEER_CONTROL_RATE_HZ)
    return utterance.replace({"length": length_cm, "temperature": 32})


def run_tube_benchmark(
    peer_program: Path | None, peer_voice_directory: Path | None
) -> Iterator[TubeTiming]:
    rng = np.random.default_rng(0)
    cases = {
        "batch of one voice": [
            make_utterance(rng, CLIP_SECONDS, PEER_LENGTH_CM) for _ in range(BATCH_SIZE)
        ],
        # Evenly spaced in 1/length, so the mean work per second is that of the peer's 15 cm.
        "mixed lengths and durations": [
            make_utterance(rng, rng.uniform(1, 7), 1 / inverse_length)
            for inverse_length in np.linspace(1 / 20, 1 / 12, BATCH_SIZE)
        ],
        "one clip": [make_utterance(rng, CLIP_SECONDS, PEER_LENGTH_CM)],
    }
    for case_name, batch in cases.items():
        cpu_seconds = measure_cpu_seconds(functools.partial(trm.synthesize, batch, SAMPLE_RATE))
        peer_cpu_seconds = None
        if peer_program and peer_voice_directory:
            peer_cpu_seconds = measure_peer_cpu_seconds(peer_program, peer_voice_directory, batch)
        speech_seconds = sum(utterance.seconds for utterance in batch)
        yield TubeTiming(case_name, cpu_seconds, speech_seconds, peer_cpu_seconds)

    batch = [generate_babble(rng, CLIP_SECONDS * CONTROL_RATE_HZ) for _ in range(BATCH_SIZE)]
    requests = encode_requests(
        [SynthesisRequest(each.voice, each.controls, TargetRms(0.1)) for each in batch],
        DEFAULT_SIMULATOR_NAME,
    )
    cpu_seconds = measure_cpu_seconds(functools.partial(simulate_requests, requests))
    yield TubeTiming("trajectory to mel", cpu_seconds, BATCH_SIZE * CLIP_SECONDS, None)
