"""Applying the differences between two track tables to a recording: prosody, then the tract."""

import logging
from typing import NamedTuple

import numpy as np

from tubetalk.rendering import vocoder
from tubetalk.rendering.native_audio import NativeAudio
from tubetalk.rendering.segment_edit import MIN_CONTROL_CHANGE, Segment, SegmentEdit
from tubetalk.tracks.table import TrackTable

logger = logging.getLogger(__name__)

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
    old, new = before.table, after.table
    if names := [name for name in UNRENDERED_PARAMETERS if (old[name] != new[name]).any()]:
        logger.warning("rendering keeps the recorded voice, and ignores %s", ", ".join(names))
    shifts = new["pitch"] - old["pitch"]
    is_transposed = abs(shifts) > MIN_CONTROL_CHANGE
    edited_f0_hz = old.f0_hz * 2 ** (shifts / 12)
    # The tube's pitch is a little off the measured f0, so an edit that sets it gives its own f0.
    edited_f0_hz = np.where(is_transposed & old["voiced"] & new["voiced"], new.f0_hz, edited_f0_hz)
    if is_transposed.any() or len(f0_hz) != len(edited_f0_hz):
        samples = vocoder.change_prosody(audio, f0_hz, edited_f0_hz, is_transposed)
        audio = audio._replace(samples=samples)

    output = audio.samples.copy()
    for old_part, new_part, frames in zip(old.stretches, new.stretches, new.stretch_slices):
        edit = SegmentEdit(
            Segment(old_part, before.formants_hz[frames]),
            Segment(new_part, after.formants_hz[frames]),
            edited_f0_hz[frames],
            frames.start,
        )
        edit.add_change(output, audio)
    return output
