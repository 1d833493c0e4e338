"""The `units` study: which contrasts do discrete units of sound, movement or both preserve?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from learner.config import GUIDE_SUPERVISION
from learner.optim.fitting import make_optimizer_step
from learner.storage.model_file import read_model_file
from trm.errors import InputError
from tubetalk.shipped import UNGUIDED_MODEL
from tubetalk.studies.abx import AbxTask
from tubetalk.studies.data import StudyUtterance, load_speaker_split, split_utterance_files
from tubetalk.studies.options import StudyConfig
from tubetalk.studies.reporting import StudyResult, format_percentage, plot_bars, summarize_trials
from tubetalk.studies.training import build_mlp, iterate_trials
from tubetalk.view.plotting import create_figure

DEFAULT_STEP_COUNT = 1500
VALIDATION_FRACTION = 0.2
WINDOW_FRAMES = 5  # the VQ-VAE encodes this many consecutive frames as one unit
HIDDEN_SIZES = (256, 256)
CODEBOOK_SIZE = 256
CODE_DIM = 32
COMMITMENT_WEIGHT = 0.25
CODEBOOK_RESET_INTERVAL = 50  # steps
CODEBOOK_RESET_FRACTION = 0.8  # unused codes are reset during this first fraction of training
STD_EPSILON = 1e-6

# The input features of each VQ-VAE.
CONDITIONS = {
    "acoustics": ("cepstra",),
    "articulation": ("articulation",),
    "control": ("control",),
    "early fusion": ("cepstra", "articulation"),
    "early fusion, control": ("cepstra", "control"),
}
# A late fusion adds the weighted ABX margins of another condition to those of "acoustics".
LATE_FUSIONS = {"late fusion": "articulation", "late fusion, control": "control"}
FUSION_WEIGHTS = (0.125, 0.25, 0.5, 1, 2, 4, 8)


class VqVae(nn.Module):
    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.encoder = build_mlp(input_size, *HIDDEN_SIZES, CODE_DIM, activation=nn.ReLU)
        self.decoder = build_mlp(CODE_DIM, *HIDDEN_SIZES, input_size, activation=nn.ReLU)
        self.codebook = nn.Parameter(torch.zeros(CODEBOOK_SIZE, CODE_DIM))

    def find_nearest_codes(self, encoded: Tensor) -> Tensor:
        """Return the codebook index for each row of (frames, CODE_DIM) `encoded`."""
        return torch.cdist(encoded.detach(), self.codebook.detach()).argmin(dim=1)

    def compute_loss(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss of `batch`, and the codebook indices that it used."""
        encoded = self.encoder(batch)
        code_indices = self.find_nearest_codes(encoded)
        codes = self.codebook[code_indices]
        straight_through_codes = encoded + (codes - encoded).detach()
        reconstruction_loss = mse_loss(self.decoder(straight_through_codes), batch)
        commitment_loss = COMMITMENT_WEIGHT * mse_loss(encoded, codes.detach())
        codebook_loss = mse_loss(codes, encoded.detach())
        return reconstruction_loss + codebook_loss + commitment_loss, code_indices

    @torch.no_grad()
    def quantize(self, frames: Tensor) -> np.ndarray:
        """Return the (frames, CODE_DIM) codebook vectors of `frames`."""
        return self.codebook[self.find_nearest_codes(self.encoder(frames))].numpy()


def run_units_study(config: StudyConfig) -> StudyResult:
    model_path = config.model_path or UNGUIDED_MODEL
    if _was_trained_with_labels(read_model_file(model_path).card):
        raise InputError(f"{model_path}: was guided by phone labels, which would leak into ABX")
    train_files, test_files = split_utterance_files(config)
    speaker = load_speaker_split(config, train_files, test_files, model_path, prefer_labeled=True)
    step_count = config.step_count or DEFAULT_STEP_COUNT
    metrics = compare_conditions(speaker.train, speaker.test, config.seed_count, step_count)
    return StudyResult(
        metrics=speaker.metadata | metrics,
        figure=_plot_scores(metrics["abx"]),
        summary_lines=_format_summary(metrics["abx"]),
    )


def compare_conditions(
    train: Sequence[StudyUtterance],
    test: Sequence[StudyUtterance],
    seed_count: int,
    step_count: int,
) -> dict[str, Any]:
    """Return ABX scores on `test`. Late fusion is tuned on utterances held out from `train`."""
    validation_count = max(round(VALIDATION_FRACTION * len(train)), 1)
    validation, train = train[:validation_count], train[validation_count:]
    seeds = range(seed_count)
    validation_tasks = [AbxTask(validation, np.random.default_rng(seed)) for seed in seeds]
    test_tasks = [AbxTask(test, np.random.default_rng(seed)) for seed in seeds]

    validation_margins, test_margins = {}, {}
    for seed, name in iterate_trials(seed_count, CONDITIONS):
        validation_units, test_units = _discover_units(
            train, [validation, test], CONDITIONS[name], step_count
        )
        validation_margins[seed, name] = validation_tasks[seed].compute_margins(validation_units)
        test_margins[seed, name] = test_tasks[seed].compute_margins(test_units)

    scores = defaultdict(list)
    fusion_weights = defaultdict(list)
    for seed, test_task in enumerate(test_tasks):
        for name in CONDITIONS:
            scores[name].append(test_task.compute_scores(test_margins[seed, name]))
        for name, fused_name in LATE_FUSIONS.items():
            weight = _select_fusion_weight(
                validation_tasks[seed],
                validation_margins[seed, "acoustics"],
                validation_margins[seed, fused_name],
            )
            fusion_weights[name].append(weight)
            margins = test_margins[seed, "acoustics"] + weight * test_margins[seed, fused_name]
            scores[name].append(test_task.compute_scores(margins))
    return {
        "abx": {name: summarize_trials(rows) for name, rows in scores.items()},
        "fusion_weights": fusion_weights,
        "test_consonants": test_tasks[0].token_count,
    }


def _discover_units(
    train: Sequence[StudyUtterance],
    evaluation_sets: Sequence[Sequence[StudyUtterance]],
    feature_names: Sequence[str],
    step_count: int,
) -> list[np.ndarray]:
    """Train a VQ-VAE on `train`, and return the quantized frames of each evaluation set."""
    windows = _stack_windows(train, feature_names)
    windows = windows[windows.isfinite().all(dim=1)]
    mean = windows.mean(dim=0)
    std = windows.std(dim=0) + STD_EPSILON
    model = _train_vq_vae((windows - mean) / std, step_count)
    return [
        model.quantize(((_stack_windows(utterances, feature_names) - mean) / std).nan_to_num())
        for utterances in evaluation_sets
    ]


def _train_vq_vae(frames: Tensor, step_count: int) -> VqVae:
    model = VqVae(frames.shape[1])
    run_optimizer_step = make_optimizer_step(model.parameters(), step_count)
    is_used = torch.zeros(CODEBOOK_SIZE, dtype=torch.bool)
    for step in range(step_count):
        # A batch has one frame per code, so that any code can be reset to its own frame.
        batch = frames[torch.randint(len(frames), (CODEBOOK_SIZE,))]
        if step % CODEBOOK_RESET_INTERVAL == 0 and step < CODEBOOK_RESET_FRACTION * step_count:
            # Without resets, most of the codebook would never be used.
            with torch.no_grad():
                model.codebook[~is_used] = model.encoder(batch)[~is_used]
            is_used[:] = False
        loss, code_indices = model.compute_loss(batch)
        is_used[code_indices] = True
        run_optimizer_step(loss)
    return model


def _stack_windows(utterances: Sequence[StudyUtterance], feature_names: Sequence[str]) -> Tensor:
    """Return (frames, WINDOW_FRAMES × features): each frame with its neighbors."""
    offsets = np.arange(WINDOW_FRAMES) - WINDOW_FRAMES // 2
    windows = []
    for utterance in utterances:
        features_by_name = {"cepstra": utterance.cepstra} | utterance.movements
        features = np.hstack([features_by_name[name] for name in feature_names])
        indices = np.arange(len(features))[:, None] + offsets
        windows.append(features.take(indices, axis=0, mode="clip").reshape(len(features), -1))
    return torch.from_numpy(np.concatenate(windows))


def _select_fusion_weight(
    task: AbxTask, acoustic_margins: np.ndarray, movement_margins: np.ndarray
) -> float:
    def compute_accuracy(weight: float) -> float:
        return task.compute_scores(acoustic_margins + weight * movement_margins)["overall"]

    return max(FUSION_WEIGHTS, key=compute_accuracy)


def _was_trained_with_labels(card: Mapping[str, Any]) -> bool:
    """Return whether the model, or any model that it started from, was guided."""
    if GUIDE_SUPERVISION[card["settings"]["guide"]].uses_labels:
        return True
    parent_card = card.get("started_from")
    return bool(parent_card and _was_trained_with_labels(parent_card))


def _format_summary(scores: dict[str, Any]) -> list[str]:
    contrasts = list(scores["acoustics"])
    lines = [f"{'ABX, %':24}" + "".join(f"{contrast:>13}" for contrast in contrasts)]
    for name, row in scores.items():
        cells = "".join(f"{format_percentage(row[contrast]):>13}" for contrast in contrasts)
        lines.append(f"{name:24}{cells}")
    return lines


def _plot_scores(scores: dict[str, Any]) -> Figure:
    contrasts = list(scores["acoustics"])
    figure = create_figure(12, 3.5)
    (axes_row,) = figure.subplots(1, len(contrasts), squeeze=False)
    for axes, contrast in zip(axes_row, contrasts):
        plot_bars(axes, {name: row[contrast] for name, row in scores.items()}, "ABX score")
        axes.set(title=contrast, xlim=(0.4, 1))
    return figure
