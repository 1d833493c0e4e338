import shutil

import pytest


@pytest.fixture
def input_directory(clips_directory, tmp_path):
    """A writable directory with 00.wav and 01.wav."""
    directory = tmp_path / "in"
    directory.mkdir()
    for name in ("00.wav", "01.wav"):
        shutil.copy(clips_directory / name, directory)
    return directory
