"""Every parameter of the tube, with its unit, range and default, in the order of a `.trm` file."""

from typing import Final, NamedTuple


class Parameter(NamedTuple):
    """One parameter. Valid values lie from `low` to `high`, inclusive."""

    name: str
    unit: str
    low: float
    high: float
    default: float
    is_integer: bool = False

    def describe_range(self) -> str:
        kind = "an integer " if self.is_integer else ""
        return f"{kind}from {self.low:g} to {self.high:g} {self.unit}".rstrip()


VOICE = (
    Parameter("output_rate", "Hz", 4000, 192000, 44100),
    Parameter("control_rate", "Hz", 1, 1000, 250),
    Parameter("volume", "dB", 0, 60, 60),
    Parameter("channels", "", 1, 2, 1, is_integer=True),
    Parameter("balance", "", -1, 1, 0),
    Parameter("source", "", 0, 1, 0, is_integer=True),
    Parameter("pulse_rise", "%", 5, 50, 40),
    Parameter("pulse_fall_min", "%", 2, 50, 24),
    Parameter("pulse_fall_max", "%", 2, 50, 24),
    Parameter("breathiness", "%", 0, 100, 0.5),
    Parameter("length", "cm", 5, 25, 17.5),
    Parameter("temperature", "°C", 0, 50, 32),
    Parameter("loss", "%", 0, 20, 0.8),
    Parameter("aperture", "cm", 0.1, 20, 3.05),
    Parameter("mouth_coefficient", "Hz", 100, 10000, 5000),
    Parameter("nose_coefficient", "Hz", 100, 10000, 5000),
    Parameter("nose_r1", "cm", 0, 5, 1.35),
    Parameter("nose_r2", "cm", 0, 5, 1.96),
    Parameter("nose_r3", "cm", 0, 5, 1.91),
    Parameter("nose_r4", "cm", 0, 5, 1.3),
    Parameter("nose_r5", "cm", 0, 5, 0.73),
    Parameter("throat_cutoff", "Hz", 10, 10000, 1500),
    Parameter("throat_volume", "dB", 0, 60, 6),
    Parameter("noise_modulation", "", 0, 1, 1, is_integer=True),
    Parameter("crossmix_offset", "dB", 1, 60, 48),
)

# Volumes are silent from 0 dB down and full from 60 dB up; interpolated tracks overshoot both.
CONTROLS = (
    Parameter("pitch", "semitones", -60, 36, -12),
    Parameter("glottal_volume", "dB", -60, 80, 0),
    Parameter("aspiration_volume", "dB", -60, 80, 0),
    Parameter("frication_volume", "dB", -60, 80, 0),
    Parameter("frication_position", "", 0, 7, 5.5),
    Parameter("frication_centre", "Hz", 0, 20000, 2500),
    Parameter("frication_bandwidth", "Hz", 10, 20000, 500),
    Parameter("r1", "cm", 0, 5, 0.8),
    *(Parameter(f"r{region}", "cm", 0, 5, 1.2) for region in range(2, 9)),
    Parameter("velum", "cm", 0, 5, 0),
)

VOICE_INDEX = {parameter.name: index for index, parameter in enumerate(VOICE)}
CONTROL_INDEX = {parameter.name: index for index, parameter in enumerate(CONTROLS)}


class VoiceColumn:
    """Indices into the last axis of a (..., 25) array of voice parameters."""

    OUTPUT_RATE: Final = VOICE_INDEX["output_rate"]
    CONTROL_RATE: Final = VOICE_INDEX["control_rate"]
    VOLUME: Final = VOICE_INDEX["volume"]
    CHANNELS: Final = VOICE_INDEX["channels"]
    BALANCE: Final = VOICE_INDEX["balance"]
    SOURCE: Final = VOICE_INDEX["source"]
    PULSE_RISE: Final = VOICE_INDEX["pulse_rise"]
    PULSE_FALL_MIN: Final = VOICE_INDEX["pulse_fall_min"]
    PULSE_FALL_MAX: Final = VOICE_INDEX["pulse_fall_max"]
    BREATHINESS: Final = VOICE_INDEX["breathiness"]
    LENGTH: Final = VOICE_INDEX["length"]
    TEMPERATURE: Final = VOICE_INDEX["temperature"]
    LOSS: Final = VOICE_INDEX["loss"]
    APERTURE: Final = VOICE_INDEX["aperture"]
    MOUTH_COEFFICIENT: Final = VOICE_INDEX["mouth_coefficient"]
    NOSE_COEFFICIENT: Final = VOICE_INDEX["nose_coefficient"]
    NOSE_R1: Final = VOICE_INDEX["nose_r1"]
    NOSE_R2: Final = VOICE_INDEX["nose_r2"]
    NOSE_R3: Final = VOICE_INDEX["nose_r3"]
    NOSE_R4: Final = VOICE_INDEX["nose_r4"]
    NOSE_R5: Final = VOICE_INDEX["nose_r5"]
    THROAT_CUTOFF: Final = VOICE_INDEX["throat_cutoff"]
    THROAT_VOLUME: Final = VOICE_INDEX["throat_volume"]
    NOISE_MODULATION: Final = VOICE_INDEX["noise_modulation"]
    CROSSMIX_OFFSET: Final = VOICE_INDEX["crossmix_offset"]

    NOSE_RADII: Final = slice(NOSE_R1, NOSE_R5 + 1)


class ControlColumn:
    """Indices into the last axis of a (..., 16) array of controls."""

    PITCH: Final = CONTROL_INDEX["pitch"]
    GLOTTAL_VOLUME: Final = CONTROL_INDEX["glottal_volume"]
    ASPIRATION_VOLUME: Final = CONTROL_INDEX["aspiration_volume"]
    FRICATION_VOLUME: Final = CONTROL_INDEX["frication_volume"]
    FRICATION_POSITION: Final = CONTROL_INDEX["frication_position"]
    FRICATION_CENTRE: Final = CONTROL_INDEX["frication_centre"]
    FRICATION_BANDWIDTH: Final = CONTROL_INDEX["frication_bandwidth"]
    R1: Final = CONTROL_INDEX["r1"]
    R2: Final = CONTROL_INDEX["r2"]
    R3: Final = CONTROL_INDEX["r3"]
    R4: Final = CONTROL_INDEX["r4"]
    R5: Final = CONTROL_INDEX["r5"]
    R6: Final = CONTROL_INDEX["r6"]
    R7: Final = CONTROL_INDEX["r7"]
    R8: Final = CONTROL_INDEX["r8"]
    VELUM: Final = CONTROL_INDEX["velum"]

    VOLUMES: Final = slice(GLOTTAL_VOLUME, FRICATION_VOLUME + 1)
    FRICATION_BAND: Final = slice(FRICATION_CENTRE, FRICATION_BANDWIDTH + 1)
    ORAL_RADII: Final = slice(R1, R8 + 1)
    # No articulator moves r1, the larynx.
    ARTICULATED_RADII: Final = slice(R2, R8 + 1)
    TRACT_RADII: Final = slice(R2, VELUM + 1)


# The index into r1-r8 of each of the ten oral sections, from the glottis to the lips.
SECTION_REGIONS = (0, 1, 2, 3, 3, 4, 4, 5, 6, 7)
MIN_RADIUS_CM = 0.001
MIDDLE_C_HZ = 220 * 2 ** (3 / 12)
FULL_VOLUME_DB = 60
