"""Aligning two tokens, and rendering the steps from the first's movements to the second's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from trm.synthesis import FULL_SCALE_PEAK
from tubetalk import phonetic_edits
from tubetalk.continuum.token_alignment import align_tokens
from tubetalk.phonetic_edits import ARTICULATORS, Articulator, Span
from tubetalk.result import Result

STEP_COUNT_RANGE = (2, 101)
MAX_SECONDS = 30  # of a token; the alignment's memory grows with the product of two durations
# Corner frequencies of the A weighting, from IEC 61672-1.
A_WEIGHTING_POLES_HZ = (20.6, 20.6, 107.7, 737.9)
A_WEIGHTING_LOWPASS_HZ = 12194


class ContinuumSettings(NamedTuple):
    """See `Result.replace_movements`. Without `other_span`, the tokens are aligned in time."""

    step_count: int = 9
    span: Span = None
    other_span: Span = None
    articulators: Sequence[Articulator] = ARTICULATORS
    formant_scale: float | None = None


class Step(NamedTuple):
    weight: float
    """From 0 (the first token's movements) to 1 (the second's)."""
    result: Result
    samples: np.ndarray
    """(samples,) at the first recording's sample rate."""
    gain_db: float
    """That equalized the loudness."""


def render_continuum(
    first: Result,
    second: Result,
    settings: ContinuumSettings,
) -> list[Step]:
    """Return the steps from `first` to `second`, in the voice and with the timing of `first`."""
    phonetic_edits.check_range("steps", settings.step_count, *STEP_COUNT_RANGE)
    for token in (first, second):
        if (seconds := token.frame_count / FRAME_RATE) > MAX_SECONDS:
            raise InputError(
                f"{token.recording_path or token.name}: lasts {seconds:.1f} s, but the tokens of a "
                f"continuum are limited to {MAX_SECONDS} s"
            )
    other_frames = None
    if settings.other_span is None:
        if first.recording is None or second.recording is None:
            raise InputError("tokens without their recordings cannot be aligned: pass `other_span`")
        other_frames = align_tokens(first.recording, second.recording)
    weights = np.linspace(0, 1, settings.step_count).tolist()
    results = [
        first.replace_movements(
            second,
            settings.span,
            settings.other_span,
            weight=weight,
            articulators=settings.articulators,
            other_frames=other_frames,
            formant_scale=settings.formant_scale,
        )
        for weight in weights
    ]
    waveforms = [result.render() for result in results]
    gains = compute_loudness_gains(waveforms, first.recording_rate)
    return [
        Step(weight, result, waveform * np.float32(gain), float(20 * np.log10(gain)))
        for weight, result, waveform, gain in zip(weights, results, waveforms, gains, strict=True)
    ]


def compute_loudness_gains(waveforms: Sequence[np.ndarray], sample_rate: float) -> np.ndarray:
    """Return the gains that give waveforms of one length the first's A-weighted level.

    All are lowered together if any would clip.
    """
    squared_hz = np.fft.rfftfreq(len(waveforms[0]), 1 / sample_rate) ** 2
    weighting = np.prod([squared_hz / (squared_hz + pole**2) for pole in A_WEIGHTING_POLES_HZ], 0)
    weighting /= (1 + squared_hz / A_WEIGHTING_LOWPASS_HZ**2) ** 2
    powers = np.array([abs(np.fft.rfft(each.astype(float))) ** 2 @ weighting for each in waveforms])
    gains = np.sqrt(np.divide(powers[0], powers, out=np.ones(len(powers)), where=powers > 0))
    peak = max(gain * abs(waveform).max() for gain, waveform in zip(gains, waveforms))
    return gains / max(peak / FULL_SCALE_PEAK, 1)
