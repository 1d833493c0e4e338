"""The flat options of `tubetalk train`, and their mapping to the grouped `TrainingConfig`."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from learner.config import (
    DataConfig,
    EmJEmConfig,
    Guide,
    LossWeights,
    ReplayConfig,
    TrainingConfig,
    config_from_settings,
)
from trm.errors import InputError
from tubetalk.commands.console import format_flag

MethodName = Literal["imitate", "emjem"]

# On the command line 0 selects these sizes automatically. In TrainingConfig, None does.
AUTOMATIC_SIZE_OPTIONS = ("batch", "at_once", "steps", "width", "depth")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Learn to speak from recordings, on Ray.

    Example: tubetalk train --iters 60 --data recordings/ --out runs/first
    """

    iters: int = TrainingConfig.iteration_count
    """Iterations to run. Each ends with validation and a checkpoint."""
    data: tuple[Path, ...] = ()
    """Recordings or directories to train on. Default: TUBETALK_DATA, or a synthetic corpus."""
    valid: tuple[Path, ...] = ()
    """Recordings or directories to validate on. Default: clips held out from the data."""
    out: Path | None = None
    """The run directory. Default: a new one under runs/."""
    method: MethodName | None = None
    """imitate (the default) learns through a forward model; emjem is Sun and Wu's method."""
    process: str | None = None
    """module:Class of a ForwardProcess to invert with emjem. The data is then .npy files."""
    resume: bool = False
    """Continue the run in --out from its last complete iteration."""
    start_from: Path | None = None
    """A model file or run directory to start from, instead of random weights."""
    channel: int | None = None
    """The speech channel, counted from 1. Required if the channels differ."""
    seed: int = TrainingConfig.seed
    """The random seed."""

    batch: int = 0
    """Crops (imitate) or clips (emjem) per step, over all ranks. 0 follows the hardware."""
    at_once: int = 0
    """The largest micro-batch of a rank; larger batches are accumulated. 0 fits a 16 GB GPU."""
    learning_rate: float | None = None
    """Default: 0.004 for imitate, and the preset's for emjem, 0.0005 for paper."""
    gamma: float = ReplayConfig.drop_fraction
    """γ: the fraction of the replay buffer that is dropped whenever new results arrive."""
    replay_megabytes: int = ReplayConfig.max_megabytes
    """The maximum size of the replay buffer."""
    corpus_megabytes: int = DataConfig.corpus_megabytes
    """The maximum size of loaded features. Above it, each iteration loads a new random subset."""

    steps: int = 0
    """imitate: steps per iteration. 0 follows the hardware and the corpus."""
    width: int = 0
    """Channels of the inverse network. 0 follows the hardware and the corpus, or the preset."""
    depth: int = 0
    """imitate: blocks of the inverse network. 0 follows the hardware and the corpus."""
    variants: int = DataConfig.variant_count
    """imitate: augmented copies of each clip, in other voices and recording conditions."""
    guide: Guide = DataConfig.guide
    """imitate: supervise the tract with phone times, aligned English transcripts, or EMA."""
    losses: tuple[str, ...] = ()
    """imitate: NAME=WEIGHT for each loss whose weight is to differ from its default."""

    preset: Literal["paper", "quick"] = EmJEmConfig.preset
    """emjem: the defaults of sizes and sampling options. quick trains in minutes on a CPU."""
    clips: int | None = None
    """emjem: clips sampled per iteration. Default: the preset's, which for paper is all."""
    crop: int | None = None
    """emjem: frames sampled from each clip. Default: the preset's, which for paper is all."""
    sampler: Literal["posterior", "uniform"] = EmJEmConfig.sampler
    """emjem: uniform is the baseline that trains on uniformly random parameters."""
    samples: int | None = None
    """emjem: L, the samples drawn for each clip. One sample is the network's output itself."""
    sigma: float | None = None
    """emjem: σ, the noise on each sample when L > 1, in half-ranges."""
    noise_frames: float | None = None
    """emjem: the width of the Gaussian that smooths that noise over time. 0 is white noise."""
    loss_weight: float = EmJEmConfig.loss_weight
    """emjem: λ, the weight of the lesser loss."""
    lesser_loss: Literal["utterance", "control"] = EmJEmConfig.lesser_loss
    """emjem: the loss that λ scales. The paper's text has control, its authors' code utterance."""
    epochs: int | None = None
    """emjem: passes over the replay buffer per iteration. Default: the preset's, 10 for paper."""

    ranks: int | None = None
    """Trainer ranks. Default: one for each GPU, or up to two on the CPU."""
    synth_actors: int | None = None
    """Synthesis actors. Default: actors are added while the trainers wait for synthesis."""
    cluster: Path | None = None
    """The config of the cluster to train on. Default: whichever cluster*.yaml here is up."""
    local: bool = False
    """Train on this machine even if `ray up` has started a cluster."""
    without_ray: bool = False
    """Train on this machine with one rank, on its first GPU if it has one, and start no Ray."""
    wandb: bool = False
    """Log metrics, settings, spectrograms and audio to Weights & Biases."""

    def to_config(self) -> TrainingConfig:
        """Return the grouped configuration. Raises InputError if a value is invalid."""
        settings = dataclasses.asdict(self)
        settings["method"] = self.method or ("imitate" if self.process is None else "emjem")
        for name in AUTOMATIC_SIZE_OPTIONS:
            if settings[name] == 0:
                settings[name] = None
        settings["loss_weights"] = _parse_loss_weights(settings.pop("losses"))
        return config_from_settings(settings)

    def to_arguments(self) -> list[str]:
        """Return the shortest command-line arguments that parse to these options."""
        arguments = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value == field.default:
                continue
            arguments.append(format_flag(field.name))
            if isinstance(value, tuple):
                arguments.extend(_format_value(item) for item in value)
            elif not isinstance(value, bool):
                arguments.append(_format_value(value))
        return arguments


def _parse_loss_weights(assignments: tuple[str, ...]) -> dict[str, float]:
    names = [field.name for field in dataclasses.fields(LossWeights)]
    weights = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        name = key.removesuffix("_loss")  # as the metrics name it
        if name not in names:
            raise InputError(f"`losses`: {key} is not one of {', '.join(names)}")
        try:
            weights[name] = float(text)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] < math.inf:
            raise InputError(f"`losses`: {assignment} needs a weight of 0 or more after =")
    return weights


def _format_value(value: object) -> str:
    # Forward slashes are valid both on Windows and on a cluster's Linux head node.
    return value.as_posix() if isinstance(value, Path) else str(value)
