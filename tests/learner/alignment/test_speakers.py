import numpy as np
import pytest
import soundfile

from learner.alignment.speakers import find_speaker_channels, qualify_speakers
from learner.labels.intervals import Interval

TURNS = [Interval(0.5, 1, "AA", speaker="A"), Interval(1, 1.5, "IY", speaker="B")]


@pytest.mark.parametrize(
    ("gains_of_a", "gains_of_b", "expected"),
    [
        ([0.1, 1], [1, 0.1], {"A": 2, "B": 1}),
        ([1, 0.003], [0.1, 0.03], {"A": 1, "B": 2}),  # B is louder on the channel of A
        ([1, 0.5], [0.2, 0.1], {}),
        ([1, 0], [0.1, 0], {}),
        ([1], [0.1], {}),
    ],
)
def test_speakers_are_found_on_their_channels(tmp_path, gains_of_a, gains_of_b, expected):
    noise = np.random.default_rng(0).normal(0, 0.1, 8000)
    silence = np.zeros((8000, len(gains_of_a)))
    samples = np.concatenate([silence, np.outer(noise, gains_of_a), np.outer(noise, gains_of_b)])
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    assert find_speaker_channels(tmp_path / "a.wav", TURNS) == expected


def test_roles_belong_to_their_recording_and_names_to_the_corpus():
    assert qualify_speakers(["A", "Ann"], "dir", "one") == {"": "dir", "A": "one/A", "Ann": "Ann"}
    assert qualify_speakers(["Speaker 1"], "dir", "one")["Speaker 1"] == "dir"
