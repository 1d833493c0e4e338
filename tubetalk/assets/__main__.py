"""`python -m tubetalk.assets`: building every shipped file that derives from the weights."""

import logging
import sys
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

from learner.distillation.student import DistillationConfig, distill_model
from learner.ema.channels import find_audio_paths
from learner.storage.atomic import write_atomically
from learner.storage.model_file import read_model_file, write_model_file
from learner.training.device_check import select_device
from trm.errors import InputError
from tubetalk import shipped
from tubetalk.assets.hillenbrand import list_words
from tubetalk.assets.native_limits import calibrate_limits
from tubetalk.assets.native_training import iterate_tokens, train_classifier
from tubetalk.assets.onnx_graphs import update_graphs
from tubetalk.assets.thresholds import fit_thresholds
from tubetalk.model import Model
from tubetalk.tracks.sensors import encode_sensor_map, fit_sensor_map, stack_radii

logger = logging.getLogger(__name__)

Step = typing.Literal["streaming", "graphs", "sensor-map", "thresholds", "native-speakers"]
SENSOR_MAP_CLIP_COUNT = 160
NATIVE_VALIDATION_CLIP_COUNT = 150


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Build the streaming model, the ONNX graphs, the sensor map and the statistics of feedback."""

    steps: tuple[Step, ...] = typing.get_args(Step)
    """The steps to run. They always run in the default order."""
    directory: Path = shipped.ASSET_DIRECTORY
    """Holds english.safetensors, and receives the built files."""
    distillation_data: tuple[Path, ...] = ()
    """For `streaming`: recordings, or directories of them."""
    distillation_steps: int = DistillationConfig.step_count
    """For `streaming`: optimizer steps."""
    sensor_map_data: tuple[Path, ...] = ()
    """For `sensor-map`: recordings, or directories of them."""
    readings: tuple[Path, ...] = ()
    """For `thresholds`: corpora in which two speakers read the same labeled sentences."""
    hillenbrand: Path | None = None
    """For `native-speakers`: Hillenbrand's vowels, with measurements.csv."""
    native_data: tuple[Path, ...] = ()
    """For `native-speakers`: transcribed English by native speakers, to train on."""
    native_clip_count: int = 900
    """For `native-speakers`: how many recordings of `native_data` are used, evenly spaced."""
    native_validation_data: tuple[Path, ...] = ()
    """For `native-speakers`: transcribed English by other native speakers, to set the limits."""


def sample_audio_paths(data: Sequence[Path], max_count: int) -> list[Path]:
    """Return at most `max_count` evenly spaced recordings of `data`."""
    paths = find_audio_paths(data)
    count = min(max_count, len(paths))
    return [paths[index * len(paths) // count] for index in range(count)]


def build_streaming_model(model_path: Path, options: BuildOptions) -> None:
    config = DistillationConfig(step_count=options.distillation_steps)
    paths = find_audio_paths(options.distillation_data)
    student = distill_model(read_model_file(model_path), model_path, paths, config, select_device())
    write_model_file(options.directory / shipped.STREAMING_MODEL.name, student)


def build_graphs(model_path: Path, options: BuildOptions) -> None:
    update_graphs(options.directory, options.directory / shipped.GRAPH_DIRECTORY.name)


def build_sensor_map(model_path: Path, options: BuildOptions) -> None:
    paths = sample_audio_paths(options.sensor_map_data, SENSOR_MAP_CLIP_COUNT)
    results = Model(model_path).invert(paths)
    radii = np.concatenate([stack_radii(result)[result.is_speech] for result in results])
    tracks = [result.standard_sensors for result in results]
    if any(track is None for track in tracks):
        raise InputError(f"{model_path}: has no virtual sensors, which the sensor map needs")
    is_speech = np.concatenate([result.is_speech for result in results])
    sensors = np.concatenate([track for track in tracks if track is not None])[is_speech]
    content = encode_sensor_map(fit_sensor_map(radii, sensors))
    write_atomically(options.directory / shipped.SENSOR_MAP_PATH.name, content)


def build_thresholds(model_path: Path, options: BuildOptions) -> None:
    content = fit_thresholds(Model(model_path), options.readings)
    write_atomically(options.directory / shipped.THRESHOLDS_PATH.name, content)


def build_native_speakers(model_path: Path, options: BuildOptions) -> None:
    assert options.hillenbrand is not None
    model = Model(model_path)
    paths = sample_audio_paths(options.native_data, options.native_clip_count)
    valid_paths = sample_audio_paths(options.native_validation_data, NATIVE_VALIDATION_CLIP_COUNT)
    tokens = list(iterate_tokens(model, paths, list_words(options.hillenbrand, "valid")))
    natives = calibrate_limits(train_classifier(tokens, model.weights_digest), model, valid_paths)
    write_atomically(options.directory / shipped.NATIVE_SPEAKERS_PATH.name, natives.to_bytes())


# Each step's function and the options that it requires, in build order.
BUILDERS = {
    "streaming": (build_streaming_model, ["distillation_data"]),
    "graphs": (build_graphs, []),
    "sensor-map": (build_sensor_map, ["sensor_map_data"]),
    "thresholds": (build_thresholds, ["readings"]),
    "native-speakers": (
        build_native_speakers,
        ["native_data", "native_validation_data", "hillenbrand"],
    ),
}


def build_assets(options: BuildOptions) -> None:
    """Run the selected steps, after checking that each has its options."""
    steps = [step for step in BUILDERS if step in options.steps]
    for step in steps:
        for name in BUILDERS[step][1]:
            if not getattr(options, name):
                raise InputError(f"the step {step} requires `{name}`")
    for step in steps:
        logger.info("Building %s in %s", step, options.directory)
        BUILDERS[step][0](options.directory / shipped.SHIPPED_MODEL.name, options)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        build_assets(tyro.cli(BuildOptions, prog="python -m tubetalk.assets"))
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
