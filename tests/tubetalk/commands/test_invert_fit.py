import numpy as np
import soundfile

from learner.audio.augmentation.degradation import apply_telephone_filter
from tests.helpers.cli import run_cli
from tests.helpers.signals import make_sentence, make_times, make_vowel


def test_invert_names_only_the_clips_that_are_not_speech(tmp_path, capsys):
    sentence = make_sentence(1, rms=0.05)
    speech = {
        "sentence": sentence,
        "telephone": apply_telephone_filter(sentence),
        "vowel": make_vowel(120),
    }
    phases = 2 * np.pi * make_times(2)
    partials_hz = np.outer([262, 330, 392], [1, 2, 3, 4]).ravel()
    other_sounds = {
        "chord": sum(5 * np.sin(hz * phases) / hz for hz in partials_hz),
        "noise": np.random.default_rng(0).normal(0, 0.05, 32000),
        "byte_swapped": (sentence * 2**15).astype(np.int16).byteswap(),
    }
    for name, samples in (speech | other_sounds).items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000)
    for options in ((), ("--resume",)):
        run_cli("invert", tmp_path, "--out", tmp_path / "out", "--formats", "csv", *options)
        output = capsys.readouterr().out
        named = {name for name in speech | other_sounds if f"{name}.wav: clip_fit is" in output}
        assert named == set(other_sounds)
