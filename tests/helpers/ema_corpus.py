"""Synthesized clips with planted EMA, and a speech encoder that needs no download."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from learner.audio.io.codec import read_recording
from learner.audio.mel import FRAME_RATE, MEL_BIN_COUNT, compute_log_mel
from learner.labelers import encoder
from learner.model_config import SENSOR_CHANNELS
from tests.helpers.synthetic_clips import write_synthetic_clips

FEATURE_COUNT = 300


def write_ema_corpus(directory):
    """Write the synthetic clips, each with sensors that are a linear function of its spectrum."""
    directory.mkdir()
    write_synthetic_clips(directory)
    weights = np.random.default_rng(0).normal(size=(8, len(SENSOR_CHANNELS))).repeat(10, axis=0)
    for path in directory.glob("*.wav"):
        positions = gaussian_filter1d(compute_log_mel(read_recording(path)) @ weights, 2, axis=0)
        # Lips in front of the tongue, and the upper lip above the jaw, as the reader expects.
        positions += 100 * np.array([0, 0, 0, -2, -1, -2, -3, 0, -4, 0, -5, 0])
        rows = np.column_stack([np.arange(len(positions)) / FRAME_RATE, positions])
        header = ",".join(["time", *SENSOR_CHANNELS])
        np.savetxt(path.with_suffix(".csv"), rows, delimiter=",", header=header, comments="")


def encode_spectrogram(waveforms, device):
    """Replace `encoder.encode_waveforms` by a random projection of the log-mel spectrogram."""
    projection = np.random.default_rng(0).normal(size=(MEL_BIN_COUNT, FEATURE_COUNT))
    mels = [compute_log_mel(waveform) for waveform in waveforms]
    centers = np.arange(encoder.FIRST_FRAME_CENTER_SAMPLES, 30000, encoder.ENCODER_HOP_LENGTH)
    frames = np.round(centers / 200).astype(int)
    features = [mel.take(frames, axis=0, mode="clip") @ projection for mel in mels]
    return torch.tensor(np.array(features), device=device).half()
