"""Does EmJEm recover known parameters? Trains on tube-made speech and compares the controls.

python benchmarks/emjem_recovery.py [ITERATION_COUNT]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import trm
import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE, compute_log_mel
from learner.audio.snr import compute_baseline_snr, compute_sentence_snr
from learner.model_config import EMJEM_SAMPLING_GAIN, EmJEmModelConfig
from trm.babble import generate_babble
from trm.utterance import make_voice
from tubetalk.commands.train import train_in_process
from tubetalk.commands.train_options import TrainOptions

TRAINING_CLIP_COUNT = 100
TEST_CLIP_COUNT = 20
CLIP_FRAMES = 2 * FRAME_RATE
DEFAULT_ITERATION_COUNT = 15
MODEL_CONFIG = EmJEmModelConfig()


def generate_utterance(rng: np.random.Generator) -> trm.Utterance:
    """Return babble whose parameters are all within the network's ranges."""
    controls = generate_babble(rng, CLIP_FRAMES).controls
    low, high = np.array(list(MODEL_CONFIG.control_ranges.values())).T
    voice = {name: rng.uniform(*limits) for name, limits in MODEL_CONFIG.voice_ranges.items()}
    voice_values = make_voice(**MODEL_CONFIG.fixed_voice | voice)
    return trm.Utterance(voice_values, controls.clip(low, high))


def main() -> None:
    iteration_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_ITERATION_COUNT
    rng = np.random.default_rng(0)
    utterances = [generate_utterance(rng) for _ in range(TEST_CLIP_COUNT + TRAINING_CLIP_COUNT)]
    waveforms = [
        EMJEM_SAMPLING_GAIN * waveform
        for waveform in trm.synthesize(utterances, SAMPLE_RATE, scale=False)
    ]
    test_waveforms = waveforms[:TEST_CLIP_COUNT]
    with tempfile.TemporaryDirectory() as directory:
        paths = tuple(Path(directory, f"{index}.wav") for index in range(TRAINING_CLIP_COUNT))
        for path, waveform in zip(paths, waveforms[TEST_CLIP_COUNT:], strict=True):
            soundfile.write(path, waveform, SAMPLE_RATE, "FLOAT")
        options = TrainOptions(
            method="emjem",
            preset="quick",
            iters=iteration_count,
            data=paths,
            out=Path(directory, "run"),
        )
        model = tubetalk.load(train_in_process(options.to_config()).directory)
        results = model.invert(test_waveforms, SAMPLE_RATE)

    mels = [compute_log_mel(waveform)[: CLIP_FRAMES - 1] for waveform in test_waveforms]
    imitations = [compute_log_mel(result.synthesize()) for result in results]
    snr = np.mean(list(map(compute_sentence_snr, mels, imitations)))
    print(f"SNR {snr:.2f} dB, baseline {np.mean(list(map(compute_baseline_snr, mels))):.2f} dB")
    for name, (low, high) in MODEL_CONFIG.control_ranges.items():
        if low < high:
            true_track, inferred_track = (
                np.concatenate([item[name][: CLIP_FRAMES - 1] for item in items])
                for items in (utterances[:TEST_CLIP_COUNT], results)
            )
            print(f"{name}: correlation {np.corrcoef(true_track, inferred_track)[0, 1]:.2f}")


if __name__ == "__main__":
    main()
