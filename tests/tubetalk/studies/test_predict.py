import numpy as np
import pytest

from tests.helpers.studies import parametrize_shuffling, run_study_command
from tubetalk.studies.audiovisual import IMAGE_SIZE, MFCC_COUNT, AudiovisualClip
from tubetalk.studies.predict import compare_modalities


def make_clip(rng, is_shuffled):
    """Return a clip whose lips predict the audio two frames later, and whose audio is white."""
    opening = rng.normal(size=102)
    mfccs = opening[:-2, None] + 0.3 * rng.normal(size=(100, MFCC_COUNT))
    visible_opening = rng.permutation(opening[2:]) if is_shuffled else opening[2:]
    images = 128 + 30 * visible_opening[:, None, None] * np.hanning(IMAGE_SIZE)
    images = images + rng.normal(size=(100, IMAGE_SIZE, IMAGE_SIZE))
    return AudiovisualClip(mfccs.astype(np.float32), images.astype(np.float32))


@parametrize_shuffling
def test_lips_help_only_if_they_predict_the_audio(is_shuffled):
    rng = np.random.default_rng(0)
    clips = [make_clip(rng, is_shuffled) for _ in range(60)]
    (row,) = compare_modalities(clips[:50], clips[50:], 2, 30, horizons=[2], pasts=[0])
    assert row["audio"]["mean"] < 0.05
    assert row["repeat_last"]["mean"] < 0
    if is_shuffled:
        assert row["lips_add"]["mean"] < 0.05
    else:
        assert row["lips_add"]["mean"] > 0.6


def test_recordings_without_video_are_rejected(clips_directory, tmp_path):
    with pytest.raises(SystemExit, match="has no video"):
        run_study_command("predict", clips_directory, "--steps", 3, output_directory=tmp_path)
