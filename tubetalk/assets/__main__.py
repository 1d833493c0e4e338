"""`python -m tubetalk.assets`: building every shipped file that derives from the weights."""

import logging
import sys
import typing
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
from tubetalk.assets.native_pairs import load_readings, load_words
from tubetalk.assets.onnx_graphs import update_graphs
from tubetalk.assets.thresholds import encode_thresholds, fit_native_thresholds
from tubetalk.model import Model
from tubetalk.tracks.sensors import encode_sensor_map, fit_sensor_map, stack_radii

logger = logging.getLogger(__name__)

Step = typing.Literal["streaming", "graphs", "sensor-map", "thresholds"]
SENSOR_MAP_CLIP_COUNT = 160
MAX_READING_COUNT = 50  # per speaker


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Build the streaming model, the ONNX graphs, the sensor map and the feedback thresholds."""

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
    """For `thresholds`: Hillenbrand's vowels, with measurements.csv."""


def build_streaming_model(model_path: Path, options: BuildOptions) -> None:
    config = DistillationConfig(step_count=options.distillation_steps)
    paths = find_audio_paths(options.distillation_data)
    student = distill_model(read_model_file(model_path), model_path, paths, config, select_device())
    write_model_file(options.directory / shipped.STREAMING_MODEL.name, student)


def build_graphs(model_path: Path, options: BuildOptions) -> None:
    update_graphs(options.directory, options.directory / shipped.GRAPH_DIRECTORY.name)


def build_sensor_map(model_path: Path, options: BuildOptions) -> None:
    paths = find_audio_paths(options.sensor_map_data)
    paths = paths[:: max(1, len(paths) // SENSOR_MAP_CLIP_COUNT)][:SENSOR_MAP_CLIP_COUNT]
    results = Model(model_path).invert(paths)
    radii = np.concatenate([stack_radii(result)[result.is_speech] for result in results])
    sensors = np.concatenate([result.standard_sensors[result.is_speech] for result in results])
    content = encode_sensor_map(fit_sensor_map(radii, sensors))
    write_atomically(options.directory / shipped.SENSOR_MAP_PATH.name, content)


def build_thresholds(model_path: Path, options: BuildOptions) -> None:
    assert options.hillenbrand is not None
    model = Model(model_path)
    corpora = [load_readings(model, directory, MAX_READING_COUNT) for directory in options.readings]
    thresholds = fit_native_thresholds(corpora, load_words(model, options.hillenbrand, "valid"))
    content = encode_thresholds(thresholds)
    write_atomically(options.directory / shipped.THRESHOLDS_PATH.name, content)


# Each step's function and the options that it requires, in build order.
BUILDERS = {
    "streaming": (build_streaming_model, ["distillation_data"]),
    "graphs": (build_graphs, []),
    "sensor-map": (build_sensor_map, ["sensor_map_data"]),
    "thresholds": (build_thresholds, ["readings", "hillenbrand"]),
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
