"""Utterances to waveforms."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import soxr

from trm.parameters import FULL_VOLUME_DB
from trm.utterance import Utterance

FULL_SCALE_PEAK = 0.95
MIN_AUDIBLE_VOLUME_DB = 0.01  # a volume of 0 dB is silence
# Within 0.1 dB of soxr's default, with aliases 110 dB down, and faster.
RESAMPLING_QUALITY = "MQ"
CONCATENATION_CHUNK_SIZE = 32  # utterances; bounds the memory held at the tube's rate
MAX_BATCHED_SECONDS = 120  # a longer utterance is resampled block by block
RESAMPLING_BLOCK_SIZE = 2**18  # samples at the tube's rate


def run_tube(utterances: Sequence[Utterance]) -> list[np.ndarray]:
    """Return the tube's raw output: float32, near -70 dBFS, at each utterance's `tube_rate`."""
    _validate_utterances(utterances)
    waveforms = dict(_iterate_raw_waveforms(utterances))
    return [waveforms[index] for index in range(len(utterances))]


def _validate_utterances(utterances: Sequence[Utterance]) -> None:
    for utterance in utterances:
        utterance.validate()


def _iterate_raw_waveforms(utterances: Sequence[Utterance]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each utterance's index and raw output, the longest first."""
    # Deferred, so that `import trm` does not load numba, which is slow to import.
    from trm.kernel import run_kernel
    from trm.simd import LANE_COUNT

    sample_counts = [each.samples_per_frame * len(each.controls) for each in utterances]
    # All lanes run until the longest ends, so utterances of similar length share a call.
    order = sorted(range(len(utterances)), key=sample_counts.__getitem__, reverse=True)
    for start in range(0, len(order), LANE_COUNT):
        indices = order[start : start + LANE_COUNT]
        yield from zip(indices, run_kernel([utterances[index] for index in indices]), strict=True)


def synthesize(
    utterances: Sequence[Utterance], sample_rate: float | None = None, *, scale: bool = True
) -> list[np.ndarray]:
    """Return one float32 waveform per utterance: (samples,), or (samples, 2) for a stereo voice.

    `sample_rate` overrides each voice's `output_rate`. The peak is 0.95 at a `volume` of 60 dB;
    with `scale=False` the waveform is mono and keeps the tube's raw level. Mono waveforms are
    views of one array.
    """
    _validate_utterances(utterances)
    output_rates = [
        float(each["output_rate"]) if sample_rate is None else sample_rate for each in utterances
    ]
    # One buffer for all waveforms: NumPy backs a large array with huge pages, which fault less.
    max_lengths = [
        math.ceil(len(utterance.controls) * output_rate / float(utterance["control_rate"]))
        for utterance, output_rate in zip(utterances, output_rates, strict=True)
    ]
    buffers = np.split(np.empty(sum(max_lengths), np.float32), np.cumsum(max_lengths, dtype=int))
    waveforms = {}
    for index, raw_waveform in _iterate_raw_waveforms(utterances):
        utterance, output_rate = utterances[index], output_rates[index]
        resampled = soxr.resample(
            raw_waveform, utterance.tube_rate, output_rate, RESAMPLING_QUALITY
        )
        waveform = buffers[index][: len(resampled)]
        waveform[:] = resampled
        waveforms[index] = scale_to_output_level(waveform, utterance) if scale else waveform
    return [waveforms[index] for index in range(len(utterances))]


def get_output_format(utterances: Sequence[Utterance]) -> tuple[int, int]:
    """Return the sample rate in Hz and the channel count of a concatenation: the first's."""
    return round(float(utterances[0]["output_rate"])), int(utterances[0]["channels"])


def iterate_waveform_blocks(
    utterances: Sequence[Utterance], sample_rate: int | None = None
) -> Iterator[np.ndarray]:
    """Yield the utterances' waveform in blocks. `sample_rate` overrides `get_output_format`."""
    output_rate, channel_count = get_output_format(utterances)
    sample_rate = sample_rate or output_rate
    for start in range(0, len(utterances), CONCATENATION_CHUNK_SIZE):
        chunk = utterances[start : start + CONCATENATION_CHUNK_SIZE]
        chunk = [utterance.replace({"channels": channel_count}) for utterance in chunk]
        if all(utterance.seconds <= MAX_BATCHED_SECONDS for utterance in chunk):
            yield from synthesize(chunk, sample_rate)
        else:
            for utterance in chunk:
                yield from _iterate_utterance_blocks(utterance, sample_rate)


def _iterate_utterance_blocks(utterance: Utterance, sample_rate: int) -> Iterator[np.ndarray]:
    """Resample twice, first to find the peak, so that only the tube's raw output is held."""
    (raw_waveform,) = run_tube([utterance])
    arguments = raw_waveform, utterance.tube_rate, sample_rate
    peak = max(map(_compute_peak, _resample_blocks(*arguments)))
    for block in _resample_blocks(*arguments):
        yield scale_to_output_level(block, utterance, peak)


def _resample_blocks(waveform: np.ndarray, rate: float, output_rate: float) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(rate, output_rate, 1, quality=RESAMPLING_QUALITY)
    for start in range(0, len(waveform), RESAMPLING_BLOCK_SIZE):
        end = start + RESAMPLING_BLOCK_SIZE
        yield stream.resample_chunk(waveform[start:end], last=end >= len(waveform))


def _compute_peak(waveform: np.ndarray) -> float:
    return float(max(waveform.max(initial=0), -waveform.min(initial=0)))


def compute_volume_for_peak(peak: float) -> float:
    """Return the `volume` in dB that scales a waveform to `peak`, clipped to the valid range."""
    volume_db = FULL_VOLUME_DB + 20 * np.log10(max(peak, 1e-9) / FULL_SCALE_PEAK)
    return float(np.clip(volume_db, MIN_AUDIBLE_VOLUME_DB, FULL_VOLUME_DB))


def scale_to_output_level(
    waveform: np.ndarray, utterance: Utterance, peak: float | None = None
) -> np.ndarray:
    """Scale a raw mono waveform, in place, to the voice's volume, then apply its balance.

    If `waveform` is only a block, `peak` is that of the whole waveform.
    """
    volume_db = float(utterance["volume"])
    if peak is None:
        peak = _compute_peak(waveform)
    if peak > 0:
        amplitude = 10 ** ((volume_db - FULL_VOLUME_DB) / 20) if volume_db > 0 else 0.0
        waveform *= FULL_SCALE_PEAK * amplitude / peak
    if utterance["channels"] == 1:
        return waveform
    channel_gains = 1 + np.array([-1, 1], np.float32) * float(utterance["balance"])
    return waveform[:, None] * (channel_gains / channel_gains.max())
