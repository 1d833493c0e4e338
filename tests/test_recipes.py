"""Each part of docs/tutorial.md runs by itself, on sentences that the tube speaks."""

from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile

import trm
from tests.helpers.markdown import run_code_blocks
from tests.helpers.spoken_corpus import write_spoken_corpus
from trm.babble import say

TUTORIAL_PATH = Path(__file__).resolve().parents[1] / "docs/tutorial.md"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_section(title):
    sections = TUTORIAL_PATH.read_text("utf-8").split("\n## ")
    return run_code_blocks(next(section for section in sections if section.startswith(title)))


def test_one_recording_gives_a_figure_and_audible_edits():
    namespace = run_section("From one recording to a figure")
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
    assert namespace["table"]["lip_opening_cm"].min() < 0.6
    assert namespace["table"]["lip_opening_cm"].max() > 1.5

    imitation, denasalized, rounded = (
        soundfile.read(f"{name}.wav")[0] for name in ("imitation", "denasalized", "rounded")
    )
    assert not np.allclose(imitation, denasalized, atol=0.01)
    assert not np.allclose(imitation, rounded, atol=0.01)
    ratios = namespace["rounded"]["lip_opening"] / namespace["result"]["lip_opening"]
    assert [ratios[0], ratios[-1]] == pytest.approx([1, 0.4], abs=0.01)


def test_two_recordings_give_a_continuum():
    for name, vowel in (("heed", "iy"), ("hid", "ih")):
        utterance = say(f"pau hh {vowel} {vowel} d pau", np.random.default_rng(3))
        soundfile.write(f"{name}.wav", trm.synthesize([utterance], 16000)[0], 16000)
    run_section("From two recordings to stimuli")
    assert len(list(Path("stimuli").glob("step-*.wav"))) == 9
    f2_hz = pandas.read_csv("stimuli/continuum.csv")["F2_Hz"]
    assert f2_hz[0] > f2_hz[4] > f2_hz[8] and f2_hz[8] < 0.92 * f2_hz[0]


def test_study_goes_from_transcripts_to_figures(tmp_path):
    pytest.importorskip("pocketsphinx")
    write_spoken_corpus(tmp_path / "corpus", speaker_count=2)
    run_section("A study across speakers")
    for name in ("nasalization.pdf", "vowels.pdf"):
        assert Path(name).read_bytes().startswith(b"%PDF")
    curves = pandas.read_csv("curves.csv").query("manner == 'vowel' and position_percent == 100")
    assert set(curves.speaker) == {"speaker0", "speaker1"}
    velum = curves.groupby("next_manner").velum_opening_z.mean()
    assert velum["nasal"] > velum["stop"]
