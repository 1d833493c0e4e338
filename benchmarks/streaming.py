"""Measure a stream's latency, processor use and accuracy. docs/streaming.md has the methods.

python -m benchmarks.streaming --ema mocha/valid

Run it from the repository's root on an idle machine. --sections selects among the measures.
"""

import argparse
import dataclasses
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr

import tubetalk
from learner.alignment.layouts import get_speaker_names
from learner.audio.io.codec import read_recording
from learner.audio.mel import SAMPLE_RATE, compute_log_mel
from learner.ema.channels import find_audio_paths, find_ema, read_labeled_recording
from trm.parameters import CONTROLS
from trm.utterance import Utterance
from tubetalk.evaluation.ema import score_speakers, split_sentences

MICROPHONE_SAMPLE_RATE = 48000
CHUNK_SECONDS = 0.02
SPEECH_SECONDS = 20
LIVE_WARMUP_SECONDS = 3
LIVE_MEASUREMENT_SECONDS = 2  # the page keeps the latencies of its last 120 frames
LIVE_MEASUREMENT_COUNT = 5


def read_speech(options, sample_rate):
    clips = [read_recording(path) for path in find_audio_paths([options.ema])[:10]]
    samples = np.resize(np.concatenate(clips), SPEECH_SECONDS * SAMPLE_RATE)
    return soxr.resample(samples, SAMPLE_RATE, sample_rate)


def print_latency(model, options):
    for sample_rate in (8000, 16000, 44100, 48000):
        stream, samples = model.stream(sample_rate), read_speech(options, sample_rate)
        delays = [
            (index + 1) / sample_rate - frame_time
            for index in range(sample_rate // 4)
            for frame_time in stream.push(samples[index : index + 1]).times
        ]
        print(f"latency at {sample_rate} Hz: at most {1000 * max(delays):.1f} ms")


def print_processor_use(model, options):
    for sample_rate in (SAMPLE_RATE, MICROPHONE_SAMPLE_RATE):
        samples = read_speech(options, sample_rate)
        chunks = samples.reshape(-1, round(CHUNK_SECONDS * sample_rate))
        model.stream(sample_rate).push(samples[:sample_rate])  # loads the kernels
        stream, start = model.stream(sample_rate), time.process_time()
        for chunk in chunks:
            stream.push(chunk)["r8"]
        fraction = (time.process_time() - start) / SPEECH_SECONDS
        print(f"processor use at {sample_rate} Hz, 20 ms chunks: {fraction:.1%} of one core")


def print_memory(model, options):
    stream, sizes = model.stream(SAMPLE_RATE), []
    chunks = read_speech(options, SAMPLE_RATE).reshape(-1, SAMPLE_RATE)
    for _ in range(3600 // SPEECH_SECONDS):
        for chunk in chunks:
            stream.push(chunk)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    first_minute = sizes[60 // SPEECH_SECONDS - 1]
    print(f"resident memory: {first_minute:.1f} MB after a minute, {sizes[-1]:.1f} after an hour")


def replace_with_streamed(model, samples, result):
    """Return `result` with the controls and sensors of a new stream, in the same sentence span."""
    stream = model.stream(SAMPLE_RATE)
    parts = [stream.push(samples), stream.flush()]
    controls = [np.column_stack([part[control.name] for control in CONTROLS]) for part in parts]
    utterance = Utterance(result.stretches[0].voice, np.concatenate(controls))
    has_sensors = parts[0].sensors is not None
    sensors = np.concatenate([part.sensors for part in parts]) if has_sensors else None
    return dataclasses.replace(result, stretches=(utterance,), sensors=sensors)


def print_accuracy(model, options):
    reference_model = tubetalk.load(options.teacher)
    sentences = {"invert": defaultdict(list), "stream": defaultdict(list)}
    paths = find_audio_paths([options.ema])
    for path, speaker in zip(paths, get_speaker_names(paths)):
        (samples, phones), ema = read_labeled_recording(path), find_ema(path)
        result, mel = reference_model.invert(samples, SAMPLE_RATE), compute_log_mel(samples)
        sentences["invert"][speaker] += split_sentences(result, mel, ema, phones)
        streamed = replace_with_streamed(model, samples, result)
        sentences["stream"][speaker] += split_sentences(streamed, mel, ema, phones)
    whole, causal = (score_speakers(value)["all"] for value in sentences.values())
    for name in ("sensors", "tract_probe", "lips", "tip", "body"):
        if whole.get(name) is not None and causal.get(name) is not None:
            change = causal[name] - whole[name]
            print(f"{name}: invert {whole[name]:.3f}, stream {causal[name]:.3f} ({change:+.3f})")


def print_live_latency(model, options):
    from tests.helpers.live_server import open_page, run_live_server

    with tempfile.TemporaryDirectory() as directory, run_live_server((), options.model) as url:
        path = Path(directory, "speech.wav")
        soundfile.write(path, read_speech(options, SAMPLE_RATE), SAMPLE_RATE)
        with open_page(url, path) as page:
            page.wait_for_timeout(1000 * LIVE_WARMUP_SECONDS)
            latencies_ms = []
            for _ in range(LIVE_MEASUREMENT_COUNT):
                page.wait_for_timeout(1000 * LIVE_MEASUREMENT_SECONDS)
                latencies_ms += page.evaluate("livePage.latenciesMs")
    median, high = np.percentile(latencies_ms, [50, 95])
    print(f"live, microphone to canvas: median {median:.0f} ms, 95th percentile {high:.0f} ms")


SECTIONS = {
    "latency": print_latency,
    "processor": print_processor_use,
    "accuracy": print_accuracy,
    "live": print_live_latency,
    "memory": print_memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ema", type=Path, required=True, help="sentences with EMA, one per file")
    parser.add_argument("--model", help="the model that streams")
    parser.add_argument("--teacher", help="the model whose `invert` is the reference")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS)[:-1])
    options = parser.parse_args()
    model = tubetalk.load(options.model)
    for name in options.sections:
        SECTIONS[name](model, options)


if __name__ == "__main__":
    main()
