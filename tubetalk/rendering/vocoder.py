"""Spectral envelopes, and changes of pitch and tempo, by the WORLD vocoder."""

import math

import numpy as np
import pyworld
from scipy.ndimage import binary_dilation

from learner.audio.mel import FRAME_RATE
from tubetalk.rendering.native_audio import NativeAudio

MIN_SAMPLE_RATE = 16000  # WORLD's aperiodicity estimator reads the spectrum up to 7,900 Hz
MIN_F0_HZ = 50
SUBFRAME_COUNT = 2  # spectral envelopes in each frame period
BLOCK_FRAMES = 20 * FRAME_RATE  # bounds the memory of WORLD's spectrograms
CONTEXT_FRAMES = 4  # synthesized on each side of a block, and then dropped
MIN_POWER = 1e-20


def estimate_log_envelopes(
    audio: NativeAudio, frame_indices: np.ndarray, f0_hz: np.ndarray, fft_size: int
) -> np.ndarray:
    """Return (frames, FFT bins) log magnitudes. The (frames,) `f0_hz` is NaN where unvoiced."""
    samples, times = _crop_samples(audio, frame_indices / FRAME_RATE)
    power = pyworld.cheaptrick(
        samples, np.nan_to_num(f0_hz), times, round(audio.sample_rate), fft_size=fft_size
    )
    return np.log(power + MIN_POWER) / 2


def change_prosody(
    audio: NativeAudio, f0_hz: np.ndarray, edited_f0_hz: np.ndarray, is_edited: np.ndarray
) -> np.ndarray:
    """Return `audio` with the duration and the pitch of `edited_f0_hz`.

    `f0_hz` has the frames of `audio`, and the other two have those of the output. Unless the
    frame counts differ, only the voiced frames of `is_edited` and their neighbors are replaced.
    """
    tempo_factor = len(f0_hz) / len(edited_f0_hz)
    source = audio.resample(max(round(audio.sample_rate), MIN_SAMPLE_RATE))
    hop_length = audio.sample_rate / FRAME_RATE
    if tempo_factor == 1:
        output = audio.samples.copy()
        is_edited = binary_dilation(is_edited & np.isfinite(f0_hz))
    else:
        output = np.zeros(round(len(audio.samples) / tempo_factor), np.float32)
        is_edited = np.ones(len(edited_f0_hz), bool)
    for start, stop in _find_blocks(is_edited, np.isnan(edited_f0_hz)):
        frames = np.arange(start - CONTEXT_FRAMES, stop + CONTEXT_FRAMES)
        block = _synthesize_block(source, f0_hz, edited_f0_hz, frames).resample(audio.sample_rate)
        positions = round(frames[0] * hop_length) + np.arange(len(block.samples))
        # The fades last one frame period, and those of adjacent blocks sum to 1.
        fade_frames = [start - 1, start, stop - 1, stop + (stop == len(is_edited))]
        weights = np.interp(positions / hop_length, fade_frames, [0, 1, 1, stop == len(is_edited)])
        is_used = (weights > 0) & (positions >= 0) & (positions < len(output))
        positions = positions[is_used]
        replaced = audio.samples[positions] if tempo_factor == 1 else 0
        output[positions] += weights[is_used] * (block.samples[is_used] - replaced)
    return output


def _find_blocks(is_edited: np.ndarray, is_unvoiced: np.ndarray) -> list[tuple[int, int]]:
    """Return the start and stop frames of each run of `is_edited`, cut into BLOCK_FRAMES.

    A cut lies in an unvoiced frame if there is one, since two blocks' pulses are not in phase.
    """
    is_near_voicing = binary_dilation(~is_unvoiced)
    boundaries = np.flatnonzero(np.diff(is_edited, prepend=False, append=False))
    blocks = []
    for start, stop in boundaries.reshape(-1, 2).tolist():
        while stop - start > BLOCK_FRAMES:
            earliest = start + BLOCK_FRAMES // 2
            cut = earliest + int(is_near_voicing[earliest : start + BLOCK_FRAMES].argmin())
            blocks.append((start, cut))
            start = cut
        blocks.append((start, stop))
    return blocks


def _synthesize_block(
    audio: NativeAudio, f0_hz: np.ndarray, edited_f0_hz: np.ndarray, frames: np.ndarray
) -> NativeAudio:
    """Synthesize the consecutive output `frames`, which may lie outside the recording."""
    sample_rate = round(audio.sample_rate)
    positions = frames[0] + np.arange(len(frames) * SUBFRAME_COUNT) / SUBFRAME_COUNT
    source_positions = (positions * len(f0_hz) / len(edited_f0_hz)).clip(0, len(f0_hz) - 1)
    source_f0_hz = _interpolate_f0(f0_hz, source_positions)
    samples, times = _crop_samples(audio, source_positions / FRAME_RATE)
    fft_size = pyworld.get_cheaptrick_fft_size(sample_rate, MIN_F0_HZ)
    envelopes = pyworld.cheaptrick(samples, source_f0_hz, times, sample_rate, fft_size=fft_size)
    # Aperiodicity is the slowest step, and changes slowly. A threshold of 0 keeps our voicing.
    frame_f0_hz = source_f0_hz.reshape(-1, SUBFRAME_COUNT).max(axis=1)
    frame_times = times[::SUBFRAME_COUNT].copy()
    aperiodicity = pyworld.d4c(
        samples, frame_f0_hz, frame_times, sample_rate, threshold=0, fft_size=fft_size
    )
    waveform = pyworld.synthesize(
        _interpolate_f0(edited_f0_hz, positions),
        envelopes,
        aperiodicity.repeat(SUBFRAME_COUNT, axis=0),
        sample_rate,
        1000 / FRAME_RATE / SUBFRAME_COUNT,
    )
    return NativeAudio(waveform, sample_rate)


def _interpolate_f0(f0_hz: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return f0 at fractional frame `positions`, or 0 unless an adjacent frame is voiced."""
    first = max(math.floor(positions[0]), 0)
    f0_hz = f0_hz[first : math.ceil(positions[-1]) + 1]
    indices = first + np.arange(len(f0_hz))
    voicing = np.interp(positions, indices, np.isfinite(f0_hz))
    weighted_hz = np.interp(positions, indices, np.nan_to_num(f0_hz))
    return np.divide(weighted_hz, voicing, out=np.zeros(len(positions)), where=voicing >= 0.5)


def _crop_samples(audio: NativeAudio, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the float64 samples around the ascending `times`, and those times within them."""
    margin_seconds = 2 / MIN_F0_HZ
    start = max(math.floor((times[0] - margin_seconds) * audio.sample_rate), 0)
    stop = math.ceil((times[-1] + margin_seconds) * audio.sample_rate)
    return audio.samples[start:stop].astype(float), times - start / audio.sample_rate
