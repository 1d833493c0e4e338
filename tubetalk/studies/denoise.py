"""The `denoise` study: does a VAE denoise speech better if its latent space is articulatory?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from learner.audio.augmentation.degradation import add_noise
from learner.audio.levels import normalize_level
from learner.audio.mel import compute_log_mel
from learner.optim.fitting import make_optimizer_step
from tubetalk.shipped import SHIPPED_MODEL
from tubetalk.studies.cepstra import BAND_COUNT, CEPSTRUM_SCALE_DB, compute_cepstra
from tubetalk.studies.data import (
    MOVEMENT_TYPES,
    StudyUtterance,
    concatenate_cepstra,
    concatenate_valid_movements,
    get_valid_frame_mask,
    load_speaker_split,
    split_utterance_files,
)
from tubetalk.studies.options import StudyConfig
from tubetalk.studies.reporting import StudyResult, format_mean_std, plot_bars, summarize_trials
from tubetalk.studies.training import (
    DEFAULT_BATCH_SIZE,
    build_mlp,
    compute_explained_variance,
    compute_rms_error,
    iterate_trials,
)
from tubetalk.view.plotting import create_figure

DEFAULT_STEP_COUNT = 3000
CURVE_POINT_COUNT = 20
CURVE_FRAME_COUNT = 4000  # the learning curve uses only this many test frames
SNR_LEVELS_DB = (20, 10, 5, 0)
EXAMPLE_SNR_DB = 5
HIDDEN_SIZES = (100, 100, 100)
DECODER_STD_DB = 2  # of the decoder's Gaussian; weights the reconstruction against the KL term


@dataclass(frozen=True)
class Regularization:
    """The movement type that supervises the latent space, and the weight α of that loss."""

    movement_type: str
    weight: float


BASELINE_CONDITION = "plain"
CONDITIONS = {BASELINE_CONDITION: Regularization("articulation", 0.0)} | {
    f"{movement_type}, α = {weight}": Regularization(movement_type, weight)
    for movement_type in MOVEMENT_TYPES
    for weight in (0.1, 1, 10)
}
EXAMPLE_CONDITIONS = {"plain.wav": BASELINE_CONDITION, "articulatory.wav": "articulation, α = 1"}


@dataclass(frozen=True)
class DenoisingData:
    noisy: Tensor  # (SNR levels, frames, BAND_COUNT)
    clean: Tensor  # (frames, BAND_COUNT)
    movements: dict[str, Tensor]  # (frames, parameters), by movement type


class Vae(nn.Module):
    """A denoising VAE with `supervised_dim` supervised latent dimensions and as many free ones."""

    def __init__(self, mean_cepstrum: Tensor, supervised_dim: int) -> None:
        super().__init__()
        self.mean_cepstrum = mean_cepstrum
        self.supervised_dim = supervised_dim
        latent_dim = 2 * supervised_dim
        self.encoder = build_mlp(BAND_COUNT, *HIDDEN_SIZES, 2 * latent_dim)
        self.decoder = build_mlp(latent_dim, *HIDDEN_SIZES, BAND_COUNT)

    def encode(self, noisy: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and log variance of the latent posterior."""
        normalized = (noisy - self.mean_cepstrum) / CEPSTRUM_SCALE_DB
        mean, log_variance = self.encoder(normalized).chunk(2, dim=-1)
        return mean, log_variance

    def decode(self, latent: Tensor) -> Tensor:
        return self.decoder(latent) * CEPSTRUM_SCALE_DB + self.mean_cepstrum

    def compute_loss(
        self, noisy: Tensor, clean: Tensor, movements: Tensor, supervision_weight: float
    ) -> Tensor:
        """Return the negative ELBO plus the weighted supervision loss, per frame."""
        mean, log_variance = self.encode(noisy)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        reconstruction = (self.decode(latent) - clean).square().sum() / (2 * DECODER_STD_DB**2)
        kl_divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        supervision = (latent[:, : self.supervised_dim] - movements).square().sum()
        return (reconstruction + kl_divergence + supervision_weight * supervision) / len(clean)

    @torch.no_grad()
    def denoise(self, noisy: Tensor) -> Tensor:
        mean, _ = self.encode(noisy)
        return self.decode(mean)

    @torch.no_grad()
    def predict_movements(self, noisy: Tensor) -> Tensor:
        mean, _ = self.encode(noisy)
        return mean[:, : self.supervised_dim]


def run_denoise_study(config: StudyConfig) -> StudyResult:
    train_files, test_files = split_utterance_files(config)
    model_path = config.model_path or SHIPPED_MODEL
    speaker = load_speaker_split(config, train_files, test_files, model_path)
    rng = np.random.default_rng(0)
    train = _build_denoising_data(speaker.train, rng)
    test = _build_denoising_data(speaker.test, rng)
    step_count = config.step_count or DEFAULT_STEP_COUNT
    metrics, models = compare_conditions(train, test, config.seed_count, step_count)
    return StudyResult(
        metrics=speaker.metadata | {"noise_db": SNR_LEVELS_DB} | metrics,
        figure=_plot_errors(metrics),
        summary_lines=_format_summary(metrics),
        extra_files=_encode_audio_examples(speaker.test[0], models, rng),
    )


def compare_conditions(
    train: DenoisingData,
    test: DenoisingData,
    seed_count: int,
    step_count: int,
    conditions: Mapping[str, Regularization] = CONDITIONS,
) -> tuple[dict[str, Any], dict[str, Vae]]:
    """Train a VAE for each seed and condition. BASELINE_CONDITION must come first.

    Returns the metrics, with errors in dB RMS, and each condition's model for the last seed.
    The metric `gain` is the reduction in error from the baseline with the same seed.
    """
    trials: dict[str, list[dict[str, Any]]] = defaultdict(list)
    models = {}
    for seed, name in iterate_trials(seed_count, conditions):
        vae, curve = _train_vae(train, test, conditions[name], step_count)
        models[name] = vae
        errors = [compute_rms_error(vae.denoise(noisy), test.clean) for noisy in test.noisy]
        trial: dict[str, Any] = {"error_by_noise": errors, "error": np.mean(errors)}
        trials[name].append(trial)
        trial["gain"] = trials[BASELINE_CONDITION][seed]["error"] - trial["error"]
        trial["latent_fit"] = compute_explained_variance(
            vae.predict_movements(test.noisy[0]), test.movements[conditions[name].movement_type]
        )
        trial["curve"] = curve
    metrics = {
        "noisy_error": [compute_rms_error(noisy, test.clean) for noisy in test.noisy],
        "curve_steps": list(_get_curve_steps(step_count)),
        "models": {name: summarize_trials(rows) for name, rows in trials.items()},
    }
    return metrics, models


def _train_vae(
    train: DenoisingData, test: DenoisingData, regularization: Regularization, step_count: int
) -> tuple[Vae, list[float]]:
    """Return a trained VAE, and its error on `test` at each of the curve's steps."""
    movements = train.movements[regularization.movement_type]
    vae = Vae(train.clean.mean(dim=0), supervised_dim=movements.shape[1])
    run_optimizer_step = make_optimizer_step(vae.parameters(), step_count)
    level_count, frame_count, _ = train.noisy.shape
    curve = []
    for step in range(1, step_count + 1):
        frame_indices = torch.randint(frame_count, (DEFAULT_BATCH_SIZE,))
        level_indices = torch.randint(level_count, (DEFAULT_BATCH_SIZE,))
        loss = vae.compute_loss(
            train.noisy[level_indices, frame_indices],
            train.clean[frame_indices],
            movements[frame_indices],
            regularization.weight,
        )
        run_optimizer_step(loss)
        if step in _get_curve_steps(step_count):
            denoised = vae.denoise(test.noisy[:, :CURVE_FRAME_COUNT])
            curve.append(compute_rms_error(denoised, test.clean[:CURVE_FRAME_COUNT]))
    return vae, curve


def _get_curve_steps(step_count: int) -> range:
    interval = max(step_count // CURVE_POINT_COUNT, 1)
    return range(interval, step_count + 1, interval)


def _compute_noisy_cepstra(
    utterance: StudyUtterance, snr_db: float, rng: np.random.Generator
) -> np.ndarray:
    noisy_samples = add_noise(normalize_level(utterance.samples), rng, snr_db)
    return compute_cepstra(compute_log_mel(noisy_samples))


def _build_denoising_data(
    utterances: Sequence[StudyUtterance], rng: np.random.Generator
) -> DenoisingData:
    is_valid = get_valid_frame_mask(utterances)
    noisy_by_level = []
    for snr_db in SNR_LEVELS_DB:
        noisy = [_compute_noisy_cepstra(utterance, snr_db, rng) for utterance in utterances]
        noisy_by_level.append(np.concatenate(noisy)[is_valid])
    return DenoisingData(
        noisy=torch.from_numpy(np.stack(noisy_by_level)),
        clean=torch.from_numpy(concatenate_cepstra(utterances)[is_valid]),
        movements=concatenate_valid_movements(utterances),
    )


def _encode_audio_examples(
    example: StudyUtterance, models: Mapping[str, Vae], rng: np.random.Generator
) -> dict[str, bytes]:
    """Return WAV files of `example`: clean, noisy, and denoised in EXAMPLE_CONDITIONS."""
    noisy = _compute_noisy_cepstra(example, EXAMPLE_SNR_DB, rng)
    cepstra_by_file = {"clean.wav": example.cepstra, "noisy.wav": noisy}
    for file_name, condition in EXAMPLE_CONDITIONS.items():
        cepstra_by_file[file_name] = models[condition].denoise(torch.from_numpy(noisy)).numpy()
    return {name: example.encode_resynthesis(cepstra) for name, cepstra in cepstra_by_file.items()}


def _format_summary(metrics: dict[str, Any]) -> list[str]:
    lines = [f"{'noisy input':24} error {np.mean(metrics['noisy_error']):.3f} dB"]
    for name, row in metrics["models"].items():
        error = format_mean_std(row["error"], decimals=3)
        gain = format_mean_std(row["gain"], decimals=3)
        lines.append(f"{name:24} error {error} dB, gain {gain}")
    return lines


def _plot_errors(metrics: dict[str, Any]) -> Figure:
    figure = create_figure(14, 4)
    snr_axes, curve_axes, gain_axes = figure.subplots(1, 3)
    snr_axes.plot(SNR_LEVELS_DB, metrics["noisy_error"], "k:", label="noisy input")
    for name, row in metrics["models"].items():
        errors = row["error_by_noise"]
        linestyle = "--" if CONDITIONS[name].movement_type == "control" else "-"
        snr_axes.errorbar(
            SNR_LEVELS_DB, errors["mean"], errors["deviation"], linestyle=linestyle, label=name
        )
        curve_axes.plot(metrics["curve_steps"], row["curve"]["mean"], linestyle)
    snr_axes.set(xlabel="signal-to-noise ratio (dB)", ylabel="error of the bands (dB RMS)")
    snr_axes.legend(fontsize=8)
    curve_axes.set(xlabel="training steps", ylabel="error of the bands (dB RMS)")
    gains = {name: row["gain"] for name, row in metrics["models"].items()}
    plot_bars(gain_axes, gains, "gain over the plain VAE (dB)")
    return figure
