"""The `predict` study: how much of the future audio do the past audio and the lips explain?"""

import copy
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from learner.optim.fitting import fit_network
from trm.errors import InputError
from tubetalk.studies.audiovisual import (
    FRAME_MS,
    IMAGE_SIZE,
    MFCC_COUNT,
    AudiovisualClip,
    read_audiovisual_clip,
)
from tubetalk.studies.data import UtteranceFiles, read_random_subset, split_utterance_files
from tubetalk.studies.options import StudyConfig
from tubetalk.studies.reporting import StudyResult, format_percentage, summarize_trials
from tubetalk.studies.training import build_mlp, compute_explained_variance, iterate_trials
from tubetalk.view.plotting import create_figure

DEFAULT_STEP_COUNT = 300
BATCH_SIZE = 96
EVALUATION_BATCH_SIZE = 1024
HORIZON_FRAMES = (1, 2, 3, 6, 10)
PAST_FRAMES = (0, 3)  # input frames before the current one
HIDDEN_SIZE = 256
CONV_CHANNELS = (16, 32, 64)  # each convolution halves the image's side
IMAGE_STD_STRIDE = 8  # the images' standard deviation is estimated from every 8th frame
STD_EPSILON = 1e-6


class PredictionDataset:
    """Concatenated `clips`, standardized with the statistics of `training_clips`.

    An example is a frame with `max_past` frames before it and `max_horizon` after it in its clip.
    """

    def __init__(
        self,
        clips: Sequence[AudiovisualClip],
        training_clips: Sequence[AudiovisualClip],
        max_past: int,
        max_horizon: int,
    ) -> None:
        training_mfccs = np.concatenate([clip.mfccs for clip in training_clips])
        mfccs = np.concatenate([clip.mfccs for clip in clips])
        self.mfccs = torch.from_numpy((mfccs - training_mfccs.mean(0)) / training_mfccs.std(0))

        training_images = np.concatenate([clip.lip_images for clip in training_clips])
        mean_image = torch.from_numpy(training_images.mean(0, dtype=np.float32))
        image_std = float(training_images[::IMAGE_STD_STRIDE].std(0).mean()) + STD_EPSILON
        images = np.concatenate([clip.lip_images for clip in clips], dtype=np.float32)
        self.lip_images = (torch.from_numpy(images) - mean_image) / image_std

        clip_offsets = np.cumsum([0, *(len(clip.mfccs) for clip in clips)])
        frame_ranges = [
            np.arange(start + max_past, stop - max_horizon)
            for start, stop in itertools.pairwise(clip_offsets)
        ]
        self.frame_indices = torch.from_numpy(np.concatenate(frame_ranges))
        if len(self) < 2:
            raise InputError(
                f"the {len(clips)} videos are too short: they give {len(self)} examples of "
                f"{(max_past + 1 + max_horizon) * FRAME_MS} ms, and the minimum is 2"
            )

    def __len__(self) -> int:
        return len(self.frame_indices)

    def get_inputs(self, example_indices: Tensor, past: int) -> dict[str, Tensor]:
        """Return the current and `past` previous frames of each example, by modality."""
        frames = self.frame_indices[example_indices, None] - torch.arange(past + 1)
        images = self.lip_images[frames].contiguous(memory_format=torch.channels_last)
        return {"audio": self.mfccs[frames].flatten(1), "video": images}

    def get_targets(self, example_indices: Tensor, horizon: int) -> Tensor:
        """Return the MFCCs `horizon` frames after each example."""
        return self.mfccs[self.frame_indices[example_indices] + horizon]


class Predictor(nn.Module):
    """A regression head on copies of `encoders`, which are keyed by modality."""

    def __init__(self, encoders: dict[str, nn.Module], has_hidden_layer: bool = False) -> None:
        super().__init__()
        self.encoders = nn.ModuleDict(copy.deepcopy(encoders))
        hidden_sizes = [HIDDEN_SIZE] if has_hidden_layer else []
        self.head = build_mlp(HIDDEN_SIZE * len(encoders), *hidden_sizes, MFCC_COUNT)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        embeddings = [encoder(inputs[modality]) for modality, encoder in self.encoders.items()]
        return self.head(torch.cat(embeddings, dim=1))


def run_predict_study(config: StudyConfig) -> StudyResult:
    def read_clip(files: UtteranceFiles) -> AudiovisualClip:
        return read_audiovisual_clip(files.audio_path, config.channel)

    train, test = (
        read_random_subset(files, read_clip, lambda clip: len(clip.mfccs), 1000 / FRAME_MS)
        for files in split_utterance_files(config)
    )
    step_count = config.step_count or DEFAULT_STEP_COUNT
    rows = compare_modalities(train, test, config.seed_count, step_count)
    metrics = {"articulation": "lip video", "sentences": [len(train), len(test)], "scores": rows}
    return StudyResult(metrics, _plot_scores(rows), _format_summary(rows))


def compare_modalities(
    train_clips: Sequence[AudiovisualClip],
    test_clips: Sequence[AudiovisualClip],
    seed_count: int,
    step_count: int,
    horizons: Sequence[int] = HORIZON_FRAMES,
    pasts: Sequence[int] = PAST_FRAMES,
) -> list[dict[str, Any]]:
    """Return the explained variance for each past and horizon, all on the same test frames."""
    train = PredictionDataset(train_clips, train_clips, max(pasts), max(horizons))
    test = PredictionDataset(test_clips, train_clips, max(pasts), max(horizons))
    trials = defaultdict(list)
    for _, (past, horizon) in iterate_trials(seed_count, itertools.product(pasts, horizons)):
        models = _train_predictors(train, past, horizon, step_count)
        trials[past, horizon].append(_score_predictors(models, test, past, horizon))
    return [
        {"ahead_ms": horizon * FRAME_MS, "past_ms": past * FRAME_MS, **summarize_trials(rows)}
        for (past, horizon), rows in trials.items()
    ]


def _build_encoders(past: int) -> dict[str, nn.Module]:
    input_frame_count = past + 1
    video = nn.Sequential()
    for in_channels, out_channels in itertools.pairwise((input_frame_count, *CONV_CHANNELS)):
        video.extend([nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1), nn.ReLU()])
    feature_count = CONV_CHANNELS[-1] * (IMAGE_SIZE // 2 ** len(CONV_CHANNELS)) ** 2
    video.extend([nn.Flatten(), nn.Linear(feature_count, HIDDEN_SIZE), nn.ReLU()])
    audio = build_mlp(MFCC_COUNT * input_frame_count, HIDDEN_SIZE, HIDDEN_SIZE, HIDDEN_SIZE)
    return {"audio": audio.append(nn.Tanh()), "video": video}


def _train_predictors(
    train: PredictionDataset, past: int, horizon: int, step_count: int
) -> dict[str, Predictor]:
    """Pretrain an encoder for each modality, then fine-tune them jointly."""

    def train_predictor(model: Predictor) -> Predictor:
        def compute_loss() -> Tensor:
            indices = torch.randint(len(train), (BATCH_SIZE,))
            predicted = model(train.get_inputs(indices, past))
            return mse_loss(predicted, train.get_targets(indices, horizon))

        fit_network(model, compute_loss, step_count)
        return model

    pretrained = {
        modality: train_predictor(Predictor({modality: encoder}))
        for modality, encoder in _build_encoders(past).items()
    }
    encoders = {modality: model.encoders[modality] for modality, model in pretrained.items()}
    # The audio model gets the joint model's extra layer and steps, so that only the lips differ.
    return {
        "audio": train_predictor(Predictor({"audio": encoders["audio"]}, has_hidden_layer=True)),
        "video": pretrained["video"],
        "both": train_predictor(Predictor(encoders, has_hidden_layer=True)),
    }


@torch.no_grad()
def _score_predictors(
    models: dict[str, Predictor], test: PredictionDataset, past: int, horizon: int
) -> dict[str, float]:
    example_indices = torch.arange(len(test))
    target = test.get_targets(example_indices, horizon)
    scores = {}
    for name, model in models.items():
        batches = example_indices.split(EVALUATION_BATCH_SIZE)
        predicted = torch.cat([model(test.get_inputs(indices, past)) for indices in batches])
        scores[name] = compute_explained_variance(predicted, target)
    current_frames = test.get_targets(example_indices, horizon=0)
    scores["repeat_last"] = compute_explained_variance(current_frames, target)
    scores["lips_add"] = scores["both"] - scores["audio"]
    return scores


def _format_summary(rows: list[dict[str, Any]]) -> list[str]:
    names = ("repeat_last", "audio", "video", "both", "lips_add")
    lines = ["Explained variance, %", "ahead past " + "".join(f"{name:>14}" for name in names)]
    for row in rows:
        cells = "".join(f"{format_percentage(row[name]):>14}" for name in names)
        lines.append(f"{row['ahead_ms']:5} {row['past_ms']:4} {cells}")
    return lines


def _plot_scores(rows: list[dict[str, Any]]) -> Figure:
    figure = create_figure(10, 4)
    for axes, past in zip(figure.subplots(1, len(PAST_FRAMES), sharey=True), PAST_FRAMES):
        past_rows = [row for row in rows if row["past_ms"] == past * FRAME_MS]
        horizons_ms = [row["ahead_ms"] for row in past_rows]
        for name in ("audio", "video", "both", "repeat_last"):
            means = [row[name]["mean"] for row in past_rows]
            stds = [row[name]["deviation"] for row in past_rows]
            axes.errorbar(horizons_ms, means, stds, label=name.replace("_", " "))
        axes.set(title=f"{past * FRAME_MS} ms of past", xlabel="horizon (ms)")
        axes.set(ylabel="explained variance", ylim=(-0.2, 1))
        axes.legend()
    return figure
