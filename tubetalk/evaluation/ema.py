"""Agreement between inferred movements and EMA, as docs/articulation.md defines it.

Every correlation is Pearson's, over the frames inside one speaker's sentences. A score is None
where the data does not define it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from learner.audio.mel import FRAME_RATE
from learner.ema.channels import (
    find_sentence_spans,
    sample_sensor_channels,
    sample_velum_lowering,
)
from learner.ema.readers import EmaRecording
from learner.labels.intervals import Interval, crop_intervals
from learner.model_config import SENSOR_CHANNELS
from trm.phone_features import PAUSE
from trm.postures import TRACT_RADIUS_NAMES, VOWELS
from tubetalk.evaluation.articulation import NASALS, compute_auc
from tubetalk.result import Result

PROBE_RADIUS_NAMES = ("r1", *TRACT_RADIUS_NAMES)
BASELINE_COMPONENT_COUNT = 9
BASELINE_SMOOTHING_FRAMES = 2  # the standard deviation of a Gaussian
MIN_CORRELATION_FRAMES = 8
MIN_TOKENS_PER_PREDICTOR = 2
ORAL_STOPS = ("p", "t", "k", "b", "d", "g")
MIN_VOWEL_SECONDS = 0.06
VOWEL_MEASUREMENT_FRACTION = 0.7
TIME_TOLERANCE_SECONDS = 1e-3  # absorbs rounding in label times

Scores = dict[str, float | None]


@dataclass(frozen=True)
class Sentence:
    """One sentence's inferred and measured movements. Measurements are NaN in a dropout."""

    radii: np.ndarray
    """(frames, 9) in the order of PROBE_RADIUS_NAMES."""
    predicted_sensors: np.ndarray | None
    """(frames, 12), or None if the model has no sensors."""
    measured_sensors: np.ndarray
    """(frames, 12) in the order of SENSOR_CHANNELS."""
    measured_velum: np.ndarray
    """(frames,) the velum sensor's x minus its y."""
    smoothed_mel: np.ndarray
    """(frames, bins) the log-mel of the model's input, for the baseline."""
    phones: Sequence[Interval] = ()
    """Timed from the sentence's first frame."""


def split_sentences(
    result: Result, mel: np.ndarray, ema: EmaRecording, phones: Sequence[Interval] | None
) -> list[Sentence]:
    """Pair a recording's `result` and (frames, bins) `mel` with its EMA, sentence by sentence."""
    frame_count = min(result.frame_count, len(mel))
    radii = np.column_stack([result[name] for name in PROBE_RADIUS_NAMES])
    measured_sensors = sample_sensor_channels(ema, frame_count)
    measured_velum = sample_velum_lowering(ema, frame_count)
    smoothed_mel = gaussian_filter1d(mel.astype(np.float32), BASELINE_SMOOTHING_FRAMES, axis=0)
    return [
        Sentence(
            radii=radii[span],
            predicted_sensors=None if result.sensors is None else result.sensors[span],
            measured_sensors=measured_sensors[span],
            measured_velum=measured_velum[span],
            smoothed_mel=smoothed_mel[span],
            phones=crop_intervals(phones or (), span.start / FRAME_RATE, span.stop / FRAME_RATE),
        )
        for span in find_sentence_spans(phones, result.is_speech[:frame_count])
    ]


def score_speaker(sentences: Sequence[Sentence]) -> Scores:
    """Return every measure for one speaker's `sentences`, of which there must be at least one."""
    radii = [sentence.radii for sentence in sentences]
    measured = [sentence.measured_sensors for sentence in sentences]
    mels = [sentence.smoothed_mel for sentence in sentences]
    pooled_radii, pooled_measured = np.concatenate(radii), np.concatenate(measured)
    velum_index = PROBE_RADIUS_NAMES.index("velum")
    scores: Scores = {
        "tract_probe": score_probe(radii, measured),
        "baseline_probe": score_probe(project_on_principal_components(mels), measured),
        **score_constrictions(pooled_radii, pooled_measured),
        "velum": correlate_tracks(
            pooled_radii[:, velum_index],
            np.concatenate([sentence.measured_velum for sentence in sentences]),
        ),
        "nasalisation_auc": score_nasalization(
            (sentence.radii[:, velum_index], sentence.phones) for sentence in sentences
        ),
    }
    predicted = [item.predicted_sensors for item in sentences if item.predicted_sensors is not None]
    if predicted:
        pooled_predicted = np.concatenate(predicted)
        channel_scores = correlate_channels(pooled_predicted, pooled_measured)
        scores["sensors"] = average_scores(channel_scores)
        scores |= {f"sensor_{name}": score for name, score in zip(SENSOR_CHANNELS, channel_scores)}
        scores["token_level"] = score_tokens(sentences)
        # Whether the model's sensors and radii describe the same movements.
        scores["consistency_probe"] = score_probe(radii, predicted)
        for name, score in score_constrictions(pooled_radii, pooled_predicted).items():
            scores[f"consistency_{name}"] = score
    return scores


def score_speakers(sentences_by_speaker: Mapping[str, Sequence[Sentence]]) -> dict[str, Any]:
    """Return each speaker's measures under "speakers", and their means under "all"."""
    speakers = {name: score_speaker(sentences) for name, sentences in sentences_by_speaker.items()}
    names = dict.fromkeys(name for scores in speakers.values() for name in scores)
    means = {name: average_scores(row.get(name) for row in speakers.values()) for name in names}
    return {"all": means, "speakers": speakers}


def average_scores(scores: Iterable[float | None]) -> float | None:
    defined_scores = [score for score in scores if score is not None]
    return float(np.mean(defined_scores)) if defined_scores else None


def correlate_tracks(inferred: np.ndarray, measured: np.ndarray) -> float | None:
    """Correlate (frames,) tracks where `measured` is finite. A constant `inferred` scores 0."""
    is_valid = np.isfinite(measured)
    inferred, measured = inferred[is_valid], measured[is_valid]
    if len(measured) < MIN_CORRELATION_FRAMES or np.ptp(measured) == 0:
        return None
    return float(np.corrcoef(inferred, measured)[0, 1]) if np.ptp(inferred) > 0 else 0.0


def correlate_channels(inferred: np.ndarray, measured: np.ndarray) -> list[float | None]:
    """Correlate each column of two (frames, channels) arrays."""
    return [correlate_tracks(*pair) for pair in zip(inferred.T, measured.T, strict=True)]


def score_probe(features: Sequence[np.ndarray], sensors: Sequence[np.ndarray]) -> float | None:
    """Return the mean correlation of `predict_with_probe` with the odd sentences' `sensors`."""
    if len(features) < 2:
        return None
    predictions = predict_with_probe(features, sensors)
    return average_scores(correlate_channels(predictions, np.concatenate(sensors[1::2])))


def predict_with_probe(features: Sequence[np.ndarray], sensors: Sequence[np.ndarray]) -> np.ndarray:
    """Fit a least-squares map on the even sentences, and predict the odd sentences' frames.

    `features` and `sensors` hold one (frames, n) array per sentence, counted from 0.
    """
    inputs = [np.column_stack([array, np.ones(len(array))]) for array in features]
    training_inputs = np.concatenate(inputs[::2])
    weights = []
    for target in np.concatenate(sensors[::2]).T:
        is_valid = np.isfinite(target)
        weights.append(np.linalg.lstsq(training_inputs[is_valid], target[is_valid], rcond=None)[0])
    return np.concatenate(inputs[1::2]) @ np.column_stack(weights)


def project_on_principal_components(mels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Reduce each sentence's (frames, bins) array to the probe's training sentences' components."""
    frames = np.concatenate(mels[::2])
    centered = frames - frames.mean(axis=0, dtype=float)
    _, components = np.linalg.eigh(centered.T @ centered)
    return [mel @ components[:, -BASELINE_COMPONENT_COUNT:] for mel in mels]


def score_constrictions(radii: np.ndarray, sensors: np.ndarray) -> Scores:
    """Correlate three openings in (frames, 9) `radii` with (frames, 12) `sensors`, unfitted."""
    radius = dict(zip(PROBE_RADIUS_NAMES, radii.T, strict=True))
    sensor = dict(zip(SENSOR_CHANNELS, sensors.T, strict=True))
    lip_distance = np.hypot(sensor["ul_x"] - sensor["ll_x"], sensor["ul_y"] - sensor["ll_y"])
    return {
        "lips": correlate_tracks(radius["r8"], lip_distance),
        "tip": correlate_tracks(-np.minimum(radius["r6"], radius["r7"]), sensor["tt_y"]),
        "body": correlate_tracks(-radius["r5"], sensor["td_y"]),
    }


def score_tokens(sentences: Sequence[Sentence]) -> float | None:
    """Return the partial correlation of virtual and real sensors at the phones' midpoints.

    Least squares first removes from both what the phone and its two neighbors explain.
    """
    contexts, rows = [], []
    for sentence in sentences:
        assert sentence.predicted_sensors is not None
        tracks = np.hstack([sentence.predicted_sensors, sentence.measured_sensors])
        phones = [PAUSE, *(interval.phone for interval in sentence.phones), PAUSE]
        for index, interval in enumerate(sentence.phones):
            row = tracks[
                min(round((interval.start + interval.end) / 2 * FRAME_RATE), len(tracks) - 1)
            ]
            if interval.phone not in (None, PAUSE):
                contexts.append([str(phone) for phone in phones[index : index + 3]])
                rows.append(row)
    if not rows:
        return None
    design = np.hstack([column[:, None] == np.unique(column) for column in np.array(contexts).T])
    scores = []
    for pair in np.array(rows).reshape(len(rows), 2, -1).transpose(2, 0, 1):
        is_valid = np.isfinite(pair).all(axis=1)
        inputs, values = design[is_valid].astype(float), pair[is_valid]
        if len(values) >= MIN_TOKENS_PER_PREDICTOR * design.shape[1]:
            residuals = values - inputs @ np.linalg.lstsq(inputs, values, rcond=None)[0]
            scores.append(correlate_tracks(*residuals.T))
    return average_scores(scores)


def score_nasalization(sentences: Iterable[tuple[np.ndarray, Sequence[Interval]]]) -> float | None:
    """Return the AUC by which the velum is more open in a vowel before a nasal than before a stop.

    Each sentence is a (frames,) velum track and its phones. Vowels after a nasal are left out.
    """
    before_nasal, before_stop = [], []
    for velum, phones in sentences:
        for previous, vowel, following in zip([None, *phones], phones, phones[1:]):
            duration_seconds = vowel.end - vowel.start
            if (
                vowel.phone not in VOWELS
                or duration_seconds < MIN_VOWEL_SECONDS - TIME_TOLERANCE_SECONDS
                or following.start - vowel.end > TIME_TOLERANCE_SECONDS
                or (previous is not None and previous.phone in NASALS)
            ):
                continue
            position = (vowel.start + VOWEL_MEASUREMENT_FRACTION * duration_seconds) * FRAME_RATE
            opening = velum[np.clip(round(position), 0, len(velum) - 1)]
            if following.phone in NASALS:
                before_nasal.append(opening)
            elif following.phone in ORAL_STOPS:
                before_stop.append(opening)
    return compute_auc(before_nasal, before_stop)
