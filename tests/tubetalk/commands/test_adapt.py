import shutil

import numpy as np
import pytest
import soundfile

import trm
import tubetalk
from learner.audio.mel import FRAME_RATE, SAMPLE_RATE
from tests.helpers.cli import run_cli
from trm.babble import generate_babble


def test_adapt_never_changes_the_initial_model(tmp_path):
    speaker_directory = tmp_path / "speaker"
    speaker_directory.mkdir()
    rng = np.random.default_rng(0)
    voice = trm.make_voice(length=12, loss=4, control_rate=FRAME_RATE)
    for index in range(12):
        utterance = trm.Utterance(voice, generate_babble(rng, 240).controls).replace({"pitch": -10})
        (waveform,) = trm.synthesize([utterance], SAMPLE_RATE)
        soundfile.write(speaker_directory / f"{index}.wav", waveform / 2, SAMPLE_RATE)
    initial_path = shutil.copy(tubetalk.SHIPPED_MODEL, tmp_path / "initial")
    arguments = ("adapt", speaker_directory, "--model", initial_path)

    with pytest.raises(SystemExit, match="is an input"):
        run_cli(*arguments, "--out", initial_path, "--overwrite")
    run_cli(*arguments, "--out", tmp_path / "adapted", "--iters", 1)

    assert initial_path.read_bytes() == tubetalk.SHIPPED_MODEL.read_bytes()
    card = tubetalk.load(tmp_path / "adapted").card
    assert card["metrics"]["iteration"] == 1
    assert card["started_from"]["method"] == "imitate"
