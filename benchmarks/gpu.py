"""Measure how well the training loop keeps its device busy, for each method.

Usage: python benchmarks/gpu.py [--methods imitate] [--set batch=256 width=384] [--skip-tests]

With CUDA, it prints steps a second, GPU utilization and peak memory, and then runs the GPU tests.
Without it, it prints steps a second. Both print the share of the training time in which the host
builds batches. It trains on the synthetic corpus with default sizes, and needs no Ray.
"""

import argparse
import json
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY_ROOT))  # a GPU machine may have the checkout but no installation

GPU_TEST_ARGUMENTS = ("tests/learner/training", "tests/tubetalk/test_nn.py")
GPU_TEST_KEYWORDS = "gpu or cuda or nccl"
UTILIZATION_INTERVAL_MS = 100
# Short iterations, so that several are timed. Repeats of the corpus's clips fill a GPU's batches.
GPU_SETTINGS = {"imitate": {"steps": 64}, "emjem": {"epochs": 4}}
CPU_SETTINGS = {"imitate": {"steps": 16}, "emjem": {"epochs": 1}}
GPU_CLIP_COUNT = 1000
CPU_CLIP_COUNT = 24
MAX_ITERATION_COUNT = 1000


class BatchTimer:
    """Replaces a method's `iterate_batches`, and sums the time that is spent inside it."""

    def __init__(self, iterate_batches: Any) -> None:
        self.seconds = 0.0
        self._iterate_batches = iterate_batches

    def __call__(self, *arguments: Any) -> Iterator[Any]:
        start_time = time.monotonic()
        for micro_batches in self._iterate_batches(*arguments):
            self.seconds += time.monotonic() - start_time
            yield micro_batches
            start_time = time.monotonic()


@contextmanager
def sample_utilization(gpu_uuid: str) -> Iterator[list[tuple[float, int]]]:
    """Yield a list that receives (`time.monotonic()`, percent) from nvidia-smi."""
    command = [
        "nvidia-smi",
        f"--id=GPU-{gpu_uuid}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        f"--loop-ms={UTILIZATION_INTERVAL_MS}",
    ]
    samples: list[tuple[float, int]] = []
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def read_samples() -> None:
        for line in process.stdout or ():
            if line.strip().isdigit():  # a MIG instance reports [N/A]
                samples.append((time.monotonic(), int(line)))

    reader = threading.Thread(target=read_samples)
    reader.start()
    try:
        yield samples
    finally:
        process.terminate()
        process.wait()
        reader.join()


def measure_method(method: str, overrides: dict[str, Any], min_seconds: float) -> str:
    """Train for one warm-up iteration and then for `min_seconds`. Return a line of results."""
    # Synthesis processes import this module, and must not import torch.
    import torch

    from learner.config import config_from_settings, config_to_settings
    from learner.corpus.dataset import load_dataset
    from learner.methods.registry import build_objective
    from learner.training.loop import run_iterations
    from learner.training.settings import resolve_default_sizes
    from learner.training.workers import open_local_workers

    has_gpu = torch.cuda.is_available()
    settings = (GPU_SETTINGS if has_gpu else CPU_SETTINGS)[method] | overrides
    config = config_from_settings({"method": method, "iters": MAX_ITERATION_COUNT} | settings)
    dataset = load_dataset(config.data, config.seed)
    examples = dataset.load_training_examples(config.data.corpus_megabytes)
    clip_count = GPU_CLIP_COUNT if has_gpu else CPU_CLIP_COUNT
    examples = [examples[index % len(examples)] for index in range(clip_count)]
    sampler: Any = nullcontext([])
    if has_gpu:
        sampler = sample_utilization(str(torch.cuda.get_device_properties(0).uuid))
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    with open_local_workers(config, 0) as workers, sampler as samples:
        config = resolve_default_sizes(config, workers.hardware, dataset)
        validation_examples = dataset.load_validation_examples()[:1]
        workers.start_workers(config, build_objective(config), examples, validation_examples, {})
        iterations = run_iterations(workers, config, first_iteration=1)
        next(iterations)
        timer = BatchTimer(workers.trainer.method.iterate_batches)
        workers.trainer.method.iterate_batches = timer  # type: ignore[method-assign,assignment]
        step_count = training_seconds = elapsed_seconds = 0.0
        percentages: list[int] = []
        while elapsed_seconds < min_seconds:
            start_time = time.monotonic()
            metrics = next(iterations).metrics
            seconds = metrics["training_seconds"] + metrics["waiting_seconds"]  # without validation
            percentages += [value for at, value in samples if 0 <= at - start_time <= seconds]
            step_count += metrics["steps"]
            training_seconds += metrics["training_seconds"]
            elapsed_seconds += seconds

    results = [
        f"{step_count / elapsed_seconds:.2f} steps/s",
        f"building batches {timer.seconds / training_seconds:.1%} of a step",
        f"sampling and synthesis {1 - training_seconds / elapsed_seconds:.0%} of a round",
    ]
    if has_gpu:
        utilization = f"{fmean(percentages):.0f}%" if percentages else "not reported"
        results.append(f"GPU utilization {utilization}")
        results.append(f"peak memory {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")
    resolved = config_to_settings(config)
    sizes = ", ".join(f"{key} {resolved[key]}" for key in workers.trainer.method.size_setting_names)
    return f"{method} ({sizes}): {', '.join(results)}"


def parse_setting(text: str) -> tuple[str, Any]:
    key, _, value = text.partition("=")
    return key, value if value.isalpha() else json.loads(value)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=GPU_SETTINGS, default=list(GPU_SETTINGS))
    parser.add_argument(
        "--set", nargs="+", type=parse_setting, default=[], help="keys of settings.json, KEY=VALUE"
    )
    parser.add_argument("--seconds", type=float, default=15, help="timed training per method")
    parser.add_argument("--skip-tests", action="store_true")
    options = parser.parse_args()

    import torch

    has_gpu = torch.cuda.is_available()
    device = torch.cuda.get_device_name() if has_gpu else f"{torch.get_num_threads()} CPU threads"
    print(f"torch {torch.__version__} on {device}", flush=True)
    exit_code = 0
    for method in options.methods:
        try:
            print(measure_method(method, dict(options.set), options.seconds), flush=True)
        except RuntimeError:  # such as running out of memory; the other results are still useful
            traceback.print_exc()
            exit_code = 1
    if has_gpu and not options.skip_tests:
        torch.cuda.empty_cache()
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-k", GPU_TEST_KEYWORDS]
        exit_code |= subprocess.call([*command, *GPU_TEST_ARGUMENTS], cwd=REPOSITORY_ROOT)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
