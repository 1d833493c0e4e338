"""Training the classifier of native speakers' phones that `tubetalk.compare` scores with."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.alignment.layouts import find_transcript
from learner.audio.io.codec import read_recording
from learner.optim.fitting import fit_network
from trm.errors import InputError
from tubetalk.assets.hillenbrand import SpokenWord
from tubetalk.assets.simulated_errors import Tokens, simulate_sentence_errors, simulate_word_errors
from tubetalk.feedback.native_speakers import NativeSpeakers
from tubetalk.feedback.prompts import PromptWord, parse_text
from tubetalk.model import Model
from tubetalk.phones.classes import PHONE_CLASSES, PHONE_INDEX

WORD_COPY_COUNT = 4  # augmented copies of each isolated word
WIDTH = 256
DROPOUT = 0.1
BATCH_SIZE = 256
EPOCH_COUNT = 9
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.2
MIN_FEATURE_STD = 1e-3


def read_prompt(path: Path) -> list[PromptWord]:
    """Return the words in the transcript of the recording at `path`."""
    if (transcript := find_transcript(path)) is None:
        raise InputError(f"{path}: has no transcript, which the native statistics need")
    return parse_text(transcript)


def iterate_tokens(
    model: Model, sentence_paths: Sequence[Path], words: Sequence[SpokenWord]
) -> Iterator[Tokens]:
    rng = np.random.default_rng(0)
    for path in sentence_paths:
        yield from simulate_sentence_errors(model, read_recording(path), read_prompt(path), rng)
    for word in words:
        samples = read_recording(word.path)
        classes = [PHONE_INDEX[phone] for phone in ("hh", word.vowel, "d")]
        for _ in range(WORD_COPY_COUNT):
            yield from simulate_word_errors(model, samples, classes, rng)


def train_classifier(tokens: Sequence[Tokens], weights_digest: str) -> NativeSpeakers:
    """Return the classifier of `tokens`, with limits that are not yet calibrated."""
    features = torch.from_numpy(np.concatenate([each.features for each in tokens]))
    classes = torch.from_numpy(np.concatenate([each.classes for each in tokens]))
    mean, std = features.mean(dim=0), features.std(dim=0).clamp(min=MIN_FEATURE_STD)
    features.sub_(mean).div_(std)
    # With the priors added in the loss, the outputs are likelihoods: a rare phone is not doubted.
    log_priors = torch.log(torch.bincount(classes, minlength=len(PHONE_CLASSES)) + 1)
    torch.manual_seed(0)
    sizes = [(len(mean), WIDTH), (WIDTH, WIDTH), (WIDTH, len(PHONE_CLASSES))]
    layers = [nn.Linear(*size) for size in sizes]
    network = nn.Sequential(
        layers[0], nn.ReLU(), nn.Dropout(DROPOUT), layers[1], nn.ReLU(), layers[2]
    )

    def compute_loss() -> Tensor:
        rows = torch.randint(len(features), (BATCH_SIZE,))
        return functional.cross_entropy(network(features[rows]) + log_priors, classes[rows])

    step_count = EPOCH_COUNT * len(features) // BATCH_SIZE + 1
    fit_network(network, compute_loss, step_count, LEARNING_RATE, WEIGHT_DECAY, "one_cycle")
    input_layer, hidden_layer, output_layer = (
        torch.vstack([layer.weight.T, layer.bias]).detach().half().numpy() for layer in layers
    )
    return NativeSpeakers(
        weights_digest=weights_digest,
        feature_mean=mean.numpy(),
        feature_std=std.numpy(),
        input_layer=input_layer,
        hidden_layer=hidden_layer,
        output_layer=output_layer,
        evidence_limits=np.full(len(PHONE_CLASSES), np.inf),
        distance_limit=np.inf,
        mismatch_limit=np.inf,
    )
