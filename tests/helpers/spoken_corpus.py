"""A corpus of English sentences that the tube speaks, with transcripts and no labels."""

import numpy as np
import soundfile

import trm
from learner.audio.augmentation.degradation import add_noise
from learner.audio.mel import SAMPLE_RATE
from trm.babble import say

# Every word has one syllable, with primary stress.
SENTENCES = {
    "see my mom": "s iy m ay m aa m",
    "we saw sam": "w iy s ao s ae m",
    "she saw bob": "sh iy s ao b aa b",
}
NOISE_SNR_DB = 40


def write_spoken_corpus(directory, speaker_count):
    """Write speakerN/sentenceM.wav and .txt."""
    for speaker_index in range(speaker_count):
        speaker_directory = directory / f"speaker{speaker_index}"
        speaker_directory.mkdir(parents=True)
        for index, (transcript, phones) in enumerate(SENTENCES.items()):
            rng = np.random.default_rng(speaker_index)  # the seed determines the voice
            (waveform,) = trm.synthesize([say(f"pau pau {phones} pau pau", rng)], SAMPLE_RATE)
            path = speaker_directory / f"sentence{index}.wav"
            soundfile.write(path, add_noise(waveform / 2, rng, NOISE_SNR_DB), SAMPLE_RATE)
            path.with_suffix(".txt").write_text(transcript)
