"""Filtering one segment of a recording by the edits to its tract."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.fft import rfftfreq
from scipy.ndimage import gaussian_filter1d

from learner.audio.formants import measure_formants
from learner.audio.mel import FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from trm.parameters import ControlColumn, VoiceColumn
from trm.utterance import Utterance
from tubetalk.rendering import frame_filter, spectral_change, vocoder
from tubetalk.rendering.native_audio import NativeAudio
from tubetalk.rendering.spectral_change import (
    FREQUENCIES_HZ,
    NEPERS_PER_DB,
    SpectralChange,
    TractFrames,
    resample_spectra,
)
from tubetalk.tracks import acoustic_variables

BLOCK_FRAMES = 160  # bounds the memory of the spectra
CONTEXT_FRAMES = 4  # around a block, for the filter's history and the formants' window
# Smaller differences are the rounding of stored values.
MIN_CONTROL_CHANGE = 2e-4
MIN_FORMANT_CHANGE_HZ = 0.1
FORMANT_RANGE_HZ = (150, 6000)
MIN_FORMANT_RATIO = 1.05  # of adjacent formants
TRACT_VOICE_COLUMNS = slice(VoiceColumn.LENGTH, VoiceColumn.THROAT_VOLUME + 1)
# Of the natural logarithm of a frequency. A larger error is the tracker's, and is not corrected.
MAX_FORMANT_ERROR = 0.25
CORRECTION_SMOOTHING_FRAMES = 1.5


class Segment(NamedTuple):
    utterance: Utterance
    formants_hz: np.ndarray
    """(frames, 3) the speaker's formants, NaN where unvoiced."""


class SegmentEdit:
    """The edit of a segment that starts at frame `start_index`, and has the (frames,) `f0_hz`."""

    def __init__(
        self, before: Segment, after: Segment, f0_hz: np.ndarray, start_index: int
    ) -> None:
        old, new = before.utterance, after.utterance
        self._frequency_scale = new.tube_rate / old.tube_rate
        self._volume_gain = float(new["volume"] - old["volume"]) * NEPERS_PER_DB
        # The envelope is warped first, so both tracts have the new length.
        resized = old.replace({name: new[name] for name in ("length", "temperature")})
        if self._frequency_scale != 1:
            formants_hz = acoustic_variables.apply_edit_to_formants(
                before.formants_hz, old, resized
            )
            before = before._replace(formants_hz=formants_hz)
        self._before, self._after = before._replace(utterance=resized), after
        self._f0_hz, self._start_index = f0_hz, start_index
        self._is_edited = _find_edited_frames(self._before, after)

    def add_change(self, output: np.ndarray, audio: NativeAudio) -> None:
        """Add to `output` the change that the edit makes to the (samples,) `audio`."""
        changes_every_frame = self._frequency_scale != 1 or self._volume_gain != 0
        indices = np.flatnonzero(self._is_edited | changes_every_frame)
        for block in np.unique(indices // BLOCK_FRAMES):
            rows = indices[indices // BLOCK_FRAMES == block]
            gains = self._compute_gains(audio, rows)
            frame_indices = self._start_index + rows
            if (frame_indices[-1] + 1) / FRAME_RATE >= len(output) / audio.sample_rate:
                # The samples after the last frame's center keep its filter.
                frame_indices = np.append(frame_indices, frame_indices[-1] + 1)
                gains = np.vstack([gains, gains[-1]])
            frame_filter.add_filtered_frames(output, audio, frame_indices, gains)

    def _compute_gains(self, audio: NativeAudio, rows: np.ndarray) -> np.ndarray:
        """Return the (rows, FFT bins) log gains of the segment's frames `rows`."""
        fft_size = frame_filter.get_fft_size(audio.sample_rate)
        bins_hz = rfftfreq(fft_size, 1 / audio.sample_rate)
        envelopes = vocoder.estimate_log_envelopes(
            audio, self._start_index + rows, self._f0_hz[rows], fft_size
        )
        voice_gains = spectral_change.compute_length_gains(
            envelopes, bins_hz, self._frequency_scale
        )
        voice_gains += self._volume_gain
        is_edited = self._is_edited[rows]
        if not is_edited.any():
            return voice_gains
        edited_rows = rows[is_edited]
        before, after = (tract.select_frames(edited_rows) for tract in self._tracts)
        envelopes = resample_spectra((envelopes + voice_gains)[is_edited], bins_hz, FREQUENCIES_HZ)
        change = SpectralChange(before, after, np.isfinite(self._f0_hz[edited_rows]), envelopes)

        def compute_total_gains(formants_hz: np.ndarray) -> np.ndarray:
            gains = voice_gains.copy()
            edit_gains = change.compute_gains(_limit_formants(formants_hz))
            gains[is_edited] += resample_spectra(edit_gains, FREQUENCIES_HZ, bins_hz)
            return gains

        gains = compute_total_gains(after.formants_hz)
        log_shifts = abs(np.log(after.formants_hz / before.formants_hz))
        if not log_shifts.any():
            return gains
        # The source's spectrum pulls a formant off its pole, so the poles are corrected once.
        errors = self._measure_formant_errors(audio, rows, gains)[is_edited]
        return compute_total_gains(after.formants_hz / np.exp(errors.clip(-log_shifts, log_shifts)))

    def _measure_formant_errors(
        self, audio: NativeAudio, rows: np.ndarray, gains: np.ndarray
    ) -> np.ndarray:
        """Filter by `gains`, and return the (rows, 3) log of measured over requested formants."""
        first = max(self._start_index + rows[0] - CONTEXT_FRAMES, 0)
        indices = self._start_index + rows - first
        frame_count = indices[-1] + CONTEXT_FRAMES
        start, stop = np.array([first, first + frame_count]) * audio.sample_rate / FRAME_RATE
        excerpt = audio._replace(samples=audio.samples[round(start) : round(stop)])
        filtered = excerpt._replace(samples=excerpt.samples.copy())
        frame_filter.add_filtered_frames(filtered.samples, excerpt, indices, gains)
        samples = filtered.resample(SAMPLE_RATE).samples
        samples = np.pad(samples, (0, max(frame_count * HOP_LENGTH - len(samples), 0)))

        requested_hz = np.full((frame_count, 3), np.nan)
        requested_hz[indices] = self._after.formants_hz[rows]
        is_requested = np.isfinite(requested_hz.sum(axis=1))
        length_cm = acoustic_variables.estimate_analysis_length(
            self._after.utterance, np.isfinite(self._f0_hz)
        )
        measured_hz = measure_formants(samples, is_requested, length_cm, requested_hz)
        errors = np.log(measured_hz / requested_hz)
        errors = np.where(abs(errors) < MAX_FORMANT_ERROR, errors, 0)
        return gaussian_filter1d(errors, CORRECTION_SMOOTHING_FRAMES, axis=0)[indices]

    @functools.cached_property
    def _tracts(self) -> tuple[TractFrames, TractFrames]:
        """Both tracts, with formants in every frame. Unmeasured ones move as the tube's do."""
        before, after = self._before, self._after
        old_tube_hz, new_tube_hz = (
            acoustic_variables.compute_resonances(each.utterance) for each in (before, after)
        )
        old_hz = acoustic_variables.fill_formants(before.formants_hz, old_tube_hz)
        is_measured = np.isfinite(before.formants_hz + after.formants_hz)
        new_hz = np.where(is_measured, after.formants_hz, old_hz * (new_tube_hz / old_tube_hz))
        return (
            TractFrames(before.utterance, old_tube_hz, _limit_formants(old_hz)),
            TractFrames(after.utterance, new_tube_hz, _limit_formants(new_hz)),
        )


def _find_edited_frames(before: Segment, after: Segment) -> np.ndarray:
    """Return the (frames,) flags of an edit to the tract or to a source's level."""
    changes = after.utterance.controls - before.utterance.controls
    changes[:, ControlColumn.PITCH] = 0
    return (
        (abs(changes) > MIN_CONTROL_CHANGE).any(axis=1)
        | (abs(after.formants_hz - before.formants_hz) > MIN_FORMANT_CHANGE_HZ).any(axis=1)
        | (after.utterance.voice - before.utterance.voice)[TRACT_VOICE_COLUMNS].any()
    )


def _limit_formants(formants_hz: np.ndarray) -> np.ndarray:
    """Clip (frames, 3) formants to FORMANT_RANGE_HZ, and keep them MIN_FORMANT_RATIO apart."""
    limited_hz = np.sort(formants_hz.clip(*FORMANT_RANGE_HZ), axis=1)
    for index in range(1, limited_hz.shape[1]):
        lowest_hz = MIN_FORMANT_RATIO * limited_hz[:, index - 1]
        limited_hz[:, index] = np.maximum(limited_hz[:, index], lowest_hz)
    return limited_hz
