"""A model that estimates the tract length from frames, in each command that holds a voice."""

import shutil

import numpy as np
import pandas as pd
import pytest

import tubetalk
from tests.helpers.cli import run_cli
from tests.helpers.sensor_models import write_model_with_frame_length


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tubetalk.load(write_model_with_frame_length(tmp_path_factory.mktemp("model") / "model"))


@pytest.mark.parametrize("refine", [False, True])
def test_a_speaker_has_one_length_between_those_of_their_clips(model, clips_directory, refine):
    paths = sorted(clips_directory.glob("*.wav"))[:2]
    shortest, longest = sorted(result["length"][0] for result in model.invert(paths))
    results = model.invert(paths, speaker=model.speaker(paths), refine=refine)
    (length,) = {result["length"][0] for result in results}
    assert shortest < length < longest


def test_measure_holds_one_length(model, clips_directory, tmp_path):
    directory = shutil.copytree(clips_directory, tmp_path / "speaker")
    paths = sorted(directory.glob("*.wav"))[:3]
    options = ["--model", model.path, "--one-voice", "--variables", "length"]
    run_cli("measure", *paths, *options, "--out", tmp_path / "tokens.csv")
    lengths = pd.read_csv(tmp_path / "tokens.csv").filter(like="length_").to_numpy()
    np.testing.assert_allclose(lengths, model.speaker(paths)[-1], atol=0.01)


def test_its_distilled_copy_streams(model, clips_directory, tmp_path):
    path = tmp_path / "streaming.safetensors"
    options = ["--model", model.path, "--data", clips_directory / "00.wav", "--steps", 2]
    run_cli("distill", *options, "--out", path)
    frames = tubetalk.load(path).stream(16000).push(np.random.default_rng(0).normal(0, 0.1, 4000))
    assert len(frames["r8"]) > 0 and np.isfinite(frames["r8"]).all()
