"""Fitting a model's virtual sensors to one speaker's EMA, and a map from that EMA to the tract.

The model's radii and sound do not change.
"""

import dataclasses
import itertools
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from learner.alignment.layouts import get_speaker_directory
from learner.audio.frontend import extract_features
from learner.audio.segmentation import find_segments
from learner.audio.voice_activity import detect_speech
from learner.corpus.durations import check_total_duration
from learner.ema.channels import (
    find_ema,
    find_sentence_spans,
    get_ema_speaker,
    read_labeled_recording,
    sample_sensor_channels,
)
from learner.inference.networks import load_inverse_network
from learner.model_config import SENSOR_CHANNELS, SENSOR_NAMES, SensorConfig
from learner.nn.articulatory_model import smooth_tracks
from learner.nn.inverse import InverseNetwork
from learner.storage.model_file import ModelFile
from trm.errors import InputError
from tubetalk.evaluation.ema import average_scores, correlate_channels
from tubetalk.formats.tables import DECIMALS
from tubetalk.model import Model
from tubetalk.resynthesis.tract_regression import TractExample, fit_tract_regression

logger = logging.getLogger(__name__)

MAX_HOURS = 2  # the hidden layer of every frame is held in memory
FOLD_COUNT = 5
# Ridge penalties per frame, as multiples of the hidden units' mean variance.
PENALTIES = tuple(np.logspace(-3, 2, 11).tolist())
# Passes of binomial smoothing over the sensors; n passes have a variance of n / 2 frames squared.
SMOOTHING_PASS_COUNTS = (2, 6, 12, 20)
SENTENCE_MEAN_FRACTION = 0.5  # removed before fitting, since sensors drift during a session
# Directories whose mean positions differ by more standard deviations have different coordinates.
MAX_DIRECTORY_OFFSET = 2
MIN_SENSOR_COVERAGE = 0.5  # of the sentences; a sensor that works in no more is left out
WEIGHT_NAME = "inverse.sensor_head.linear.weight"
BIAS_NAME = "inverse.sensor_head.linear.bias"


class CalibrationSentence(NamedTuple):
    hidden: np.ndarray
    """(frames, width) the last hidden layer."""
    sensors: np.ndarray
    """(frames, channels) measured positions; NaN in a dropout."""
    controls: np.ndarray
    """(frames, 16) the tube's."""


class HeadFit(NamedTuple):
    """A linear map from the hidden layer to z-scores, and its cross-validation."""

    weights: np.ndarray  # (width, 12)
    bias: np.ndarray  # (12,)
    penalty: float
    smoothing_passes: int
    correlations: list[float | None]
    """Per channel, over the sentences that each fold left out."""


class Calibration(NamedTuple):
    model_file: ModelFile
    sentence_count: int
    correlations_before: list[float | None] | None
    """Per channel, for the original head. None if the model had no sensors."""
    correlations_after: list[float | None]
    """Per channel, cross-validated. None for a sensor that was left out."""


def calibrate_model(model: Model, paths: Sequence[Path], channel: int | None = None) -> Calibration:
    """Fit the sensor head to the EMA beside the recordings in `paths`, in its own coordinates."""
    network = load_inverse_network(model.model_file, model.path).to(model.device)
    if network.is_causal:
        raise InputError(f"{model.path}: a causal model cannot be calibrated. Use its teacher")
    check_total_duration(paths, MAX_HOURS, "about 40 sentences of one speaker are enough")
    sensor_config = network.config.sensors or SensorConfig()
    sentences, is_fitted = _read_speaker_sentences(network, paths, channel)
    hidden, measured, _ = _stack_complete_frames(sentences, sensor_config.smoothing_passes)
    # Rounded as in tables, which store them.
    mean, std = measured.mean(axis=0).round(DECIMALS), measured.std(axis=0).round(DECIMALS)
    if not std.all():
        raise InputError(f"the EMA channel {_list_channels(is_fitted)[std.argmin()]} is constant")

    weights = model.model_file.weights
    head_weights = np.zeros((len(SENSOR_CHANNELS), network.config.width), np.float32)
    head_bias = np.zeros(len(SENSOR_CHANNELS), np.float32)
    if network.sensor_head is not None:
        head_weights[:], head_bias[:] = weights[WEIGHT_NAME], weights[BIAS_NAME]
    prior_weights = head_weights[is_fitted].T.astype(float)
    correlations_before = None
    if network.sensor_head is not None:
        correlations = correlate_channels(hidden @ prior_weights, measured)
        correlations_before = _expand_scores(correlations, is_fitted)
    standardized = [item._replace(sensors=(item.sensors - mean) / std) for item in sentences]
    fit = max(
        (fit_sensor_head(standardized, prior_weights, count) for count in SMOOTHING_PASS_COUNTS),
        key=lambda fit: average_scores(fit.correlations) or 0,
    )

    mean, std = _complete_statistics(mean, std, is_fitted, sensor_config)
    sensor_config = SensorConfig(tuple(mean.tolist()), tuple(std.tolist()), fit.smoothing_passes)
    head_weights[is_fitted], head_bias[is_fitted] = fit.weights.T, fit.bias
    examples = [TractExample(each.sensors, each.controls) for each in sentences]
    description = {
        "source_weights": model.weights_digest,
        "sentences": len(sentences),
        "penalty": fit.penalty,
        "uncalibrated_channels": _list_channels(~is_fitted),
        "held_out_correlation": average_scores(fit.correlations),
        "tract_regression": fit_tract_regression(examples).to_card(),
    }
    model_file = ModelFile(
        model_config=dataclasses.replace(network.config, sensors=sensor_config),
        weights=weights | {WEIGHT_NAME: head_weights, BIAS_NAME: head_bias},
        card=model.card | {"calibration": description},
    )
    correlations_after = _expand_scores(fit.correlations, is_fitted)
    return Calibration(model_file, len(sentences), correlations_before, correlations_after)


def _list_channels(is_selected: np.ndarray) -> list[str]:
    return list(itertools.compress(SENSOR_CHANNELS, is_selected))


def _expand_scores(scores: Sequence[float | None], is_fitted: np.ndarray) -> list[float | None]:
    """Return a score for each of SENSOR_CHANNELS, from those of the fitted ones."""
    scores_by_channel = dict(zip(_list_channels(is_fitted), scores, strict=True))
    return [scores_by_channel.get(name) for name in SENSOR_CHANNELS]


def _complete_statistics(
    mean: np.ndarray, std: np.ndarray, is_fitted: np.ndarray, source: SensorConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (12,) mean and standard deviation, from those of the fitted channels.

    The other sensors keep their position relative to the fitted ones in `source`.
    """
    source_mean, source_std = np.array(source.mean_mm), np.array(source.std_mm)
    scale = np.median(std / source_std[is_fitted])
    offsets = (mean - scale * source_mean[is_fitted]).reshape(-1, 2).mean(axis=0)  # x and y
    all_means, all_stds = (scale * source_mean.reshape(-1, 2) + offsets).ravel(), scale * source_std
    all_means[is_fitted], all_stds[is_fitted] = mean, std
    return all_means.round(DECIMALS), all_stds.round(DECIMALS)


def fit_sensor_head(
    sentences: Sequence[CalibrationSentence], prior_weights: np.ndarray, smoothing_passes: int
) -> HeadFit:
    """Fit a ridge regression that shrinks toward the (width, channels) `prior_weights`.

    The penalty is the one of PENALTIES with the best correlation in cross-validation, whose folds
    are whole sentences.
    """
    hidden, targets, sentence_indices = _stack_complete_frames(sentences, smoothing_passes)
    fitted_hidden = _reduce_sentence_means(hidden, sentence_indices)
    fitted_targets = _reduce_sentence_means(targets, sentence_indices)
    folds = sentence_indices % FOLD_COUNT
    predictions = np.empty((len(PENALTIES), *targets.shape))
    for fold in range(FOLD_COUNT):
        is_held_out = folds == fold
        weights, biases = _solve_ridge(
            fitted_hidden[~is_held_out], fitted_targets[~is_held_out], prior_weights
        )
        predictions[:, is_held_out] = hidden[is_held_out] @ weights + biases[:, None]
    correlations = [correlate_channels(prediction, targets) for prediction in predictions]
    best = int(np.argmax([average_scores(scores) or 0 for scores in correlations]))
    weights, biases = _solve_ridge(fitted_hidden, fitted_targets, prior_weights)
    return HeadFit(
        weights[best], biases[best], PENALTIES[best], smoothing_passes, correlations[best]
    )


def _stack_complete_frames(
    sentences: Sequence[CalibrationSentence], smoothing_passes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the smoothed hidden layer, sensors and sentence index of frames with every sensor.

    The head is linear, so smoothing its input equals smoothing its output.
    """
    smoothed = [
        smooth_tracks(torch.from_numpy(sentence.hidden)[None], smoothing_passes)[0].numpy()
        for sentence in sentences
    ]
    sensors = np.concatenate([sentence.sensors for sentence in sentences], dtype=float)
    sentence_indices = np.repeat(np.arange(len(sentences)), [len(array) for array in smoothed])
    is_complete = np.isfinite(sensors).all(axis=1)
    hidden = np.concatenate(smoothed)[is_complete].astype(float)
    return hidden, sensors[is_complete], sentence_indices[is_complete]


def _reduce_sentence_means(frames: np.ndarray, sentence_indices: np.ndarray) -> np.ndarray:
    """Move each sentence of (frames, columns) part of the way to the mean of all frames."""
    _, starts, counts = np.unique(sentence_indices, return_index=True, return_counts=True)
    offsets = np.add.reduceat(frames, starts) / counts[:, None] - frames.mean(axis=0)
    return frames - SENTENCE_MEAN_FRACTION * np.repeat(offsets, counts, axis=0)


def _solve_ridge(
    hidden: np.ndarray, targets: np.ndarray, prior_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (penalties, width, 12) weights and (penalties, 12) biases, for all PENALTIES."""
    hidden_mean = hidden.mean(axis=0)
    centered = hidden - hidden_mean
    variances, axes = np.linalg.eigh(centered.T @ centered)
    projected_residuals = axes.T @ (centered.T @ (targets - centered @ prior_weights))
    divisors = variances + np.array(PENALTIES)[:, None] * variances.mean()
    weights = prior_weights + axes @ (projected_residuals / divisors[..., None])
    return weights, targets.mean(axis=0) - hidden_mean @ weights


def _read_speaker_sentences(
    network: InverseNetwork, paths: Sequence[Path], channel: int | None
) -> tuple[list[CalibrationSentence], np.ndarray]:
    """Read at least FOLD_COUNT sentences, which must share their coordinates.

    They hold only the channels that can be fitted, whose (12,) flags are returned with them.
    """
    progress_bar = tqdm(paths, unit="clip", leave=False, disable=None)
    sentences_by_path = {path: _read_sentences(network, path, channel) for path in progress_bar}
    is_fitted = _select_channels([each for group in sentences_by_path.values() for each in group])
    sentences_by_directory: dict[str, list[CalibrationSentence]] = defaultdict(list)
    for path, group in sentences_by_path.items():
        selected = (each._replace(sensors=each.sensors[:, is_fitted]) for each in group)
        if sentences := [each for each in selected if np.isfinite(each.sensors).all(axis=1).any()]:
            speaker = get_ema_speaker(path, str(get_speaker_directory(path)))
            sentences_by_directory[speaker] += sentences
        else:
            logger.warning("%s: skipped, because it has no speech with complete EMA", path)
    sentences = [sentence for group in sentences_by_directory.values() for sentence in group]
    if len(sentences) < FOLD_COUNT:
        raise InputError(
            f"calibration needs at least {FOLD_COUNT} sentences with EMA, but found "
            f"{len(sentences)}. An EMA file has the name of its recording, and lies beside it"
        )
    (first_directory, reference), *others = (
        (directory, np.concatenate([sentence.sensors for sentence in group]))
        for directory, group in sentences_by_directory.items()
    )
    for directory, positions in others:
        offsets = abs(np.nanmean(positions, axis=0) - np.nanmean(reference, axis=0))
        if (offsets > MAX_DIRECTORY_OFFSET * np.nanstd(reference, axis=0)).any():
            raise InputError(
                f"{first_directory} and {directory} have different mean sensor positions: "
                "calibrate each speaker, and each placement of the sensors, separately"
            )
    return sentences, is_fitted


def _select_channels(sentences: Sequence[CalibrationSentence]) -> np.ndarray:
    """Return the (12,) flags of the channels to fit, and name the sensors that are left out."""
    if not sentences:
        return np.ones(len(SENSOR_CHANNELS), bool)
    is_present = np.array([np.isfinite(sentence.sensors).any(axis=0) for sentence in sentences])
    counts = is_present.sum(axis=0)
    is_fitted = (counts == len(sentences)) | (
        (counts > MIN_SENSOR_COVERAGE * len(sentences)) & (counts >= FOLD_COUNT)
    )
    if not is_fitted.any():
        raise InputError(f"no sensor has valid positions in most of the {len(sentences)} sentences")
    for (name, description), count in zip(SENSOR_NAMES.items(), counts[::2]):
        if not is_fitted[SENSOR_CHANNELS.index(f"{name}_x")]:
            logger.warning(
                f"The sensor {description} has valid positions in {count} of {len(sentences)} "
                f"sentences, and is left out: {name}_x and {name}_y are not calibrated"
            )
    return is_fitted


def _read_sentences(
    network: InverseNetwork, path: Path, channel: int | None
) -> list[CalibrationSentence]:
    """Return one recording's sentences that have some measured position."""
    ema = find_ema(path)
    if ema is None:
        return []
    samples, phones = read_labeled_recording(path, channel)
    hidden_segments, control_segments, speech_segments = [], [], []
    for segment in find_segments(samples):
        features = extract_features(samples[segment])
        outputs = network.predict_outputs(features)
        hidden_segments.append(outputs.hidden[0])
        control_segments.append(network.decode_parameters(outputs).controls[0])
        speech_segments.append(detect_speech(samples[segment], features.is_voiced))
    hidden = torch.cat(hidden_segments).cpu().numpy()
    controls = torch.cat(control_segments).cpu().numpy()
    sensors = sample_sensor_channels(ema, len(hidden))
    return [
        CalibrationSentence(hidden[span], sensors[span], controls[span])
        for span in find_sentence_spans(phones, np.concatenate(speech_segments))
        if np.isfinite(sensors[span]).any()
    ]
