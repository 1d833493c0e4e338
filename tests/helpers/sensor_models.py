"""Models with and without virtual sensors, whatever the shipped weights have."""

import dataclasses
import shutil

import numpy as np

import tubetalk
from learner.audio.mel import FRAME_RATE
from learner.config import config_from_settings
from learner.methods.registry import build_objective
from learner.model_config import SENSOR_CHANNELS, SensorConfig
from learner.storage.model_file import ModelFile, read_model_file, write_model_file
from tests.helpers.batches import perturb_weights


def write_model_without_sensors(path):
    model_file = read_model_file(tubetalk.SHIPPED_MODEL)
    weights = {
        name: array for name, array in model_file.weights.items() if "sensor_head" not in name
    }
    config = dataclasses.replace(model_file.model_config, sensors=None)
    write_model_file(path, dataclasses.replace(model_file, model_config=config, weights=weights))
    return path


def write_model_with_random_sensors(path, sensor_config=SensorConfig(), seed=0):  # noqa: B008
    model_file = read_model_file(tubetalk.SHIPPED_MODEL)
    width, channel_count = model_file.model_config.width, len(SENSOR_CHANNELS)
    weight = np.random.default_rng(seed).normal(0, width**-0.5, (channel_count, width))
    weights = model_file.weights | {
        "inverse.sensor_head.linear.weight": weight.astype(np.float32),
        "inverse.sensor_head.linear.bias": np.zeros(channel_count, np.float32),
    }
    config = dataclasses.replace(model_file.model_config, sensors=sensor_config)
    write_model_file(path, dataclasses.replace(model_file, model_config=config, weights=weights))
    return path


def write_model_with_frame_length(path):
    """Write a tiny untrained model with the architecture that `guide` ema gives a new one."""
    settings = {"guide": "ema", "width": 32, "depth": 1}
    objective = build_objective(config_from_settings(settings))
    perturb_weights(objective.inverse, seed=0)
    write_model_file(
        path,
        ModelFile(model_config=objective.model_config, weights=objective.get_weights(), card={}),
    )
    return path


def write_sensor_table(path, sensors):
    """Write (frames, 12) `sensors` as a lab's EMA table."""
    rows = np.column_stack([np.arange(len(sensors)) / FRAME_RATE, sensors])
    np.savetxt(path, rows, "%.5f", ",", header=",".join(["time", *SENSOR_CHANNELS]), comments="")


def write_ema_corpus(directory, clips_directory, model_path):
    """Copy the clips and their phones, with the virtual sensors of a model as their EMA."""
    shutil.copytree(clips_directory, directory)
    model = tubetalk.load(model_path)
    for path in directory.glob("*.wav"):
        write_sensor_table(path.with_suffix(".csv"), model.invert(path).sensors)
    return directory
