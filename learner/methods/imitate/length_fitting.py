"""Fitting the length estimator, which needs far more voices than a run's batches hold."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.frontend import extract_features
from learner.audio.mel import MEL_BIN_COUNT, SAMPLE_RATE
from learner.corpus.examples import TrainingExample
from learner.methods.imitate.losses import compute_length_loss
from learner.methods.imitate.sampler import (
    SPEECH_EQUALIZATION_STD,
    sample_equalization,
    stack_as_float32,
)
from learner.nn.features import split_speaker_statistics
from learner.nn.heads import LengthEstimator
from learner.optim.fitting import fit_network
from trm.babble import generate_babble

MAX_EXAMPLE_COUNT = 50_000
EXAMPLES_PER_BABBLE = 2  # babble's lengths are exact, and span a wider range than a corpus's
MAX_BABBLE_COUNT = 6000
BABBLE_FRAMES = 192
BABBLE_LENGTH_RANGE_CM = (8.5, 21)
BABBLE_SNR_RANGE_DB = (25, 80)
SYNTHESIS_BATCH_SIZE = 128
HISTOGRAM_BIN_COUNT = 8  # for pitch and for length
MAX_SAMPLING_WEIGHT = 8
EPOCH_COUNT = 110
BATCH_SIZE = 256
LEARNING_RATE, WEIGHT_DECAY = 2e-3, 0.1
MEAN_NOISE_STD, STD_NOISE_STD = 0.0125, 0.007  # on each bin of the statistics, in log-mel units


def fit_length_estimator(
    estimator: LengthEstimator, examples: Sequence[TrainingExample], rng: np.random.Generator
) -> None:
    """Fit `estimator` to the labeler's lengths of `examples` and to babble, then freeze it."""
    examples = [examples[index] for index in rng.permutation(len(examples))[:MAX_EXAMPLE_COUNT]]
    pairs = [_stack_examples(examples)]
    babble_count = min(len(examples) // EXAMPLES_PER_BABBLE, MAX_BABBLE_COUNT)
    for start in range(0, babble_count, SYNTHESIS_BATCH_SIZE):
        pairs.append(_synthesize_babble(rng, min(SYNTHESIS_BATCH_SIZE, babble_count - start)))
    statistics, lengths_cm = (torch.cat(tensors) for tensors in zip(*pairs, strict=True))
    mel_mean, mel_std, median_pitch = split_speaker_statistics(statistics)
    probabilities = compute_decorrelating_probabilities(
        median_pitch[:, 0].numpy(), lengths_cm.log().numpy()
    )

    device = estimator.head.weight.device
    step_count = max(EPOCH_COUNT * len(statistics) // BATCH_SIZE, 1)
    batches = iter(rng.choice(len(statistics), (step_count, BATCH_SIZE), p=probabilities))

    def compute_loss() -> Tensor:
        rows = torch.from_numpy(next(batches))
        offsets = sample_equalization(rng, BATCH_SIZE, SPEECH_EQUALIZATION_STD)[:, 0]
        noise = torch.from_numpy(rng.standard_normal((2, BATCH_SIZE, MEL_BIN_COUNT), np.float32))
        noisy_mean = mel_mean[rows] + offsets + MEAN_NOISE_STD * noise[0]
        noisy_std = mel_std[rows] + STD_NOISE_STD * noise[1]
        estimates_cm = estimator(noisy_mean.to(device), noisy_std.to(device))
        return compute_length_loss(estimates_cm, lengths_cm[rows].to(device))

    estimator.requires_grad_(True)
    fit_network(estimator, compute_loss, step_count, LEARNING_RATE, WEIGHT_DECAY, "cosine")
    estimator.requires_grad_(False)


def compute_decorrelating_probabilities(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return sampling probabilities under which two (rows,) variables are nearly independent.

    In a corpus, pitch predicts tract length, and an estimator would learn to follow it.
    """
    first_bins, second_bins = (
        np.digitize(values, np.histogram_bin_edges(values, HISTOGRAM_BIN_COUNT)[1:-1])
        for values in (first, second)
    )
    joint_bins = first_bins * HISTOGRAM_BIN_COUNT + second_bins
    first_counts, second_counts, joint_counts = (
        np.bincount(bins)[bins] for bins in (first_bins, second_bins, joint_bins)
    )
    independent_counts = first_counts * second_counts / len(first)
    weights = np.minimum(independent_counts / joint_counts, MAX_SAMPLING_WEIGHT)
    return weights / weights.sum()


def _stack_examples(examples: Sequence[TrainingExample]) -> tuple[Tensor, Tensor]:
    """Return (examples, 2 * bins + 1) speaker statistics, and (examples,) lengths in cm."""
    lengths_cm = []
    for example in examples:
        targets = example.annotations.labeler_targets
        assert targets is not None
        lengths_cm.append(float(targets.length_cm) / example.formant_scale)
    statistics = [example.features.speaker_statistics for example in examples]
    return stack_as_float32(statistics), stack_as_float32(lengths_cm)


def _synthesize_babble(rng: np.random.Generator, count: int) -> tuple[Tensor, Tensor]:
    """Return the same for `count` voices whose length is independent of their pitch."""
    log_low, log_high = np.log(BABBLE_LENGTH_RANGE_CM)
    lengths_cm = np.exp(rng.uniform(log_low, log_high, count))
    utterances = [
        generate_babble(rng, BABBLE_FRAMES).replace({"length": length}) for length in lengths_cm
    ]
    statistics = []
    for waveform in trm.synthesize(utterances, SAMPLE_RATE):
        samples = add_noise(waveform, rng, rng.uniform(*BABBLE_SNR_RANGE_DB), rng.random())
        statistics.append(extract_features(samples).speaker_statistics)
    return stack_as_float32(statistics), stack_as_float32(lengths_cm)
