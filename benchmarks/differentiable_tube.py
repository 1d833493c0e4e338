"""The error of `tubetalk.nn.DifferentiableTube` against the real tube.

    python benchmarks/differentiable_tube.py RECORDINGS... [--model MODEL]

The controls are the encoder's for each recording, and random babble. Errors are in dB per mel bin,
over the bins within AUDIBLE_RANGE_DB of each clip's maximum.
"""

from pathlib import Path

import numpy as np
import torch
import tyro

import trm
import tubetalk
from learner.audio.io.codec import read_recording
from learner.audio.levels import compute_gain, compute_speech_level
from learner.audio.mel import DECIBELS_PER_UNIT, REFERENCE_RMS, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_baseline_spectrogram
from learner.storage.discovery import find_recordings
from trm.babble import generate_babble
from tubetalk.nn import ArticulatoryEncoder, DifferentiableTube

AUDIBLE_RANGE_DB = 60
BABBLE_FRAME_COUNT = 240
DELAY_FRAMES = 8


def synthesize_mel(utterance: trm.Utterance, gain: float | None = None) -> tuple[np.ndarray, float]:
    """Return the real tube's log-mel and its gain, by default the one to the reference level."""
    (waveform,) = trm.synthesize([utterance], SAMPLE_RATE, scale=False)
    gain = gain or compute_gain(REFERENCE_RMS, compute_speech_level(waveform))
    return compute_log_mel(waveform * gain)[: len(utterance.controls)], gain


def measure_errors(tube: DifferentiableTube, utterance: trm.Utterance) -> np.ndarray:
    """Return (3, audible bins) errors in dB: the module's, a second run's and the baseline's."""
    mel, gain = synthesize_mel(utterance)
    inputs = (utterance.voice, utterance.controls, gain)
    predicted = tube(*(torch.tensor(np.asarray(value))[None] for value in inputs))[0].numpy()
    # A delay changes the noise samples and the glottal phase, and nothing else.
    delayed_controls = np.pad(utterance.controls, ((DELAY_FRAMES, 0), (0, 0)), "edge")
    repeated, _ = synthesize_mel(trm.Utterance(utterance.voice, delayed_controls), gain)
    estimates = np.stack([predicted, repeated[DELAY_FRAMES:], compute_baseline_spectrogram(mel)])
    is_audible = mel > mel.max() - AUDIBLE_RANGE_DB / DECIBELS_PER_UNIT
    return (estimates - mel)[:, is_audible] * DECIBELS_PER_UNIT


@torch.no_grad()
def main(recordings: list[Path], /, model: str | None = None, clip_count: int = 40) -> None:
    loaded_model = tubetalk.load(model)
    encoder, tube = ArticulatoryEncoder(loaded_model), DifferentiableTube(loaded_model)
    input_files = find_recordings(recordings)
    speech = []
    for input_file in input_files[:: max(len(input_files) // clip_count, 1)][:clip_count]:
        output = encoder(torch.tensor(read_recording(input_file.path))[None])
        speech.append(trm.Utterance(output.voice[0].numpy(), output.controls[0].numpy()))
    rng = np.random.default_rng(0)
    babble = [generate_babble(rng, BABBLE_FRAME_COUNT) for _ in range(clip_count)]

    print("RMS error in dB: controls | clips | module | second run of the tube | mean spectrum")
    for name, utterances in (("speech", speech), ("babble", babble)):
        errors = np.concatenate([measure_errors(tube, each) for each in utterances], axis=1)
        cells = [f"{value:.2f}" for value in np.sqrt(np.square(errors).mean(axis=1))]
        print(" | ".join([name, str(len(utterances)), *cells]))


if __name__ == "__main__":
    tyro.cli(main)
