"""Which frames hold speech, judged from voicing and relative power, at any level."""

from dataclasses import dataclass

import numpy as np

from learner.audio.levels import compute_frame_power, compute_weighted_level
from learner.audio.numerics import compute_quantile, compute_running_maximum

# The speaker's reference power is a quantile over the voiced frames, or over all audible frames
# if voiced ones are rare among the loud ones, as in a whisper.
REFERENCE_QUANTILE = 0.7
AUDIBLE_POWER_RATIO = 1e-4  # to the most powerful frame
LOUD_POWER_RATIO = 0.25  # to the reference power
WHISPER_POWER_RATIO = 1e-3  # to the weighted level of all frames
MIN_VOICED_FRACTION = 0.25  # of the loud frames

# A transient, such as a cough or a door slam, exceeds the reference power by these factors.
VOICED_TRANSIENT_RATIO = 32
UNVOICED_TRANSIENT_RATIO = 5
TRANSIENT_TAIL_RATIO = 2
ONSET_RADIUS_FRAMES = 3  # frames this close to a voiced one count as voiced
TRANSIENT_RADIUS_FRAMES = 6
SPEAKER_RADIUS_FRAMES = 12  # around voiced frames: the adjacent consonants

SPEECH_THRESHOLD_DB = -28  # relative to the imitation's speech level
NOISE_MARGIN = 4  # of speech power over the imitation's median power in long pauses
MAX_THRESHOLD_DB = -14  # the upper limit of that noise-dependent threshold
MIN_BACKGROUND_FRAMES = 20
CLOSURE_RADIUS_FRAMES = 6  # a gap of at most twice this is a stop's closure, not a pause
VOICING_RADIUS_FRAMES = 32  # every speech frame is this close to a voiced one


@dataclass(frozen=True)
class FrameClasses:
    """(frames,) flags that separate a speaker from other sounds.

    Attributes:
        is_speaker: voiced frames and their neighbors, except for transients. The speaker's level
            and spectrum are estimated from these. At least one is set.
        is_transient: events that are far louder than the speech, such as a cough.
    """

    is_speaker: np.ndarray
    is_transient: np.ndarray


def classify_frames(power: np.ndarray, is_voiced: np.ndarray) -> FrameClasses:
    """Classify a recording's frames by their (frames,) power and voicing."""
    is_anchor = is_voiced & (power >= AUDIBLE_POWER_RATIO * power.max())
    if not _is_representative(power, is_anchor):
        is_anchor = power >= WHISPER_POWER_RATIO * compute_weighted_level(power) ** 2
    reference_power = compute_quantile(power[is_anchor], REFERENCE_QUANTILE)
    is_near_anchor = compute_running_maximum(is_anchor, ONSET_RADIUS_FRAMES)
    ratios = np.where(is_near_anchor, VOICED_TRANSIENT_RATIO, UNVOICED_TRANSIENT_RATIO)
    # A transient extends from its peak for as long as it stays above the speech.
    is_above_speech = power > TRANSIENT_TAIL_RATIO * reference_power
    run_indices = np.cumsum(~is_above_speech)
    has_peak = np.zeros(len(power) + 1, bool)  # for each run
    has_peak[run_indices[power > ratios * reference_power]] = True
    is_transient = is_above_speech & has_peak[run_indices]
    is_transient = compute_running_maximum(is_transient, TRANSIENT_RADIUS_FRAMES)
    is_speaker = compute_running_maximum(is_anchor & ~is_transient, SPEAKER_RADIUS_FRAMES)
    is_speaker &= ~is_transient
    if not is_speaker.any():
        return FrameClasses(np.ones(len(power), bool), np.zeros(len(power), bool))
    return FrameClasses(is_speaker, is_transient)


def detect_speech(
    imitation: np.ndarray, is_voiced: np.ndarray, classes: FrameClasses | None = None
) -> np.ndarray:
    """Return (frames,) speech flags from the synthesized samples and the recording's flags.

    The imitation reproduces little of the background noise, so its pauses are clearer.
    `classes` are the recording's, and by default those of `imitation`.
    """
    imitation_power = compute_frame_power(imitation)[: len(is_voiced)]
    classes = classes or classify_frames(imitation_power, is_voiced)
    speech_level = compute_weighted_level(imitation_power[classes.is_speaker])
    threshold = speech_level**2 * 10 ** (SPEECH_THRESHOLD_DB / 10)
    is_background = ~compute_running_maximum(is_voiced, VOICING_RADIUS_FRAMES)
    if is_background.sum() >= MIN_BACKGROUND_FRAMES:
        noise_power = compute_quantile(imitation_power[is_background], 0.5)
        max_threshold = speech_level**2 * 10 ** (MAX_THRESHOLD_DB / 10)
        threshold = np.clip(NOISE_MARGIN * noise_power, threshold, max_threshold)
    is_loud = imitation_power > threshold
    is_loud &= is_voiced | ~classes.is_transient  # a shouted word is speech
    radius = CLOSURE_RADIUS_FRAMES
    is_near_loud = compute_running_maximum(np.pad(is_loud, radius), radius)
    is_pause = compute_running_maximum(~is_near_loud, radius)[radius:-radius]
    return ~is_pause & compute_running_maximum(is_voiced & is_loud, VOICING_RADIUS_FRAMES)


def _is_representative(power: np.ndarray, is_voiced: np.ndarray) -> bool:
    """Return whether voiced frames are a fair fraction of the frames at their level or above."""
    if not is_voiced.any():
        return False
    is_loud = power >= LOUD_POWER_RATIO * compute_quantile(power[is_voiced], REFERENCE_QUANTILE)
    return bool(is_voiced[is_loud].mean() >= MIN_VOICED_FRACTION)
