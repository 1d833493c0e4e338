"""The configuration of a training run. None means automatic; zero is never a sentinel.

A run stores its configuration as flat *settings*, whose keys are part of the file format. Each
field declares its key with `declare_setting`, so renaming a field leaves stored runs valid. Error
messages name the key, in backticks.
"""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from trm.errors import InputError

BYTES_PER_MEGABYTE = 10**6
DEFAULT_SIMULATOR_NAME = "learner.processes.tube:SpeechProcess"

Guide = Literal["none", "phones", "transcripts", "ema"]
Settings = dict[str, Any]
T = TypeVar("T")


def declare_setting(
    key: str, default: Any, *, allow_zero: bool = False, resumable: bool = False
) -> Any:
    """Declare a field that is stored under `key`.

    A number must be positive, or non-negative with `allow_zero`. Only a `resumable` setting may
    differ from its stored value when a run is resumed.
    """
    metadata = {"key": key, "allow_zero": allow_zero, "resumable": resumable}
    return field(default=default, metadata=metadata)


def _get_setting_fields(config: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields of a config class or instance that are not nested groups."""
    return [item for item in dataclasses.fields(config) if "key" in item.metadata]


class _ConfigGroup:
    """Checks the sign of every numeric setting on construction."""

    def __post_init__(self) -> None:
        for item in _get_setting_fields(self):
            value = getattr(self, item.name)
            if isinstance(value, bool) or not isinstance(value, int | float):
                continue
            allow_zero = item.metadata["allow_zero"]
            if not (value > 0 or (value == 0 and allow_zero)):  # also rejects NaN
                bound = "0 or more" if allow_zero else "above 0"
                raise InputError(f"`{item.metadata['key']}` must be {bound}, not {value}")


@dataclass(frozen=True, kw_only=True)
class Supervision:
    """What supervises the tract, besides the audio."""

    uses_labels: bool = False
    """Phone labels are read from the label file beside each recording."""
    aligns_transcripts: bool = False
    """A recording without a label file is labeled by aligning its transcript."""
    uses_labelers: bool = False
    """Labelers, fitted to measured EMA, give every training clip articulatory targets."""


GUIDE_SUPERVISION: dict[Guide, Supervision] = {
    "none": Supervision(),
    "phones": Supervision(uses_labels=True),
    "transcripts": Supervision(uses_labels=True, aligns_transcripts=True),
    "ema": Supervision(uses_labels=True, uses_labelers=True),
}


@dataclass(frozen=True, kw_only=True)
class DataConfig(_ConfigGroup):
    # Paths may change on resume, because the fingerprint of the recordings is compared instead.
    training_paths: tuple[Path, ...] = declare_setting("data", (), resumable=True)
    """Recordings or directories. Empty selects the synthetic corpus."""
    validation_paths: tuple[Path, ...] = declare_setting("valid", (), resumable=True)
    """Recordings or directories. Empty holds out a fraction of the training clips."""
    channel: int | None = declare_setting("channel", None)
    """The 1-based audio channel that holds the speech, where channels differ."""
    variant_count: int = declare_setting("variants", 0, allow_zero=True)
    """Augmented copies of each training clip."""
    guide: Guide = declare_setting("guide", "none")
    """The name of a `Supervision`. Code reads `supervision` and never compares this name."""
    corpus_megabytes: int = declare_setting("corpus_megabytes", 2000)
    """Memory budget for features. Above it, each iteration loads a new random subset."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.guide not in GUIDE_SUPERVISION:
            raise InputError(
                f"`guide` must be one of {', '.join(GUIDE_SUPERVISION)}, not {self.guide}"
            )

    @property
    def supervision(self) -> Supervision:
        return GUIDE_SUPERVISION[self.guide]


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(_ConfigGroup):
    batch_size: int | None = declare_setting("batch", None)
    """Examples per step, summed over all ranks."""
    max_micro_batch_size: int | None = declare_setting("at_once", None, resumable=True)
    """Examples per forward pass on one rank. Larger batches use gradient accumulation."""
    learning_rate: float | None = declare_setting("learning_rate", None)
    """The peak learning rate. None selects the method's default."""


@dataclass(frozen=True, kw_only=True)
class ReplayConfig(_ConfigGroup):
    drop_fraction: float = declare_setting("gamma", 0.33, allow_zero=True)
    """γ: the fraction of stored rows that is dropped whenever new rows arrive."""
    max_megabytes: int = declare_setting("replay_megabytes", 2000)
    """Capacity of the replay buffer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.drop_fraction > 1:
            raise InputError(f"`gamma` must be from 0 to 1, not {self.drop_fraction}")

    @property
    def max_bytes(self) -> int:
        return self.max_megabytes * BYTES_PER_MEGABYTE


@dataclass(frozen=True, kw_only=True)
class LossWeights:
    """The weight of each `imitate` loss. docs/methods.md defines the losses."""

    spectrogram: float = 1.0
    envelope: float = 0.5
    expected_variance: float = 1.0
    variance_calibration: float = 0.3
    power: float = 1.0
    jerk: float = 0.3
    frame_output_l2: float = 0.01
    voice_output_l2: float = 0.05
    tract_length_prior: float = 0.3
    pseudo_label_posture: float = 10.0
    pause_closure: float = 15.0
    label_posture: float = 26.0
    teacher_posture: float = 150.0
    supervised_jerk: float = 6.0
    phone_cross_entropy: float = 0.3
    degradation_consistency: float = 12.0
    phone_distillation: float = 1.0
    babble_posture: float = 2.0
    babble_frication: float = 0.3
    phone_classifier: float = 0.3
    forward_model: float = 1.0
    pitch_roughness: float = 0.5
    acceleration: float = 20.0
    measured_posture: float = 12.0
    closure: float = 60.0
    sensor: float = 12.0
    sensor_probe: float = 8.0
    constriction: float = 4.0
    formant: float = 30.0
    component: float = 6.0
    teacher_phone: float = 0.5
    perceptual: float = 20.0
    token_sensor: float = 6.0
    phone_features: float = 0.3
    frame_length: float = 0.5
    short_window: float = 1.0
    stray_frication: float = 0.3
    stray_aspiration: float = 0.3
    fricative: float = 2.0
    frication_roughness: float = 5.0


@dataclass(frozen=True, kw_only=True)
class ImitateConfig(_ConfigGroup):
    """Training through a learned forward model."""

    name: ClassVar[str] = "imitate"
    uses_labels_and_variants: ClassVar[bool] = True
    process_name: ClassVar[None] = None

    steps_per_iteration: int | None = declare_setting("steps", None)
    width: int | None = declare_setting("width", None)
    """Channels of the inverse network."""
    depth: int | None = declare_setting("depth", None)
    """Blocks of the inverse network."""
    loss_weights: LossWeights = declare_setting("loss_weights", LossWeights())


@dataclass(frozen=True, kw_only=True)
class EmJEmConfig(_ConfigGroup):
    """Sun and Wu's embodied joint embedding."""

    name: ClassVar[str] = "emjem"
    uses_labels_and_variants: ClassVar[bool] = False

    loss_weight: float = declare_setting("loss_weight", 0.001, allow_zero=True)
    """λ: the weight of `lesser_loss`."""
    lesser_loss: Literal["utterance", "control"] = declare_setting("lesser_loss", "utterance")
    sampler: Literal["posterior", "uniform"] = declare_setting("sampler", "posterior")
    """Where parameters are drawn: around the network's output, or uniformly as a baseline."""
    process_name: str | None = declare_setting("process", None)
    """The `module:Class` of a ForwardProcess. None is the tube."""

    preset: Literal["paper", "quick"] = declare_setting("preset", "paper")
    """The source of the automatic values below, of the batch size and of the learning rate."""
    sample_count: int | None = declare_setting("samples", None)
    """L: samples per clip. A single sample is the network's output without noise."""
    noise_std: float | None = declare_setting("sigma", None, allow_zero=True)
    """σ: the noise on each sample when L > 1, in half-ranges."""
    noise_frames: float | None = declare_setting("noise_frames", None, allow_zero=True)
    """The std of the Gaussian that smooths that noise over time. 0: frames are independent."""
    epoch_count: int | None = declare_setting("epochs", None)
    """Passes over the replay buffer per iteration."""
    width: int | None = declare_setting("width", None)
    """Channels of the U-Net's first block."""
    clip_count: int | None = declare_setting("clips", None)
    """Clips sampled per iteration. If the preset has no value either, all of them."""
    crop_frames: int | None = declare_setting("crop", None)
    """Frames sampled from each clip. If the preset has no value either, all of them."""


MethodConfig = ImitateConfig | EmJEmConfig
METHOD_CONFIGS: dict[str, type[MethodConfig]] = {
    ImitateConfig.name: ImitateConfig,
    EmJEmConfig.name: EmJEmConfig,
}


@dataclass(frozen=True, kw_only=True)
class RuntimeConfig(_ConfigGroup):
    """Where the work is done and reported."""

    world_size: int | None = declare_setting("ranks", None, resumable=True)
    """Trainer ranks. None is one per GPU, or up to two on the CPU."""
    synthesis_worker_count: int | None = declare_setting("synth_actors", None, resumable=True)
    """None scales the pool automatically."""
    cluster: Path | None = declare_setting("cluster", None, resumable=True)
    """The Ray cluster config to submit to."""
    local: bool = declare_setting("local", False, resumable=True)
    """Ignore a running cluster."""
    without_ray: bool = declare_setting("without_ray", False, resumable=True)
    wandb: bool = declare_setting("wandb", False, resumable=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.without_ray and (self.cluster or (self.world_size or 1) > 1):
            raise InputError("`ranks` and `cluster` contradict `without_ray`")


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(_ConfigGroup):
    iteration_count: int = declare_setting("iters", 60, resumable=True)
    """Each iteration ends with validation and a checkpoint."""
    output_directory: Path | None = declare_setting("out", None, resumable=True)
    """The run directory. None creates one under runs/."""
    resume: bool = declare_setting("resume", False, resumable=True)
    start_from: Path | None = declare_setting("start_from", None, resumable=True)
    """A model file or run directory with the initial weights."""
    seed: int = declare_setting("seed", 0, allow_zero=True)

    data: DataConfig = field(default_factory=DataConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    replay: ReplayConfig = field(default_factory=ReplayConfig)
    method: MethodConfig = field(default_factory=ImitateConfig)
    runtime: RuntimeConfig = field(default_factory=RuntimeConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        has_labels_or_variants = self.data.variant_count > 0 or self.data.supervision.uses_labels
        if has_labels_or_variants and not self.method.uses_labels_and_variants:
            raise InputError(f"`variants` and `guide` do not apply to `method` {self.method.name}")
        if self.resume and self.output_directory is None:
            raise InputError("`resume` needs the run directory, as `out`")
        if self.process_name is not None and not self.data.training_paths:
            raise InputError("`process` needs its observations, as `data`")

    @property
    def process_name(self) -> str | None:
        """The `module:Class` of the user's forward process, or None to train on recordings."""
        return self.method.process_name

    @property
    def simulator_name(self) -> str:
        """The `module:Class` of the forward process that the synthesis workers run."""
        return self.process_name or DEFAULT_SIMULATOR_NAME


@dataclass(frozen=True)
class HardwareResources:
    """The resources from which automatic sizes are chosen."""

    gpu_count: int = 0
    core_count: int = 1


def require_resolved(value: T | None, name: str) -> T:
    """Return an automatic setting that `resolve_default_sizes` must already have filled in."""
    if value is None:
        raise ValueError(f"{name} is None: call resolve_default_sizes first")
    return value


def _iterate_fields(config: Any) -> Iterator[tuple[dataclasses.Field[Any], Any]]:
    """Yield each leaf field of `config` and of its nested groups, with its value."""
    for item in dataclasses.fields(config):
        value = getattr(config, item.name)
        if isinstance(value, _ConfigGroup):
            yield from _iterate_fields(value)
        elif "key" in item.metadata:
            yield item, value
        else:
            raise TypeError(f"{type(config).__name__}.{item.name} needs declare_setting()")


def _encode_json_value(value: Any) -> Any:
    return dataclasses.asdict(value) if isinstance(value, LossWeights) else str(value)


def config_to_settings(config: TrainingConfig) -> Settings:
    """Flatten `config` to JSON values. The other methods' settings appear with their defaults."""
    settings: Settings = {"method": config.method.name}
    default_methods = [method_config() for method_config in METHOD_CONFIGS.values()]
    for group in (*default_methods, config):
        settings |= {item.metadata["key"]: value for item, value in _iterate_fields(group)}
    return json.loads(json.dumps(settings, default=_encode_json_value))


def _decode_json_value(item: dataclasses.Field[Any], value: Any) -> Any:
    if item.type == tuple[Path, ...]:
        return tuple(Path(path) for path in value)
    if item.type == Path | None and value is not None:
        return Path(value)
    if item.type is LossWeights and isinstance(value, Mapping):
        return LossWeights(**value)
    return value


def _build_group(group_class: type[T], settings: Mapping[str, Any], **groups: Any) -> T:
    values = {
        item.name: _decode_json_value(item, settings[item.metadata["key"]])
        for item in _get_setting_fields(group_class)
        if item.metadata["key"] in settings
    }
    return group_class(**values, **groups)


def config_from_settings(settings: Mapping[str, Any]) -> TrainingConfig:
    """Invert `config_to_settings`. Missing keys take their defaults; unknown keys are errors."""
    if unknown_keys := settings.keys() - config_to_settings(TrainingConfig()).keys():
        raise InputError(f"unknown settings: {', '.join(sorted(unknown_keys))}")
    method_name = settings.get("method", ImitateConfig.name)
    if method_name not in METHOD_CONFIGS:
        raise InputError(f"`method` must be {' or '.join(METHOD_CONFIGS)}, not {method_name}")
    if method_name != EmJEmConfig.name:
        for key, default in (("process", None), ("preset", EmJEmConfig.preset)):
            if settings.get(key, default) != default:
                raise InputError(f"`{key}` does not apply to `method` {method_name}")
    return _build_group(
        TrainingConfig,
        settings,
        data=_build_group(DataConfig, settings),
        optimizer=_build_group(OptimizerConfig, settings),
        replay=_build_group(ReplayConfig, settings),
        method=_build_group(METHOD_CONFIGS[method_name], settings),
        runtime=_build_group(RuntimeConfig, settings),
    )


def get_resumable_keys(config: TrainingConfig) -> set[str]:
    """Return the keys that a resume may change: resumable ones, and those of other methods."""
    fixed_keys = {
        item.metadata["key"]
        for item, _ in _iterate_fields(config)
        if not item.metadata["resumable"]
    }
    return config_to_settings(config).keys() - fixed_keys - {"method"}
