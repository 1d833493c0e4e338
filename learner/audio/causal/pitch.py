"""The pitch tracker for a stream: the forward pass of `track_pitch`'s Viterbi search."""

import numpy as np

from learner.audio import pitch as tracker
from trm.jit import compile_cached, compile_inline

PEAK_DECAY = 0.99  # per periodic frame: 7 dB per second. A pause leaves the peak unchanged.
SCORE_DECAY = 0.6  # per frame; with no backward pass, an early error must not persist
MEDIAN_FRAME_COUNT = 2 * tracker.MEDIAN_RADIUS_FRAMES  # voiced frames
MIN_MEDIAN_FRAME_COUNT = 24
MEDIAN_AMPLITUDE_RATIO = 0.25  # to the peak; hum before the speech must not set the median
# An added cost per octave below PREFERRED_OCTAVE. A subharmonic often wins at a voicing onset.
OCTAVE_PREFERENCE = 0.05
PREFERRED_OCTAVE = 0.0  # from middle C

_STATE_DTYPE = np.dtype(
    [
        ("scores", np.float64, (1, tracker.CANDIDATE_COUNT)),  # of the best path to each candidate
        ("octaves", np.float64, (1, tracker.CANDIDATE_COUNT)),
        ("recent_octaves", np.float64, MEDIAN_FRAME_COUNT),  # ring buffers of voiced frames
        ("recent_amplitudes", np.float64, MEDIAN_FRAME_COUNT),
        ("voiced_count", np.int64),
        ("peak_amplitude", np.float64),
        ("pitch", np.float64),
    ]
)


class CausalPitchTracker:
    """Decides each frame's pitch from that frame and earlier ones."""

    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE_DTYPE)
        self._state["pitch"] = tracker.DEFAULT_PITCH_SEMITONES

    def track_frames(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (frames,) pitch and voicing of the next (frames, 800) samples at 16 kHz.

        The pitch is in semitones from middle C, and is held across unvoiced frames.
        """
        autocorrelation = tracker.autocorrelate_frames(frames)
        octaves, strengths = tracker.find_candidates(autocorrelation)
        amplitudes = np.sqrt(np.maximum(autocorrelation[:, 0], 1e-30))
        return _select_candidates(octaves, strengths, amplitudes, self._state)


_compute_outlier_cost = compile_inline(tracker.compute_outlier_cost)


@compile_cached([tracker], nogil=True)
def _select_candidates(
    octaves: np.ndarray, strengths: np.ndarray, amplitudes: np.ndarray, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extend the Viterbi search in `states[0]`, and follow its best candidate at each frame."""
    state = states[0]
    pitch = np.empty(len(octaves), np.float32)
    is_voiced = np.empty(len(octaves), np.bool_)
    for frame, amplitude in enumerate(amplitudes):
        scores = strengths[frame]
        if scores.max() > tracker.PERIODIC_STRENGTH:
            state.peak_amplitude = max(PEAK_DECAY * state.peak_amplitude, amplitude)
        silence_amplitude = tracker.SILENCE_AMPLITUDE_RATIO * max(state.peak_amplitude, amplitude)
        scores[0] = tracker.VOICING_THRESHOLD + max(0, 1 - amplitude / silence_amplitude)
        scores[1:] += OCTAVE_PREFERENCE * np.minimum(octaves[frame, 1:] - PREFERRED_OCTAVE, 0)
        is_loud = state.recent_amplitudes > MEDIAN_AMPLITUDE_RATIO * state.peak_amplitude
        if is_loud.sum() >= MIN_MEDIAN_FRAME_COUNT:
            median = np.median(state.recent_octaves[is_loud])
            for index in range(1, len(scores)):
                distance = octaves[frame, index] - median
                scores[index] -= _compute_outlier_cost(distance, scores[index])
        for index in range(len(scores)):
            scores[index] += tracker.find_best_predecessor(
                state.scores, state.octaves, 0, index, octaves[frame, index]
            )[1]
        best = scores.argmax()
        for index in range(len(scores)):
            state.scores[0, index] = SCORE_DECAY * (scores[index] - scores[best])
            state.octaves[0, index] = octaves[frame, index]
        if best > 0:
            ring_index = state.voiced_count % MEDIAN_FRAME_COUNT
            state.recent_octaves[ring_index] = octaves[frame, best]
            state.recent_amplitudes[ring_index] = amplitude
            state.voiced_count += 1
            state.pitch = 12 * octaves[frame, best]
        pitch[frame], is_voiced[frame] = state.pitch, best > 0
    return pitch, is_voiced
