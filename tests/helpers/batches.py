"""Fixed inputs for the training methods, and operations on their batches."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import torch

from learner.audio.frontend import AudioFeatures, compute_speaker_statistics
from learner.config import config_from_settings
from learner.corpus.examples import ClipAnnotations, TrainingExample
from learner.labels.intervals import label_frames
from learner.methods.base import TensorBatch
from learner.methods.registry import METHODS, build_objective
from learner.simulation.records import SynthesisResult

REFERENCE_PATH = Path(__file__).parents[1] / "data" / "objective_reference.npz"
REPLAY_SIZE = 5  # three rows of babble, and two that stand for exploration samples
TINY_SETTINGS = {"iters": 2, "steps": 8, "width": 32, "depth": 2, "batch": 6}


@functools.cache
def load_reference_arrays(prefix):
    """Return the stored arrays whose names start with `prefix`, without that prefix."""
    with np.load(REFERENCE_PATH) as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def make_example(features, clean_features=None, annotations=None):
    annotations = annotations or ClipAnnotations(*label_frames([], len(features)))
    return TrainingExample(
        features, clean_features or features, annotations, np.arange(len(features))
    )


def load_example(name, with_labels=False):
    """Return the stored example `long`, `short` or `degraded`. Only `long` has labels."""
    arrays = load_reference_arrays(f"example/{name}/")
    features = AudioFeatures.from_arrays(arrays)
    if with_labels:
        return make_example(
            features, annotations=ClipAnnotations(arrays["phones"], arrays["phone_progress"])
        )
    if (target_mel := arrays.get("target_mel")) is None:
        return make_example(features)
    statistics = compute_speaker_statistics(target_mel, features.pitch)
    return make_example(
        features, dataclasses.replace(features, input_mel=target_mel, speaker_statistics=statistics)
    )


def sample_stored_replay(epoch, start, count):
    """A ReplaySampler over the stored synthesis results."""
    results = []
    for row in range(epoch + start, epoch + start + count):
        arrays = load_reference_arrays(f"replay/{row % REPLAY_SIZE}/")
        parameters = arrays["voice"], arrays["controls"]
        results.append(
            SynthesisResult(*parameters, float(arrays["gain"]), arrays["mel"], arrays.get("phones"))
        )
    return results


def perturb_weights(module, seed):
    """Add noise to every parameter, so that layers initialized to zero affect the output."""
    rng = np.random.default_rng(seed)
    with torch.no_grad():
        for weight in module.parameters():
            weight += torch.from_numpy(rng.normal(0, 0.03, weight.shape)).float()


def build_method(examples, device="cpu", **settings):
    """Return the only rank's method for a tiny model with perturbed weights."""
    config = config_from_settings(TINY_SETTINGS | settings)
    objective = build_objective(config)
    perturb_weights(objective, seed=1)
    return METHODS[config.method.name](objective.to(device), examples, config, 0, 1)


def sample_step_batch(method, step):
    (batch,) = next(method.iterate_batches(step, sample_stored_replay, REPLAY_SIZE))
    return batch


def concatenate_batches(first, second):
    """Return the ImitationBatch, or part of one, with the rows of `first` and then of `second`."""
    values = {}
    for field in dataclasses.fields(first):
        head, tail = getattr(first, field.name), getattr(second, field.name)
        if field.name == "degraded_indices":
            tail = tail + len(first)
        if isinstance(head, TensorBatch):
            values[field.name] = concatenate_batches(head, tail)
        elif head is not None:
            values[field.name] = torch.cat([head, tail])
    return dataclasses.replace(first, **values)
