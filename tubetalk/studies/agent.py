"""The `agent` study: learning to repeat other speakers through a frozen neural plant.

The plant maps commands to cepstra, and is fitted to one speaker. The agent cannot differentiate
through it: it learns a forward model of the plant, and trains its inverse model through that.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from learner.optim.fitting import fit_network, make_optimizer_step
from tubetalk.shipped import SHIPPED_MODEL
from tubetalk.studies.cepstra import BAND_COUNT, CEPSTRUM_SCALE_DB
from tubetalk.studies.data import (
    StudyUtterance,
    concatenate_cepstra,
    concatenate_valid_movements,
    get_valid_frame_mask,
    group_by_speaker,
    load_speaker_split,
    read_utterances,
    split_utterance_files,
)
from tubetalk.studies.options import StudyConfig
from tubetalk.studies.reporting import StudyResult, format_mean_std, summarize_trials
from tubetalk.studies.training import (
    DEFAULT_BATCH_SIZE,
    build_mlp,
    compute_rms_error,
    iterate_trials,
)
from tubetalk.view.plotting import create_figure

DEFAULT_STEP_COUNT = 1200
CURVE_INTERVAL_COUNT = 15
CROP_FRAMES = 48
BATCH_SIZE = 12
INVERSE_LEARNING_RATE = 1e-2
PLANT_HIDDEN_SIZES = (200, 200, 200, 200)
LSTM_HIDDEN_SIZE = 32
LSTM_LAYER_COUNT = 2
# Commands are in standard deviations of the plant's speaker.
MAX_COMMAND = 3
EXPLORATION_NOISE_STD = 0.3  # without this noise, the forward model learns no gradients


@dataclass(frozen=True)
class FrameSequence:
    """The concatenated frames of the plant's speaker."""

    cepstra: Tensor  # (frames, BAND_COUNT), minus the speaker's mean, over CEPSTRUM_SCALE_DB
    movements: dict[str, Tensor]  # (frames, commands), by type


class InverseModel(nn.Module):
    """Maps (..., frames, BAND_COUNT) cepstra to (..., frames, command_count) commands."""

    def __init__(self, command_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(BAND_COUNT, LSTM_HIDDEN_SIZE, LSTM_LAYER_COUNT, batch_first=True)
        self.head = nn.Linear(LSTM_HIDDEN_SIZE, command_count)

    def forward(self, cepstra: Tensor) -> Tensor:
        hidden_states, _ = self.lstm(cepstra)
        return MAX_COMMAND * self.head(hidden_states).tanh()


class Agent(nn.Module):
    """Repeats cepstra: an inverse model that drives a plant."""

    def __init__(self, inverse_model: InverseModel, plant: nn.Module) -> None:
        super().__init__()
        self.inverse_model = inverse_model
        self.plant = plant

    def forward(self, cepstra: Tensor) -> Tensor:
        return self.plant(self.inverse_model(cepstra))


def run_agent_study(config: StudyConfig) -> StudyResult:
    train_files, test_files = split_utterance_files(config)
    model_path = config.model_path or SHIPPED_MODEL
    speaker = load_speaker_split(config, train_files, test_files, model_path)

    other_train_files = [files for files in train_files if files.speaker != speaker.name]
    other_test_files = [files for files in test_files if files.speaker != speaker.name]
    if other_train_files and other_test_files:
        train_utterances = read_utterances(other_train_files, config.channel)
        test_utterances = read_utterances(other_test_files, config.channel)
        train_groups = list(group_by_speaker(train_utterances).values())
        test_groups = list(group_by_speaker(test_utterances).values())
        imitated = f"{len(train_groups)} other speakers"
    else:
        train_groups, test_groups = [speaker.train], [speaker.test]
        imitated = "the same speaker, because the data has no others"

    speaker_mean = concatenate_cepstra(speaker.train).mean(axis=0)
    metrics, agent = compare_plants(
        plant_train=_build_plant_sequence(speaker.train, speaker_mean),
        plant_test=_build_plant_sequence(speaker.test, speaker_mean),
        target_train=torch.cat([_normalize_cepstra(group) for group in train_groups]),
        target_test=torch.cat([_normalize_cepstra(group) for group in test_groups]),
        seed_count=config.seed_count,
        step_count=config.step_count or DEFAULT_STEP_COUNT,
    )
    return StudyResult(
        metrics=speaker.metadata | {"imitated": imitated} | metrics,
        figure=_plot_learning_curves(metrics),
        summary_lines=_format_summary(metrics, imitated),
        extra_files=_encode_audio_examples(agent, test_groups[0], speaker_mean),
    )


def compare_plants(
    *,
    plant_train: FrameSequence,
    plant_test: FrameSequence,
    target_train: Tensor,
    target_test: Tensor,
    seed_count: int,
    step_count: int,
) -> tuple[dict[str, Any], Agent]:
    """Train an agent for each seed and each movement type of `plant_train`.

    Plants are fitted to `plant_train`, and agents learn to repeat the cepstra `target_train`.
    Returns the metrics, with errors in dB RMS, and the last seed's articulatory agent.
    """
    trials = defaultdict(list)
    agents = {}
    for _, movement_type in iterate_trials(seed_count, plant_train.movements):
        agent, curve = _train_agent(
            plant_train, movement_type, target_train, target_test, step_count
        )
        agents[movement_type] = agent
        target_commands = plant_test.movements[movement_type]
        commands = agent.inverse_model(plant_test.cepstra)
        trials[movement_type].append(
            {
                "plant_error": _compute_error_db(agent.plant(target_commands), plant_test.cepstra),
                "own_voice_error": _compute_error_db(agent.plant(commands), plant_test.cepstra),
                "agent_error": curve[-1],
                "untrained_error": curve[0],
                "command_correlation": _compute_mean_correlation(commands, target_commands),
                "curve": curve,
            }
        )
    metrics = {
        "plants": {name: summarize_trials(rows) for name, rows in trials.items()},
        "curve_steps": _get_curve_steps(step_count),
        "constant_error": _compute_error_db(target_test.mean(dim=0), target_test),
    }
    return metrics, agents["articulation"]


def _train_agent(
    plant_train: FrameSequence,
    movement_type: str,
    target_train: Tensor,
    target_test: Tensor,
    step_count: int,
) -> tuple[Agent, list[float]]:
    """Return a frozen agent, and its error on `target_test` at each of the curve's steps."""
    movements = plant_train.movements[movement_type]
    command_count = movements.shape[1]
    plant = build_mlp(command_count, *PLANT_HIDDEN_SIZES, BAND_COUNT, activation=nn.ReLU)
    forward_model = build_mlp(command_count, *PLANT_HIDDEN_SIZES, BAND_COUNT, activation=nn.ReLU)

    def compute_plant_loss() -> Tensor:
        indices = torch.randint(len(movements), (DEFAULT_BATCH_SIZE,))
        return mse_loss(plant(movements[indices]), plant_train.cepstra[indices])

    fit_network(plant, compute_plant_loss, step_count)
    plant.requires_grad_(False)

    agent = Agent(InverseModel(command_count), plant)
    step_forward_model = make_optimizer_step(forward_model.parameters(), step_count)
    step_inverse_model = make_optimizer_step(
        agent.inverse_model.parameters(), step_count, INVERSE_LEARNING_RATE
    )
    curve_steps = _get_curve_steps(step_count)
    curve = []
    for step in range(step_count + 1):
        if step in curve_steps:
            with torch.no_grad():
                curve.append(_compute_error_db(agent(target_test), target_test))
        target = _sample_crops(target_train)
        commands = agent.inverse_model(target)

        forward_model.requires_grad_(True)
        noisy_commands = commands.detach() + EXPLORATION_NOISE_STD * torch.randn_like(commands)
        step_forward_model(mse_loss(forward_model(noisy_commands), plant(noisy_commands)))

        forward_model.requires_grad_(False)
        step_inverse_model(mse_loss(forward_model(commands), target))
    return agent.requires_grad_(False), curve


def _sample_crops(cepstra: Tensor) -> Tensor:
    """Return (BATCH_SIZE, CROP_FRAMES, BAND_COUNT) random crops, which wrap around the end."""
    indices = torch.randint(len(cepstra), (BATCH_SIZE, 1)) + torch.arange(CROP_FRAMES)
    return cepstra[indices % len(cepstra)]


def _get_curve_steps(step_count: int) -> list[int]:
    return np.unique(np.linspace(0, step_count, CURVE_INTERVAL_COUNT + 1, dtype=int)).tolist()


def _compute_error_db(predicted: Tensor, target: Tensor) -> float:
    return CEPSTRUM_SCALE_DB * compute_rms_error(predicted, target)


def _compute_mean_correlation(predicted: Tensor, target: Tensor) -> float:
    """Return the mean Pearson correlation of corresponding columns."""
    correlations = torch.corrcoef(torch.cat([predicted, target], dim=1).T)
    return float(correlations.diagonal(offset=target.shape[1]).nanmean())


def _normalize_cepstra(
    utterances: Sequence[StudyUtterance], mean: np.ndarray | None = None
) -> Tensor:
    """Return the concatenated cepstra minus `mean`, by default their own, in network units."""
    cepstra = concatenate_cepstra(utterances)
    mean = cepstra.mean(axis=0) if mean is None else mean
    return torch.from_numpy((cepstra - mean) / CEPSTRUM_SCALE_DB)


def _build_plant_sequence(utterances: Sequence[StudyUtterance], mean: np.ndarray) -> FrameSequence:
    cepstra = _normalize_cepstra(utterances, mean)[get_valid_frame_mask(utterances)]
    return FrameSequence(cepstra, concatenate_valid_movements(utterances))


def _encode_audio_examples(
    agent: Agent, speaker_group: Sequence[StudyUtterance], plant_mean: np.ndarray
) -> dict[str, bytes]:
    """Return WAV files of the first utterance of `speaker_group` and the agent's repetition."""
    example = speaker_group[0]
    target = _normalize_cepstra([example], concatenate_cepstra(speaker_group).mean(axis=0))
    repetition = agent(target).numpy() * CEPSTRUM_SCALE_DB + plant_mean
    return {
        "heard.wav": example.encode_resynthesis(example.cepstra),
        "repeated.wav": example.encode_resynthesis(repetition),
    }


def _format_summary(metrics: dict[str, Any], imitated: str) -> list[str]:
    lines = [
        f"Imitating {imitated}. A constant spectrum has an error of"
        f" {metrics['constant_error']:.2f} dB."
    ]
    for movement_type, row in metrics["plants"].items():
        lines.append(
            f"{movement_type:12} agent {format_mean_std(row['agent_error'])} dB"
            f" (untrained {format_mean_std(row['untrained_error'])}),"
            f" plant's own {format_mean_std(row['plant_error'])} dB;"
            f" commands correlate at {format_mean_std(row['command_correlation'])}"
        )
    return lines


def _plot_learning_curves(metrics: dict[str, Any]) -> Figure:
    figure = create_figure(7, 4)
    axes = figure.subplots()
    for movement_type, row in metrics["plants"].items():
        curve = row["curve"]
        line, *_ = axes.errorbar(
            metrics["curve_steps"],
            curve["mean"],
            curve["deviation"],
            label=f"agent, {movement_type}",
        )
        axes.axhline(
            row["plant_error"]["mean"],
            color=line.get_color(),
            linestyle="--",
            label=f"plant's own, {movement_type}",
        )
    axes.axhline(metrics["constant_error"], color="k", linestyle=":", label="constant spectrum")
    axes.set(xlabel="training steps", ylabel="error of the bands (dB RMS)", ylim=(0, None))
    axes.legend()
    return figure
