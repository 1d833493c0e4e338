"""The default network size and steps per iteration of the `imitate` method."""

import dataclasses
from typing import NamedTuple, cast

from learner.audio.mel import FRAME_RATE
from learner.config import HardwareResources, ImitateConfig, TrainingConfig, require_resolved
from learner.methods.base import (
    MANY_CORES_THRESHOLD,
    DefaultBatchSizes,
    count_training_gpus,
    resolve_batch_sizes,
)
from learner.methods.imitate.batch import CROP_FRAMES

BATCH_SIZES = DefaultBatchSizes(cpu=12, per_gpu=128)
LARGE_CORPUS_FRAMES = 5 * 3600 * FRAME_RATE  # five hours
STEP_COUNT_MULTIPLE = 64
# What autograd saves for one frame in float32, rounded up: a fixed part, and a part for each
# channel of each block.
ACTIVATION_BYTES_PER_FRAME = 90_000
ACTIVATION_BYTES_PER_BLOCK_CHANNEL = 40


class SizePreset(NamedTuple):
    width: int
    depth: int
    corpus_passes: int  # per iteration
    max_steps: int  # per iteration


CPU_PRESET = SizePreset(width=192, depth=6, corpus_passes=1, max_steps=512)
LARGE_CPU_PRESET = SizePreset(width=256, depth=8, corpus_passes=1, max_steps=256)
GPU_PRESET = SizePreset(width=256, depth=8, corpus_passes=4, max_steps=2048)
LARGE_GPU_PRESET = SizePreset(width=384, depth=10, corpus_passes=4, max_steps=2048)


def resolve_sizes(
    config: TrainingConfig, hardware: HardwareResources, corpus_frame_count: int
) -> TrainingConfig:
    """Return `config` with every automatic size chosen."""
    method = cast(ImitateConfig, config.method)
    preset = _select_preset(config, hardware, corpus_frame_count)
    width, depth = method.width or preset.width, method.depth or preset.depth
    frame_bytes = ACTIVATION_BYTES_PER_FRAME + ACTIVATION_BYTES_PER_BLOCK_CHANNEL * width * depth
    config = resolve_batch_sizes(config, hardware, BATCH_SIZES, CROP_FRAMES * frame_bytes)

    frames_per_step = CROP_FRAMES * require_resolved(config.optimizer.batch_size, "batch_size")
    step_count = preset.corpus_passes * corpus_frame_count // frames_per_step
    step_count -= step_count % STEP_COUNT_MULTIPLE
    step_count = min(max(step_count, STEP_COUNT_MULTIPLE), preset.max_steps)
    steps_per_iteration = method.steps_per_iteration or step_count
    method = dataclasses.replace(
        method, width=width, depth=depth, steps_per_iteration=steps_per_iteration
    )
    return dataclasses.replace(config, method=method)


def _select_preset(
    config: TrainingConfig, hardware: HardwareResources, corpus_frame_count: int
) -> SizePreset:
    is_large_corpus = corpus_frame_count > LARGE_CORPUS_FRAMES
    if count_training_gpus(config, hardware) > 0:
        return LARGE_GPU_PRESET if is_large_corpus else GPU_PRESET
    if is_large_corpus and hardware.core_count >= MANY_CORES_THRESHOLD:
        return LARGE_CPU_PRESET
    return CPU_PRESET
