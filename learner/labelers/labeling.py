"""Giving every training clip its labeler targets. Each stage is cached, so it can be resumed."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import torch
from tqdm import tqdm

from learner.alignment.layouts import get_speaker_directory
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from learner.audio.voice_activity import detect_speech
from learner.corpus.clips import Clip
from learner.corpus.dataset import Dataset
from learner.corpus.splits import shuffle_items
from learner.ema.channels import find_ema, sample_sensor_channels
from learner.labelers import analysis, encoder
from learner.labelers.fitting import LabeledClip, fit_labelers, standardize_sensors
from learner.labelers.networks import Labelers
from learner.labelers.phones import get_state_labels
from learner.storage.array_cache import Arrays, is_cached, load_or_compute, write_cache
from trm.errors import InputError

logger = logging.getLogger(__name__)

LABELER_VERSION = 3  # increment whenever the labelers' targets would change
# The encoder's features take 0.55 GB an hour, in memory and in the cache.
MAX_FITTING_FRAMES_PER_SOURCE = 2 * 3600 * FRAME_RATE
CPU = torch.device("cpu")

SensorsByDigest = dict[str, np.ndarray]


def attach_labelers(dataset: Dataset, device: torch.device = CPU) -> Dataset:
    """Fit the labelers. Return a dataset that labels its training clips as it loads them."""
    labelers, digest = load_labelers(dataset.training_clips, device)

    def label_clips(clips: Sequence[Clip]) -> None:
        cache_labeler_targets(labelers, clips, device)
        encoder.load_encoder.cache_clear()
        torch.cuda.empty_cache()

    clips = [dataclasses.replace(clip, labeler_digest=digest) for clip in dataset.training_clips]
    return dataclasses.replace(dataset, training_clips=clips, label_clips=label_clips)


def load_labelers(clips: Sequence[Clip], device: torch.device) -> tuple[Labelers, str]:
    """Return labelers fitted to the labeled `clips`, and a digest of what they were fitted to."""
    sensors = _read_sensors(clips)
    phone_clips = [clip for clip in clips if clip.has_phone_labels]
    if not sensors or not phone_clips:
        missing = "phone labels" if sensors else "an EMA file"
        raise InputError(f"`guide` ema: no training recording has {missing} beside it")
    ema_clips = [clip for clip in clips if clip.digest in sensors]
    selected = {
        clip.digest: clip for source in (ema_clips, phone_clips) for clip in _limit_duration(source)
    }
    fitting_clips = [selected[digest] for digest in sorted(selected)]

    hasher = hashlib.sha256(str([LABELER_VERSION, encoder.MODEL_NAME, encoder.LAYERS]).encode())
    for clip in fitting_clips:
        hasher.update(str([clip.digest, clip.intervals]).encode())
        hasher.update(sensors.get(clip.digest, np.empty(0)).tobytes())

    def compute_weights() -> Arrays:
        labeled_clips = _load_labeled_clips(fitting_clips, sensors, device)
        logger.info("Fitting the labelers to %d labeled clips.", len(labeled_clips))
        state = fit_labelers(labeled_clips, device).state_dict()
        return {name: value.cpu().numpy().copy(order="C") for name, value in state.items()}

    weights = load_or_compute(["labelers", hasher.hexdigest()], compute_weights)
    labelers = Labelers(weights["component_projection.weight"].shape[1])
    labelers.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    return labelers.to(device).eval(), hasher.hexdigest()


def cache_labeler_targets(labelers: Labelers, clips: Sequence[Clip], device: torch.device) -> None:
    """Compute the targets of those `clips` that have none in the cache."""
    pending = [clip for clip in clips if not is_cached(clip.labeler_targets_key)]
    analyzed = [clip for clip in pending if analysis.is_analysis_cached(clip)]
    unanalyzed = [clip for clip in pending if not analysis.is_analysis_cached(clip)]
    sources = ((analyzed, analysis.read_cached_analyses), (unanalyzed, analysis.analyze_clips))
    jobs = [
        (batch, get_analysis)
        for group, get_analysis in sources
        for batch in encoder.iterate_clip_batches(group, device)
    ]
    for batch, get_analysis in tqdm(jobs, "Labeling", leave=False, disable=None):
        for clip, encoded, measurements in zip(batch, *get_analysis(batch, device)):
            targets = labelers.predict_targets(encoded, measurements, clip.ipa_words)
            write_cache(clip.labeler_targets_key, vars(targets))


def _read_sensors(clips: Sequence[Clip]) -> SensorsByDigest:
    """Return the (frames, 12) z-scores of each clip that has EMA."""
    ema_clips, positions = [], []
    for clip in sorted(clips, key=lambda clip: clip.digest):
        if (ema := find_ema(clip.path)) is not None:
            track = sample_sensor_channels(ema, clip.frame_count, clip.span.start / SAMPLE_RATE)
            if np.isfinite(track).all(axis=1).any():
                ema_clips.append(clip)
                positions.append(track)
    speakers = [get_speaker_directory(clip.path) for clip in ema_clips]
    z_scores = standardize_sensors(positions, speakers)
    return {clip.digest: track for clip, track in zip(ema_clips, z_scores, strict=True)}


def _limit_duration(clips: Sequence[Clip]) -> list[Clip]:
    """Return a fixed random subset of at most MAX_FITTING_FRAMES_PER_SOURCE frames."""
    shuffled = shuffle_items(sorted(clips, key=lambda clip: clip.digest), 0)
    cumulative_frames = np.cumsum([clip.frame_count for clip in shuffled])
    return shuffled[: np.searchsorted(cumulative_frames, MAX_FITTING_FRAMES_PER_SOURCE)]


def _load_labeled_clips(
    clips: Sequence[Clip], sensors: SensorsByDigest, device: torch.device
) -> list[LabeledClip]:
    analysis.cache_analyses(clips, device)
    labeled_clips = []
    for clip in clips:
        encoded, measurements = analysis.read_cached_analyses([clip], device)
        samples = clip.read_samples()
        is_speech = detect_speech(samples, clip.load_features(samples).is_voiced)
        states = get_state_labels(clip.intervals, is_speech)
        labeled_clips.append(
            LabeledClip(encoded[0], measurements[0], states, sensors.get(clip.digest))
        )
    return labeled_clips
