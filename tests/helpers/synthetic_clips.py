"""Synthesized recordings whose phones or speakers are known."""

import numpy as np
import soundfile

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from trm.babble import generate_babble, generate_utterance, sample_phones
from trm.postures import PHONES

CLIP_COUNT = 12
CLIP_FRAME_COUNT = 130
FIRST_SEED = 1000
NOISE_SNR_DB = 45
TURN_COUNT = 16
TURN_SECONDS = 4


def write_synthetic_clips(directory):
    """Write 00.wav to 11.wav, and their phone intervals as phones.tsv."""
    rows = ["clip\tstart\tend\tphone"]
    for index in range(CLIP_COUNT):
        rng = np.random.default_rng(FIRST_SEED + index)
        phones, phone_progress = sample_phones(rng, CLIP_FRAME_COUNT)
        utterance = generate_utterance(rng, phones, phone_progress)
        (waveform,) = trm.synthesize([utterance], SAMPLE_RATE)
        samples = add_noise(waveform / 2, rng, NOISE_SNR_DB)
        soundfile.write(directory / f"{index:02}.wav", samples, SAMPLE_RATE)

        # The progress falls at the first frame of each phone.
        boundaries = [0, *np.flatnonzero(np.diff(phone_progress) < 0) + 1, CLIP_FRAME_COUNT]
        for start, end in zip(boundaries, boundaries[1:]):
            phone = PHONES[phones[start]]
            rows.append(f"{index:02}\t{start / FRAME_RATE}\t{end / FRAME_RATE}\t{phone}")
    (directory / "phones.tsv").write_text("\n".join(rows))


def write_interview(path):
    """Write alternating turns of a man and a quieter child. Each ends with a pause of 1 s."""
    rng, turns = np.random.default_rng(5), []
    for pitch, length, gain in [(-14, 17.5, 0.8), (4, 11.5, 0.15)] * (TURN_COUNT // 2):
        utterance = generate_babble(rng, (TURN_SECONDS - 1) * FRAME_RATE)
        utterance = utterance.replace({"pitch": pitch, "length": length})
        turns.append(np.pad(gain * trm.synthesize([utterance], SAMPLE_RATE)[0], (0, SAMPLE_RATE)))
    noise = rng.normal(0, 1e-4, TURN_COUNT * TURN_SECONDS * SAMPLE_RATE)
    soundfile.write(path, np.concatenate(turns) + noise, SAMPLE_RATE)
