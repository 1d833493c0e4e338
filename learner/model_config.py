"""The values that give a model's weights their meaning.

Networks are built from a `ModelConfig`, and a model file stores it, so changing a default here
affects only new models. The order of each dictionary is the order of the network's outputs.

Every `ModelConfig` declares its capabilities, so that callers need not test its type: `phones`,
`sensors`, `process`, `has_onnx_graph` and the `supports_*` flags. A file stores only the fields.
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Any, ClassVar, get_args, get_origin

from trm.babble import CONTACT_RADIUS_CM, CONTROL_RATE_HZ, REFERENCE_LENGTHS_CM, REFERENCE_PITCHES
from trm.errors import InputError
from trm.parameters import VOICE
from trm.postures import ARTICULATORS, PHONES, REST_RADII_CM

Range = tuple[float, float]  # (low, high), in the unit of the tube parameter

OUTPUT_RATE_HZ = 16000

SENSOR_NAMES = {
    "ul": "upper_lip",
    "ll": "lower_lip",
    "li": "jaw",
    "tt": "tongue_tip",
    "tb": "tongue_middle",
    "td": "tongue_back",
}
SENSOR_CHANNELS = tuple(f"{sensor}_{axis}" for sensor in SENSOR_NAMES for axis in "xy")

IMITATE_VOICE_RANGES: dict[str, Range] = {
    "length": (0.85, 1.18),  # a factor on the reference length
    "pulse_rise": (22, 50),
    "pulse_fall_min": (3, 45),
    "pulse_fall_max": (4, 50),
    "breathiness": (0.1, 12),
    "loss": (0.6, 10),
    "aperture": (1.5, 16),
    "mouth_coefficient": (1000, 7500),
    "nose_coefficient": (2000, 7000),
    "nose_r1": (0.8, 2.2),
    "nose_r2": (1.2, 3),
    "nose_r3": (1.2, 3),
    "nose_r4": (0.7, 2.2),
    "nose_r5": (0.3, 2.2),
    "throat_cutoff": (30, 2500),
    "throat_volume": (3, 32),
    "crossmix_offset": (40, 60),
}
EMJEM_SAMPLING_GAIN = 750  # brings the tube's output to the level of a typical recording
# Sampling explores in proportion to each range, so these cover adult speech and little more.
EMJEM_CONTROL_RANGES: dict[str, Range] = {
    "pitch": (-20, 0),
    "glottal_volume": (4, 64),
    "aspiration_volume": (1, 24),  # never silent, because no recording's pauses are
    "frication_volume": (-15, 26),
    "frication_position": (5, 7),
    "frication_centre": (3000, 7500),
    "frication_bandwidth": (200, 2000),
    "r1": (0.8, 0.8),
    "r2": (0.4, 1.5),
    "r3": (0.5, 2),
    "r4": (0.3, 1.8),
    "r5": (0.2, 1.7),
    "r6": (0.2, 1.6),
    "r7": (0.1, 1.4),
    "r8": (0.1, 1.9),
    "velum": (0, 0.2),
}
EMJEM_VOICE_RANGES: dict[str, Range] = {
    "volume": (55, 60),
    "pulse_rise": (33, 45),
    "pulse_fall_min": (6, 16),
    "pulse_fall_max": (4, 10),
    "breathiness": (0.1, 0.5),
    "length": (14, 17),
    "loss": (1, 2),
    "aperture": (6, 9),
    "mouth_coefficient": (3500, 5000),
    "nose_coefficient": (2000, 3000),
    "throat_cutoff": (900, 1400),
    "throat_volume": (5, 10),
}


def _build_fixed_voice(predicted: Mapping[str, Range], **overrides: float) -> dict[str, float]:
    """Return the value of every voice parameter that is not in `predicted`."""
    defaults = {parameter.name: parameter.default for parameter in VOICE}
    values = defaults | {"output_rate": OUTPUT_RATE_HZ} | overrides
    return {name: value for name, value in values.items() if name not in predicted}


@dataclass(frozen=True)
class ArticulatorConfig:
    displacements_cm: tuple[float, ...]
    """The change of r2 to r8 at an activation of 1."""
    smoothing_passes: int
    """Passes of binomial smoothing over the activation, which bound its speed and jerk."""


@dataclass(frozen=True)
class VolumeConfig:
    """volume = base_db + level_slope * (the frame's level in dB) + output_scale_db * output."""

    base_db: float
    level_slope: float
    output_scale_db: float = 12


@dataclass(frozen=True)
class SourceLimitsConfig:
    """Keeps the sources physical, so that none can stand in for another or for the recording."""

    min_aspiration_volume_db: float = 1
    """Above the tube's gate at 0 dB, at which the aspiration would switch on and off."""
    glottal_smoothing_passes: int = 1
    """Over the glottal volume, which would otherwise alternate by frame to imitate rumble."""
    frication_smoothing_passes: int = 6
    """Over the frication's position, center frequency and bandwidth."""
    frication_radius_cm: float = 0.6
    """Frication is off unless one of r4 to r8 is narrower than this."""
    frication_db_per_cm: float = 130
    """How fast the highest frication volume rises as that constriction narrows."""


def _build_default_articulators() -> dict[str, ArticulatorConfig]:
    return {name: ArticulatorConfig(*articulator) for name, articulator in ARTICULATORS.items()}


@dataclass(frozen=True)
class ArticulatoryModelConfig:
    """The mapping from network outputs to tube parameters.

    An output offset is added before tanh, so it sets the value at an output of 0. Sharpness is
    the `beta` of a softplus that limits a value softly. Ranges are covered geometrically.
    """

    voice_ranges: dict[str, Range] = field(default_factory=IMITATE_VOICE_RANGES.copy)
    fixed_voice: dict[str, float] = field(
        default_factory=lambda: _build_fixed_voice(
            IMITATE_VOICE_RANGES, control_rate=CONTROL_RATE_HZ
        )
    )
    reference_pitches: tuple[float, ...] = REFERENCE_PITCHES
    """Median pitches in semitones from middle C, with the tract length typical of each below."""
    reference_lengths_cm: tuple[float, ...] = REFERENCE_LENGTHS_CM
    reference_gain: float = 400
    max_log_gain_offset: float = 2

    max_pitch_offset_semitones: float = 1.0
    """The largest correction to the tracked pitch."""

    silent_level_db: float = -90
    """The frame level that stands for digital silence, at which the tract is silent and at rest."""
    glottal_volume: VolumeConfig = VolumeConfig(base_db=52, level_slope=0.7)
    aspiration_volume: VolumeConfig = VolumeConfig(base_db=14, level_slope=0.2)
    frication_volume: VolumeConfig = VolumeConfig(base_db=10, level_slope=0.2)
    min_volume_db: float = -4
    min_frication_volume_db: float = 0.01
    max_volume_db: float = 60
    volume_sharpness_per_db: float = 0.5

    max_frication_position: float = 7
    frication_position_output_offset: float = 0.8
    frication_centre_range_hz: Range = (40, 7800)
    frication_centre_output_offset: float = 0.3
    frication_bandwidth_range_hz: Range = (20, 6500)

    larynx_range_cm: Range = (0.3, 1.8)
    larynx_smoothing_passes: int = 1
    articulators: dict[str, ArticulatorConfig] = field(default_factory=_build_default_articulators)
    rest_radii_cm: tuple[float, ...] = REST_RADII_CM
    contact_radius_cm: float = CONTACT_RADIUS_CM
    contact_sharpness_per_cm: float = 14
    velum_midpoint_cm: float = 0.4
    velum_half_range_cm: float = 0.6
    velum_output_offset: float = -0.75
    velum_smoothing_passes: int = 2
    source_limits: SourceLimitsConfig | None = None


@dataclass(frozen=True)
class SensorConfig:
    """position = mean_mm + std_mm * output, for each of SENSOR_CHANNELS; x is forward and y up.

    The defaults average three speakers of USC-TIMIT (Narayanan et al., 2014), with the origin at
    the upper lip's mean position.
    """

    mean_mm: tuple[float, ...] = (0, 0, -1.3, -22.2, -13.2, -20.5, -30.2, -4.8, -42, -0.3, -55.4, 1)
    std_mm: tuple[float, ...] = (1.0, 1.2, 1.6, 3.1, 1.2, 2.2, 4.0, 3.7, 3.8, 4.0, 3.4, 3.6)
    smoothing_passes: int = 12


@dataclass(frozen=True)
class LengthEstimatorConfig:
    """A network that estimates tract length from the long-term spectrum, without the pitch."""

    width: int = 256
    range_cm: Range = (6.5, 24)
    smoothing_hz: float = 200
    """The std of the Gaussian that averages the spectrum over harmonics. 0: no smoothing."""


@dataclass(frozen=True)
class FrameLengthConfig:
    """Each frame estimates the tract length and its own precision, and a clip pools them."""

    range_cm: Range = (6.5, 24)


@dataclass(frozen=True)
class ImitateModelConfig:
    method: ClassVar[str] = "imitate"
    process: ClassVar[None] = None
    has_onnx_graph: ClassVar[bool] = True
    supports_refinement: ClassVar[bool] = True
    supports_speaker_statistics: ClassVar[bool] = True

    width: int
    """Channels of the inverse network."""
    depth: int
    """Convolutional blocks of the inverse network."""
    phones: tuple[str, ...] = PHONES
    """The phone that each logit stands for."""
    phone_features: tuple[str, ...] = ()
    """The phonological feature that each feature logit stands for. Empty: there are none."""
    articulatory_model: ArticulatoryModelConfig = field(default_factory=ArticulatoryModelConfig)
    sensors: SensorConfig | None = None
    """None: the model has no virtual sensors."""
    length_estimator: LengthEstimatorConfig | None = None
    frame_length: FrameLengthConfig | None = None
    """With neither estimator, the reference length is the one typical of the speaker's pitch."""
    has_recording_model: bool = False
    """Whether training leaves the microphone's coloring and the noise floor to a later stage."""
    lookahead_frames: int | None = None
    """The later frames that a causal network sees. None: as many later frames as earlier ones."""
    kernel_frames: int = 5
    """Frames that each block's convolution spans; odd."""

    @property
    def supports_streaming(self) -> bool:
        return self.lookahead_frames is not None


@dataclass(frozen=True)
class ProcessConfig:
    """A forward process other than the tube."""

    name: str
    """Its `module:Class`, as information only: reading a model file never imports it."""
    observation_size: int
    """The columns of each frame."""


@dataclass(frozen=True)
class EmJEmModelConfig:
    """Outputs from -1 to 1 cover each range linearly. The voice is the process's constants."""

    method: ClassVar[str] = "emjem"
    phones: ClassVar[tuple[str, ...]] = ()
    phone_features: ClassVar[tuple[str, ...]] = ()
    sensors: ClassVar[None] = None
    frame_length: ClassVar[None] = None
    has_recording_model: ClassVar[bool] = False
    lookahead_frames: ClassVar[None] = None
    has_onnx_graph: ClassVar[bool] = False
    supports_refinement: ClassVar[bool] = False
    supports_speaker_statistics: ClassVar[bool] = False
    supports_streaming: ClassVar[bool] = False

    control_ranges: dict[str, Range] = field(default_factory=EMJEM_CONTROL_RANGES.copy)
    voice_ranges: dict[str, Range] = field(default_factory=EMJEM_VOICE_RANGES.copy)
    fixed_voice: dict[str, float] = field(
        default_factory=lambda: _build_fixed_voice(
            EMJEM_VOICE_RANGES, control_rate=CONTROL_RATE_HZ, crossmix_offset=46
        )
    )
    width: int = 64
    """Channels of the U-Net's first block. Every other layer is in proportion."""
    sampling_gain: float | None = EMJEM_SAMPLING_GAIN
    """The factor on the tube's output in training. None: `volume` sets each sample's peak."""
    process: ProcessConfig | None = None
    """None: the tube."""


ModelConfig = ImitateModelConfig | EmJEmModelConfig
MODEL_CONFIGS: dict[str, type[ModelConfig]] = {
    ImitateModelConfig.method: ImitateModelConfig,
    EmJEmModelConfig.method: EmJEmModelConfig,
}


def model_config_to_dict(config: ModelConfig) -> dict[str, Any]:
    """Return `config` as JSON values. Key order is significant."""
    return json.loads(json.dumps(dataclasses.asdict(config)))


def model_config_from_dict(method: str, values: Mapping[str, Any]) -> ModelConfig:
    """Invert `model_config_to_dict`. No default is applied: every field must be present."""
    if method not in MODEL_CONFIGS:
        raise InputError(f"unknown method {method!r}; expected one of {', '.join(MODEL_CONFIGS)}")
    return _parse_value(MODEL_CONFIGS[method], values, "architecture")


def _parse_value(annotation: Any, value: Any, key: str) -> Any:
    """Convert the JSON `value` to the type `annotation`. `key` is its name in error messages."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType and arguments[1] is NoneType:
        return None if value is None else _parse_value(arguments[0], value, key)
    if dataclasses.is_dataclass(annotation) and isinstance(value, Mapping):
        return _parse_dataclass(annotation, value, key)
    if origin is dict and isinstance(value, Mapping):
        return {name: _parse_value(arguments[1], value[name], f"{key}.{name}") for name in value}
    if origin is tuple and isinstance(value, list):
        if arguments[-1] is Ellipsis or len(value) == len(arguments):
            return tuple(_parse_value(arguments[0], item, key) for item in value)
    if annotation is float and type(value) in (int, float) and math.isfinite(value):
        return value
    if annotation in (bool, int, str) and type(value) is annotation:
        return value
    raise InputError(f"{key} has the invalid value {value!r}")


def _parse_dataclass(config_class: Any, values: Mapping[str, Any], key: str) -> Any:
    annotations = {member.name: member.type for member in dataclasses.fields(config_class)}
    if unknown_names := sorted(values.keys() - annotations.keys()):
        raise InputError(f"{key} has unknown keys: {', '.join(unknown_names)}")
    if missing_names := sorted(annotations.keys() - values.keys()):
        raise InputError(f"{key} lacks the keys: {', '.join(missing_names)}")
    return config_class(
        **{name: _parse_value(annotations[name], values[name], f"{key}.{name}") for name in values}
    )
