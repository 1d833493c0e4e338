"""Building, training and saving a causal student."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from learner.audio.mel import FRAME_RATE
from learner.corpus.durations import check_total_duration
from learner.distillation.dataset import DistillationDataset, label_examples
from learner.distillation.examples import MIN_CLIP_SECONDS, prepare_examples
from learner.distillation.losses import LOSS_WEIGHTS, compute_losses
from learner.inference.networks import load_inverse_network
from learner.model_config import ImitateModelConfig, LengthEstimatorConfig
from learner.nn.inverse import InverseNetwork
from learner.nn.layers import ConvBlock
from learner.nn.precision import autocast, make_gradient_scaler
from learner.optim.updates import apply_gradients, build_muon_and_adam, compute_lr_multiplier
from learner.storage.migrations import Card
from learner.storage.model_file import ModelFile, compute_weights_digest
from trm.errors import InputError

logger = logging.getLogger(__name__)

BYTES_PER_HOUR = 300e6  # of audio, for its examples and the teacher's targets
SPEAKER_MODULES = ("speaker_encoder.", "voice_head.", "length_estimator.")  # copied at any size
SPEAKER_LEARNING_RATE_FACTOR = 0.2
WARMUP_STEPS = 20
DECAY_FRACTION = 0.7  # the final fraction of training, over which the learning rate falls to 0
MAX_GRADIENT_NORM = 1.0
REPORT_COUNT = 10  # only reporting the losses synchronizes with the device


@dataclass(frozen=True, kw_only=True)
class DistillationConfig:
    """Training ends after `step_count` steps or `max_seconds`, whichever comes first.

    `width` and `depth` default to the teacher's.
    """

    width: int | None = None
    depth: int | None = None
    lookahead_frames: int = 3
    step_count: int = 3000
    max_seconds: float | None = None
    batch_size: int = 12
    learning_rate: float = 3e-3
    seed: int = 0


def distill_model(
    teacher_file: ModelFile,
    teacher_path: Path,
    recording_paths: Sequence[Path],
    config: DistillationConfig,
    device: torch.device,
    channel: int | None = None,
) -> ModelFile:
    """Train a causal copy of `teacher_file` on `device`. `teacher_path` names it in errors."""
    memory_bytes = psutil.virtual_memory().total
    if device.type == "cuda":  # the examples are on the host, and the dataset here
        memory_bytes = min(memory_bytes, torch.cuda.mem_get_info(device)[0])
    advice = f"more would not fit in {memory_bytes / 1e9:.1f} GB of memory, so pass less `data`"
    check_total_duration(recording_paths, memory_bytes / BYTES_PER_HOUR, advice)
    teacher = load_inverse_network(teacher_file, teacher_path).to(device)
    student = build_student(teacher, config)

    examples = prepare_examples(recording_paths, config.seed, channel)
    if not examples:
        raise InputError(f"`data` has no recording of at least {MIN_CLIP_SECONDS} s")
    dataset = label_examples(teacher, examples)
    description = {
        "teacher": compute_weights_digest(teacher_file),
        "hours": round(len(dataset.mel) / FRAME_RATE / 3600, 2),
        "settings": dataclasses.asdict(config),
        "metrics": train_student(student, dataset, config),
    }
    return export_student(student, {"distillation": description})


def build_student(teacher: InverseNetwork, config: DistillationConfig) -> InverseNetwork:
    """Return a causal network with the teacher's outputs, on the teacher's device.

    It starts from the teacher's speaker networks and, if it has the same size, from all its layers.
    """
    torch.manual_seed(config.seed)
    student = InverseNetwork(_build_student_config(teacher.config, config))
    weights = teacher.state_dict()
    if (student.config.width, student.config.depth) != (teacher.config.width, teacher.config.depth):
        shared = {name: weights[name] for name in weights if name.startswith(SPEAKER_MODULES)}
        student.load_state_dict(shared, strict=False)
    else:
        student.load_state_dict(weights, strict=teacher.length_head is None)
        for block, teacher_block in zip(student.blocks, teacher.blocks, strict=True):
            if isinstance(block, ConvBlock) and isinstance(teacher_block, ConvBlock):
                _truncate_kernel(block, teacher_block.lookahead_frames - block.lookahead_frames)
    return student.to(teacher.head.weight.device)


def train_student(
    student: InverseNetwork, dataset: DistillationDataset, config: DistillationConfig
) -> dict[str, float]:
    """Train `student` in place. Return the step count and the mean losses of the last steps."""
    device = dataset.mel.device
    generator = torch.Generator(device).manual_seed(config.seed)
    optimizers = _build_optimizers(student, config.learning_rate)
    gradient_scaler = make_gradient_scaler(device)

    start_time = time.monotonic()
    step, progress, report_count = 0, 0.0, 0
    recent_losses = []
    metrics: dict[str, float] = {}
    while progress < 1:
        batch = dataset.sample_batch(config.batch_size, config.lookahead_frames, generator)
        with autocast(device):
            output = student(batch.mel, batch.pitch, batch.speaker_statistics)
        losses = compute_losses(
            student, output, batch.frame_targets, batch.voice_targets, batch.mask
        )
        total = torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
        student.zero_grad()
        gradient_scaler.scale(total).backward()
        multiplier = compute_lr_multiplier((step + 1) / WARMUP_STEPS, progress, DECAY_FRACTION)
        apply_gradients(optimizers, gradient_scaler, MAX_GRADIENT_NORM, multiplier)

        step += 1
        progress = step / config.step_count
        if config.max_seconds is not None:
            progress = max(progress, (time.monotonic() - start_time) / config.max_seconds)
        recent_losses.append(torch.stack(list(losses.values())).detach())
        if progress >= min((report_count + 1) / REPORT_COUNT, 1):
            metrics = dict(zip(losses, torch.stack(recent_losses).mean(dim=0).tolist()))
            summary = ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())
            logger.info("step %d: %s", step, summary)
            recent_losses.clear()
            report_count += 1
    return metrics | {"step_count": step}


def export_student(student: InverseNetwork, card: Card) -> ModelFile:
    """Return the content of the student's model file, with float16 weights."""
    weights = {
        f"inverse.{name}": weight.half().cpu().numpy()
        for name, weight in student.state_dict().items()
    }
    return ModelFile(model_config=student.config, weights=weights, card=card)


@torch.no_grad()
def _truncate_kernel(block: ConvBlock, tap_count: int) -> None:
    """Add the kernel's last `tap_count` taps to the one before them, and shift that one last."""
    kernel = block.depthwise_conv.weight
    for _ in range(tap_count):
        kernel[..., -2] += kernel[..., -1]
        kernel[..., -1] = 0
        kernel.copy_(kernel.roll(1, dims=-1))


def _build_student_config(
    teacher: ImitateModelConfig, config: DistillationConfig
) -> ImitateModelConfig:
    """Return the teacher's architecture, resized, causal and without smoothing filters."""
    articulators = {
        name: dataclasses.replace(articulator, smoothing_passes=0)
        for name, articulator in teacher.articulatory_model.articulators.items()
    }
    limits = teacher.articulatory_model.source_limits
    return dataclasses.replace(
        teacher,
        # A stream has no whole clip to pool, so it estimates the length from running statistics.
        frame_length=None,
        length_estimator=LengthEstimatorConfig()
        if teacher.frame_length
        else teacher.length_estimator,
        phone_features=(),
        width=config.width or teacher.width,
        depth=config.depth or teacher.depth,
        lookahead_frames=config.lookahead_frames,
        articulatory_model=dataclasses.replace(
            teacher.articulatory_model,
            articulators=articulators,
            larynx_smoothing_passes=0,
            velum_smoothing_passes=0,
            source_limits=limits
            and dataclasses.replace(
                limits, glottal_smoothing_passes=0, frication_smoothing_passes=0
            ),
        ),
        sensors=teacher.sensors and dataclasses.replace(teacher.sensors, smoothing_passes=0),
    )


def _build_optimizers(student: InverseNetwork, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Return Muon for the blocks' matrices, and AdamW for all other parameters."""
    matrices, speaker_weights, others = [], [], []
    for name, weight in student.named_parameters():
        if name.startswith(SPEAKER_MODULES):
            speaker_weights.append(weight)
        elif weight.ndim == 2 and name.startswith(("blocks.", "embed.")):
            matrices.append(weight)
        else:
            others.append(weight)
    adam_groups = [
        {"params": others, "lr": learning_rate},
        {"params": speaker_weights, "lr": SPEAKER_LEARNING_RATE_FACTOR * learning_rate},
    ]
    return build_muon_and_adam(matrices, learning_rate, adam_groups)
