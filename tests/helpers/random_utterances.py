"""Utterances whose parameters are sampled over their full valid ranges."""

import numpy as np

import trm


def _sample_parameter(rng, parameter, size=None):
    values = rng.uniform(parameter.low, parameter.high, size)
    bounds = rng.choice([parameter.low, parameter.high], size)
    values = np.where(rng.random(size) < 0.3, bounds, values)
    return np.rint(values) if parameter.is_integer else values


def sample_utterance(rng, frame_count=40):
    """Return a valid utterance, about 30% of whose values lie on a bound."""
    voice = np.array([_sample_parameter(rng, parameter) for parameter in trm.VOICE])
    tracks = [_sample_parameter(rng, parameter, frame_count) for parameter in trm.CONTROLS]
    utterance = trm.Utterance(voice, np.stack(tracks, axis=1))
    utterance = utterance.replace({"control_rate": rng.choice([80, 250, 1000])})
    stable_bandwidth = np.minimum(utterance["frication_bandwidth"], utterance.tube_rate / 2 - 1)
    return utterance.replace({"frication_bandwidth": stable_bandwidth})
