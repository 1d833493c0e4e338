"""Sampling, augmentation and collation of crops."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from learner.audio.frontend import AudioFeatures, compute_speaker_statistics
from learner.audio.mel import LOG_SPAN, MEL_BIN_COUNT, SILENCE_THRESHOLD
from learner.corpus.examples import TrainingExample
from learner.labels.intervals import UNLABELED
from learner.methods.imitate.batch import CROP_FRAMES, BabbleCrops, ReplayCrops, SpeechCrops
from learner.methods.imitate.device_corpus import DeviceCorpus
from learner.model_config import ImitateModelConfig
from learner.nn.layers import upload_tensor
from learner.simulation.records import SynthesisResult
from trm.parameters import ControlColumn

MAX_PADDING_FRAMES = 8  # digital silence that a crop may include before or after its clip
# Crop starts are drawn this far beyond the clip and then clamped, so that the first and last
# frames of a clip are sampled often enough.
START_MARGIN_FRAMES = CROP_FRAMES // 3
# Of the silence before a clip's first voiced frame and after its last, only so much is drawn as
# if it were speech. Prompted recordings are half silence, which has little to teach.
SPEECH_MARGIN_FRAMES = 32
DEGRADED_OVERSAMPLING = 2
LABELED_OVERSAMPLING = 1.5  # of clips with phone labels, which tend to be the best recordings
# Every nth crop gets the speaker statistics of one word, so that the movements and the length do
# not depend on how a recording was cut. Odd, so that some of these crops are reconstructed.
EXCERPT_STRIDE = 3
EXCERPT_RADIUS_RANGE_FRAMES = (8, 32)

# Augmentation strengths, in units of the scaled log-mel spectrogram (1 is 113 dB).
SPEECH_EQUALIZATION_STD = 0.02
# A crop that is not reconstructed may have a coloring that the tube could not imitate.
UNRECONSTRUCTED_EQUALIZATION_FACTOR = 3
BABBLE_EQUALIZATION_STD = 0.03
MAX_NOISE_FLOOR = 0.37
MEAN_NOISE_FLOOR_REDUCTION = 0.1
NOISE_FLOOR_JITTER = 0.087  # peak to peak, independent in each frame and bin

_EQUALIZATION_ORDERS = np.arange(1, 6)[:, None]
_EQUALIZATION_BASIS = (
    np.cos(np.pi * _EQUALIZATION_ORDERS * np.linspace(0, 1, MEL_BIN_COUNT)) / _EQUALIZATION_ORDERS
)


def stack_as_float32(arrays: Sequence[np.ndarray] | Sequence[float] | np.ndarray) -> Tensor:
    """Stack on a new first axis. torch converts float16 many times faster than NumPy."""
    return torch.from_numpy(np.array(arrays)).float()


def sample_equalization(rng: np.random.Generator, count: int, std: float) -> Tensor:
    """Return (count, 1, bins) smooth log-mel offsets, such as different microphones cause."""
    coefficients = rng.normal(0, std, (count, 1, len(_EQUALIZATION_BASIS)))
    return torch.from_numpy(coefficients @ _EQUALIZATION_BASIS).float()


def _find_speech_span(features: AudioFeatures) -> tuple[int, int]:
    """Return the start and stop frame of the voiced part with its margins, or else of the clip."""
    first = int(features.is_voiced.argmax())
    stop = len(features) - int(features.is_voiced[::-1].argmax())
    return max(first - SPEECH_MARGIN_FRAMES, 0), min(stop + SPEECH_MARGIN_FRAMES, len(features))


def _get_sampling_weight(example: TrainingExample, speech_span: np.ndarray) -> float:
    """Weigh by the source clip's duration, so that a variant cut to one word is not rare."""
    phones = example.annotations.phones
    start, stop = speech_span
    weight = len(phones) * (stop - start) / len(example)
    if example.is_degraded:
        weight *= DEGRADED_OVERSAMPLING
    if (phones != UNLABELED).any():
        weight *= LABELED_OVERSAMPLING
    return weight


class CropSampler:
    """Draws crop positions on the host, and gathers the crops on `device`."""

    def __init__(
        self,
        examples: Sequence[TrainingExample],
        augment_equalization: bool,
        device: torch.device,
        model_config: ImitateModelConfig,
        reconstruction_stride: int = 1,
    ) -> None:
        self.reconstruction_stride = reconstruction_stride
        examples = sorted(examples, key=lambda example: not example.is_degraded)
        self.corpus = DeviceCorpus(examples, device, model_config.has_recording_model)
        self.excerpt_statistics: Tensor | None = None
        if model_config.frame_length is not None:
            rng = np.random.default_rng(0)
            statistics = [_compute_excerpt_statistics(item.features, rng) for item in examples]
            self.excerpt_statistics = stack_as_float32(statistics).to(device)
        self.equalization_std = SPEECH_EQUALIZATION_STD if augment_equalization else 0.0
        self.frame_counts = np.array([len(example) for example in examples])
        self.speech_spans = np.array([_find_speech_span(item.clean_features) for item in examples])
        weights = np.array(list(map(_get_sampling_weight, examples, self.speech_spans)))
        self.cumulative_weights = np.cumsum(weights) / weights.sum()
        is_degraded = [example.is_degraded for example in examples]
        self.degraded_fraction = weights[is_degraded].sum() / weights.sum()

    def sample_batch(self, rng: np.random.Generator, count: int) -> SpeechCrops:
        """Return `count` crops. Every batch of one size has equally many degraded crops."""
        degraded_count = math.ceil(count * self.degraded_fraction)
        quantiles = np.concatenate(
            [
                rng.uniform(0, self.degraded_fraction, degraded_count),
                rng.uniform(self.degraded_fraction, 1, count - degraded_count),
            ]
        )
        indices = np.searchsorted(self.cumulative_weights[:-1], quantiles, "right")
        starts = _compute_crop_starts(
            self.speech_spans[indices], self.frame_counts[indices], rng.random(count)
        )
        device = self.corpus.device
        positions = upload_tensor(torch.from_numpy(np.stack([indices, starts])), device)
        crops = self.corpus.gather_crops(positions[0], positions[1], degraded_count)
        if self.excerpt_statistics is not None:
            rows = slice(None, None, EXCERPT_STRIDE)
            crops.speaker_statistics[rows] = self.excerpt_statistics[positions[0, rows]]
        if self.equalization_std > 0:
            offsets = sample_equalization(rng, count, self.equalization_std)
            is_unreconstructed = torch.arange(count) % self.reconstruction_stride > 0
            offsets[is_unreconstructed] *= UNRECONSTRUCTED_EQUALIZATION_FACTOR
            offsets = upload_tensor(offsets, device)
            _equalize_in_place(crops.input_mel, crops.speaker_statistics, offsets)
            _equalize_in_place(crops.target_mel, crops.target_speaker_statistics, offsets)
            if crops.recording is not None:
                crops.recording.noise_floor.add_(offsets)
        return crops


def _compute_excerpt_statistics(features: AudioFeatures, rng: np.random.Generator) -> np.ndarray:
    """Return the speaker statistics of one syllable or word around a random voiced frame."""
    voiced_frames = np.flatnonzero(features.is_voiced)
    if len(voiced_frames) == 0:
        return features.speaker_statistics
    center, radius = rng.choice(voiced_frames), rng.integers(*EXCERPT_RADIUS_RANGE_FRAMES)
    span = slice(max(center - radius, 0), center + radius)
    return compute_speaker_statistics(features.input_mel[span], features.pitch[span])


def _compute_crop_starts(
    spans: np.ndarray, frame_counts: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Map `positions` in [0, 1) of (crops, 2) `spans` to first frames, which may be negative."""
    ends = np.maximum(spans[:, 1] - spans[:, 0] - CROP_FRAMES + START_MARGIN_FRAMES, 1)
    offsets = (positions * (ends + START_MARGIN_FRAMES)).astype(np.int64) - START_MARGIN_FRAMES
    starts = spans[:, 0] + offsets
    last_starts = frame_counts + MAX_PADDING_FRAMES - CROP_FRAMES
    return np.maximum(np.minimum(starts, last_starts), -MAX_PADDING_FRAMES)


def _equalize_in_place(mel: Tensor, speaker_statistics: Tensor, equalization: Tensor) -> None:
    """Add `equalization` to the mean spectrum, and to every bin that is not digital silence."""
    speaker_statistics[:, :MEL_BIN_COUNT] += equalization[:, 0]
    audible_mask = (mel - SILENCE_THRESHOLD).sign_().relu_()
    mel.addcmul_(audible_mask, equalization)


def collate_babble(rng: np.random.Generator, results: Sequence[SynthesisResult]) -> BabbleCrops:
    """Stack synthetic speech, with random equalization and a quiet recording's noise floor."""
    count = len(results)
    mel = stack_as_float32([result.observation for result in results])
    mel = mel + sample_equalization(rng, count, BABBLE_EQUALIZATION_STD)
    reduction = stack_as_float32(rng.exponential(MEAN_NOISE_FLOOR_REDUCTION, (count, 1, 1)))
    noise = MAX_NOISE_FLOOR - reduction + sample_equalization(rng, count, BABBLE_EQUALIZATION_STD)
    noise = noise + NOISE_FLOOR_JITTER * (torch.from_numpy(rng.random(mel.shape, np.float32)) - 0.5)
    input_mel = torch.logaddexp(LOG_SPAN * mel, LOG_SPAN * noise) / LOG_SPAN
    controls = stack_as_float32([result.controls for result in results])
    pitch = controls[..., ControlColumn.PITCH]
    statistics = compute_speaker_statistics(input_mel.numpy(), pitch.numpy())
    unlabeled = np.full(mel.shape[1], UNLABELED)
    phones = [unlabeled if result.labels is None else result.labels for result in results]
    return BabbleCrops(
        input_mel=input_mel,
        pitch=pitch,
        speaker_statistics=torch.from_numpy(statistics),
        target_voices=stack_as_float32([result.constants for result in results]),
        target_controls=controls,
        phones=torch.from_numpy(np.array(phones, np.int64)),
    )


def collate_replay(results: Sequence[SynthesisResult]) -> ReplayCrops:
    return ReplayCrops(
        voices=stack_as_float32([result.constants for result in results]),
        controls=stack_as_float32([result.controls for result in results]),
        gains=stack_as_float32([result.gain for result in results]),
        target_mel=stack_as_float32([result.observation for result in results]),
    )
