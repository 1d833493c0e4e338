"""What the labelers read from a clip: the encoder's features, and its formants."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from learner.audio.formants import measure_formants
from learner.audio.hum import remove_hum
from learner.corpus.clips import Clip
from learner.labelers import encoder
from learner.labelers.networks import ClipMeasurements
from learner.storage.array_cache import is_cached, read_cache, write_cache
from trm.babble import REFERENCE_LENGTHS_CM, REFERENCE_PITCHES


class BatchAnalysis(NamedTuple):
    encoded: torch.Tensor
    """(clips, encoder frames, features) float16."""
    measurements: list[ClipMeasurements]


def is_analysis_cached(clip: Clip) -> bool:
    return is_cached(_get_analysis_key(clip))


def analyze_clips(clips: Sequence[Clip], device: torch.device) -> BatchAnalysis:
    """Analyze clips of equal padded length."""
    with ThreadPoolExecutor() as executor:
        waveforms = list(executor.map(Clip.read_samples, clips))
        measurements = executor.map(_measure_clip, clips, waveforms)
        return BatchAnalysis(encoder.encode_waveforms(waveforms, device), list(measurements))


def cache_analyses(clips: Sequence[Clip], device: torch.device) -> None:
    """Analyze those `clips` whose analysis is not in the cache, and store it there."""
    pending = [clip for clip in clips if not is_analysis_cached(clip)]
    batches = list(encoder.iterate_clip_batches(pending, device))
    for batch in tqdm(batches, "Encoding", leave=False, disable=None):
        encoded, measurements = analyze_clips(batch, device)
        for clip, features, item in zip(batch, encoded.cpu().numpy(), measurements, strict=True):
            arrays = {name: np.asarray(value) for name, value in item._asdict().items()}
            write_cache(_get_analysis_key(clip), arrays | {"encoded": features})


def read_cached_analyses(clips: Sequence[Clip], device: torch.device) -> BatchAnalysis:
    """Read what `cache_analyses` stored for clips of equal padded length."""
    cached = [read_cache(_get_analysis_key(clip)) for clip in clips]
    encoded = torch.from_numpy(np.stack([arrays["encoded"] for arrays in cached]))
    measurements = [
        ClipMeasurements(arrays["formants_hz"].copy(), float(arrays["typical_length_cm"]))
        for arrays in cached
    ]
    return BatchAnalysis(encoded.to(device), measurements)


def _get_analysis_key(clip: Clip) -> list[object]:
    return ["encoder", encoder.MODEL_NAME, encoder.LAYERS, clip.digest]


def _measure_clip(clip: Clip, samples: np.ndarray) -> ClipMeasurements:
    features = clip.load_features(samples)
    median_pitch = features.speaker_statistics[-1]
    length_cm = float(np.interp(median_pitch, REFERENCE_PITCHES, REFERENCE_LENGTHS_CM))
    formants_hz = measure_formants(remove_hum(samples), features.is_voiced, length_cm)
    return ClipMeasurements(formants_hz.astype(np.float32), length_cm)
