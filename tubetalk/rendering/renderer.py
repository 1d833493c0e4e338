"""Applying the differences between two track tables to a recording."""

import logging
from typing import NamedTuple

import numpy as np
from scipy.fft import rfftfreq

from learner.audio.mel import FRAME_RATE
from trm.formants import compute_formants
from trm.parameters import VOICE_INDEX, ControlColumn
from trm.utterance import Utterance
from tubetalk.rendering import frame_filter, spectral_change, vocoder
from tubetalk.rendering.native_audio import NativeAudio
from tubetalk.tracks.acoustic_variables import compute_formant_ratios, fill_formants
from tubetalk.tracks.table import TrackTable

logger = logging.getLogger(__name__)

BLOCK_FRAMES = 128  # bounds the memory of the spectra
# Smaller differences are the rounding of stored values.
MIN_CONTROL_CHANGE = 2e-4
MIN_FORMANT_CHANGE_HZ = 0.1
FORMANT_RANGE_HZ = (150, 6000)
MIN_FORMANT_RATIO = 1.05  # of adjacent formants
# The recording keeps its own glottal source and its one channel.
UNRENDERED_PARAMETERS = (
    "channels",
    "balance",
    "source",
    "pulse_rise",
    "pulse_fall_min",
    "pulse_fall_max",
    "breathiness",
    "noise_modulation",
    "crossmix_offset",
)
FILTER_PARAMETERS = tuple(
    name for name in VOICE_INDEX if name not in (*UNRENDERED_PARAMETERS, "output_rate", "volume")
)


class SpeakerTracks(NamedTuple):
    table: TrackTable
    formants_hz: np.ndarray
    """(frames, 3) the speaker's formants, NaN where unvoiced."""


def render_edits(
    audio: NativeAudio, f0_hz: np.ndarray, before: SpeakerTracks, after: SpeakerTracks
) -> np.ndarray:
    """Return the (samples,) `audio`, whose pitch is `f0_hz`, with the edits from before to after.

    `before` is the unedited result at the tempo of `after`, so the two have the same frames.
    """
    if names := [
        name for name in UNRENDERED_PARAMETERS if (before.table[name] != after.table[name]).any()
    ]:
        logger.warning("rendering keeps the recorded voice, and ignores %s", ", ".join(names))

    is_transposed = abs(after.table["pitch"] - before.table["pitch"]) > MIN_CONTROL_CHANGE
    shifts = after.table["pitch"] - before.table["pitch"]
    edited_f0_hz = np.where(
        np.isfinite(after.table.f0_hz), after.table.f0_hz, before.table.f0_hz * 2 ** (shifts / 12)
    )
    edited_f0_hz = np.where(
        is_transposed & before.table["voiced"], edited_f0_hz, before.table.f0_hz
    )
    samples = audio.samples
    if is_transposed.any() or len(f0_hz) != len(edited_f0_hz):
        samples = vocoder.change_prosody(audio, f0_hz, edited_f0_hz, is_transposed)

    output = samples.copy()
    segments = zip(before.table.stretches, after.table.stretches, after.table.stretch_slices)
    for old, new, frames in segments:
        _filter_segment(
            output,
            audio._replace(samples=samples),
            frames.start,
            edited_f0_hz[frames],
            _Segment(old, before.formants_hz[frames]),
            _Segment(new, after.formants_hz[frames]),
        )
    return output


class _Segment(NamedTuple):
    utterance: Utterance
    formants_hz: np.ndarray


def _filter_segment(
    output: np.ndarray,
    audio: NativeAudio,
    start_index: int,
    f0_hz: np.ndarray,
    before: _Segment,
    after: _Segment,
) -> None:
    """Add to `output` the change in the segment that starts at frame `start_index` of `audio`."""
    frequency_scale = after.utterance.tube_rate / before.utterance.tube_rate
    if frequency_scale != 1:  # the envelope is warped first, so both tracts have the new length
        size = {name: float(after.utterance[name]) for name in ("length", "temperature")}
        resized = before.utterance.replace(size)
        ratios = compute_formant_ratios(before.utterance, resized)
        before = _Segment(resized, before.formants_hz * ratios)
    volume_gain = (after.utterance["volume"] - before.utterance["volume"]) * (
        spectral_change.NEPERS_PER_DB
    )
    is_edited = _find_edited_frames(before, after)
    indices = np.flatnonzero(is_edited | (frequency_scale != 1) | (volume_gain != 0))
    if not len(indices):
        return
    old_tract, new_tract = _describe_tracts(before, after)
    fft_size = frame_filter.get_fft_size(audio.sample_rate)
    frequencies_hz = rfftfreq(fft_size, 1 / audio.sample_rate)
    for rows in np.split(indices, np.flatnonzero(np.diff(indices // BLOCK_FRAMES)) + 1):
        envelopes = vocoder.estimate_log_envelopes(audio, start_index + rows, f0_hz[rows], fft_size)
        warped = spectral_change.warp_envelopes(envelopes, frequencies_hz, frequency_scale)
        gains = warped - envelopes + volume_gain
        if len(edited_rows := rows[is_edited[rows]]):
            gains[is_edited[rows]] += spectral_change.compute_edit_gains(
                _select_frames(old_tract, edited_rows),
                _select_frames(new_tract, edited_rows),
                np.isfinite(f0_hz[edited_rows]),
                warped[is_edited[rows]],
                frequencies_hz,
            )
        frame_indices = start_index + rows
        if (frame_indices[-1] + 1) / FRAME_RATE >= len(output) / audio.sample_rate:
            # The samples after the last frame's center keep its filter.
            frame_indices = np.append(frame_indices, frame_indices[-1] + 1)
            gains = np.vstack([gains, gains[-1]])
        frame_filter.add_filtered_frames(
            output, audio.samples, audio.sample_rate, frame_indices, gains
        )


def _find_edited_frames(before: _Segment, after: _Segment) -> np.ndarray:
    """Return the (frames,) flags of an edit to anything but the pitch."""
    changes = after.utterance.controls - before.utterance.controls
    changes[:, ControlColumn.PITCH] = 0
    return (
        (abs(changes) > MIN_CONTROL_CHANGE).any(axis=1)
        | (abs(after.formants_hz - before.formants_hz) > MIN_FORMANT_CHANGE_HZ).any(axis=1)
        | any(before.utterance[name] != after.utterance[name] for name in FILTER_PARAMETERS)
    )


def _describe_tracts(
    before: _Segment, after: _Segment
) -> tuple[spectral_change.TractFrames, spectral_change.TractFrames]:
    """Give both tracts formants in every frame. Unmeasured ones move as the tube's do."""
    old_hz = fill_formants(before.formants_hz, before.utterance)
    scaled_hz = old_hz * compute_formant_ratios(before.utterance, after.utterance)
    is_measured = np.isfinite(before.formants_hz + after.formants_hz)
    new_hz = np.where(is_measured, after.formants_hz, scaled_hz)
    old_tube_hz, new_tube_hz = (compute_formants(each.utterance) for each in (before, after))
    is_absent = np.isnan(old_tube_hz + new_tube_hz)
    old_tube_hz[is_absent] = new_tube_hz[is_absent] = FORMANT_RANGE_HZ[1]
    return (
        spectral_change.TractFrames(before.utterance, old_tube_hz, _limit_formants(old_hz)),
        spectral_change.TractFrames(after.utterance, new_tube_hz, _limit_formants(new_hz)),
    )


def _limit_formants(formants_hz: np.ndarray) -> np.ndarray:
    """Return (frames, 3) formants that are ascending, and within FORMANT_RANGE_HZ for F1."""
    limited_hz = np.sort(formants_hz.clip(*FORMANT_RANGE_HZ), axis=1)
    for index in range(1, limited_hz.shape[1]):
        lowest_hz = MIN_FORMANT_RATIO * limited_hz[:, index - 1]
        limited_hz[:, index] = np.maximum(limited_hz[:, index], lowest_hz)
    return limited_hz


def _select_frames(
    tract: spectral_change.TractFrames, rows: np.ndarray
) -> spectral_change.TractFrames:
    utterance = Utterance(tract.utterance.voice, tract.utterance.controls[rows])
    return spectral_change.TractFrames(
        utterance, tract.tube_formants_hz[rows], tract.formants_hz[rows]
    )
